//! `extract` from a lake to files, beside stellar-extract building its rows in memory.
#![allow(clippy::unwrap_used)]

mod support;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use firestellar::network::KnownNetwork;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use support::fixtures::files_under;
use support::fixtures::lake::LakeServer;
use support::fixtures::long_chain::{self, FIRST, MAINNET, OTHER_KINDS};
use support::fixtures::process::firestellar;
use support::floor::{Floor, Step};
use support::{Cost, heading, measure, measure_call, measure_harness, median_of_three, peer, report, scratch, wanted};

const LEDGERS: u32 = 1000;

fn main() {
    heading("extract, all tables");
    for (kind, input, count) in [("mainnet", MAINNET, LEDGERS)].into_iter().chain(OTHER_KINDS) {
        let case = format!("parquet, {kind}");
        if wanted(&case) {
            let (ours, floor) = to_files(input, count, "parquet", arrow_writer);
            report(&case, count as usize, ours, Some(floor), peer_rows(input, count));
        }
    }
    for format in ["jsonl", "csv"] {
        for (kind, input, count) in [("mainnet", MAINNET, LEDGERS), OTHER_KINDS[1]] {
            let case = format!("{format}, {kind}");
            if wanted(&case) {
                let (ours, floor) = to_files(input, count, format, disk);
                report(&case, count as usize, ours, Some(floor), None);
            }
        }
    }

    let lake = |flags: &[&str]| long_chain::lake(MAINNET, LEDGERS, flags);
    let variant = |case: &str, extract: &dyn Fn(&Path) -> Cost| {
        if wanted(case) {
            let (ours, floor) = with_floor(MAINNET, LEDGERS, "parquet", arrow_writer, extract);
            report(case, LEDGERS as usize, ours, Some(floor), None);
        }
    };
    variant("parquet, 100 ms of latency", &|out| {
        let server = LakeServer::start(&lake(&[]));
        server.site().latency = Duration::from_millis(100);
        measure(&mut extract(server.url.as_ref(), LEDGERS, out))
    });
    variant("parquet, one core", &|out| {
        let command = extract(&lake(&[]), LEDGERS, out);
        measure(Command::new("taskset").args(["-c", "0"]).arg(command.get_program()).args(command.get_args()))
    });
    variant("parquet, 100-ledger batches", &|out| measure(&mut extract(&lake(&["--per-batch=100"]), LEDGERS, out)));
}

fn extract(lake: &Path, count: u32, out: &Path) -> Command {
    let mut command = firestellar(&format!("extract datalake {FIRST} --stop-block {}", FIRST + count - 1));
    command.arg("--url").arg(lake).arg("--out").arg(out);
    command
}

fn to_files(input: &str, count: u32, format: &str, writing: fn(&Path) -> Duration) -> (Cost, Cost) {
    let lake = long_chain::lake(input, count, &[]);
    with_floor(input, count, format, writing, &|out| measure(extract(&lake, count, out).args(["--format", format])))
}

/// The cost of `extract`, and its floor: reading the ledgers, and `writing` each file again with no rows to make.
fn with_floor(
    input: &str,
    count: u32,
    format: &str,
    writing: fn(&Path) -> Duration,
    extract: &dyn Fn(&Path) -> Cost,
) -> (Cost, Cost) {
    let mut out = scratch();
    let ours = median_of_three(|| {
        out = scratch();
        extract(out.path())
    });
    let floor = Floor::new(&long_chain::stream(input, count, &[]), KnownNetwork::Mainnet);
    let mut floor = floor.of(&[Step::Unpack, Step::Check], count as usize);
    let tables = files_under(out.path()).into_iter().filter(|path| path.extension() == Some(format.as_ref()));
    floor.cpu += tables.map(|path| writing(&path)).sum();
    (ours, floor)
}

fn peer_rows(input: &str, count: u32) -> Option<Cost> {
    let mut harness = Command::new(peer("EXTRACT")?);
    harness.arg("time").arg(long_chain::stream(input, count, &[])).arg(KnownNetwork::Mainnet.passphrase());
    Some(measure_harness(&mut harness))
}

/// Arrow's own writer with zstd, on the columns of `file`.
fn arrow_writer(file: &Path) -> Duration {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(file).unwrap()).unwrap().with_batch_size(8192);
    let schema = reader.schema().clone();
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
    let started = Instant::now();
    let mut writer = ArrowWriter::try_new(io::sink(), schema, Some(properties)).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.close().unwrap();
    started.elapsed()
}

/// Writing as many bytes as `file` has.
fn disk(file: &Path) -> Duration {
    let (mut copy, block) = (tempfile::tempfile_in(scratch()).unwrap(), vec![1; 1 << 20]);
    let write = || {
        (0..file.metadata().unwrap().len() >> 20).for_each(|_| copy.write_all(&block).unwrap());
        copy.sync_data().unwrap();
    };
    measure_call(write).cpu
}
