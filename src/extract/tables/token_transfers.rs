use stellar_xdr::{Asset, LedgerUpgradeType, TransactionEventStage};

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::movement::{Kind, Movement, events, operations};
use crate::extract::render::Label;
use crate::extract::text::Writer;
use crate::extract::token::Token;
use crate::extract::transaction::Transaction;
use crate::ledger::Ledger;
use crate::ledger::address::Address;
use crate::ledger::event::Event;

/// The first protocol in which no operation creates or destroys XLM by accident.
const FIRST_PROTOCOL_THAT_CONSERVES_XLM: u32 = 8;

table! {
    /// One movement of value: a fee, transfer, mint, burn or clawback of an asset or a custom token.
    TokenTransferRow in TokenTransfers {
        /// Its place in the ledger, from 0: all fees, then each transaction's movements, then the refunds.
        transfer_index: u32,
        /// Its transaction.
        transaction_id: i64,
        /// That transaction's hash.
        transaction_hash: hex,
        /// Its operation. Null for a fee.
        operation_id: i64?,
        /// The operation's place in the transaction, from 0.
        operation_index: u32?,
        /// `fee`, `transfer`, `mint`, `burn` or `clawback`.
        event_type: name,
        /// The `G`, `C`, `B` or `L` address that it left. Null for a mint.
        from: address?,
        /// The address that it reached. Null for a fee, burn or clawback.
        to: address?,
        /// `id`, `text` or `hash`.
        to_muxed_type: name?,
        /// The receiver's muxed id, or else the memo: in decimal, as text or in hex.
        to_muxed_id: text?,
        /// The asset. It is null for a custom token, whose type is `custom`.
        asset: token,
        /// The token's contract. An asset has one whether or not it is deployed.
        contract_id: address,
        /// The amount in the token's smallest unit. A refund is a negative fee.
        amount: big,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<TokenTransferRow>> {
    let rows = Vec::with_capacity(context.ledger.transactions().len() * 3);
    let mut table = Transfers { context, writer, rows, native: context.token(&Asset::Native)? };
    let reconcile = may_not_conserve_xlm(context.ledger)?;
    let mut movements = Vec::new();
    context.each_transaction(|transaction| table.fees(transaction, TransactionEventStage::BeforeAllTxs))?;
    context.each_transaction(|transaction| {
        if !table.reads_events_of(transaction) {
            for operation in transaction.applied()? {
                operations::derive(context, transaction.envelope()?, operation, &mut movements)?;
                if reconcile {
                    operations::reconcile(context, operation, &mut movements)?;
                }
                movements.drain(..).for_each(|movement| table.add(transaction, Some(operation.index), movement));
            }
        } else if transaction.successful {
            for (operation, index) in transaction.meta.operations().zip(0..) {
                events::reported(context, operation, &mut |movement| table.add(transaction, Some(index), movement))?;
            }
        }
        table.fees(transaction, TransactionEventStage::AfterTx)
    })?;
    context.each_transaction(|transaction| table.fees(transaction, TransactionEventStage::AfterAllTxs))?;
    Ok(table.rows)
}

/// The header shows the protocol after upgrades, so a ledger that upgrades it may have run under any older one.
fn may_not_conserve_xlm(ledger: &Ledger<'_>) -> Result<bool> {
    let mut doubtful = ledger.header().ledger_version < FIRST_PROTOCOL_THAT_CONSERVES_XLM;
    for upgrade in ledger.upgrades() {
        doubtful |= upgrade.upgrade.reader().arm::<LedgerUpgradeType>()? == LedgerUpgradeType::Version;
    }
    Ok(doubtful)
}

struct Transfers<'t, 'a> {
    context: &'t Context<'a>,
    writer: &'t mut Writer,
    rows: Vec<TokenTransferRow>,
    native: Token,
}

impl<'a> Transfers<'_, 'a> {
    /// Only a transaction with unified events has events of its own: the version of its meta proves nothing.
    fn reads_events_of(&self, transaction: &Transaction<'a>) -> bool {
        !self.context.options.transfers_from_operations && !transaction.meta.events().is_empty()
    }

    fn fees(&mut self, transaction: &Transaction<'a>, stage: TransactionEventStage) -> Result {
        if self.reads_events_of(transaction) {
            for event in transaction.meta.events().iter() {
                if event.reader().arm::<TransactionEventStage>()? == stage
                    && let Some(fee) = events::fee(&Event::staged(event)?.1, &self.native)
                {
                    self.add(transaction, None, fee);
                }
            }
            return Ok(());
        }
        let fee = transaction.fee()?;
        let amount = match stage {
            TransactionEventStage::BeforeAllTxs => i128::from(fee.charge),
            TransactionEventStage::AfterTx => -i128::from(fee.early_refund),
            TransactionEventStage::AfterAllTxs => -i128::from(fee.late_refund),
        };
        if amount != 0 {
            let payer = transaction.envelope()?.fee_source();
            self.add(transaction, None, Movement::taken(Kind::Fee, payer, self.native.clone(), amount));
        }
        Ok(())
    }

    fn add(&mut self, transaction: &Transaction<'a>, operation_index: Option<u32>, movement: Movement<'a>) {
        let (context, writer) = (self.context, &mut *self.writer);
        let to_muxed = movement.to_muxed.present();
        self.rows.push(row!(
            context,
            TokenTransferRow {
                transfer_index: self.rows.len() as u32,
                transaction_id: transaction.id,
                transaction_hash: transaction.hash(writer),
                operation_id: operation_index.map(|index| transaction.operation_id(index)),
                operation_index,
                event_type: movement.kind.name(),
                from: writer.optional(movement.from),
                to: writer.optional(movement.to),
                to_muxed_type: to_muxed.map(|id| id.kind().label()),
                to_muxed_id: writer.optional(to_muxed),
                contract_id: writer.text(Address::Contract(movement.token.contract)),
                asset: movement.token.asset,
                amount: movement.amount,
            }
        ));
    }
}
