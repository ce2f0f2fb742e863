//! An account entry, read in place: most of a ledger's changes are to accounts.

use stellar_xdr::{ExtensionPoint, Signer, SignerKey, SponsorshipDescriptor};

use super::Raw;
use super::address::Address;
use super::change::{Entry, read_sponsor};
use super::xdr::{Run, Walked};

/// An `AccountEntry` with its extensions flattened, and the entry's sponsor.
pub(crate) struct Account<'a> {
    pub(crate) id: Address,
    pub(crate) balance: i64,
    pub(crate) sequence: i64,
    pub(crate) subentries: u32,
    pub(crate) inflation_destination: Option<Address>,
    pub(crate) flags: u32,
    pub(crate) home_domain: &'a [u8],
    /// The master key's weight, then the low, medium and high threshold.
    pub(crate) thresholds: [u8; 4],
    signers: Run<'a, Signer>,
    pub(crate) buying_liabilities: i64,
    pub(crate) selling_liabilities: i64,
    pub(crate) sponsored: u32,
    pub(crate) sponsoring: u32,
    signer_sponsors: Run<'a, SponsorshipDescriptor>,
    /// The ledger and the time at which the sequence number last changed.
    pub(crate) sequence_changed: Option<(u32, u64)>,
    pub(crate) sponsor: Option<Address>,
}

/// A signer of an account, other than its master key.
#[derive(Clone, Copy)]
pub(crate) struct AccountSigner<'a> {
    pub(crate) key: Raw<'a, SignerKey>,
    pub(crate) weight: u32,
    pub(crate) sponsor: Option<Address>,
}

impl<'a> Account<'a> {
    #[inline(always)]
    pub(crate) fn read(entry: Entry<'a>) -> Walked<Self> {
        let reader = &mut entry.body();
        let mut account = Self {
            id: Address::read_account(reader)?,
            balance: reader.i64()?,
            sequence: reader.i64()?,
            subentries: reader.u32()?,
            inflation_destination: reader.optional(Address::read_account)?,
            flags: reader.u32()?,
            home_domain: reader.opaque(u32::MAX)?,
            thresholds: *reader.array()?,
            signers: Run::read(reader)?,
            buying_liabilities: 0,
            selling_liabilities: 0,
            sponsored: 0,
            sponsoring: 0,
            signer_sponsors: Run::default(),
            sequence_changed: None,
            sponsor: None,
        };
        if reader.extended(1)? {
            (account.buying_liabilities, account.selling_liabilities) = (reader.i64()?, reader.i64()?);
            if reader.extended(2)? {
                (account.sponsored, account.sponsoring) = (reader.u32()?, reader.u32()?);
                account.signer_sponsors = Run::read(reader)?;
                if reader.extended(3)? {
                    reader.take::<ExtensionPoint>()?;
                    account.sequence_changed = Some((reader.u32()?, reader.u64()?));
                }
            }
        }
        account.sponsor = read_sponsor(reader)?;
        Ok(account)
    }

    /// The account and its XLM, without reading the rest.
    #[inline(always)]
    pub(crate) fn balance_of(entry: Entry<'_>) -> Walked<(Address, i64)> {
        let mut reader = entry.body();
        Ok((Address::read_account(&mut reader)?, reader.i64()?))
    }

    /// The signers in entry order.
    pub(crate) fn signers(&self) -> impl ExactSizeIterator<Item = Walked<AccountSigner<'a>>> + use<'a> {
        let mut sponsors = self.signer_sponsors.clone();
        self.signers.clone().map(move |signer| {
            let mut reader = signer.reader();
            let sponsor = sponsors.next().map_or(Ok(None), |id| id.reader().optional(Address::read_account))?;
            Ok(AccountSigner { key: reader.take()?, weight: reader.u32()?, sponsor })
        })
    }

    /// Whether the two have the same signers, with the same weights and sponsors.
    #[inline]
    pub(crate) fn has_signers_of(&self, other: &Self) -> bool {
        self.signers.bytes() == other.signers.bytes() && self.signer_sponsors.bytes() == other.signer_sponsors.bytes()
    }
}
