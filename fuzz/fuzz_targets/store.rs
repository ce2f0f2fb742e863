//! dbin files, their checksums, and the names of one-block files.
//!
//! An input is a byte that says what follows, the size of a download's pieces in one byte, then the content.
#![no_main]

use firestellar::block::Block;
use firestellar::store::fuzzing;
use futures::executor::block_on_stream;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let Some((&[kind, piece_bytes], content)) = input.split_first_chunk() else { return };
    let piece_bytes = usize::from(piece_bytes) + 1;
    match kind % 3 {
        0 => check_name(&String::from_utf8_lossy(content)),
        1 => _ = blocks(content, piece_bytes),
        _ => check_dbin(content, piece_bytes),
    }
});

/// The blocks up to the first error, and whether there was none.
fn blocks(file: &[u8], piece_bytes: usize) -> (Vec<Block>, bool) {
    let items: Vec<_> = block_on_stream(fuzzing::decode(file, piece_bytes)).collect();
    let is_whole = items.iter().all(Result::is_ok);
    (items.into_iter().flatten().collect(), is_whole)
}

fn check_dbin(dbin: &[u8], piece_bytes: usize) {
    let file = zstd::bulk::compress(dbin, 1).unwrap();
    let found = blocks(&file, file.len());
    assert!(blocks(&fuzzing::sealed(&file), piece_bytes) == found, "checksums or pieces changed what was read");
    assert!(!blocks(&file[..file.len() - 1], piece_bytes).1, "a truncated file passed");
    if let Some(block) = found.0.last() {
        assert!(blocks(&fuzzing::encode(block).unwrap(), piece_bytes) == (vec![block.clone()], true));
    }
}

fn check_name(name: &str) {
    let Some(file) = fuzzing::one_block_file(name) else { return };
    assert!(name.starts_with(&format!("{:010}-{}-{}-", file.number, file.id, file.parent_id)));
    _ = (file.is(name), file.follows(name));
}
