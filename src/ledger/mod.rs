//! A [`Ledger`] is the validated bytes of one `LedgerCloseMeta`. Its [transactions](Transaction), events and entry
//! changes are [`Raw`] views of those bytes, to be copied as they are or decoded one at a time.
//!
//! ```
//! use firestellar::ledger::Ledger;
//! use firestellar::network::KnownNetwork;
//!
//! fn count_failures(xdr: &[u8]) -> Result<usize, firestellar::ledger::LedgerError> {
//!     let ledger = Ledger::parse(xdr, &KnownNetwork::Mainnet.into())?;
//!     Ok(ledger.transactions().filter(|transaction| !transaction.successful()).count())
//! }
//! # assert!(count_failures(&[]).is_err());
//! ```

pub(crate) mod account;
pub(crate) mod address;
pub(crate) mod change;
pub(crate) mod envelope;
mod error;
pub(crate) mod event;
mod hashes;
mod layout;
pub(crate) mod outcome;
mod transaction;
pub(crate) mod value;
pub mod xdr;

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use stellar_xdr::{LedgerCloseMetaExt, LedgerEntryChange, LedgerHeader, LedgerKey, LedgerUpgrade, StellarValueExt};

pub use self::error::{LedgerError, LedgerFault};
use self::layout::{Layout, Surveyor};
pub use self::transaction::{OperationMeta, Transaction};
pub use self::xdr::{List, Raw};
use crate::memory::keep_freed_memory;
use crate::network::{KnownNetwork, Network};

/// The newest protocol whose ledgers this build reads.
pub const MAX_PROTOCOL: u32 = 30;

/// The largest ledger accepted. A busy mainnet ledger has a few MiB.
pub const MAX_LEDGER_BYTES: usize = 256 << 20;

/// Which of a ledger's hashes are checked. Its structure is always validated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checks {
    /// The hashes of the header, the transaction set and the results.
    #[default]
    All,
    /// None of the three, for ledgers that were checked before or built by hand.
    Structure,
}

/// One closed ledger.
#[derive(Clone)]
pub struct Ledger<'a> {
    bytes: Content<'a>,
    header: Box<LedgerHeader>,
    layout: Box<Layout>,
    network: Network,
}

/// A ledger's XDR. Cloning it copies nothing.
#[derive(Clone)]
pub(crate) enum Content<'a> {
    Borrowed(&'a [u8]),
    Shared(Arc<Vec<u8>>),
}

impl Deref for Content<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

/// A protocol or network setting changed by a ledger.
#[derive(Clone, Copy, Debug)]
pub struct Upgrade<'a> {
    /// What was upgraded.
    pub upgrade: Raw<'a, LedgerUpgrade>,
    /// The entry changes that it caused.
    pub changes: List<'a, LedgerEntryChange>,
}

impl<'a> Ledger<'a> {
    /// Validates the XDR of a `LedgerCloseMeta` from `network`, borrowed or owned, and checks its hashes.
    pub fn parse(xdr: impl Into<Cow<'a, [u8]>>, network: &Network) -> Result<Self, LedgerError> {
        Self::parse_with(xdr, Some(network), Checks::All)
    }

    /// Like [`parse`](Self::parse). Without a network, it is found among the known ones by the transactions' hashes.
    pub fn parse_with(
        xdr: impl Into<Cow<'a, [u8]>>,
        network: Option<&Network>,
        checks: Checks,
    ) -> Result<Self, LedgerError> {
        keep_freed_memory();
        let bytes = match xdr.into() {
            Cow::Borrowed(bytes) => Content::Borrowed(bytes),
            Cow::Owned(bytes) => Content::Shared(bytes.into()),
        };
        let mut surveyor = Surveyor::new(&bytes);
        let (version, header) =
            read_header(&mut surveyor, &bytes).map_err(|fault| LedgerError { sequence: None, fault })?;
        let (layout, network) = read_body(surveyor, version, &bytes, &header, network, checks)
            .map_err(|fault| LedgerError { sequence: Some(header.ledger_seq), fault })?;
        Ok(Self { bytes, header: Box::new(header), layout: Box::new(layout), network })
    }

