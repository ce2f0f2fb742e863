use stellar_xdr::LedgerEntryType;

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::text::Writer;
use crate::ledger::account::Account;

table! {
    /// An account's XLM at the end of a ledger that touched it: the rows of `accounts`, with fewer columns.
    state NativeBalanceRow in NativeBalances {
        /// The account.
        account_id: address,
        /// Its XLM.
        balance: amount,
        /// The XLM that its offers may still buy.
        buying_liabilities: amount,
        /// The XLM that its offers may still sell.
        selling_liabilities: amount,
        /// Its trustlines, offers, signers and data entries.
        num_subentries: u32,
        /// The reserves that it pays for others.
        num_sponsoring: u32,
        /// The reserves that others pay for it.
        num_sponsored: u32,
        /// Its sequence number.
        sequence_number: i64,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<NativeBalanceRow>> {
    context.state_rows(LedgerEntryType::Account, |touched| {
        let account = Account::read(touched.entry()?)?;
        Ok(row!(context, touched => NativeBalanceRow {
            account_id: writer.text(account.id),
            balance: account.balance,
            buying_liabilities: account.buying_liabilities,
            selling_liabilities: account.selling_liabilities,
            num_subentries: account.subentries,
            num_sponsoring: account.sponsoring,
            num_sponsored: account.sponsored,
            sequence_number: account.sequence,
        }))
    })
}
