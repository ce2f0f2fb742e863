//! The names of XDR constants in enum columns, derived from `stellar-xdr` so that a new constant has one too.

use std::sync::LazyLock;

use stellar_xdr::*;

/// An XDR enum whose constants have names in snake case.
pub(in crate::extract) trait Label: Copy {
    fn label(self) -> &'static str;
}

/// `prefix` goes before each name, and `strip` is cut from its start.
macro_rules! labels {
    ($($type:ident $(with $prefix:literal)? $(without $strip:literal)?,)+) => {$(
        impl Label for $type {
            fn label(self) -> &'static str {
                static LABELS: LazyLock<[String; $type::VARIANTS.len()]> = LazyLock::new(|| {
                    let prefix = concat!("" $(, $prefix)?);
                    $type::VARIANTS_STR.map(|name| snake_case(prefix, name$(.trim_start_matches($strip))?))
                });
                $type::VARIANTS.iter().zip(&*LABELS).find(|(known, _)| **known == self).map_or("", |(_, label)| label)
            }
        }
    )+};
}

labels! {
    AssetType,
    ConfigSettingId,
    ContractDataDurability,
    ContractEventType,
    ContractExecutableType,
    HostFunctionType,
    LedgerEntryType,
    LiquidityPoolType without "LiquidityPool",
    ManageOfferEffect,
    MemoType,
    OperationResultCode,
    OperationType,
    ScAddressType,
    ScErrorType,
    ScValType,
    SorobanCredentialsType,
    TransactionEventStage,
    TransactionResultCode,

    AccountMergeResultCode with "account_merge",
    AllowTrustResultCode with "allow_trust",
    BeginSponsoringFutureReservesResultCode with "begin_sponsoring_future_reserves",
    BumpSequenceResultCode with "bump_sequence",
    ChangeTrustResultCode with "change_trust",
    ClaimClaimableBalanceResultCode with "claim_claimable_balance",
    ClawbackClaimableBalanceResultCode with "clawback_claimable_balance",
    ClawbackResultCode with "clawback",
    CreateAccountResultCode with "create_account",
    CreateClaimableBalanceResultCode with "create_claimable_balance",
    EndSponsoringFutureReservesResultCode with "end_sponsoring_future_reserves",
    ExtendFootprintTtlResultCode with "extend_footprint_ttl",
    InflationResultCode with "inflation",
    InvokeHostFunctionResultCode with "invoke_host_function",
    LiquidityPoolDepositResultCode with "liquidity_pool_deposit",
    LiquidityPoolWithdrawResultCode with "liquidity_pool_withdraw",
    ManageBuyOfferResultCode with "manage_buy_offer",
    ManageDataResultCode with "manage_data",
    ManageSellOfferResultCode with "manage_sell_offer",
    PathPaymentStrictReceiveResultCode with "path_payment_strict_receive",
    PathPaymentStrictSendResultCode with "path_payment_strict_send",
    PaymentResultCode with "payment",
    RestoreFootprintResultCode with "restore_footprint",
    RevokeSponsorshipResultCode with "revoke_sponsorship",
    SetOptionsResultCode with "set_options",
    SetTrustLineFlagsResultCode with "set_trust_line_flags",
}

fn snake_case(prefix: &str, camel_case: &str) -> String {
    let mut label = prefix.to_owned();
    for letter in camel_case.chars() {
        if letter.is_ascii_uppercase() && !label.is_empty() {
            label.push('_');
        }
        label.push(letter.to_ascii_lowercase());
    }
    label
}
