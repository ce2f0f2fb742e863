//! Stores to write into and look at, and chains to write. Files are read and made here without the code under test.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::{Buf, Bytes};
use firestellar::block::Block;
use firestellar::ledger::{Checks, Ledger};
use firestellar::stellar_xdr::{Hash, LedgerCloseMeta, Limits, ReadXdr, WriteXdr};
use firestellar::storage::Storage;
use firestellar::store::{BlockStores, MergedStore, OneBlockStore};
use futures::TryStreamExt;
use prost::Message;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::process::{Finished, firestellar, run};
use crate::support::{self, standalone};

pub(crate) const MERGED: &str = "merged-blocks";
pub(crate) const ONE: &str = "one-blocks";
pub(crate) const FORKED: &str = "forked-blocks";

pub(crate) const HEADER: &[u8] = b"dbin\x01\x00\x2ctype.googleapis.com/sf.stellar.type.v1.Block";

static SAMPLE: LazyLock<Vec<Block>> = LazyLock::new(|| blocks_of(&support::sample()));
static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}

pub(crate) fn blocks_of(ledgers: &[Vec<u8>]) -> Vec<Block> {
    let block = |xdr| Block::from(&Ledger::parse_with(xdr, Some(&standalone()), Checks::Structure).unwrap());
    ledgers.iter().map(block).collect()
}

/// Blocks of the sample.
pub(crate) fn sample(numbers: RangeInclusive<u64>) -> Vec<Block> {
    SAMPLE[*numbers.start() as usize - 2..=*numbers.end() as usize - 2].to_vec()
}

/// Ledgers 2 to `last` of another chain on the sample's network, for `--skip-hash-checks`.
/// From `young_from` on they closed just now.
pub(crate) fn other_chain(last: u32, young_from: u32) -> Vec<Vec<u8>> {
    let small = support::sample().into_iter().filter(|ledger| ledger.len() < 4000);
    let templates: Vec<_> = small.map(|xdr| LedgerCloseMeta::from_xdr(xdr, Limits::none()).unwrap()).collect();
    let (now, mut parent) = (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs(), Hash([7; 32]));
    let relink = |(sequence, mut meta): (u32, LedgerCloseMeta)| {
        let entry = match &mut meta {
            LedgerCloseMeta::V0(meta) => &mut meta.ledger_header,
            LedgerCloseMeta::V1(meta) => &mut meta.ledger_header,
            LedgerCloseMeta::V2(meta) => &mut meta.ledger_header,
        };
        entry.header.ledger_seq = sequence;
        entry.header.previous_ledger_hash = parent.clone();
        entry.header.scp_value.close_time.0 =
            if sequence < young_from { 1_500_000_000 + u64::from(sequence) } else { now };
        entry.hash = Hash(Sha256::digest(entry.header.to_xdr(Limits::none()).unwrap()).into());
        parent = entry.hash.clone();
        meta.to_xdr(Limits::none()).unwrap()
    };
    (2..=last).zip(templates.iter().cycle().cloned()).map(relink).collect()
}

/// The uncompressed content of a file of `blocks`.
pub(crate) fn dbin(blocks: &[Block]) -> Vec<u8> {
    let framed = |block: &Block| [(block.encoded_len() as u32).to_be_bytes().to_vec(), block.encode_to_vec()].concat();
    [HEADER.to_vec(), blocks.iter().flat_map(framed).collect()].concat()
}

pub(crate) fn compress(content: &[u8]) -> Vec<u8> {
    zstd::encode_all(content, 1).unwrap()
}

pub(crate) fn bundle_name(number: u64) -> String {
    format!("{:010}.dbin.zst", number / 100 * 100)
}

pub(crate) fn one_block_name(block: &Block, suffix: &str) -> String {
    format!("{:010}-{}-{}-{}-{suffix}.dbin.zst", block.number, &block.id[48..], &block.parent_id[48..], block.lib_num)
}

/// The three stores, in a data directory or at URLs.
pub(crate) struct Stores {
    pub(crate) folder: TempDir,
    urls: Option<[String; 3]>,
}

