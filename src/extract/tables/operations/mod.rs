mod calls;
mod classic;
mod soroban;

use stellar_xdr::{OperationResult, OperationResultCode, OperationType};

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::operation::Operation;
use crate::extract::render::{Buffer, Label};
use crate::extract::text::Writer;
use crate::extract::transaction::Transaction;
use crate::ledger::Raw;

table! {
    /// One operation, of a successful transaction or a failed one. Which columns it fills depends on its type, and
    /// those that come from its outcome are null if the transaction failed.
    OperationRow in Operations {
        /// Its total order id (SEP-35).
        operation_id: i64,
        /// Its transaction.
        transaction_id: i64,
        /// That transaction's hash.
        transaction_hash: hex,
        /// The transaction's place in apply order, from 1.
        transaction_index: u32,
        /// Its place in the transaction, from 0.
        operation_index: u32,
        /// Whether it took effect.
        transaction_successful: bool,
        /// Its own source, or else the transaction's.
        source_account: address,
        /// That account's `M` address, if it was given as one.
        source_account_muxed: address?,
        /// The `OperationType`, from 0 to 26.
        op_type: u32,
        /// That type's name, such as `payment`.
        type_string: name,
        /// `op_inner` if it was tried, or else why not, such as `op_bad_auth`.
        operation_result_code: name?,
        /// Its result, such as `payment_underfunded`. A success in a failed transaction was rolled back.
        operation_trace_code: name?,
        /// What was paid, received, offered, merged, claimed or clawed back. For a pool deposit, the most of asset A;
        /// for a withdrawal, the shares.
        amount: amount?,
        /// The asset of `amount`, or that of the trustline.
        asset: asset?,
        /// Who receives; the trustor when flags are set; the account debited in a clawback.
        destination: address?,
        /// That account's `M` address, if it was given as one.
        destination_muxed: address?,
        /// What a path payment sends.
        source_asset: asset?,
        /// How much of it was sent.
        source_amount: amount?,
        /// The most that a strict-receive path payment may send.
        source_max: amount?,
        /// The least that a strict-send path payment must deliver.
        destination_min: amount?,
        /// The XLM of a new account.
        starting_balance: amount?,
        /// The limit of a trustline, where 0 removes it.
        trustline_limit: amount?,
        /// The offer to change, or 0 for a new one.
        offer_id: i64?,
        /// What an offer sells.
        selling_asset: asset?,
        /// What an offer buys.
        buying_asset: asset?,
        /// An offer's price as given, written as `n/d`.
        price: string?,
        /// That price as `{n, d}`.
        price_r: json?,
        /// The flags set on an account or trustline.
        set_flags: u32?,
        /// The flags cleared.
        clear_flags: u32?,
        /// The new home domain.
        home_domain: text?,
        /// The new weight of the master key.
        master_weight: u32?,
        /// The new low threshold.
        low_threshold: u32?,
        /// The new medium threshold.
        medium_threshold: u32?,
        /// The new high threshold.
        high_threshold: u32?,
        /// The name of a data entry.
        data_name: text?,
        /// Its new value, where null removes it.
        data_value: base64?,
        /// The claimable balance.
        balance_id: hex?,
        /// The pool.
        liquidity_pool_id: hex?,
        /// The account whose reserves will be sponsored.
        sponsored_id: address?,
        /// The sequence number to bump to.
        bump_to: i64?,
        /// The host function, such as `invoke_contract`.
        soroban_operation: name?,
        /// The contract called.
        soroban_contract_id: address?,
        /// The function called.
        soroban_function: text?,
        /// An array of `{type, xdr_b64, value}` for the arguments of the function or constructor.
        soroban_arguments_json: json?,
        /// Whether it has authorization entries.
        soroban_auth_required: bool?,
        /// Each entry's type of credentials, such as `source_account` or `address`.
        soroban_auth_credentials_types: list?,
        /// Each entry's address, which is empty for `source_account`.
        soroban_auth_addresses: list?,
        /// The calls between contracts, as an array of `{from_contract, to_contract, function, arguments, call_depth,
        /// execution_order, successful}`. This and the next two need diagnostic events.
        contract_calls_json: json?,
        /// Every contract that was called, sorted.
        contracts_involved: list?,
        /// The depth of the deepest call, where the operation's own is 0.
        max_call_depth: u32?,
        /// What has no column, such as a payment's path or a call's return value. Amounts in it have seven decimals.
        details_json: json?,
        /// The same as `closed_at`.
        created_at: time,
    }
}

