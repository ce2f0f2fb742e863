use stellar_xdr::{AccountFlags, LedgerEntryType};

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::render::{Buffer, Escaped};
use crate::extract::text::Writer;
use crate::ledger::account::Account;

table! {
    /// An account at the end of a ledger that touched it.
    state AccountRow in Accounts {
        /// The account.
        account_id: address,
        /// Its XLM.
        balance: amount,
        /// The XLM that its offers may still buy.
        buying_liabilities: amount,
        /// The XLM that its offers may still sell.
        selling_liabilities: amount,
        /// Its sequence number.
        sequence_number: i64,
        /// The ledger in which that last changed, from protocol 19 on.
        sequence_ledger: u32?,
        /// That ledger's close time, in Unix seconds.
        sequence_time: u64?,
        /// Its trustlines, offers, signers and data entries.
        num_subentries: u32,
        /// The reserves that it pays for others.
        num_sponsoring: u32,
        /// The reserves that others pay for it.
        num_sponsored: u32,
        /// Its home domain.
        home_domain: text?,
        /// The weight of its own key.
        master_weight: u32,
        /// The weight that low-security operations need.
        low_threshold: u32,
        /// The weight that most operations need.
        med_threshold: u32,
        /// The weight that high-security operations need.
        high_threshold: u32,
        /// The four flags below, as bits 1, 2, 4 and 8.
        flags: u32,
        /// Whether holders of its assets need its approval.
        auth_required: bool,
        /// Whether it can revoke that approval.
        auth_revocable: bool,
        /// Whether its flags are final.
        auth_immutable: bool,
        /// Whether new trustlines to its assets can be clawed back.
        auth_clawback_enabled: bool,
        /// An array of `{key, weight}`, without its own key. Null if there are none.
        signers: json?,
        /// The account that pays its reserve.
        sponsor_account: address?,
        /// The account that it votes for in inflation.
        inflation_destination: address?,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<AccountRow>> {
    context.state_rows(LedgerEntryType::Account, |touched| {
        let account = Account::read(touched.entry()?)?;
        let [master_weight, low_threshold, med_threshold, high_threshold] = account.thresholds.map(u32::from);
        let (sequence_ledger, sequence_time) = account.sequence_changed.unzip();
        let has = |flag: AccountFlags| account.flags & flag as u32 != 0;
        Ok(row!(context, touched => AccountRow {
            account_id: writer.text(account.id),
            balance: account.balance,
            buying_liabilities: account.buying_liabilities,
            selling_liabilities: account.selling_liabilities,
            sequence_number: account.sequence,
            sequence_ledger,
            sequence_time,
            num_subentries: account.subentries,
            num_sponsoring: account.sponsoring,
            num_sponsored: account.sponsored,
            home_domain: (!account.home_domain.is_empty()).then(|| writer.text(Escaped(account.home_domain))),
            master_weight,
            low_threshold,
            med_threshold,
            high_threshold,
            flags: account.flags,
            auth_required: has(AccountFlags::RequiredFlag),
            auth_revocable: has(AccountFlags::RevocableFlag),
            auth_immutable: has(AccountFlags::ImmutableFlag),
            auth_clawback_enabled: has(AccountFlags::ClawbackEnabledFlag),
            signers: (account.signers().len() > 0).then(|| writer.try_write(|out| signers(out, &account))).transpose()?,
            sponsor_account: writer.optional(account.sponsor),
            inflation_destination: writer.optional(account.inflation_destination),
        }))
    })
}

fn signers(out: &mut Buffer, account: &Account<'_>) -> Result {
    out.try_array(account.signers(), |out, signer| {
        let signer = signer?;
        let key = signer.key.decode()?;
        out.members(|out| out.put("key", &key).put("weight", signer.weight));
        Ok(())
    })
}