impl Stores {
    pub(crate) fn on_disk() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), urls: None }
    }

    pub(crate) fn at(url_of: impl Fn(&str) -> String) -> Self {
        Self { urls: Some([MERGED, ONE, FORKED].map(url_of)), ..Self::on_disk() }
    }

    /// On disk, after one run over `numbers` of the sample.
    pub(crate) fn of_sample(numbers: RangeInclusive<u64>) -> Self {
        let stores = Self::on_disk();
        stores.store_sample(numbers).succeeded();
        stores
    }

    pub(crate) fn path(&self, part: &str) -> PathBuf {
        self.folder.path().join("storage").join(part)
    }

    pub(crate) fn location(&self, part: &str) -> String {
        let index = [MERGED, ONE, FORKED].iter().position(|name| *name == part).unwrap();
        self.urls.as_ref().map_or_else(|| self.path(part).display().to_string(), |urls| urls[index].clone())
    }

    /// `firestellar store`, into these stores.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = firestellar(&format!("store {arguments} --data-dir ."));
        for (flag, url) in ["merged-blocks", "one-block", "forked-blocks"].iter().zip(self.urls.iter().flatten()) {
            command.arg(format!("--common-{flag}-store-url={url}"));
        }
        command.current_dir(&self.folder);
        command
    }

    pub(crate) fn sample_command(&self, numbers: RangeInclusive<u64>) -> Command {
        self.command(&format!("sample --start-block {} --stop-block {}", numbers.start(), numbers.end()))
    }

    pub(crate) fn store_sample(&self, numbers: RangeInclusive<u64>) -> Finished {
        run(&mut self.sample_command(numbers))
    }

    pub(crate) fn open(&self) -> BlockStores {
        BlockStores {
            merged: MergedStore::new(self.storage(MERGED)),
            one_blocks: OneBlockStore::new(self.storage(ONE)),
            forked: OneBlockStore::new(self.storage(FORKED)),
        }
    }

    fn storage(&self, part: &str) -> Storage {
        Storage::open(&self.location(part)).unwrap()
    }

    pub(crate) fn names(&self, part: &str) -> Vec<String> {
        block_on(self.storage(part).list("").try_collect()).unwrap()
    }

    /// The number that each file's name starts with.
    pub(crate) fn numbers(&self, part: &str) -> Vec<u64> {
        self.names(part).iter().map(|name| name[..10].parse().unwrap()).collect()
    }

    /// Each file of a store, decompressed.
    pub(crate) fn contents(&self, part: &str) -> BTreeMap<String, Vec<u8>> {
        let storage = self.storage(part);
        let content = |name: String| {
            let file = block_on(storage.read(&name, u64::MAX)).unwrap().unwrap();
            (name, zstd::decode_all(&file[..]).unwrap())
        };
        self.names(part).into_iter().map(content).collect()
    }

    /// The blocks of every file of a store, in the order of their names.
    pub(crate) fn blocks(&self, part: &str) -> Vec<Block> {
        let mut blocks = Vec::new();
        for content in self.contents(part).into_values() {
            let mut rest = Bytes::copy_from_slice(content.strip_prefix(HEADER).unwrap());
            while !rest.is_empty() {
                let length = rest.get_u32() as usize;
                blocks.push(Block::decode(rest.split_to(length)).unwrap());
            }
        }
        blocks
    }

    #[track_caller]
    pub(crate) fn assert_holds(&self, part: &str, expected: &[Block]) {
        let (found, numbers) =
            (self.blocks(part), |blocks: &[Block]| blocks.iter().map(|b| b.number).collect::<Vec<_>>());
        assert_eq!(numbers(&found), numbers(expected), "in {part}");
        assert!(found == expected, "the blocks in {part} differ");
    }

    /// The same files with the same content, and no draft left over.
    #[track_caller]
    pub(crate) fn assert_equals(&self, other: &Self) {
        for part in [MERGED, ONE, FORKED] {
            assert_eq!(self.names(part), other.names(part), "in {part}");
            assert!(self.contents(part) == other.contents(part), "the files in {part} differ");
            if let Ok(entries) = self.path(part).read_dir() {
                assert_eq!(entries.count(), self.names(part).len(), "drafts are left in {part}");
            }
        }
    }

    pub(crate) fn put(&self, part: &str, name: &str, content: &[u8]) {
        fs::create_dir_all(self.path(part)).unwrap();
        fs::write(self.path(part).join(name), content).unwrap();
    }

    pub(crate) fn put_bundles(&self, blocks: &[Block]) {
        for bundle in blocks.chunk_by(|a, b| a.number / 100 == b.number / 100) {
            self.put(MERGED, &bundle_name(bundle[0].number), &compress(&dbin(bundle)));
        }
    }

    pub(crate) fn put_one_blocks(&self, part: &str, blocks: &[Block], suffix: &str) {
        for block in blocks {
            self.put(part, &one_block_name(block, suffix), &compress(&dbin(std::slice::from_ref(block))));
        }
    }
}

/// A rival of the sample's block `number`, with the same parent.
pub(crate) fn fork(number: u64) -> Block {
    Block { id: format!("{:0>64}", format!("f{number}")), ..sample(number..=number).remove(0) }
}
