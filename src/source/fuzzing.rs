//! The private parsers of sources, for the targets in `fuzz/`.

use std::io::{self, Cursor};
use std::ops::RangeInclusive;

use super::datalake::batch::Batch;
use super::file::Records;
use super::{SourceError, frames};
use crate::ledger::{Checks, Ledger};
use crate::network::Network;

pub fn frame(input: &mut impl io::Read) -> io::Result<Option<Vec<u8>>> {
    frames::read_frame(input)
}

pub fn records(file: Vec<u8>) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    let mut records = Records::open(Cursor::new(file))?;
    Ok(std::iter::from_fn(move || records.next().transpose()))
}

pub fn lake_batch(
    object: Vec<u8>,
    named: RangeInclusive<u32>,
    network: &Network,
) -> Result<Vec<Ledger<'static>>, SourceError> {
    let mut batch = Batch::open("the object".into(), object.into(), named.clone())?;
    batch.next_piece(&mut named.clone(), network, Checks::Structure).into_iter().collect()
}
