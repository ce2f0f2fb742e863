//! Loads a file of ledgers on every core, and writes each table's rows to a JSON Lines file of its bronze name.
//!
//! ```sh
//! cargo run --release --example history-loader -- assets/sample.xdr.zst 'Standalone Network ; February 2017' bronze
//! ```

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use firestellar::extract::{self, Cell, Options, Table, TableSet, Visitor};
use firestellar::network::Network;

fn main() -> ExitCode {
    // An error that `main` returned would be printed in its debug form.
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Box<dyn Error>> {
    let [_, input, passphrase, folder] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: history-loader LEDGERS.xdr.zst PASSPHRASE FOLDER".into());
    };
    // The input is tried first, so that a mistyped one does not empty the files of an earlier run.
    let unreadable = |error: io::Error| format!("cannot read {input}: {error}");
    let mut stream = BufReader::new(File::open(input).and_then(zstd::Decoder::new).map_err(unreadable)?);
    stream.fill_buf().map_err(unreadable)?;

    fs::create_dir_all(folder)?;
    let create = |table: Table| File::create(Path::new(folder).join(format!("{}.jsonl", table.bronze_name())));
    let mut files =
        Table::ALL.into_iter().map(|table| create(table).map(BufWriter::new)).collect::<io::Result<Vec<_>>>()?;

    let mut read_error = Ok(());
    let ledgers = std::iter::from_fn(|| next_ledger(&mut stream).map_err(|error| read_error = Err(error)).ok()?);
    let mut count = 0;
    for tables in extract::in_parallel(ledgers, &Network::new(passphrase), TableSet::ALL, &Options::default()) {
        let tables = tables?;
        for (table, file) in Table::ALL.into_iter().zip(&mut files) {
            let mut lines = JsonLines { table, text: Vec::new() };
            tables.visit(table, &mut lines);
            file.write_all(&lines.text)?;
        }
        count += 1;
    }
    read_error.map_err(unreadable)?;
    files.iter_mut().try_for_each(Write::flush)?;
    println!("loaded {count} ledgers into {folder}");
    Ok(())
}

/// Each ledger follows its length, whose top bit is set.
fn next_ledger(stream: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    if stream.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (mut mark, mut ledger) = ([0; 4], Vec::new());
    stream.read_exact(&mut mark)?;
    stream.take((u32::from_be_bytes(mark) & 0x7fff_ffff).into()).read_to_end(&mut ledger)?;
    Ok(Some(ledger))
}

/// A writer that knows no table: the columns tell it all that it needs.
struct JsonLines {
    table: Table,
    text: Vec<u8>,
}

impl Visitor for JsonLines {
    fn cell(&mut self, column: usize, cell: Cell<'_>) {
        let before = if column == 0 { '{' } else { ',' };
        // Writing to a `Vec` cannot fail.
        write!(self.text, "{before}\"{}\":", self.table.columns()[column].name).ok();
        serde_json::to_writer(&mut self.text, &cell).ok();
    }

    fn end_row(&mut self) {
        self.text.extend(b"}\n");
    }
}
