//! Floors: the steps that a job cannot avoid, each timed alone on the job's own ledgers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hint::black_box;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use firestellar::block::{CursorFile, encode_payload};
use firestellar::ledger::Ledger;
use firestellar::network::Network;
use firestellar::store::BUNDLE_BLOCKS;
use zstd::stream::raw::CParameter;

use super::fixtures::process::Running;
use super::{Cost, Meter, fixtures, measure_call, scratch};

/// The first ledgers of a chain stand for all of it.
const SAMPLE_BYTES: usize = 20_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step {
    /// A lake's zstd.
    Unpack,
    /// An RPC server's base64.
    Decode,
    /// The validating walk and the hashes.
    Check,
    /// A block as base64.
    Line,
    /// A cursor file, durably.
    Cursor,
    /// A block through zstd's fastest usual level, in bundles.
    Compress,
    /// One block through the fastest usual level of gzip, or of zstd.
    Gzip,
    Zstd,
}

pub struct Floor {
    ledgers: Vec<Ledger<'static>>,
    network: Network,
    timed: RefCell<HashMap<Step, Duration>>,
}

impl Floor {
    pub fn new(stream: &Path, network: impl Into<Network>) -> Self {
        let (all, network) = (fixtures::read_ledgers(stream), network.into());
        let count = SAMPLE_BYTES.div_ceil(all[0].len());
        let ledgers = all.into_iter().take(count).map(|xdr| Ledger::parse(xdr, &network).unwrap()).collect();
        Self { ledgers, network, timed: RefCell::default() }
    }

    /// The cost of `steps` for `count` ledgers.
    pub fn of(&self, steps: &[Step], count: usize) -> Cost {
        let once = |step: &Step| *self.timed.borrow_mut().entry(*step).or_insert_with(|| self.per_ledger(*step));
        Cost::floor(steps.iter().map(once).sum::<Duration>() * count as u32)
    }

    fn per_ledger(&self, step: Step) -> Duration {
        let mut out = Vec::with_capacity(SAMPLE_BYTES);
        match step {
            Step::Unpack => {
                let mut zstd = zstd::bulk::Decompressor::new().unwrap();
                let pack = |ledger: &Ledger| zstd::bulk::compress(ledger.bytes(), 0).unwrap();
                self.time(pack, |packed| zstd.decompress_to_buffer(packed, &mut out).unwrap())
            }
            Step::Decode => self.time(
                |ledger| base64_simd::STANDARD.encode_to_string(ledger.bytes()),
                |text| base64_simd::STANDARD.decode_append(text, emptied(&mut out)).unwrap(),
            ),
            Step::Check => self.time(Ledger::bytes, |xdr| Ledger::parse(*xdr, &self.network).unwrap()),
            Step::Line => self.time(payload, |payload| base64_simd::STANDARD.encode_append(payload, emptied(&mut out))),
            Step::Cursor => {
                let folder = scratch();
                let file = CursorFile::open(folder.path()).unwrap();
                self.time(|ledger| ledger, |ledger| file.save(ledger).unwrap())
            }
            Step::Gzip => self.time(payload, |payload| {
                let mut gzip = flate2::write::GzEncoder::new(emptied(&mut out), flate2::Compression::fast());
                gzip.write_all(payload).and_then(|()| gzip.try_finish()).unwrap()
            }),
            Step::Zstd => {
                let mut zstd = zstd::bulk::Compressor::new(1).unwrap();
                self.time(payload, |payload| zstd.compress_to_buffer(payload, &mut out).unwrap())
            }
            Step::Compress => {
                let start = || {
                    let mut zstd = zstd::Encoder::new(io::sink(), 1).unwrap();
                    zstd.set_parameter(CParameter::WindowLog(23)).unwrap();
                    zstd
                };
                let (mut zstd, mut blocks) = (start(), 0);
                self.time(payload, |payload| {
                    zstd.write_all(payload).unwrap();
                    blocks += 1;
                    if blocks % BUNDLE_BLOCKS == 0 {
                        std::mem::replace(&mut zstd, start()).finish().unwrap();
                    }
                })
            }
        }
    }

    /// The CPU time of `work` on what `prepare` makes of one ledger.
    fn time<'a, I, T>(&'a self, prepare: impl Fn(&'a Ledger<'static>) -> I, mut work: impl FnMut(&I) -> T) -> Duration {
        let inputs: Vec<_> = self.ledgers.iter().map(prepare).collect();
        per_item(inputs.len(), || inputs.iter().for_each(|input| drop(black_box(work(input)))))
    }
}

/// The floor of any reader of the first `count` blocks of a long chain's stores: unpacking their bundles.
pub fn unpacking(data: &Path, count: u64) -> Cost {
    const PASSES: u32 = 3;
    let first = u64::from(fixtures::long_chain::FIRST);
    let cost = measure_call(|| {
        for base in (0..PASSES).flat_map(|_| (first..first + count).step_by(100)) {
            let bundle = std::fs::File::open(data.join(format!("storage/merged-blocks/{base:010}.dbin.zst")));
            zstd::stream::copy_decode(bundle.unwrap(), io::sink()).unwrap();
        }
    });
    Cost { cpu: cost.cpu / PASSES, ..cost }
}

/// Writing one message of `bytes` to a socket on loopback. The reader is another process, and does not count.
pub fn sending(bytes: usize) -> Duration {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    socket.set_nodelay(true).unwrap();
    let accepted = OwnedFd::from(listener.accept().unwrap().0);
    let _reader = Running::start_with_stdout(Command::new("cat").stdin(accepted), Stdio::null());
    let message = vec![1; bytes];
    per_item(1000, || (0..1000).for_each(|_| socket.write_all(&message).unwrap()))
}

/// The CPU time of each of the `items` that a `pass` does.
fn per_item(items: usize, mut pass: impl FnMut()) -> Duration {
    let (mut meter, mut done) = (Meter::attach(std::process::id()), 0);
    while meter.read().cpu < Duration::from_millis(300) {
        pass();
        done += items as u32;
    }
    meter.read().cpu / done
}

fn payload(ledger: &Ledger) -> Vec<u8> {
    let mut payload = Vec::new();
    encode_payload(ledger, &mut payload);
    payload
}

fn emptied(buffer: &mut Vec<u8>) -> &mut Vec<u8> {
    buffer.clear();
    buffer
}
