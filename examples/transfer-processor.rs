//! Reads ledgers in base64, one to a line as Stellar RPC's `getLedgers` gives them, and prints their token transfers.
//! Fees are left out, and only that one table is extracted.
//!
//! ```sh
//! jq -r '.result.ledgers[].metadataXdr' reply.json |
//!   cargo run --release --example transfer-processor -- 'Test SDF Network ; September 2015'
//! ```

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use firestellar::extract::{self, Options};
use firestellar::ledger::Ledger;
use firestellar::network::Network;

fn main() -> ExitCode {
    // An error that `main` returned would be printed in its debug form.
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Box<dyn Error>> {
    let network = Network::new(&std::env::args().nth(1).ok_or("usage: transfer-processor PASSPHRASE < LEDGERS")?);
    let mut out = io::stdout().lock();
    for line in io::stdin().lines() {
        let xdr = base64_simd::forgiving_decode_to_vec(line?.as_bytes())?;
        if xdr.is_empty() {
            continue;
        }
        let transfers = extract::token_transfers(&Ledger::parse(xdr, &network)?, &Options::default())?;
        for row in transfers.iter().filter(|row| row.event_type != "fee") {
            let [from, to] = [&row.from, &row.to].map(|party| party.as_deref().unwrap_or("-"));
            let token = row.asset.name().unwrap_or(&row.contract_id);
            writeln!(out, "{} {} {} {token} {from} {to}", row.ledger_sequence, row.event_type, row.amount)?;
        }
    }
    Ok(())
}
