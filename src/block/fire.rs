//! The line protocol that `firecore reader-node` reads from its child.

use std::io::{self, Write};

use super::{PAYLOAD_TYPE, encode_payload, parent_number};
use crate::ledger::Ledger;

/// Writes `FIRE INIT`, then one `FIRE BLOCK` line per ledger.
#[derive(Debug)]
pub struct FireWriter<W> {
    out: W,
    payload: Vec<u8>,
    line: Vec<u8>,
}

impl<W: Write> FireWriter<W> {
    /// Writes the `FIRE INIT` line.
    pub fn start(mut out: W) -> io::Result<Self> {
        out.write_all(format!("FIRE INIT 3.0 {PAYLOAD_TYPE}\n").as_bytes())?;
        out.flush()?;
        Ok(Self { out, payload: Vec::new(), line: Vec::new() })
    }

    /// Writes and flushes the ledger's line.
    pub fn write(&mut self, ledger: &Ledger<'_>) -> io::Result<()> {
        self.payload.clear();
        encode_payload(ledger, &mut self.payload);

        let (number, id) = (ledger.sequence(), const_hex::display(ledger.hash()));
        let (parent, parent_id) = (parent_number(ledger), const_hex::display(ledger.parent_hash()));
        let nanoseconds = ledger.close_time().saturating_mul(1_000_000_000);
        self.line.clear();
        write!(self.line, "FIRE BLOCK {number} {id} {parent} {parent_id} {parent} {nanoseconds} ")?;
        base64_simd::STANDARD.encode_append(&self.payload, &mut self.line);
        self.line.push(b'\n');

        self.out.write_all(&self.line)?;
        self.out.flush()
    }

    /// The destination.
    pub fn get_ref(&self) -> &W {
        &self.out
    }
}
