//! `tool-compare-merged-blocks` and `tool-compare-fetcher-blocks`.

use std::io::Write;

use anyhow::{Context, bail, ensure};
use clap::Args;
use firestellar::block::Block;
use firestellar::network::KnownNetwork;
use firestellar::source::{self, Expectations, LedgerRange, RpcOptions, RpcSource, Source};
use firestellar::store::{MergedStore, OneBlockStore};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::difference::{Differ, Difference};
use super::fix;
use super::range::{BlockRange, RANGE_HELP};
use crate::cli::stores::open_storage;
use crate::cli::usage;

#[derive(Args)]
pub(in crate::cli) struct StoresArgs {
    /// A merged store: a path or a URL
    reference_store: String,

    /// The store to compare with it
    current_store: String,

    #[arg(help = RANGE_HELP)]
    block_range: BlockRange,

    /// Repair the reference's 48-byte hashes first, as `fix fix-block-hashes` does
    #[arg(long)]
    sanitize_reference: bool,

    /// The same for the current store
    #[arg(long)]
    sanitize_current: bool,

    /// Print both copies of a block that differs, as Protobuf JSON
    #[arg(long)]
    diff: bool,

    /// Stop at the first block that differs or is missing
    #[arg(long)]
    stop_on_first_diff: bool,

    /// The stores hold one-block files
    #[arg(long)]
    oneblock: bool,

    /// Leave out the diagnostic events that hold wall-clock times
    #[arg(long)]
    ignore_nondeterministic: bool,
}

#[derive(Args)]
pub(in crate::cli) struct FetchedArgs {
    /// The ledger's number
    block_num: u32,

    /// A one-block or merged store: a path or a URL
    store: String,

    /// The RPC server's URL
    rpc_endpoint: String,

    /// The network that the server must be on: mainnet, testnet or futurenet [default: the server's]
    #[arg(long, value_parser = known_network)]
    network: Option<KnownNetwork>,

    /// Print both copies of the block if they differ, as Protobuf JSON
    #[arg(long)]
    detailed_diff: bool,

    /// Leave out the diagnostic events that hold wall-clock times
    #[arg(long)]
    ignore_nondeterministic: bool,
}

pub(super) async fn stores(args: StoresArgs, out: &mut impl Write) -> anyhow::Result<()> {
    let range = args.block_range;
    let (reference_name, mut reference) = args.side(&args.reference_store, args.sanitize_reference)?;
    let (current_name, mut current) = args.side(&args.current_store, args.sanitize_current)?;
    writeln!(out, "Comparing merged blocks [{}, {})", range.first, range.last + 1)?;
    writeln!(out, "  Reference: {reference_name}\n  Current:   {current_name}")?;

    let differ = Differ::new(args.ignore_nondeterministic)?;
    let (mut compared, mut different, mut not_in_current, mut not_in_reference) = (0u64, 0u64, 0u64, 0u64);
    let mut first_at_fault = None;
    let (mut left, mut right) = (reference.try_next().await?, current.try_next().await?);
    while let Some(number) = left.iter().chain(&right).map(|block| block.number).min() {
        match (left.take_if(|block| block.number == number), right.take_if(|block| block.number == number)) {
            (Some(ours), Some(theirs)) => {
                compared += 1;
                if let Some(difference) = differ.compare(ours, theirs)? {
                    different += 1;
                    print(out, number, &difference, args.diff.then_some(["reference", "current"]))?;
                    first_at_fault.get_or_insert_with(|| format!("block {number}: {}", difference.fields[0]));
                }
            }
            (ours, _) => {
                let (count, lacks, has) = match ours {
                    Some(_) => (&mut not_in_current, "current", "reference"),
                    None => (&mut not_in_reference, "reference", "current"),
                };
                *count += 1;
                writeln!(out, "- Block {number} missing in {lacks} (present in {has})")?;
                first_at_fault.get_or_insert_with(|| format!("block {number}: missing in {lacks}"));
            }
        }
        if args.stop_on_first_diff && first_at_fault.is_some() {
            break;
        }
        for (next, blocks) in [(&mut left, &mut reference), (&mut right, &mut current)] {
            if next.is_none() {
                *next = blocks.try_next().await?;
            }
        }
    }

    writeln!(
        out,
        "\nSummary: {compared} compared, {different} different, {not_in_current} missing in current, \
         {not_in_reference} missing in reference"
    )?;
    if let Some(fault) = first_at_fault {
        bail!("the stores differ, first at {fault}");
    }
    ensure!(compared > 0, "neither store holds a block of the range");
    match range.last + 1 - range.first - compared {
        0 => Ok(writeln!(out, "Block ranges match.")?),
        absent => Ok(writeln!(out, "Block ranges match, but {absent} blocks of the range are in neither store.")?),
    }
}

