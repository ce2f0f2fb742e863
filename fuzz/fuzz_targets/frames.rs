//! Record frames, arriving in pieces as they do from stellar-core's pipe.
//!
//! An input is the size of a piece in one byte, then the stream.
#![no_main]

use std::io::{self, Read};

use firestellar::source::fuzzing;
use libfuzzer_sys::fuzz_target;

struct Pipe<'a> {
    rest: &'a [u8],
    piece_bytes: u64,
}

impl Read for Pipe<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.rest.by_ref().take(self.piece_bytes).read(out)
    }
}

fuzz_target!(|input: &[u8]| {
    let Some((&piece_bytes, stream)) = input.split_first() else { return };
    let mut pipe = Pipe { rest: stream, piece_bytes: u64::from(piece_bytes) + 1 };
    let mut written = Vec::new();
    let ended_well = loop {
        match fuzzing::frame(&mut pipe) {
            Ok(Some(frame)) => {
                written.extend((frame.len() as u32 | 1 << 31).to_be_bytes());
                written.extend(frame);
            }
            outcome => break outcome.is_ok(),
        }
    };
    assert!(stream.starts_with(&written), "a frame was altered");
    assert_eq!(ended_well, written.len() == stream.len(), "bytes were dropped, or whole frames refused");
});
