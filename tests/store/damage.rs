//! Files that are not what their names say.

use firestellar::block::Block;
use firestellar::store::MAX_BLOCK_BYTES;
use futures::TryStreamExt;
use proptest::prelude::*;

use crate::fixture::*;
use crate::support::process::{capped, firestellar, run};
use crate::support::seeded;

/// Ways to spoil a file of `blocks`, each with the cause that its error must give.
fn spoiled(blocks: &[Block]) -> Vec<(Vec<u8>, &'static str)> {
    let (content, whole) = (dbin(blocks), compress(&dbin(blocks)));
    let mut ethereum = blocks.to_vec();
    ethereum[0].payload.as_mut().unwrap().type_url = "type.googleapis.com/sf.ethereum.type.v2.Block".into();
    // A frame that asks for a window of 2 GiB.
    let greedy = [0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, 1, 0, 0];
    vec![
        (Vec::new(), "it is empty"),
        (compress(b""), "it is empty"),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (compress(&content[..content.len() - 1]), "cut short"),
        ([&whole[..], b"trailing text"].concat(), "zstd cannot read it"),
        (content, "zstd cannot read it"),
        (greedy.to_vec(), "too much memory"),
        (compress(b"<html>not found</html>"), "not a dbin file"),
        (compress(b"dbin\x07"), "dbin version, 7"),
        (compress(b"dbin\x01\x00\x0bsf.near.Bla"), "\"sf.near.Bla\", not Stellar blocks"),
        (compress(&dbin(&ethereum)), "sf.ethereum"),
        (compress(HEADER), "it holds no block"),
        (compress(&[HEADER, &(MAX_BLOCK_BYTES as u32 + 1).to_be_bytes()].concat()), "exceeds the limit"),
        (compress(&[HEADER, b"\0\0\0\x01\xff"].concat()), "Protobuf"),
        (compress(&dbin(&sample(300..=300))), "holds block 300"),
    ]
}

#[test]
fn a_damaged_bundle_is_named_by_every_command() {
    let (stores, name) = (Stores::of_sample(150..=199), bundle_name(100));
    let merged = stores.location(MERGED);
    let mut cases = spoiled(&sample(190..=199));
    cases.push((compress(&dbin(&sample(190..=198))), "it ends at block 198"));
    cases.push((compress(&dbin(&sample(190..=200))), "goes on after its last block"));
    cases.push((compress(&dbin(&[sample(190..=194), sample(196..=199)].concat())), "block 195 was due"));
    for (content, cause) in cases {
        stores.put(MERGED, &name, &content);
        stores.store_sample(200..=210).failed(1, &[&name, cause]);
        assert!(stores.names(ONE).is_empty());
        run(&mut firestellar(&format!("tool-decode-block {merged} 100:200"))).failed(1, &[&name, cause]);
        run(&mut firestellar(&format!("tool-compare-merged-blocks {merged} {merged} 100:200")))
            .failed(1, &[&name, cause]);
        let report = run(&mut firestellar(&format!("tool-check-merged-blocks {merged}"))).failed(1, &[]).stdout;
        assert!(report.contains(&name) && report.contains(cause), "{report}");
    }
}

#[test]
fn a_bundle_takes_no_more_memory_than_the_bytes_of_one_block() {
    let (stores, name) = (Stores::of_sample(150..=199), bundle_name(100));
    let merged = stores.location(MERGED);
    let block_of = |length: usize| compress(&[HEADER, &(length as u32).to_be_bytes()].concat());
    let zeros = compress(&vec![0; 4 << 20]).repeat(1024);
    let checksums_without_end = [&b"\x5f\x2a\x4d\x18\0\0\0\0crc1"[..], &u64::MAX.to_le_bytes()].concat();
    for (content, mib, cause) in [
        (block_of(MAX_BLOCK_BYTES), 0, "cut short"),
        ([block_of(MAX_BLOCK_BYTES + 1), zeros.clone()].concat(), 0, "exceeds the limit"),
        ([block_of(MAX_BLOCK_BYTES), zeros].concat(), 256, "Protobuf"),
        (checksums_without_end, 0, "cut short"),
    ] {
        stores.put(MERGED, &name, &content);
        for command in [stores.sample_command(200..=210), firestellar(&format!("tool-decode-block {merged} 100:200"))] {
            run(&mut capped(&command, mib)).failed(1, &[&name, cause]);
        }
    }
}

