//! Entry changes, their keys and their entries, read in place.

use sha2::{Digest, Sha256};
use stellar_xdr::{
    AccountId, ClaimableBalanceId, ContractCodeEntryExt, ContractDataDurability, ExtensionPoint, Hash, LedgerEntry,
    LedgerEntryChange, LedgerEntryChangeType, LedgerEntryData, LedgerEntryType, LedgerKey, ScAddress, ScVal, ScValType,
    String64, TrustLineAsset,
};

use super::Raw;
use super::address::Address;
use super::xdr::{Reader, Schema, Walked};

/// A `LedgerKey`. Keys compare as their XDR does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key<'a> {
    pub(crate) entry_type: LedgerEntryType,
    /// The XDR after the type. Every entry holds these same bytes in one run.
    pub(crate) fields: &'a [u8],
}

impl<'a> Key<'a> {
    #[inline]
    pub(crate) fn read(key: Raw<'a, LedgerKey>) -> Walked<Self> {
        let mut reader = key.reader();
        Ok(Self { entry_type: reader.arm()?, fields: reader.last::<()>().bytes() })
    }

    /// A reader at the key's first field.
    #[inline]
    pub(crate) fn reader(self) -> Reader<'a> {
        Reader::new(self.fields)
    }

    /// The key's XDR.
    pub(crate) fn to_xdr(self) -> Vec<u8> {
        [&(self.entry_type as i32).to_be_bytes(), self.fields].concat()
    }

    /// The SHA-256 of the key's XDR, by which a TTL entry names it.
    pub(crate) fn hash(self) -> [u8; 32] {
        Sha256::new().chain_update((self.entry_type as i32).to_be_bytes()).chain_update(self.fields).finalize().into()
    }
}

/// One version of a `LedgerEntry`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a>(pub(crate) Raw<'a, LedgerEntry>);

impl<'a> Entry<'a> {
    #[inline]
    pub(crate) fn last_modified(self) -> Walked<u32> {
        self.0.reader().u32()
    }

    /// A reader at the first field of the `AccountEntry`, `OfferEntry` or whichever this is.
    #[inline]
    pub(crate) fn body(self) -> Reader<'a> {
        Reader::new(self.0.bytes().get(8..).unwrap_or_default())
    }

    /// The account that pays the entry's reserve.
    #[inline]
    pub(crate) fn sponsor(self) -> Walked<Option<Address>> {
        let mut reader = self.0.reader();
        both::<u32, LedgerEntryData>(&mut reader)?;
        read_sponsor(&mut reader)
    }

    #[inline(always)]
    fn key(self, entry_type: LedgerEntryType) -> Walked<Key<'a>> {
        let mut body = self.body();
        let fields = match entry_type {
            LedgerEntryType::Account => body.spanning(AccountId::walk),
            LedgerEntryType::Trustline => body.spanning(both::<AccountId, TrustLineAsset>),
            LedgerEntryType::Offer => body.spanning(both::<AccountId, i64>),
            LedgerEntryType::Data => body.spanning(both::<AccountId, String64>),
            LedgerEntryType::ClaimableBalance => body.spanning(ClaimableBalanceId::walk),
            LedgerEntryType::LiquidityPool | LedgerEntryType::Ttl => body.spanning(Hash::walk),
            LedgerEntryType::ContractData => {
                ExtensionPoint::walk(&mut body)?;
                body.spanning(|key| both::<ScAddress, ScVal>(key).and_then(|()| ContractDataDurability::walk(key)))
            }
            LedgerEntryType::ContractCode => {
                ContractCodeEntryExt::walk(&mut body)?;
                body.spanning(Hash::walk)
            }
            LedgerEntryType::ConfigSetting => body.spanning(i32::walk),
        }?;
        Ok(Key { entry_type, fields })
    }
}

/// Reads a `LedgerEntryExt`.
#[inline]
pub(crate) fn read_sponsor(reader: &mut Reader<'_>) -> Walked<Option<Address>> {
    if reader.extended(1)? { reader.optional(Address::read_account) } else { Ok(None) }
}

#[inline]
fn both<A: Schema, B: Schema>(reader: &mut Reader<'_>) -> Walked {
    A::walk(reader)?;
    B::walk(reader)
}

/// A `LedgerEntryChange`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Change<'a> {
    pub(crate) kind: LedgerEntryChangeType,
    pub(crate) entry_type: LedgerEntryType,
    subject: Subject<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Subject<'a> {
    Entry(Entry<'a>),
    Key(Raw<'a, LedgerKey>),
}

impl<'a> Change<'a> {
    #[inline(always)]
    pub(crate) fn read(change: Raw<'a, LedgerEntryChange>) -> Walked<Self> {
        use LedgerEntryChangeType::{Created, Removed, Restored, State, Updated};
        let mut reader = change.reader();
        let kind = reader.arm()?;
        let subject = match kind {
            Removed => Subject::Key(reader.last()),
            Created | Updated | State | Restored => {
                let entry = Entry(reader.last());
                reader.u32()?;
                Subject::Entry(entry)
            }
        };
        Ok(Self { kind, entry_type: reader.arm()?, subject })
    }

    #[inline(always)]
    pub(crate) fn key(self) -> Walked<Key<'a>> {
        match self.subject {
            Subject::Entry(entry) => entry.key(self.entry_type),
            Subject::Key(key) => Key::read(key),
        }
    }

    /// The entry, unless this is a removal.
    #[inline]
    pub(crate) fn entry(self) -> Option<Entry<'a>> {
        match self.subject {
            Subject::Entry(entry) => Some(entry),
            Subject::Key(_) => None,
        }
    }
}

/// The fields of a contract data entry's key.
pub(crate) struct DataKey<'a> {
    pub(crate) contract: Address,
    pub(crate) key: Raw<'a, ScVal>,
    pub(crate) key_type: ScValType,
    pub(crate) durability: ContractDataDurability,
}

impl<'a> DataKey<'a> {
    #[inline]
    pub(crate) fn read(key: Key<'a>) -> Walked<Self> {
        let mut reader = key.reader();
        Ok(Self {
            contract: Address::read(&mut reader)?,
            key_type: reader.clone().arm()?,
            key: reader.take()?,
            durability: reader.arm()?,
        })
    }
}

/// A contract data entry's XDR, and the value in it.
#[inline]
pub(crate) fn contract_data(entry: Entry<'_>) -> Walked<(&[u8], Raw<'_, ScVal>)> {
    let mut body = entry.body();
    let whole = body.last::<()>().bytes();
    both::<ExtensionPoint, ScAddress>(&mut body)?;
    both::<ScVal, ContractDataDurability>(&mut body)?;
    let value = body.take()?;
    Ok((&whole[..whole.len() - body.last::<()>().bytes().len()], value))
}