    /// The same ledger, owning its bytes.
    pub fn into_owned(self) -> Ledger<'static> {
        let Self { bytes, header, layout, network } = self;
        let bytes = match bytes {
            Content::Borrowed(bytes) => bytes.to_vec().into(),
            Content::Shared(bytes) => bytes,
        };
        Ledger { bytes: Content::Shared(bytes), header, layout, network }
    }

    #[cfg(feature = "full")]
    pub(crate) fn content(&self) -> Content<'a> {
        self.bytes.clone()
    }

    /// The XDR of the whole `LedgerCloseMeta`.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The network that it was parsed for. If none was stated and it has no transactions, this is mainnet.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The network, if the ledger proves it. Only transactions do.
    pub fn proven_network(&self) -> Option<&Network> {
        (!self.layout.transactions.is_empty()).then_some(&self.network)
    }

    /// The ledger's number.
    pub fn sequence(&self) -> u32 {
        self.header.ledger_seq
    }

    /// The hash of its header.
    pub fn hash(&self) -> &[u8; 32] {
        &self.layout.hash
    }

    /// The hash of the ledger before it.
    pub fn parent_hash(&self) -> &[u8; 32] {
        &self.header.previous_ledger_hash.0
    }

    /// The close time in Unix seconds.
    pub fn close_time(&self) -> u64 {
        self.header.scp_value.close_time.0
    }

    /// The close time in Unix milliseconds, which is finer than seconds from protocol 30 on.
    pub fn close_time_millis(&self) -> u64 {
        match &self.header.scp_value.ext {
            StellarValueExt::SignedMs(value) => value.close_time_ms.0,
            StellarValueExt::EmptyTxSetMs(value) => value.close_time_ms.0,
            StellarValueExt::Basic | StellarValueExt::Signed(_) | StellarValueExt::EmptyTxSet(_) => {
                self.close_time().saturating_mul(1000)
            }
        }
    }

    /// The header, which shows the settings after this ledger's upgrades.
    pub fn header(&self) -> &LedgerHeader {
        &self.header
    }

    /// The header's XDR.
    pub fn raw_header(&self) -> Raw<'_, LedgerHeader> {
        self.layout.header.raw(&self.bytes)
    }

    /// The meta's extension, from protocol 20 on.
    pub fn meta_ext(&self) -> Option<Raw<'_, LedgerCloseMetaExt>> {
        self.layout.ext.map(|span| span.raw(&self.bytes))
    }

    /// The transactions in apply order, failed ones included.
    pub fn transactions(&self) -> impl ExactSizeIterator<Item = Transaction<'_>> + Clone {
        let (bytes, ledger) = (self.bytes(), &*self.layout);
        let layouts = ledger.transactions.iter().enumerate();
        layouts.map(move |(position, layout)| Transaction { bytes, ledger, layout, position: position as u32 })
    }

    /// The upgrades, applied after the transactions.
    pub fn upgrades(&self) -> impl ExactSizeIterator<Item = Upgrade<'_>> + Clone {
        self.layout.upgrades.iter().map(|layout| Upgrade {
            upgrade: layout.upgrade.raw(&self.bytes),
            changes: layout.changes.list(&self.bytes, &self.layout.elements),
        })
    }

    /// The keys evicted at the ledger's end, from protocol 20 on.
    pub fn evicted_keys(&self) -> Option<List<'_, LedgerKey>> {
        self.layout.evicted_keys.map(|span| span.list(&self.bytes, &self.layout.elements))
    }

    /// `totalByteSizeOfLiveSorobanState`, from protocol 20 on.
    pub fn soroban_state_size(&self) -> Option<u64> {
        self.layout.soroban_state_size
    }

    /// How deep its most deeply nested value is, for callers that recurse and must size their stack.
    pub fn nesting(&self) -> u32 {
        self.layout.nesting
    }
}

impl fmt::Debug for Ledger<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ledger({}, {})", self.sequence(), const_hex::encode(self.hash()))
    }
}

fn read_header(surveyor: &mut Surveyor<'_>, bytes: &[u8]) -> Result<(i32, LedgerHeader), LedgerFault> {
    if bytes.len() > MAX_LEDGER_BYTES {
        return Err(LedgerFault::TooLarge(bytes.len()));
    }
    let (version, protocol) = surveyor.preamble()?;
    let header = match surveyor.header() {
        Ok(span) => span.raw::<LedgerHeader>(bytes).decode(),
        Err(_) if protocol > MAX_PROTOCOL => return Err(LedgerFault::NewerProtocol(protocol)),
        Err(error) => return Err(error.into()),
    };
    Ok((version, header.map_err(|error| LedgerFault::Header(error.to_string()))?))
}

fn read_body(
    mut surveyor: Surveyor<'_>,
    version: i32,
    bytes: &[u8],
    header: &LedgerHeader,
    network: Option<&Network>,
    checks: Checks,
) -> Result<(Layout, Network), LedgerFault> {
    if header.ledger_version > MAX_PROTOCOL {
        return Err(LedgerFault::NewerProtocol(header.ledger_version));
    }
    surveyor.body(version)?;
    let mut layout = surveyor.layout;
    if checks == Checks::All {
        hashes::verify(bytes, &layout, header)?;
    }
    let network = match network {
        Some(network) => network.clone(),
        None if layout.transactions.is_empty() => KnownNetwork::Mainnet.into(),
        None => hashes::recognize(bytes, &layout).ok_or(LedgerFault::UnknownNetwork)?,
    };
    hashes::pair(bytes, &mut layout, &network)?;
    // Results can name one envelope again and again, and a block or table has a copy for each.
    let copied = layout.transactions.iter().map(|transaction| transaction.envelope.whole.of(bytes).len()).sum();
    if copied > MAX_LEDGER_BYTES {
        return Err(LedgerFault::RepeatedEnvelopes(copied));
    }
    Ok((layout, network))
}