/// Fills the columns of one row that depend on the operation's type.
struct Filler<'f, 'a> {
    context: &'f Context<'a>,
    writer: &'f mut Writer,
    transaction: &'f Transaction<'a>,
    operation: &'f Operation<'a>,
    row: &'f mut OperationRow,
}

impl Filler<'_, '_> {
    fn details(&mut self, members: impl FnOnce(&mut Buffer) -> Result) -> Result {
        self.row.details_json = self.writer.object(members)?;
        Ok(())
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<OperationRow>> {
    let mut count = 0;
    context.each_transaction(|transaction| transaction.operations().map(|operations| count += operations.len()))?;
    let mut rows = Vec::with_capacity(count);
    context.each_transaction(|transaction| {
        for operation in transaction.operations()? {
            let (outer_code, inner_code) = operation.raw_result.map(result_codes).transpose()?.unzip();
            let row = rows.push_mut(row!(
                context,
                OperationRow {
                    operation_id: operation.id,
                    transaction_id: transaction.id,
                    transaction_hash: transaction.hash(writer),
                    transaction_index: transaction.meta.application_order(),
                    operation_index: operation.index,
                    transaction_successful: transaction.successful,
                    source_account: writer.text(operation.source().base()),
                    source_account_muxed: writer.optional(operation.source().muxed()),
                    op_type: operation.request.kind as u32,
                    type_string: operation.request.kind.label(),
                    operation_result_code: outer_code,
                    operation_trace_code: inner_code.flatten(),
                    created_at: context.closed_at,
                    ..OperationRow::default()
                }
            ));
            Filler { context, writer, transaction, operation, row }.fill()?;
        }
        Ok(())
    })?;
    Ok(rows)
}

/// The outer and the inner code. Reading them in place spares decoding the trades of every result.
fn result_codes(result: Raw<'_, OperationResult>) -> Result<(&'static str, Option<&'static str>)> {
    let mut reader = result.reader();
    let outer: OperationResultCode = reader.arm()?;
    if outer != OperationResultCode::OpInner {
        return Ok((outer.label(), None));
    }
    macro_rules! inner_code {
        ($($kind:ident: $code:ident,)+) => {
            match reader.arm()? { $(OperationType::$kind => reader.arm::<stellar_xdr::$code>()?.label(),)+ }
        };
    }
    let inner = inner_code! {
        CreateAccount: CreateAccountResultCode,
        Payment: PaymentResultCode,
        PathPaymentStrictReceive: PathPaymentStrictReceiveResultCode,
        ManageSellOffer: ManageSellOfferResultCode,
        CreatePassiveSellOffer: ManageSellOfferResultCode,
        SetOptions: SetOptionsResultCode,
        ChangeTrust: ChangeTrustResultCode,
        AllowTrust: AllowTrustResultCode,
        AccountMerge: AccountMergeResultCode,
        Inflation: InflationResultCode,
        ManageData: ManageDataResultCode,
        BumpSequence: BumpSequenceResultCode,
        ManageBuyOffer: ManageBuyOfferResultCode,
        PathPaymentStrictSend: PathPaymentStrictSendResultCode,
        CreateClaimableBalance: CreateClaimableBalanceResultCode,
        ClaimClaimableBalance: ClaimClaimableBalanceResultCode,
        BeginSponsoringFutureReserves: BeginSponsoringFutureReservesResultCode,
        EndSponsoringFutureReserves: EndSponsoringFutureReservesResultCode,
        RevokeSponsorship: RevokeSponsorshipResultCode,
        Clawback: ClawbackResultCode,
        ClawbackClaimableBalance: ClawbackClaimableBalanceResultCode,
        SetTrustLineFlags: SetTrustLineFlagsResultCode,
        LiquidityPoolDeposit: LiquidityPoolDepositResultCode,
        LiquidityPoolWithdraw: LiquidityPoolWithdrawResultCode,
        InvokeHostFunction: InvokeHostFunctionResultCode,
        ExtendFootprintTtl: ExtendFootprintTtlResultCode,
        RestoreFootprint: RestoreFootprintResultCode,
    };
    Ok((outer.label(), Some(inner)))
}
