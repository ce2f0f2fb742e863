//! `tool-decode-block`: blocks as JSON, laid out as the Go tool prints them.

#[rustfmt::skip]
mod shapes;
mod xdr;

use std::io::{self, Write};

use anyhow::{Context, ensure};
use clap::Args;
use firestellar::block::proto::stellar;
use firestellar::ledger::Raw;
use firestellar::stellar_xdr::{TransactionEnvelope, TransactionResult};
use firestellar::store::{BUNDLE_BLOCKS, MergedStore, bundle_base};
use futures::TryStreamExt;
use serde::Serialize;

use self::xdr::XdrJson;
use super::range::{BlockRange, RANGE_HELP};
use super::{open_merged, payload};

#[derive(Args)]
pub(in crate::cli) struct DecodeArgs {
    /// The merged store: a path or a URL
    store: String,

    #[arg(help = RANGE_HELP)]
    block_range: BlockRange,

    /// Of each block's transactions, print only the one with this hash
    #[arg(long, value_name = "HEX", value_parser = transaction_hash)]
    trx_hash: Option<[u8; 32]>,
}

fn transaction_hash(text: &str) -> Result<[u8; 32], &'static str> {
    const_hex::decode_to_array(text.trim()).map_err(|_| "expected 64 hexadecimal digits")
}

pub(super) async fn run(args: DecodeArgs, out: &mut impl Write) -> anyhow::Result<()> {
    let outcome = print_range(&open_merged(&args.store)?, &args, out).await;
    match outcome.as_ref().map_err(anyhow::Error::downcast_ref::<io::Error>) {
        // A reader such as `head` has seen enough.
        Err(Some(error)) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        _ => outcome,
    }
}

async fn print_range(store: &MergedStore, args: &DecodeArgs, out: &mut impl Write) -> anyhow::Result<()> {
    let BlockRange { first, last } = args.block_range;
    let mut has_printed = false;
    for base in (bundle_base(first)..=last).step_by(BUNDLE_BLOCKS as usize) {
        let file = store.describe(base);
        let missing =
            || format!("{file} is missing. Only merged blocks are read, and a bundle is merged once it is full");
        let mut blocks = store.bundle_as_stored(base).await?.with_context(missing)?;
        let mut due = base.max(first);
        while due <= last
            && let Some(block) = blocks.try_next().await?
        {
            if block.number < due {
                continue;
            }
            // A range may begin below the store's first block.
            let is_in_place = block.number == due || !has_printed && block.number <= last;
            ensure!(is_in_place, "{file} lacks block {due}: it starts at {}", block.number);
            let payload = payload(&block).context(file.clone())?;
            let json =
                BlockJson::new(&payload, args.trx_hash).with_context(|| format!("{file}: block {}", block.number))?;
            serde_json::to_writer_pretty(&mut *out, &json).map_err(io::Error::from)?;
            writeln!(out)?;
            (due, has_printed) = (block.number + 1, true);
        }
    }
    Ok(out.flush()?)
}

#[derive(Serialize)]
struct BlockJson<'a> {
    number: u64,
    hash: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<HeaderJson>,
    version: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    transactions: Vec<TransactionJson<'a>>,
    created_at: TimeJson,
}

#[derive(Serialize)]
struct HeaderJson {
    ledger_version: u32,
    previous_ledger_hash: String,
    total_coins: i64,
    base_fee: u32,
    base_reserve: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct TransactionJson<'a> {
    hash: String,
    status: i32,
    created_at: TimeJson,
    application_order: u64,
    envelope_xdr: XdrJson<'a>,
    result_xdr: XdrJson<'a>,
}

#[derive(Serialize)]
struct TimeJson {
    seconds: i64,
    nanos: i32,
}

impl<'a> BlockJson<'a> {
    fn new(block: &'a stellar::Block, only: Option<[u8; 32]>) -> anyhow::Result<Self> {
        let wanted =
            block.transactions.iter().filter(|transaction| only.is_none_or(|hash| transaction.hash == hash[..]));
        Ok(Self {
            number: block.number,
            hash: const_hex::encode(&block.hash),
            header: block.header.as_ref().map(|header| HeaderJson {
                ledger_version: header.ledger_version,
                previous_ledger_hash: const_hex::encode(&header.previous_ledger_hash),
                total_coins: header.total_coins,
                base_fee: header.base_fee,
                base_reserve: header.base_reserve,
            }),
            version: block.version,
            transactions: wanted.map(TransactionJson::new).collect::<Result<_, _>>()?,
            created_at: block.created_at.into(),
        })
    }
}

impl<'a> TransactionJson<'a> {
    fn new(transaction: &'a stellar::Transaction) -> anyhow::Result<Self> {
        let hash = const_hex::encode(&transaction.hash);
        let bad = |part: &str| format!("transaction {hash} has a bad {part}");
        let envelope = Raw::<TransactionEnvelope>::new(&transaction.envelope_xdr).with_context(|| bad("envelope"))?;
        let result = Raw::<TransactionResult>::new(&transaction.result_xdr).with_context(|| bad("result"))?;
        Ok(Self {
            hash,
            status: transaction.status,
            created_at: transaction.created_at.into(),
            application_order: transaction.application_order,
            envelope_xdr: XdrJson::new(envelope, &shapes::TRANSACTION_ENVELOPE),
            result_xdr: XdrJson::new(result, &shapes::TRANSACTION_RESULT),
        })
    }
}

impl From<Option<prost_types::Timestamp>> for TimeJson {
    fn from(time: Option<prost_types::Timestamp>) -> Self {
        let prost_types::Timestamp { seconds, nanos } = time.unwrap_or_default();
        Self { seconds, nanos }
    }
}
