//! The shapes that a file of ledgers comes in.

use std::fs::File;
use std::io::Write;

use crate::fixture::{Folder, assert_lines, ledger, ledgers};
use crate::support::framed;
use crate::support::process::run;

fn base64(bytes: &[u8]) -> String {
    base64_simd::STANDARD.encode_to_string(bytes)
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_shape_and_compression_gives_the_same_lines() {
    let chain = ledgers(56..=66);
    let batch = [[56_u32, 66, 11].map(u32::to_be_bytes).concat(), chain.concat()].concat();
    let lines: Vec<_> = chain.iter().map(|ledger| base64(ledger)).collect();
    let wrap =
        |text: &str, width| [text.as_bytes().chunks(width).collect::<Vec<_>>().join(&b'\n'), vec![b'\n']].concat();
    let shapes = [
        framed(chain),
        chain.concat(),
        lines.join("\n").into(),
        lines.join("\r").into(),
        format!("\u{feff}\r\n  {}\r\n\r\n", lines.join(" \r\n\r\n\t")).into(),
        lines.join("\n").replace('=', "").into(),
        wrap(&base64(&batch), 76),
        wrap(&base64(&batch), 70),
        lines.iter().flat_map(|line| wrap(line, 79)).collect(),
        batch,
    ];
    let folder = Folder::new();
    for shape in shapes {
        for bytes in [gzip(&shape), zstd::encode_all(&shape[..], 1).unwrap(), shape] {
            folder.write("input", bytes);
            assert_lines(&run(&mut folder.fetch("file input --ignore-cursor")).succeeded().stdout, 56..=66);
        }
    }
}

#[test]
fn standard_input_is_read() {
    let folder = Folder::new();
    folder.write_ledgers("input", ledgers(10..=20));
    let mut command = folder.fetch("file - --start-block 12 --stop-block 18");
    assert_lines(&run(command.stdin(File::open(folder.path("input")).unwrap())).succeeded().stdout, 12..=18);
}

#[test]
fn files_are_read_in_the_order_of_their_ledgers() {
    let folder = Folder::new();
    (99..=101).for_each(|sequence| folder.write(&sequence.to_string(), ledger(sequence)));
    assert_lines(&run(&mut folder.fetch("file 100 101 99")).succeeded().stdout, 99..=101);
}

#[test]
fn a_file_that_holds_no_ledgers_is_named() {
    let folder = Folder::new();
    let cases: [(&[u8], _); 4] = [
        (b"", "empty"),
        (b"\xff\xfeA\0A\0", "UTF-16"),
        (b"{\"ledgers\": []}", "line 1 is not base64"),
        (b"\x07\x07\x07\x07\x07\x07\x07\x07", "invalid XDR"),
    ];
    for (bytes, cause) in cases {
        folder.write("odd.bin", bytes);
        run(&mut folder.fetch("file odd.bin")).failed(1, &["odd.bin", cause]);
    }
    run(&mut folder.fetch("file absent.xdr")).failed(1, &["absent.xdr", "No such file"]);
}

#[test]
fn a_range_that_the_file_does_not_hold_is_an_error() {
    let folder = Folder::new();
    folder.write_ledgers("input", ledgers(10..=20));
    run(&mut folder.fetch("file input --start-block 5")).failed(1, &["ledger 5", "ledger 10"]);
    run(&mut folder.fetch("file input --start-block 30")).failed(1, &["ledger 30", "ends at ledger 20"]);
    assert_lines(&run(&mut folder.fetch("file input --stop-block 25")).failed(1, &["ledger 21"]).stdout, 10..=20);
}
