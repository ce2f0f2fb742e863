//! Peels what a file may be wrapped in: zstd or gzip, then base64.

use std::io::{self, BufRead, BufReader, Cursor, Read};

pub(super) type Input = Box<dyn BufRead + Send>;

const BUFFER_BYTES: usize = 128 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The XDR inside `input`.
pub(super) fn unwrap(input: impl Read + Send + 'static) -> io::Result<Input> {
    let (start, input) = peek(buffered(input))?;
    let (start, input) = match start[..] {
        // The second is a skippable frame, which pzstd puts first.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            peek(buffered(zstd::Decoder::with_buffer(input)?))?
        }
        [0x1f, 0x8b, ..] => peek(buffered(flate2::bufread::MultiGzDecoder::new(input)))?,
        _ => (start, input),
    };
    if matches!(start[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
        return Err(io::Error::other("it is UTF-16 text: save it as UTF-8"));
    }
    let is_text = start.starts_with(BYTE_ORDER_MARK)
        || start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    Ok(if is_text { Box::new(Base64Lines::new(input)) } else { input })
}

/// The first four bytes, and the input with them put back.
pub(super) fn peek(mut input: Input) -> io::Result<(Vec<u8>, Input)> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

fn buffered(input: impl Read + Send + 'static) -> Input {
    Box::new(BufReader::with_capacity(BUFFER_BYTES, input))
}

/// The bytes of all lines in turn, so that a value may fill one line or be wrapped over many, at any width.
struct Base64Lines {
    text: Input,
    line_number: u64,
    /// How much of the current line has been read.
    line_bytes: usize,
    /// Digits that wait for the rest of their group of four.
    digits: Vec<u8>,
    decoded: Cursor<Vec<u8>>,
}

impl Base64Lines {
    /// Wider than text is wrapped, and shorter than any ledger. A longer line is a whole value, if without padding.
    const WIDEST_WRAP: usize = 512;

    fn new(text: Input) -> Self {
        Self { text, line_number: 0, line_bytes: 0, digits: Vec::new(), decoded: Cursor::default() }
    }

    /// Decodes a line, or a part of a long one.
    fn next_part(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut part = Vec::new();
        let length = self.text.by_ref().take(BUFFER_BYTES as u64).read_until(b'\n', &mut part)?;
        if length == 0 && self.digits.is_empty() {
            return Ok(None);
        }
        self.line_number += u64::from(self.line_bytes == 0 && length > 0);
        self.line_bytes += length;
        let ends_line = part.ends_with(b"\n");
        let ends_value = length == 0 || ends_line && self.line_bytes > Self::WIDEST_WRAP;
        if ends_line {
            self.line_bytes = 0;
        }

        let mut decoded = Vec::new();
        for word in part.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&part).split(u8::is_ascii_whitespace) {
            self.digits.extend_from_slice(word);
            self.decode(self.digits.len() / 4 * 4, &mut decoded)?;
        }
        if ends_value {
            self.decode(self.digits.len(), &mut decoded)?;
        }
        Ok(Some(decoded))
    }

    fn decode(&mut self, count: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let bytes = base64_simd::forgiving_decode_inplace(&mut self.digits[..count]);
        out.extend_from_slice(bytes.map_err(|_| io::Error::other(format!("line {} is not base64", self.line_number)))?);
        self.digits.drain(..count);
        Ok(())
    }
}

impl BufRead for Base64Lines {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.decoded.fill_buf()?.is_empty() {
            let Some(part) = self.next_part()? else { break };
            self.decoded = Cursor::new(part);
        }
        self.decoded.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.decoded.consume(amount);
    }
}

impl Read for Base64Lines {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.decoded.read(out)
    }
}
