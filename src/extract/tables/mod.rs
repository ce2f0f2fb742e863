//! The list of tables. Each has a file that declares its row and a function `rows` that fills it.

use std::sync::LazyLock;

use super::context::Context;
use super::error::Result;
use super::text::Writer;
use super::{Column, Error, Options, Row, Visitor};
use crate::ledger::Ledger;

macro_rules! tables {
    ($($name:ident: $variant:ident, $row:ident, $bronze:literal, [$($key:ident),+];)+) => {
        $(pub use self::$name::$row;)+

        /// One of the tables.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Table {
            $(#[doc = concat!("Rows of [`", stringify!($row), "`].")] $variant,)+
        }

        impl Table {
            /// Every table. A table's place here is `table as usize`.
            pub const ALL: [Self; [$($bronze),+].len()] = [$(Self::$variant),+];

            /// Its name, such as `ledgers`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($name),)+ }
            }

            /// Its name in the bronze layer of a stellar-extract lake, such as `ledgers_row_v2`.
            pub const fn bronze_name(self) -> &'static str {
                match self { $(Self::$variant => $bronze,)+ }
            }

            /// What a row stands for.
            pub const fn description(self) -> &'static str {
                match self { $(Self::$variant => $row::DESCRIPTION,)+ }
            }

            /// The columns that together tell any two of its rows apart.
            pub const fn key(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$(stringify!($key)),+],)+ }
            }

            /// Its columns, which are the same under all [`Options`].
            pub fn columns(self) -> &'static [Column] {
                static COLUMNS: LazyLock<[Vec<Column>; Table::ALL.len()]> = LazyLock::new(|| [$($row::columns()),+]);
                &COLUMNS[self as usize]
            }
        }

        /// The rows of one ledger.
        #[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
        #[non_exhaustive]
        pub struct Tables {
            $(#[doc = concat!("The `", stringify!($name), "` table.")] pub $name: Vec<$row>,)+
        }

        impl Tables {
            /// The number of rows in `table`.
            pub fn row_count(&self, table: Table) -> usize {
                match table { $(Table::$variant => self.$name.len(),)+ }
            }

            /// Hands every cell of `table` to `visitor`, row by row.
            pub fn visit(&self, table: Table, visitor: &mut impl Visitor) {
                match table { $(Table::$variant => self.$name.iter().for_each(|row| row.visit(visitor)),)+ }
            }

            pub(super) fn fill(&mut self, table: Table, context: &Context<'_>, writer: &mut Writer) -> Result {
                match table { $(Table::$variant => self.$name = $name::rows(context, writer)?,)+ }
                Ok(())
            }
        }

        $(
            #[doc = concat!("The `", stringify!($name), "` table of a ledger, alone.")]
            pub fn $name(ledger: &Ledger<'_>, options: &Options) -> std::result::Result<Vec<$row>, Error> {
                Ok(super::tables(ledger, Table::$variant.into(), options)?.$name)
            }
        )+
    };
}

mod account_signers;
mod accounts;
mod archive;
mod claimable_balances;
mod config_settings;
mod contract_code;
mod contract_creations;
mod contract_data;
mod contract_events;
mod effects;
mod evicted_keys;
mod ledgers;
mod liquidity_pools;
mod native_balances;
mod offers;
mod operations;
mod restored_keys;
mod token_transfers;
mod trades;
mod transactions;
mod trustlines;
mod ttl;

pub use self::effects::EffectType;

tables! {
    ledgers: Ledgers, LedgerRow, "ledgers_row_v2", [sequence];
    transactions: Transactions, TransactionRow, "transactions_row_v2", [transaction_id];
    operations: Operations, OperationRow, "operations_row_v2", [operation_id];
    effects: Effects, EffectRow, "effects_row_v1", [operation_id, effect_index];
    trades: Trades, TradeRow, "trades_row_v1", [operation_id, trade_index];
    accounts: Accounts, AccountRow, "accounts_snapshot_v1", [ledger_sequence, account_id];
    trustlines: Trustlines, TrustlineRow, "trustlines_snapshot_v1", [ledger_sequence, account_id, asset];
    account_signers: AccountSigners, AccountSignerRow, "account_signers_snapshot_v1",
        [ledger_sequence, account_id, signer];
    native_balances: NativeBalances, NativeBalanceRow, "native_balances_snapshot_v1", [ledger_sequence, account_id];
    offers: Offers, OfferRow, "offers_snapshot_v1", [ledger_sequence, offer_id];
    claimable_balances: ClaimableBalances, ClaimableBalanceRow, "claimable_balances_snapshot_v1",
        [ledger_sequence, balance_id];
    liquidity_pools: LiquidityPools, LiquidityPoolRow, "liquidity_pools_snapshot_v1",
        [ledger_sequence, liquidity_pool_id];
    config_settings: ConfigSettings, ConfigSettingRow, "config_settings_snapshot_v1",
        [ledger_sequence, config_setting_id];
    ttl: Ttl, TtlRow, "ttl_snapshot_v1", [ledger_sequence, key_hash];
    contract_events: ContractEvents, ContractEventRow, "contract_events_stream_v1", [transaction_id, event_index];
    contract_data: ContractData, ContractDataRow, "contract_data_snapshot_v1", [ledger_sequence, ledger_key_hash];
    contract_code: ContractCode, ContractCodeRow, "contract_code_snapshot_v1", [ledger_sequence, contract_code_hash];
    contract_creations: ContractCreations, ContractCreationRow, "contract_creations_v1", [contract_id];
    token_transfers: TokenTransfers, TokenTransferRow, "token_transfers_stream_v1", [ledger_sequence, transfer_index];
    evicted_keys: EvictedKeys, EvictedKeyRow, "evicted_keys_state_v1", [ledger_sequence, entry_type, key_hash];
    restored_keys: RestoredKeys, RestoredKeyRow, "restored_keys_state_v1", [operation_id, key_hash];
}
