//! The private parsers of stores, for the targets in `fuzz/`.

use bytes::Bytes;
use futures::StreamExt;

use super::{OneBlockFile, StoreStream, dbin, seal};
use crate::block::Block;

pub fn decode(file: &[u8], piece_bytes: usize) -> StoreStream<Block> {
    let pieces: Vec<_> = file.chunks(piece_bytes).map(|piece| Ok(Bytes::copy_from_slice(piece))).collect();
    dbin::decode("the file".into(), futures::stream::iter(pieces).boxed())
}

pub fn encode(block: &Block) -> std::io::Result<Bytes> {
    let mut encoder = dbin::Encoder::new(Some(block))?;
    encoder.push(block)?;
    encoder.finish()
}

pub fn sealed(content: &[u8]) -> Bytes {
    seal::sealed(content)
}

pub fn one_block_file(name: &str) -> Option<OneBlockFile> {
    OneBlockFile::parse(name)
}
