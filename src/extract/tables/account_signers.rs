use std::collections::BTreeMap;

use stellar_xdr::LedgerEntryType;

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::state::{Fate, Touched};
use crate::extract::text::Writer;
use crate::ledger::account::{Account, AccountSigner};
use crate::ledger::change::Entry;

table! {
    /// A signer that an account had at any time in a ledger that touched the account. The master key has no row.
    state AccountSignerRow in AccountSigners {
        /// The account.
        account_id: address,
        /// The signer: a `G`, `T`, `X` or `P` strkey.
        signer: address,
        /// Its weight.
        weight: u32,
        /// The account that pays its reserve.
        sponsor: address?,
    }
}

/// A signer as last seen.
struct Seen<'a> {
    signer: AccountSigner<'a>,
    /// The newest version of the account that has it.
    version: Entry<'a>,
    /// The first and the last set of signers that has it, counted back from the newest.
    sets: (usize, usize),
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<AccountSignerRow>> {
    let mut rows = Vec::new();
    for account in context.touched(LedgerEntryType::Account)? {
        let mut account_id = None;
        let (signers, sets) = signers(context, account)?;
        for seen in signers.into_values() {
            let (in_newest, in_oldest) = (seen.sets.0 == 1, seen.sets.1 == sets);
            let fate = match (in_newest && !account.deleted(), in_oldest && account.fate != Fate::Created) {
                (false, _) => Fate::Removed,
                (true, false) => Fate::Created,
                (true, true) => Fate::Updated,
            };
            let touched = account.part(fate, seen.version);
            let (owner, _) = Account::balance_of(seen.version)?;
            rows.push(row!(context, touched => AccountSignerRow {
                account_id: account_id.get_or_insert_with(|| writer.text(owner)).clone(),
                signer: writer.text(&seen.signer.key.decode()?),
                weight: seen.signer.weight,
                sponsor: writer.optional(seen.signer.sponsor),
            }));
        }
    }
    Ok(rows)
}

/// Every signer in any version of an account, by its XDR, and how many sets of signers the versions have.
fn signers<'a>(context: &Context<'a>, account: &Touched<'a>) -> Result<(BTreeMap<&'a [u8], Seen<'a>>, usize)> {
    let (mut all, mut sets) = (BTreeMap::new(), 0);
    let mut newer: Option<Account<'_>> = None;
    for version in context.state()?.versions(account) {
        let older = Account::read(version)?;
        if newer.as_ref().is_some_and(|newer| newer.has_signers_of(&older)) {
            continue;
        }
        sets += 1;
        for signer in older.signers() {
            let signer = signer?;
            all.entry(signer.key.bytes()).or_insert(Seen { signer, version, sets: (sets, sets) }).sets.1 = sets;
        }
        newer = Some(older);
    }
    Ok((all, sets))
}
