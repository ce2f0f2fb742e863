//! One object's content: a compressed `LedgerCloseMetaBatch`, unpacked a bounded piece at a time.

use std::io::{self, Cursor, Read};
use std::ops::RangeInclusive;

use bytes::Bytes;
use rayon::prelude::*;

use crate::ledger::{Checks, Ledger, MAX_LEDGER_BYTES};
use crate::network::Network;
use crate::source::file::Records;
use crate::source::{SourceError, SourceFault};
use crate::storage::Unpacker;

/// How much XDR is unpacked at once, unless one ledger has more.
const PIECE_BYTES: usize = 8 << 20;

/// What an object may unpack to.
const MAX_BATCH_BYTES: u64 = 16 << 30;

const HEADER_BYTES: usize = 12;

pub(in crate::source) struct Batch {
    origin: String,
    /// The numbers of the ledgers that are still in `content`.
    pub(super) held: RangeInclusive<u32>,
    content: Content,
    /// Whether all of it is unpacked already.
    pub(super) is_small: bool,
}

enum Content {
    /// The usual case, which needs no search for where a ledger ends.
    Single(Vec<u8>),
    Several(Records),
}

impl Batch {
    /// `named` is the range in the object's name. A lake's first batch may start later.
    pub(in crate::source) fn open(
        origin: String,
        object: Bytes,
        named: RangeInclusive<u32>,
    ) -> Result<Self, SourceError> {
        let unpack = || {
            let Ok(xdr) = Unpacker::default().whole(&object, PIECE_BYTES) else {
                let held = verify(&object, &named)?;
                return Ok((held, Content::Several(Records::open(Cursor::new(object))?), false));
            };
            let held = read_header(&mut &xdr[..], &named)?;
            if held.start() == held.end() {
                return Ok((held, Content::Single(xdr[HEADER_BYTES..].to_vec()), true));
            }
            io::Result::Ok((held, Content::Several(Records::open(Cursor::new(xdr))?), true))
        };
        let (held, content, is_small) = unpack().map_err(|cause| SourceError::failed(&origin, cause))?;
        Ok(Self { origin, held, content, is_small })
    }

    /// The next ledgers of `wanted`, which is advanced past them. An error is the last item.
    pub(in crate::source) fn next_piece(
        &mut self,
        wanted: &mut RangeInclusive<u32>,
        network: &Network,
        checks: Checks,
    ) -> Vec<Result<Ledger<'static>, SourceError>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while bytes < PIECE_BYTES
            && let Some(sequence) = wanted.next()
        {
            let record = self.record(sequence);
            bytes += record.as_ref().map_or(PIECE_BYTES, Vec::len);
            records.push(record);
        }
        let origin = &self.origin;
        let parse = |xdr| {
            Ledger::parse_with(xdr, Some(network), checks).map_err(|error| SourceError::bad_ledger(origin, error))
        };
        records.into_par_iter().map(|record| record.and_then(parse)).collect()
    }

    fn record(&mut self, sequence: u32) -> Result<Vec<u8>, SourceError> {
        if !self.held.contains(&sequence) {
            return Err(SourceError::new(&self.origin, SourceFault::Missing("the batch does not hold it".into())));
        }
        loop {
            let record = match &mut self.content {
                Content::Single(xdr) => Ok(Some(std::mem::take(xdr))),
                Content::Several(records) => records.next(),
            };
            let record = record.map_err(|cause| SourceError::failed(&self.origin, cause))?;
            let record = record.filter(|xdr| !xdr.is_empty());
            let record = record.ok_or_else(|| SourceError::failed(&self.origin, "the batch ends before it"))?;
            if self.held.next() == Some(sequence) {
                return Ok(record);
            }
        }
    }
}

/// Unpacks a large object once without keeping it. Its checksum comes last, and nothing else covers entry changes.
fn verify(object: &[u8], named: &RangeInclusive<u32>) -> io::Result<RangeInclusive<u32>> {
    let mut xdr = zstd::Decoder::with_buffer(object)?;
    let held = read_header(&mut xdr, named)?;
    let limit = ((u64::from(held.end() - held.start()) + 1) * MAX_LEDGER_BYTES as u64).min(MAX_BATCH_BYTES);
    match io::copy(&mut xdr.take(limit + 1), &mut io::sink()).map_err(unreadable)? {
        size if size > limit => Err(io::Error::other(format!("it unpacks to more than the limit of {limit} bytes"))),
        _ => Ok(held),
    }
}

fn read_header(xdr: &mut impl Read, named: &RangeInclusive<u32>) -> io::Result<RangeInclusive<u32>> {
    let mut words = [[0; 4]; 3];
    xdr.read_exact(words.as_flattened_mut()).map_err(unreadable)?;
    let [first, last, count] = words.map(u32::from_be_bytes);
    if named.contains(&first) && named.contains(&last) && first <= last && count.checked_sub(1) == Some(last - first) {
        return Ok(first..=last);
    }
    Err(io::Error::other(format!("its header says {count} ledgers, {first} to {last}, which does not fit its name")))
}

fn unreadable(cause: io::Error) -> io::Error {
    io::Error::other(format!("it is not a whole zstd-compressed batch: {cause}"))
}