#[test]
fn a_damaged_one_block_file_is_named() {
    let (stores, block) = (Stores::of_sample(200..=203), sample(202..=202));
    let name = one_block_name(&block[0], "default");
    for (content, cause) in spoiled(&block) {
        stores.put(ONE, &name, &content);
        stores.store_sample(200..=210).failed(1, &[&name, cause]);
    }
}

#[test]
fn a_stray_file_is_named_unless_it_is_hidden_or_a_draft() {
    for (part, name) in [(MERGED, "README.txt"), (MERGED, "0000000150.dbin.zst"), (ONE, "0000000100-a-b.dbin.zst")] {
        let stores = Stores::of_sample(2..=105);
        stores.put(part, ".DS_Store", b"");
        stores.put(part, "0000000100.dbin.zst.AbCdEfGh.tmp", b"");
        stores.store_sample(2..=106).succeeded();
        stores.put(part, name, b"");
        stores.store_sample(2..=107).failed(1, &[name, "not named as a file of this store"]);
        assert_eq!(block_on(stores.open().highest(0)).unwrap(), Some(106));
    }
}

#[test]
fn one_block_files_outlive_a_damaged_bundle() {
    let stores = Stores::of_sample(2..=299);
    stores.put_one_blocks(ONE, &sample(2..=99), "default");
    stores.put(MERGED, &bundle_name(0), &compress(&dbin(&sample(2..=90))));
    stores.store_sample(300..=310).failed(1, &[&bundle_name(0), "it ends at block 90"]);
    assert!(stores.blocks(ONE).starts_with(&sample(2..=99)));
}

#[test]
fn the_older_dbin_version_and_several_zstd_frames_are_read() {
    let (stores, blocks) = (Stores::on_disk(), sample(190..=199));
    let content = [b"dbin\x00XLM01", &dbin(&blocks)[HEADER.len()..]].concat();
    stores.put(MERGED, &bundle_name(100), &content.chunks(777).flat_map(compress).collect::<Vec<_>>());
    assert!(block_on(stores.open().read(190, 199).try_collect::<Vec<_>>()).unwrap() == blocks);
}

/// Changes bytes of a bundle, before or after compression.
fn mutations_never_panic_or_pass_unseen(cases: u32) {
    let (stores, blocks) = (Stores::of_sample(196..=199), sample(196..=199));
    let (reader, name) = (stores.open(), bundle_name(100));
    let written = std::fs::read(stores.path(MERGED).join(&name)).unwrap();
    let edits = proptest::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4);
    proptest!(seeded(cases), |(edits in edits, inside: bool, near_start: bool)| {
        let mut content = if inside { dbin(&blocks) } else { written.clone() };
        for (place, byte) in edits {
            let place = place.index(if near_start { 250 } else { content.len() });
            content[place] = byte;
        }
        stores.put(MERGED, &name, &if inside { compress(&content) } else { content });
        match block_on(async { reader.merged.bundle(100).await?.unwrap().try_collect::<Vec<_>>().await }) {
            // The checksum covers only what was compressed.
            Ok(read) => prop_assert!(inside || read == blocks),
            Err(error) => prop_assert!(error.to_string().contains(&name), "{error}"),
        }
    });
}

#[test]
fn mutated_bundles() {
    mutations_never_panic_or_pass_unseen(500);
}

mod long {
    #[test]
    #[ignore = "slow"]
    fn many_mutated_bundles() {
        super::mutations_never_panic_or_pass_unseen(300_000);
    }
}
