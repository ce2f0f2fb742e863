//! `cursor.json`, and the Firehose cursor both as a client sends it and as the text inside.
#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use firestellar::block::CursorFile;
use firestellar::firehose::fuzzing;
use libfuzzer_sys::fuzz_target;

static FILE: LazyLock<CursorFile> = LazyLock::new(|| CursorFile::open(&env::temp_dir().join("fuzz-cursor")).unwrap());

fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    if input.contains(&b'{') {
        fs::write(FILE.path(), input).unwrap();
        if let Ok(cursor) = FILE.load() {
            assert!(text.contains(&cursor.unwrap().sequence.to_string()));
        }
        return;
    }
    for opaque in [&*text, &fuzzing::seal(input)] {
        if let Some(issued) = fuzzing::reissue(opaque) {
            assert_eq!(fuzzing::reissue(&issued), Some(issued));
        }
    }
});
