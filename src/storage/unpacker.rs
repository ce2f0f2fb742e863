//! zstd decoders that are used again. A new one asks the processor for its features, which in a virtual machine takes
//! longer than unpacking a small ledger, and then takes a page fault for every 4 KiB of its window.

use std::sync::{Mutex, PoisonError};
use std::{io, mem};

use zstd::zstd_safe::{self, DCtx, InBuffer, OutBuffer, ResetDirective};

const MAX_SPARES: usize = 8;

/// Room for the window of a bundle. A decoder that has grown past it is not kept.
const MAX_SPARE_BYTES: usize = 10 << 20;

static SPARES: Mutex<Vec<DCtx<'static>>> = Mutex::new(Vec::new());

/// Unpacks one file.
#[derive(Default)]
pub(crate) struct Unpacker(Option<DCtx<'static>>);

impl Unpacker {
    /// Moves as much of `input` to `output` as its spare capacity takes. The answer is whether a frame is unfinished.
    pub(crate) fn advance(&mut self, input: &mut impl bytes::Buf, output: &mut Vec<u8>) -> io::Result<bool> {
        let (mut source, filled) = (InBuffer::around(input.chunk()), output.len());
        let hint = self.decoder().decompress_stream(&mut OutBuffer::around_pos(output, filled), &mut source);
        input.advance(source.pos());
        Ok(hint.map_err(error)? != 0)
    }

    /// All of `input`, in one pass that needs no window. It fails if that is more than `limit` bytes.
    pub(crate) fn whole(mut self, input: &[u8], limit: usize) -> io::Result<Vec<u8>> {
        let mut output = Vec::with_capacity(limit);
        self.decoder().decompress(&mut output, input).map_err(error)?;
        Ok(output)
    }

    fn decoder(&mut self) -> &mut DCtx<'static> {
        self.0.get_or_insert_with(|| {
            let spare = SPARES.lock().unwrap_or_else(PoisonError::into_inner).pop();
            spare.unwrap_or_default()
        })
    }
}

impl Drop for Unpacker {
    fn drop(&mut self) {
        if let Some(mut decoder) = mem::take(&mut self.0)
            && decoder.sizeof() <= MAX_SPARE_BYTES
            && decoder.reset(ResetDirective::SessionOnly).is_ok()
        {
            let mut spares = SPARES.lock().unwrap_or_else(PoisonError::into_inner);
            if spares.len() < MAX_SPARES {
                spares.push(decoder);
            }
        }
    }
}

fn error(code: usize) -> io::Error {
    io::Error::other(zstd_safe::get_error_name(code))
}
