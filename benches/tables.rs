//! Ledgers to rows: all tables, each table alone and the other library calls, beside stellar-extract.
//!
//! Every case starts from bytes, checks the ledger's hashes, and reads every cell so that all text is rendered. The
//! floor is validating and hashing the ledger, with no rows.
#![allow(missing_docs, clippy::unwrap_used)]

mod support;

use std::hint::black_box;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use firestellar::extract::{self, Cell, Options, Table, TableSet, Tables};
use firestellar::ledger::Ledger;
use firestellar::network::{KnownNetwork, Network};
use firestellar::stellar_xdr::{ContractEventBody, LedgerCloseMeta, Limits, ReadXdr};
use support::fixtures::long_chain::{self, MAINNET, OTHER_KINDS};
use support::fixtures::read_ledgers;
use support::{Cost, heading, measure_call, measure_harness, median_of_three, peer, report, wanted};

const PASSPHRASE: &str = KnownNetwork::Mainnet.passphrase();
/// Fifty ticks of the clock that CPU time is read from.
const LEAST_CPU: Duration = Duration::from_millis(500);
/// The peer takes a tenth of a second over a mainnet ledger, so the chains are this much shorter than elsewhere.
const SHORTER: u32 = 10;

fn main() {
    heading("tables, per ledger");
    for (kind, input, count) in [("mainnet", MAINNET, 1000)].into_iter().chain(OTHER_KINDS) {
        let case = |name: &str| Some(format!("{name}, {kind}")).filter(|case| wanted(case));
        if ["all tables", "call"].into_iter().chain(Table::ALL.map(Table::name)).all(|name| case(name).is_none()) {
            continue;
        }
        let chain = Chain::new(long_chain::stream(input, count / SHORTER, &[]));
        if let Some(case) = case("all tables") {
            chain.tables(&case, None);
        }
        for (table, case) in Table::ALL.into_iter().filter_map(|table| Some((table, case(table.name())?))) {
            chain.tables(&case, Some(table));
        }
        if case("call").is_some() {
            chain.other_calls(kind);
        }
    }
    if wanted("all tables, tenfold") {
        tenfold_costs_tenfold();
    }
}

struct Chain {
    stream: PathBuf,
    ledgers: Vec<&'static [u8]>,
    network: Network,
    floor: Cost,
}

impl Chain {
    fn new(stream: PathBuf) -> Self {
        let ledgers: Vec<_> = read_ledgers(&stream).into_iter().map(|xdr| &*xdr.leak()).collect();
        let network = KnownNetwork::Mainnet.into();
        let floor = per_pass(|| ledgers.iter().for_each(|xdr| drop(black_box(Ledger::parse(*xdr, &network).unwrap()))));
        Self { stream, ledgers, network, floor }
    }

    /// One table, or else all.
    fn tables(&self, case: &str, table: Option<Table>) {
        let ours = self.extract(table.map_or(TableSet::ALL, TableSet::from), &Options::default(), read_cells);
        let go = peer("EXTRACT").map(|go| {
            measure_harness(Command::new(go).arg("time").arg(&self.stream).arg(PASSPHRASE).args(table.map(Table::name)))
        });
        report(case, self.ledgers.len(), ours, Some(self.floor), go);
    }

    fn extract(&self, wanted: TableSet, options: &Options, consume: impl Fn(&Tables)) -> Cost {
        let tables = |xdr| extract::tables(&Ledger::parse(xdr, &self.network).unwrap(), wanted, options).unwrap();
        per_pass(|| self.ledgers.iter().for_each(|xdr| consume(&tables(*xdr))))
    }

    fn other_calls(&self, kind: &str) {
        let row = |name: &str, ledgers: usize, cost| {
            let floor = Cost { cpu: self.floor.cpu * ledgers as u32 / self.ledgers.len() as u32, ..self.floor };
            let floor = (!name.starts_with("scval")).then_some(floor);
            report(&format!("call: {name}, {kind}"), ledgers, cost, floor, None);
        };
        let (count, options) = (self.ledgers.len(), Options::default());
        let parallel = || extract::in_parallel(self.ledgers.iter().copied(), &self.network, TableSet::ALL, &options);
        row("in_parallel", count, per_pass(|| parallel().for_each(|tables| read_cells(&tables.unwrap()))));
        let derived = Options { transfers_from_operations: true, ..Options::default() };
        row("transfers from operations", count, self.extract(Table::TokenTransfers.into(), &derived, read_cells));
        let raw = Options { raw_xdr: true, ..Options::default() };
        row("transactions with raw XDR", count, self.extract(Table::Transactions.into(), &raw, read_cells));
        let serialize = |tables: &Tables| serde_json::to_writer(black_box(&mut Vec::new()), tables).unwrap();
        row("all tables through serde_json", count, self.extract(TableSet::ALL, &options, serialize));

        // Decoded ledgers are large, so these two take a share of the chain.
        let some = &self.ledgers[..count / 5];
        let decoded: Vec<_> = some.iter().map(|xdr| LedgerCloseMeta::from_xdr(xdr, Limits::none()).unwrap()).collect();
        let from_meta =
            || decoded.iter().for_each(|meta| read_cells(&extract::all_from_meta(meta, PASSPHRASE).unwrap()));
        row("all_from_meta", some.len(), per_pass(from_meta));
        let mut values = Vec::new();
        for ledger in some.iter().map(|xdr| Ledger::parse(*xdr, &self.network).unwrap()) {
            for event in ledger
                .transactions()
                .flat_map(|transaction| transaction.operations())
                .flat_map(|operation| operation.events.iter())
            {
                let ContractEventBody::V0(body) = event.decode().unwrap().body;
                values.extend(body.topics.iter().cloned().chain([body.data]));
            }
        }
        if !values.is_empty() {
            let convert = || values.iter().for_each(|value| drop(black_box(extract::scval_to_json(value).unwrap())));
            row("scval_to_json of the operations' events", some.len(), per_pass(convert));
        }
    }
}

/// Sets the tenfold ledger beside the one that it was made from, which it should cost ten times as much as.
fn tenfold_costs_tenfold() {
    let first = |input, count| read_ledgers(&long_chain::stream(input, count / SHORTER, &[])).remove(0);
    let [usual, tenfold] = [first(MAINNET, 1000), first(long_chain::TENFOLD, 100)];
    // Ten copies, so that both come from memory and not from the cache.
    let copies = vec![usual; 10];
    let ten = per_pass(|| {
        copies.iter().map(|xdr| extract::all(xdr, PASSPHRASE).unwrap()).collect::<Vec<_>>().iter().for_each(read_cells)
    });
    let one = per_pass(|| read_cells(&extract::all(&tenfold, PASSPHRASE).unwrap()));
    println!("\nA ledger of ten times the size takes {:.1} times the CPU.", 10.0 * one.cpu.div_duration_f64(ten.cpu));
}

fn read_cells(tables: &Tables) {
    for table in Table::ALL {
        tables.visit(table, &mut |_, cell: Cell<'_>| {
            if let Cell::Text(text) = cell {
                black_box(text);
            }
        });
    }
}

/// The cost of one `pass`, repeated until it can be measured.
fn per_pass(mut pass: impl FnMut()) -> Cost {
    let once = measure_call(&mut pass);
    let passes = LEAST_CPU.div_duration_f64(once.cpu.max(Duration::from_millis(5)).min(once.wall)).ceil() as u32;
    let total = median_of_three(|| measure_call(|| (0..passes).for_each(|_| pass())));
    Cost { cpu: total.cpu / passes, wall: total.wall / passes, ..total }
}
