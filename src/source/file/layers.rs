//! Peels what a file may be wrapped in: zstd or gzip, then base64.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use crate::ledger::MAX_LEDGER_BYTES;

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
    Ok(if is_text { Box::new(Base64Lines { text: input, line_number: 0, decoded: Cursor::default() }) } else { input })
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

/// The bytes of all lines in turn, so that a value may fill one line or be wrapped over many.
struct Base64Lines {
    text: Input,
    line_number: u64,
    decoded: Cursor<Vec<u8>>,
}

impl Base64Lines {
    const MAX_LINE_BYTES: usize = MAX_LEDGER_BYTES / 2 * 3;

    fn next_line(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        if self.text.by_ref().take(Self::MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        self.line_number += 1;
        let invalid = |cause: &str| io::Error::other(format!("line {} {cause}", self.line_number));
        if line.len() == Self::MAX_LINE_BYTES {
            return Err(invalid(&format!("exceeds the limit of {} bytes", Self::MAX_LINE_BYTES)));
        }
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii();
        base64_simd::forgiving_decode_to_vec(line).map(Some).map_err(|_| invalid("is not base64"))
    }
}

impl BufRead for Base64Lines {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.decoded.fill_buf()?.is_empty() {
            let Some(line) = self.next_line()? else { break };
            self.decoded = Cursor::new(line);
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
