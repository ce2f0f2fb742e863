//! Record framing, as stellar-core writes it: a big-endian length with its top bit set, then one ledger.

use std::io::{self, Read};

use crate::ledger::MAX_LEDGER_BYTES;

const LAST_FRAGMENT: u32 = 1 << 31;

/// A frame's length is trusted this far. Beyond it, memory grows only with the bytes that really arrive.
const RESERVED_BYTES: usize = 4 << 20;

/// The next frame's content, or `None` if the stream ends between frames.
pub(super) fn read_frame(input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut mark = Vec::with_capacity(4);
    input.take(4).read_to_end(&mut mark)?;
    let mark = match <[u8; 4]>::try_from(mark) {
        Ok(mark) => u32::from_be_bytes(mark),
        Err(partial) if partial.is_empty() => return Ok(None),
        Err(_) => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "truncated inside a frame's length")),
    };
    if mark & LAST_FRAGMENT == 0 {
        return Err(io::Error::other(format!("{mark:#010x} is not the start of a frame")));
    }
    let length = (mark & !LAST_FRAGMENT) as usize;
    if length > MAX_LEDGER_BYTES {
        return Err(io::Error::other(format!("a frame of {length} bytes exceeds the limit of {MAX_LEDGER_BYTES}")));
    }

    let mut frame = Vec::new();
    while frame.len() < length {
        let step = (length - frame.len()).min(frame.len().max(RESERVED_BYTES));
        frame.reserve_exact(step);
        if input.take(step as u64).read_to_end(&mut frame)? < step {
            let cause = format!("truncated after {} of a frame's {length} bytes", frame.len());
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause));
        }
    }
    Ok(Some(frame))
}
