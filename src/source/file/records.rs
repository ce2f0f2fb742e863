//! Cuts a stream of XDR into ledgers, whether they are framed, in batches or simply follow one another.

use std::io::{self, BufRead, Read};

use stellar_xdr::LedgerCloseMeta;

use super::layers::{self, Input};
use crate::ledger::MAX_LEDGER_BYTES;
use crate::ledger::xdr::{Reader, XdrFault};
use crate::source::frames::read_frame;

/// The undecoded ledgers of one file.
pub(in crate::source) enum Records {
    Framed(Input),
    Unframed(Unframed),
}

impl Records {
    pub(in crate::source) fn open(file: impl Read + Send + 'static) -> io::Result<Self> {
        let (start, input) = layers::peek(layers::unwrap(file)?)?;
        match start.first() {
            None => Err(io::Error::other("it is empty")),
            Some(0x80..) => Ok(Self::Framed(input)),
            Some(_) => Ok(Self::Unframed(Unframed { input, buffer: Vec::new(), start: 0, left_in_batch: 0 })),
        }
    }

    pub(in crate::source) fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        match self {
            Self::Framed(input) => read_frame(input),
            Self::Unframed(unframed) => unframed.next(),
        }
    }
}

/// Only walking an unframed ledger shows where it ends.
pub(in crate::source) struct Unframed {
    input: Input,
    buffer: Vec<u8>,
    /// Where the unread part of `buffer` starts.
    start: usize,
    left_in_batch: u32,
}

const BATCH_HEADER_BYTES: usize = 12;

impl Unframed {
    fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.left_in_batch == 0 {
            self.fill_to(BATCH_HEADER_BYTES)?;
            if let Some(count) = batch_size(self.unread()) {
                self.left_in_batch = count;
                self.start += BATCH_HEADER_BYTES;
            } else if self.unread().is_empty() {
                return Ok(None);
            }
        }
        self.left_in_batch = self.left_in_batch.saturating_sub(1);

        let length = loop {
            let buffered = self.unread().len();
            match Reader::new(self.unread()).take::<LedgerCloseMeta>() {
                Ok(ledger) => break ledger.bytes().len(),
                Err(error) if error.fault == XdrFault::Truncated && buffered >= MAX_LEDGER_BYTES => {
                    return Err(io::Error::other(format!("a ledger exceeds the limit of {MAX_LEDGER_BYTES} bytes")));
                }
                // Doubling keeps the repeated walks linear.
                Err(error) if error.fault == XdrFault::Truncated => {
                    self.fill_to((buffered * 2).clamp(1, MAX_LEDGER_BYTES))?;
                    if self.unread().len() == buffered {
                        break buffered;
                    }
                }
                // Parsing the ledger meets the same fault, and names the ledger.
                Err(_) => break buffered,
            }
        };
        let ledger = self.unread()[..length].to_vec();
        self.start += length;
        Ok(Some(ledger))
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Reads until `wanted` bytes are buffered or the input ends.
    fn fill_to(&mut self, wanted: usize) -> io::Result<()> {
        while self.unread().len() < wanted {
            self.buffer.drain(..std::mem::take(&mut self.start));
            let chunk = self.input.fill_buf()?;
            let length = chunk.len().min(MAX_LEDGER_BYTES - self.buffer.len());
            if length == 0 {
                break;
            }
            // Growing by powers of two never reserves more than the limit.
            self.buffer.reserve_exact((self.buffer.len() + length).next_power_of_two() - self.buffer.len());
            self.buffer.extend_from_slice(&chunk[..length]);
            self.input.consume(length);
        }
        Ok(())
    }
}

/// The ledger count, if a `LedgerCloseMetaBatch` starts here. No ledger starts with words that add up like this.
fn batch_size(bytes: &[u8]) -> Option<u32> {
    let mut reader = Reader::new(bytes);
    let mut word = || reader.array().ok().copied().map(u32::from_be_bytes);
    let (first, last, count) = (word()?, word()?, word()?);
    (first >= crate::source::FIRST_LEDGER && last.checked_sub(first)? + 1 == count).then_some(count)
}
