//! Everything that `stellar-xdr` declares is exercised, so that a new protocol cannot slip by untested.

use std::collections::BTreeSet;

use firestellar::extract::{self, Cell, EffectType, Options, Table, Tables};
use firestellar::ledger::Ledger;
use firestellar::stellar_xdr::*;
use heck::ToSnakeCase;

use crate::build::*;
use crate::{SAMPLE, sample_tables, support};

#[test]
fn the_sample_has_every_operation_type_succeed() {
    let operations = sample_tables().flat_map(|tables| &tables.operations).filter(|row| row.transaction_successful);
    let found: BTreeSet<_> = operations
        .map(|row| (row.op_type, row.type_string.to_owned(), row.operation_trace_code.unwrap().to_owned()))
        .collect();
    let declared = OperationType::VARIANTS.map(|kind| {
        // A passive offer has the result of a sell offer.
        let result = if kind == OperationType::CreatePassiveSellOffer { OperationType::ManageSellOffer } else { kind };
        (kind as u32, kind.name().to_snake_case(), format!("{}_success", result.name().to_snake_case()))
    });
    assert_eq!(found, declared.into());
}

#[test]
fn the_sample_has_rows_for_every_entry_type() {
    for kind in LedgerEntryType::VARIANTS {
        let rows = |tables: &Tables| match kind {
            LedgerEntryType::Account => tables.accounts.len(),
            LedgerEntryType::Trustline => tables.trustlines.len(),
            LedgerEntryType::Offer => tables.offers.len(),
            LedgerEntryType::Data => {
                tables.effects.iter().filter(|row| row.effect_type == EffectType::DataCreated as u32).count()
            }
            LedgerEntryType::ClaimableBalance => tables.claimable_balances.len(),
            LedgerEntryType::LiquidityPool => tables.liquidity_pools.len(),
            LedgerEntryType::ContractData => tables.contract_data.len(),
            LedgerEntryType::ContractCode => tables.contract_code.len(),
            LedgerEntryType::ConfigSetting => tables.config_settings.len(),
            LedgerEntryType::Ttl => tables.ttl.len(),
        };
        assert!(sample_tables().map(rows).sum::<usize>() > 0, "{kind}");
    }
}

#[test]
fn every_version_of_the_meta_gives_the_same_rows() {
    let expected = Built::new(23, [Tx::payment()]).tables();
    assert_eq!(transfers(&expected), [("fee", Some(1), None, 100), ("transfer", Some(1), Some(2), 500)]);
    for version in LedgerCloseMeta::VARIANTS {
        for meta_version in TransactionMeta::VARIANTS {
            let mut tables = Built { version, ..Built::new(23, [Tx { meta_version, ..Tx::payment() }]) }.tables();
            tables.ledgers.clone_from(&expected.ledgers);
            assert_eq!(tables, expected, "ledger meta V{version}, transaction meta V{meta_version}");
        }
    }
}

#[test]
fn every_effect_type_is_produced() {
    let sponsored = |sponsor: u8, data| LedgerEntry {
        ext: LedgerEntryExt::V1(LedgerEntryExtensionV1 {
            sponsoring_id: SponsorshipDescriptor(Some(account(sponsor))),
            ..Default::default()
        }),
        ..entry(data)
    };
    // The sample hands no account and no data entry from one sponsor to another.
    let entries = [LedgerEntryData::Data(Default::default()), balance(2, 0).data];
    let changes = entries.map(|data| update(sponsored(3, data.clone()), sponsored(4, data))).concat();
    let revoke = OperationResultTr::RevokeSponsorship(RevokeSponsorshipResult::Success);
    let handover =
        Built::new(23, [Tx { changes, ..Tx::new(OperationBody::RevokeSponsorship(Default::default()), revoke) }])
            .tables();
    let sponsors = format!(r#""former_sponsor":"{}","new_sponsor":"{}"}}"#, account(3), account(4));
    let details: Vec<_> =
        handover.effects.iter().map(|row| (row.effect_type, row.details_json.as_deref().unwrap().to_owned())).collect();
    assert_eq!(details, [(61, format!("{{{sponsors}")), (67, format!(r#"{{"data_name":"",{sponsors}"#))]);

    let found: BTreeSet<_> = handover
        .effects
        .iter()
        .chain(SAMPLE.iter().flat_map(|(_, tables)| &tables.effects))
        .map(|row| (row.effect_type, row.effect_type_string))
        .collect();
    assert_eq!(found, EffectType::ALL.iter().map(|kind| (*kind as u32, kind.name())).collect());
}

#[test]
fn every_column_is_filled_somewhere_in_the_sample() {
    let options = Options { raw_xdr: true, era_id: Some("era".into()), ..Options::default() };
    let mut empty: BTreeSet<_> = Table::ALL
        .into_iter()
        .flat_map(|table| table.columns().iter().map(move |column| (table.name(), column.name)))
        .collect();
    for (xdr, _) in SAMPLE.iter() {
        let tables = extract::tables(
            &Ledger::parse(&xdr[..], &support::standalone()).unwrap(),
            extract::TableSet::ALL,
            &options,
        )
        .unwrap();
        for table in Table::ALL {
            let mut filled = vec![false; table.columns().len()];
            tables.visit(table, &mut |column: usize, cell: Cell| filled[column] |= !matches!(cell, Cell::Null));
            for (column, _) in table.columns().iter().zip(filled).filter(|(_, filled)| *filled) {
                empty.remove(&(table.name(), column.name));
            }
        }
    }
    assert_eq!(empty, BTreeSet::new());
}
