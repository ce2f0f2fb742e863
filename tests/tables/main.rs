//! The `extract` library: against its peers, against invariants, and on constructed ledgers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod build;
mod coverage;
mod differential;
mod hostile;
mod invariants;
mod library;
mod pitfalls;
mod reference;
mod rules;
#[path = "../support/mod.rs"]
mod support;
mod values;

use std::sync::LazyLock;

use firestellar::extract::{self, Options, TableSet, Tables};
use firestellar::ledger::Ledger;
use firestellar::network::Network;
use firestellar::stellar_xdr::{LedgerCloseMeta, Limits, ReadXdr};

/// The ledgers of the built-in sample, and their tables.
static SAMPLE: LazyLock<Vec<(Vec<u8>, Tables)>> = LazyLock::new(|| {
    let with_tables = |xdr: Vec<u8>| {
        let tables = tables_of(&xdr, &support::standalone(), &Options::default());
        (xdr, tables)
    };
    support::sample().into_iter().map(with_tables).collect()
});

fn sample_tables() -> impl Iterator<Item = &'static Tables> {
    SAMPLE.iter().map(|(_, tables)| tables)
}

fn tables_of(xdr: &[u8], network: &Network, options: &Options) -> Tables {
    extract::tables(&Ledger::parse(xdr, network).unwrap(), TableSet::ALL, options).unwrap()
}

fn decode(xdr: &[u8]) -> LedgerCloseMeta {
    LedgerCloseMeta::from_xdr(xdr, Limits::none()).unwrap()
}

fn json(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}
