//! The format of every stored file: a dbin header, then blocks behind their lengths, all in one zstd stream.

use std::io::{self, Write};

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use prost::Message;
use zstd::stream::raw::CParameter;

use super::{Result, StoreError, StoreStream, seal};
use crate::block::{Block, PAYLOAD_TYPE, PAYLOAD_TYPE_URL};
use crate::memory::keep_freed_memory;
use crate::storage::{Download, Unpacker};

/// The largest block read or written. firecore's reader takes none above 150 MiB.
pub const MAX_BLOCK_BYTES: usize = 256 << 20;

/// Ids are 64 digits. The limit keeps a damaged one out of messages and file names.
const MAX_ID_BYTES: usize = 128;

/// A longer block gets its memory as its bytes arrive, since its length may be damaged.
const RESERVED_BYTES: usize = 8 << 20;

const MAGIC: &[u8] = b"dbin";

const LEVEL: i32 = 2;
/// Much of a block repeats the blocks before it. With firecore's 8 MiB window, and a table large enough to search
/// that, a fast level gives files as small as firecore's.
const TUNING: [CParameter; 2] = [CParameter::WindowLog(23), CParameter::HashLog(17)];

/// Writes one file into memory.
pub(super) struct Encoder {
    zstd: zstd::stream::Encoder<'static, Vec<u8>>,
    message: Vec<u8>,
}

impl Encoder {
    /// `only` is the file's one block, if it has just one. zstd then sets up no more than that needs.
    pub(super) fn new(only: Option<&Block>) -> io::Result<Self> {
        let header =
            [MAGIC, &[1], &(PAYLOAD_TYPE_URL.len() as u16).to_be_bytes(), PAYLOAD_TYPE_URL.as_bytes()].concat();
        let mut zstd = zstd::stream::Encoder::new(Vec::new(), LEVEL)?;
        TUNING.into_iter().try_for_each(|parameter| zstd.set_parameter(parameter))?;
        zstd.include_checksum(true)?;
        zstd.set_pledged_src_size(only.map(|block| (header.len() + 4 + block.encoded_len()) as u64))?;
        zstd.write_all(&header)?;
        Ok(Self { zstd, message: Vec::new() })
    }

    pub(super) fn push(&mut self, block: &Block) -> io::Result<()> {
        let length = block.encoded_len();
        if length > MAX_BLOCK_BYTES {
            return Err(io::Error::other(format!("block {}: {}", block.number, too_large(length))));
        }
        self.message.clear();
        self.message.extend((length as u32).to_be_bytes());
        block.encode(&mut self.message)?;
        self.zstd.write_all(&self.message)
    }

    pub(super) fn finish(self) -> io::Result<Bytes> {
        self.zstd.finish().map(|content| seal::sealed(&content))
    }
}

/// The blocks of the file that messages call `file`, one in memory at a time.
pub(super) fn decode(file: String, content: Download) -> StoreStream<Block> {
    keep_freed_memory();
    Box::pin(async_stream::try_stream! {
        let content = seal::checked(file.clone(), content);
        let mut reader = Reader { file, content, piece: Bytes::new(), zstd: Unpacker::default(), in_frame: false };
        reader.header().await?;
        while let Some(block) = reader.block().await? {
            yield block;
        }
    })
}

struct Reader {
    file: String,
    content: StoreStream<Bytes>,
    piece: Bytes,
    zstd: Unpacker,
    in_frame: bool,
}

impl Reader {
    async fn header(&mut self) -> Result<()> {
        let start = self.up_to(MAGIC.len() + 1).await?;
        match start.strip_prefix(MAGIC) {
            // It has three letters of type and two of version. The blocks say what they are.
            Some([0]) => self.exactly(5).await.map(drop),
            Some([1]) => {
                let length = self.exactly(2).await?.get_u16();
                let content_type = self.exactly(length.into()).await?;
                self.check_type(&String::from_utf8_lossy(&content_type))
            }
            Some([version]) => Err(self.damaged(format!("its dbin version, {version}, is unknown"))),
            _ if start.is_empty() => Err(self.damaged("it is empty")),
            _ => Err(self.damaged("it is not a dbin file")),
        }
    }

    async fn block(&mut self) -> Result<Option<Block>> {
        let length = match self.up_to(4).await?[..] {
            [] => return Ok(None),
            [a, b, c, d] => u32::from_be_bytes([a, b, c, d]) as usize,
            _ => return Err(self.cut_short()),
        };
        if length > MAX_BLOCK_BYTES {
            return Err(self.damaged(too_large(length)));
        }
        let block = Block::decode(self.exactly(length).await?).map_err(|error| self.damaged(error.to_string()))?;
        self.check_type(block.payload.as_ref().map_or("", |payload| &payload.type_url))?;
        if block.id.len().max(block.parent_id.len()) > MAX_ID_BYTES {
            return Err(self.damaged(format!("block {} has an id of over {MAX_ID_BYTES} bytes", block.number)));
        }
        Ok(Some(block))
    }

    fn check_type(&self, url: &str) -> Result<()> {
        if url.rsplit('/').next() == Some(PAYLOAD_TYPE) {
            return Ok(());
        }
        let found: String = url.chars().take(100).collect();
        Err(self.damaged(format!("it holds {found:?}, not Stellar blocks")))
    }

    async fn exactly(&mut self, length: usize) -> Result<Bytes> {
        let bytes = self.up_to(length).await?;
        if bytes.len() < length { Err(self.cut_short()) } else { Ok(bytes.into()) }
    }

    /// Fewer than `length` bytes only at the end of a whole zstd stream.
    async fn up_to(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let filled = bytes.len();
            if filled == bytes.capacity() {
                bytes.reserve_exact((length - filled).min(filled.max(RESERVED_BYTES)));
            }
            if self.in_frame || !self.piece.is_empty() {
                let outcome = self.zstd.advance(&mut self.piece, &mut bytes);
                self.in_frame = outcome.map_err(|error| self.damaged(format!("zstd cannot read it: {error}")))?;
            }
            if self.piece.is_empty() && bytes.len() == filled {
                match self.content.try_next().await? {
                    Some(piece) => self.piece = piece,
                    None if self.in_frame => return Err(self.cut_short()),
                    None => break,
                }
            }
        }
        Ok(bytes)
    }

    fn cut_short(&self) -> StoreError {
        self.damaged("it is cut short")
    }

    fn damaged(&self, cause: impl Into<String>) -> StoreError {
        StoreError::Damaged { file: self.file.clone(), cause: cause.into() }
    }
}

fn too_large(length: usize) -> String {
    format!("a block of {length} bytes exceeds the limit of {MAX_BLOCK_BYTES}")
}
