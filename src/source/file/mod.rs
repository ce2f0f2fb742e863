//! Ledgers from files, standard input or the built-in sample.

mod layers;
mod records;

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

pub(super) use self::records::Records;
use super::{Expectations, LedgerRange, Ledgers, Source, SourceError, SourceFault, from_thread};
use crate::ledger::Ledger;
use crate::network::{KnownNetwork, Network};

static SAMPLE: &[u8] = include_bytes!("../../../assets/sample.xdr.zst");

/// Record-framed streams, `LedgerCloseMetaBatch` files or single ledgers: raw or base64, plain, zstd or gzip.
pub struct FileSource {
    places: Vec<Place>,
    expectations: Expectations,
    first: u32,
    /// The reader that found the first ledger. Standard input cannot be opened again.
    opened: Mutex<Option<FileReader>>,
}

#[derive(Clone, PartialEq)]
enum Place {
    Path(PathBuf),
    StandardInput,
    Sample,
}

impl Place {
    /// Whether it is all there and can be read twice, which a pipe is not.
    fn is_whole(&self) -> bool {
        match self {
            Self::Path(path) => path.is_file(),
            Self::StandardInput => false,
            Self::Sample => true,
        }
    }
}

impl FileSource {
    /// Opens `paths`, where `-` is standard input, and blocks until the first ledger is read.
    /// Regular files may be named in any order.
    pub fn open(paths: &[PathBuf], expectations: Expectations) -> Result<Self, SourceError> {
        let place =
            |path: &PathBuf| if path.as_os_str() == "-" { Place::StandardInput } else { Place::Path(path.clone()) };
        let mut places: Vec<_> = paths.iter().map(place).collect();
        if places.len() > 1 && places.iter().all(Place::is_whole) {
            // A shell sorts a lake's files newest first, and 1000 before 999. If a file has no readable
            // first ledger, the given order stands, so that the ledgers before it are still read.
            let first_of = |place: &Place| FileReader::new(std::slice::from_ref(place), &expectations).peek().ok();
            if let Some(firsts) = places.iter().map(first_of).collect::<Option<Vec<_>>>() {
                let mut sorted: Vec<_> = firsts.into_iter().zip(places).collect();
                sorted.sort_by_key(|(first, _)| *first);
                places = sorted.into_iter().map(|(_, place)| place).collect();
            }
        }
        Self::from_places(places, expectations)
    }

    /// The chain built into the library: ledgers 2 to 330 of a private network, from protocol 0 to 28.
    pub fn sample(mut expectations: Expectations) -> Result<Self, SourceError> {
        let found = Network::from(KnownNetwork::Standalone);
        if let Some(stated) = expectations.network.replace(found.clone()).filter(|stated| *stated != found) {
            return Err(SourceError::new(Place::Sample, SourceFault::OtherNetwork { stated, found }));
        }
        Self::from_places(vec![Place::Sample], expectations)
    }

    /// The number of the first ledger.
    pub fn first(&self) -> u32 {
        self.first
    }

    fn from_places(places: Vec<Place>, expectations: Expectations) -> Result<Self, SourceError> {
        let mut reader = FileReader::new(&places, &expectations);
        let first = reader.peek()?;
        Ok(Self { places, expectations: reader.expectations.clone(), first, opened: Mutex::new(Some(reader)) })
    }
}

impl Source for FileSource {
    fn network(&self) -> Option<&Network> {
        self.expectations.network.as_ref()
    }

    fn is_finite(&self) -> bool {
        true
    }

    fn can_be_live(&self) -> bool {
        !self.places.iter().all(Place::is_whole)
    }

    fn stream(&self, range: LedgerRange, _parent: Option<[u8; 32]>) -> Ledgers {
        let opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner).take();
        let mut reader = opened.unwrap_or_else(|| FileReader::new(&self.places, &self.expectations));
        let origin = self.to_string();
        from_thread(move |send| {
            let mut newest = 0;
            while let Some(item) = reader.next().transpose() {
                match &item {
                    Ok(ledger) => newest = ledger.sequence(),
                    // A whole frame with a bad ledger does not matter before the range.
                    Err(SourceError { sequence: Some(bad), .. }) if newest < *bad && *bad < range.first => continue,
                    Err(_) => {
                        send(item);
                        return;
                    }
                }
                if !send(item) {
                    return;
                }
            }
            if newest < range.first.saturating_sub(1) {
                send(Err(SourceError::new(origin, SourceFault::Missing(format!("the input ends at ledger {newest}")))));
            }
        })
    }
}

impl fmt::Display for FileSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.places[..] {
            [only] => only.fmt(f),
            places => write!(f, "the {} files", places.len()),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::StandardInput => f.write_str("standard input"),
            Self::Sample => f.write_str("the sample"),
        }
    }
}

impl Place {
    fn open(&self) -> io::Result<Records> {
        match self {
            Self::Path(path) => Records::open(File::open(path)?),
            Self::StandardInput => Records::open(io::stdin()),
            Self::Sample => Records::open(SAMPLE),
        }
    }
}

/// Reads the places one after another. The first ledger with transactions settles the network.
struct FileReader {
    places: VecDeque<Place>,
    records: Option<Records>,
    peeked: Option<Ledger<'static>>,
    expectations: Expectations,
}

impl FileReader {
    fn new(places: &[Place], expectations: &Expectations) -> Self {
        Self { places: places.to_vec().into(), records: None, peeked: None, expectations: expectations.clone() }
    }

    /// The next ledger's number.
    fn peek(&mut self) -> Result<u32, SourceError> {
        let ledger = self.next()?.ok_or_else(|| SourceError::failed("the input", "it holds no ledger"))?;
        Ok(self.peeked.insert(ledger).sequence())
    }

    fn next(&mut self) -> Result<Option<Ledger<'static>>, SourceError> {
        if let Some(ledger) = self.peeked.take() {
            return Ok(Some(ledger));
        }
        while let Some(place) = self.places.front() {
            let failed = |cause| SourceError::failed(place, cause);
            let records = match &mut self.records {
                Some(records) => records,
                closed => closed.insert(place.open().map_err(failed)?),
            };
            if let Some(xdr) = records.next().map_err(failed)? {
                let Expectations { network, checks } = &mut self.expectations;
                let ledger = Ledger::parse_with(xdr, network.as_ref(), *checks)
                    .map_err(|error| SourceError::bad_ledger(place, error))?;
                if network.is_none() {
                    *network = ledger.proven_network().cloned();
                }
                return Ok(Some(ledger));
            }
            self.records = None;
            self.places.pop_front();
        }
        Ok(None)
    }
}