impl StoresArgs {
    /// A store's name, and its blocks.
    fn side(
        &self,
        location: &str,
        sanitize: bool,
    ) -> anyhow::Result<(String, BoxStream<'static, anyhow::Result<Block>>)> {
        let storage = open_storage(location)?;
        let name = storage.to_string();
        let blocks = match self.oneblock {
            true => self.block_range.in_files(OneBlockStore::new(storage.clone())),
            false => self.block_range.in_bundles(MergedStore::new(storage.clone())),
        };
        let repair = move |block| if sanitize { fix::repaired(block).context(storage.clone()) } else { Ok(block) };
        Ok((name, blocks.map(move |block| repair(block?)).fuse().boxed()))
    }
}

pub(super) async fn fetched(args: FetchedArgs, out: &mut impl Write) -> anyhow::Result<()> {
    let (storage, sequence, number) = (open_storage(&args.store)?, args.block_num, u64::from(args.block_num));
    // Parsed here because clap would repeat a bad value, and with it a key, in its error.
    let endpoint = args.rpc_endpoint.parse().map_err(|error| usage(format!("the RPC endpoint: {error}")))?;
    let alone = BlockRange { first: number, last: number };
    let (bundles, files) = (MergedStore::new(storage.clone()), OneBlockStore::new(storage.clone()));
    let mut copies = alone.in_bundles(bundles).chain(alone.in_files(files));
    let stored = copies.try_next().await?.with_context(|| format!("{storage} does not hold block {number}"))?;

    let expectations = Expectations { network: args.network.map(Into::into), ..Expectations::default() };
    let rpc = RpcSource::connect(vec![endpoint], RpcOptions::default(), expectations).await?;
    if let Some(available) = rpc.available().await? {
        ensure!(sequence <= *available.end(), "{rpc} has only reached ledger {}, not {sequence}", available.end());
    }
    let ledger = source::read(&rpc, LedgerRange { first: sequence, last: Some(sequence) }, None).try_next().await?;
    let fetched = Block::from(&ledger.with_context(|| format!("{rpc} did not send ledger {sequence}"))?);

    writeln!(out, "Comparing block {number}\n  Fetched: {rpc}\n  Stored:  {storage}")?;
    let Some(difference) = Differ::new(args.ignore_nondeterministic)?.compare(fetched, stored)? else {
        return Ok(writeln!(out, "Blocks are identical.")?);
    };
    print(out, number, &difference, args.detailed_diff.then_some(["fetched", "stored"]))?;
    bail!("the copies of block {number} differ, first at {}", difference.fields[0])
}

/// With `sides`, both payloads follow under those names.
fn print(out: &mut impl Write, number: u64, difference: &Difference, sides: Option<[&str; 2]>) -> anyhow::Result<()> {
    writeln!(out, "- Block {number} differs: {} field(s)", difference.fields.len())?;
    difference.fields.iter().try_for_each(|field| writeln!(out, "    · {field}"))?;
    for (side, payload) in sides.into_iter().flatten().zip(&difference.payloads) {
        writeln!(out, "    --- {side} (block {number}) ---\n{}", serde_json::to_string_pretty(payload)?)?;
    }
    Ok(out.flush()?)
}

fn known_network(name: &str) -> Result<KnownNetwork, &'static str> {
    let known = KnownNetwork::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
    known.ok_or("expected mainnet, testnet or futurenet")
}
