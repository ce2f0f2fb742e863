use stellar_xdr::{ConfigSettingEntry, LedgerEntryType};

use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::render::{Base64, Label};
use crate::extract::text::Writer;

table! {
    /// A network setting at the end of a ledger that touched it. Each limit is filled on its own setting's row.
    state ConfigSettingRow in ConfigSettings {
        /// The `ConfigSettingID`.
        config_setting_id: u32,
        /// Its name, such as `contract_compute_v0`.
        config_setting_name: name,
        /// The largest Wasm (setting 0).
        contract_max_size_bytes: u32?,
        /// The most instructions in a ledger (setting 1).
        ledger_max_instructions: i64?,
        /// The most instructions in a transaction (setting 1).
        tx_max_instructions: i64?,
        /// The fee for 10,000 instructions (setting 1).
        fee_rate_per_instructions_increment: i64?,
        /// The most memory for a transaction, in bytes (setting 1).
        tx_memory_limit: u32?,
        /// The most entries that a ledger reads from disk (setting 2).
        ledger_max_read_ledger_entries: u32?,
        /// The most bytes that a ledger reads from disk (setting 2).
        ledger_max_read_bytes: u32?,
        /// The most entries that a ledger writes (setting 2).
        ledger_max_write_ledger_entries: u32?,
        /// The most bytes that a ledger writes (setting 2).
        ledger_max_write_bytes: u32?,
        /// The most entries that a transaction reads from disk (setting 2).
        tx_max_read_ledger_entries: u32?,
        /// The most bytes that a transaction reads from disk (setting 2).
        tx_max_read_bytes: u32?,
        /// The most entries that a transaction writes (setting 2).
        tx_max_write_ledger_entries: u32?,
        /// The most bytes that a transaction writes (setting 2).
        tx_max_write_bytes: u32?,
        /// The most keys in a footprint (setting 15).
        tx_max_footprint_entries: u32?,
        /// The `ConfigSettingEntry` XDR.
        config_setting_xdr: base64,
    }
}

pub(super) fn rows(context: &Context<'_>, writer: &mut Writer) -> Result<Vec<ConfigSettingRow>> {
    context.state_rows(LedgerEntryType::ConfigSetting, |touched| {
        let raw = touched.entry()?.body().take::<ConfigSettingEntry>()?;
        let setting = raw.decode()?;
        let mut row = row!(context, touched => ConfigSettingRow {
            config_setting_id: setting.discriminant() as u32,
            config_setting_name: setting.discriminant().label(),
            config_setting_xdr: writer.text(Base64(raw.bytes())),
            ..ConfigSettingRow::default()
        });
        row.limits(&setting);
        Ok(row)
    })
}

impl ConfigSettingRow {
    fn limits(&mut self, setting: &ConfigSettingEntry) {
        match setting {
            ConfigSettingEntry::ContractMaxSizeBytes(bytes) => self.contract_max_size_bytes = Some(*bytes),
            ConfigSettingEntry::ContractComputeV0(compute) => {
                self.ledger_max_instructions = Some(compute.ledger_max_instructions);
                self.tx_max_instructions = Some(compute.tx_max_instructions);
                self.fee_rate_per_instructions_increment = Some(compute.fee_rate_per_instructions_increment);
                self.tx_memory_limit = Some(compute.tx_memory_limit);
            }
            ConfigSettingEntry::ContractLedgerCostV0(cost) => {
                self.ledger_max_read_ledger_entries = Some(cost.ledger_max_disk_read_entries);
                self.ledger_max_read_bytes = Some(cost.ledger_max_disk_read_bytes);
                self.ledger_max_write_ledger_entries = Some(cost.ledger_max_write_ledger_entries);
                self.ledger_max_write_bytes = Some(cost.ledger_max_write_bytes);
                self.tx_max_read_ledger_entries = Some(cost.tx_max_disk_read_entries);
                self.tx_max_read_bytes = Some(cost.tx_max_disk_read_bytes);
                self.tx_max_write_ledger_entries = Some(cost.tx_max_write_ledger_entries);
                self.tx_max_write_bytes = Some(cost.tx_max_write_bytes);
            }
            ConfigSettingEntry::ContractLedgerCostExtV0(cost) => {
                self.tx_max_footprint_entries = Some(cost.tx_max_footprint_entries);
            }
            ConfigSettingEntry::ContractHistoricalDataV0(_)
            | ConfigSettingEntry::ContractEventsV0(_)
            | ConfigSettingEntry::ContractBandwidthV0(_)
            | ConfigSettingEntry::ContractCostParamsCpuInstructions(_)
            | ConfigSettingEntry::ContractCostParamsMemoryBytes(_)
            | ConfigSettingEntry::ContractDataKeySizeBytes(_)
            | ConfigSettingEntry::ContractDataEntrySizeBytes(_)
            | ConfigSettingEntry::StateArchival(_)
            | ConfigSettingEntry::ContractExecutionLanes(_)
            | ConfigSettingEntry::LiveSorobanStateSizeWindow(_)
            | ConfigSettingEntry::EvictionIterator(_)
            | ConfigSettingEntry::ContractParallelComputeV0(_)
            | ConfigSettingEntry::ScpTiming(_)
            | ConfigSettingEntry::FrozenLedgerKeys(_)
            | ConfigSettingEntry::FrozenLedgerKeysDelta(_)
            | ConfigSettingEntry::FreezeBypassTxs(_)
            | ConfigSettingEntry::FreezeBypassTxsDelta(_) => {}
        }
    }
}
