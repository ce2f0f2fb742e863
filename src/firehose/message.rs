//! Response messages that share their payload.
//!
//! A message is a block's payload followed by a few fields of its own, such as the cursor. The payload is compressed
//! once, into a gzip member or a zstd frame that is left open. Each message closes it with its own fields, stored.

use std::cell::RefCell;
use std::io::{self, Write};
use std::ops::Deref;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use prost::Message as _;
use prost::encoding::{WireType, encode_key, encode_varint, string};
use tokio::sync::{OnceCell, oneshot};
use tonic::Status;
use zstd::zstd_safe::{CCtx, CParameter, ResetDirective};

use crate::block::Block;
use crate::block::proto::Any;

/// Smaller payloads are sent as they are.
const MIN_COMPRESSED_BYTES: usize = 512;

/// Work on less than this costs less than handing it to another thread.
const MIN_OFFLOADED_BYTES: usize = 32 << 10;

const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const GZIP_LEVEL: u32 = 2;
const ZSTD_LEVEL: i32 = 1;

/// The field of a `Response` and of a `SingleBlockResponse` that holds the payload.
const RESPONSE_PAYLOAD: u32 = 1;
/// The same field of a `Block`.
const BLOCK_PAYLOAD: u32 = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Gzip,
    Zstd,
}

/// A block as the server holds it.
#[derive(Clone)]
pub(super) struct SharedBlock(Arc<(Block, Arc<Payload>)>);

/// A block's payload, and its compressed forms once someone has asked for them.
pub(super) struct Payload {
    any: Any,
    gzip: OnceCell<(Bytes, Crc)>,
    zstd: OnceCell<Bytes>,
}

/// An encoded message, in pieces.
pub(super) struct Message {
    pub(super) encoding: Option<Encoding>,
    pub(super) pieces: Vec<Bytes>,
}

impl Encoding {
    /// In order of preference.
    pub(super) const ALL: [Self; 2] = [Self::Zstd, Self::Gzip];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }
}

impl SharedBlock {
    pub(super) fn payload(&self) -> &Arc<Payload> {
        &self.0.1
    }
}

impl From<Block> for SharedBlock {
    /// The payload moves out of the block, which then encodes to its other fields.
    fn from(mut block: Block) -> Self {
        let payload = Payload::new(block.payload.take().unwrap_or_default());
        Self(Arc::new((block, payload)))
    }
}

impl Deref for SharedBlock {
    type Target = Block;

    fn deref(&self) -> &Block {
        &self.0.0
    }
}

impl Message {
    pub(super) fn small(message: &impl prost::Message) -> Self {
        Self { encoding: None, pieces: vec![message.encode_to_vec().into()] }
    }

    /// The `Block` itself.
    pub(super) fn block(block: &SharedBlock) -> Self {
        let payload = block.payload();
        let pieces = vec![block.encode_to_vec().into(), payload.opening(BLOCK_PAYLOAD), payload.any.value.clone()];
        Self { encoding: None, pieces }
    }

    /// A response of `payload` and the fields of `rest`, which must be under 64 KiB.
    pub(super) async fn response(
        payload: &Arc<Payload>,
        rest: Vec<u8>,
        encoding: Option<Encoding>,
    ) -> Result<Self, Status> {
        let compressible = payload.len() >= MIN_COMPRESSED_BYTES && rest.len() <= u16::MAX.into();
        let encoding = encoding.filter(|_| compressible);
        let pieces = match encoding {
            None => vec![payload.opening(RESPONSE_PAYLOAD), payload.any.value.clone(), rest.into()],
            Some(Encoding::Gzip) => {
                let (start, crc) = payload.gzip.get_or_try_init(|| payload.compress(start_gzip)).await?;
                vec![start.clone(), finish_gzip(crc, &rest)]
            }
            Some(Encoding::Zstd) => {
                let start = payload.zstd.get_or_try_init(|| payload.compress(start_zstd)).await?;
                vec![start.clone(), finish_zstd(&rest)]
            }
        };
        Ok(Self { encoding, pieces })
    }

    pub(super) fn len(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum()
    }
}

impl Payload {
    pub(super) fn new(any: Any) -> Arc<Self> {
        Arc::new(Self { any, gzip: OnceCell::new(), zstd: OnceCell::new() })
    }

    pub(super) fn any(&self) -> &Any {
        &self.any
    }

    pub(super) fn len(&self) -> usize {
        self.any.value.len()
    }

    /// The payload as `field` of a message, up to where its value begins.
    fn opening(&self, field: u32) -> Bytes {
        let mut inner = Vec::with_capacity(64);
        string::encode(1, &self.any.type_url, &mut inner);
        encode_key(2, WireType::LengthDelimited, &mut inner);
        encode_varint(self.len() as u64, &mut inner);
        let mut opening = Vec::with_capacity(80);
        encode_key(field, WireType::LengthDelimited, &mut opening);
        encode_varint((inner.len() + self.len()) as u64, &mut opening);
        opening.extend(inner);
        opening.into()
    }

    async fn compress<T: Send + 'static>(&self, start: fn([Bytes; 2]) -> io::Result<T>) -> Result<T, Status> {
        metrics::counter!("firestellar_serve_compressions_total").increment(1);
        let pieces = [self.opening(RESPONSE_PAYLOAD), self.any.value.clone()];
        compute(self.len(), move || {
            start(pieces).map_err(|error| Status::internal(format!("cannot compress: {error}")))
        })
        .await
    }
}

/// Does `work` on `size` bytes, away from the threads that move bytes if it is large.
pub(super) async fn compute<T: Send + 'static>(
    size: usize,
    work: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<T, Status> {
    if size < MIN_OFFLOADED_BYTES {
        return work();
    }
    let (sender, outcome) = oneshot::channel();
    rayon::spawn(move || _ = sender.send(work()));
    outcome.await.map_err(|_| Status::internal("a worker thread is gone"))?
}

thread_local! {
    static DEFLATE: RefCell<DeflateEncoder<Vec<u8>>> =
        RefCell::new(DeflateEncoder::new(Vec::new(), Compression::new(GZIP_LEVEL)));
    static ZSTD: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
}

/// A flush leaves the stream on a byte boundary with no block marked as the last.
fn start_gzip(pieces: [Bytes; 2]) -> io::Result<(Bytes, Crc)> {
    DEFLATE.with_borrow_mut(|encoder| {
        let mut crc = Crc::new();
        encoder.reset(GZIP_HEADER.into())?;
        for piece in &pieces {
            crc.update(piece);
            encoder.write_all(piece)?;
        }
        encoder.flush()?;
        Ok((std::mem::take(encoder.get_mut()).into_boxed_slice().into(), crc))
    })
}

/// A last, stored block (RFC 1951, 3.2.4) and the member's trailer (RFC 1952, 2.3).
fn finish_gzip(start: &Crc, rest: &[u8]) -> Bytes {
    let mut crc = Crc::new();
    crc.combine(start);
    crc.update(rest);
    let mut end = Vec::with_capacity(rest.len() + 13);
    end.put_u8(1);
    end.put_u16_le(rest.len() as u16);
    end.put_u16_le(!(rest.len() as u16));
    end.put_slice(rest);
    end.put_u32_le(crc.sum());
    end.put_u32_le(crc.amount());
    end.into()
}

/// The frame states no size and has no checksum, so more can follow.
fn start_zstd(pieces: [Bytes; 2]) -> io::Result<Bytes> {
    ZSTD.with_borrow_mut(|context| {
        context
            .reset(ResetDirective::SessionOnly)
            .and_then(|_| context.set_parameter(CParameter::CompressionLevel(ZSTD_LEVEL)))
            .map_err(|code| io::Error::other(zstd::zstd_safe::get_error_name(code)))?;
        let mut encoder = zstd::Encoder::with_context(Vec::with_capacity(pieces[1].len() / 4), context);
        pieces.iter().try_for_each(|piece| encoder.write_all(piece))?;
        encoder.flush()?;
        Ok(std::mem::take(encoder.get_mut()).into_boxed_slice().into())
    })
}

/// A last, raw block (RFC 8878, 3.1.1.2).
fn finish_zstd(rest: &[u8]) -> Bytes {
    let header = (rest.len() as u32) << 3 | 1;
    [&header.to_le_bytes()[..3], rest].concat().into()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::block::proto::firehose::Response;

    #[tokio::test]
    async fn a_compressed_response_is_one_member_or_frame_around_a_shared_start() {
        let mut random = fastrand::Rng::with_seed(6);
        for size in [MIN_COMPRESSED_BYTES, 70_000, 128 << 10, 1_500_000] {
            let value: Bytes = (0..size).map(|at| if at % 4096 < 1024 { random.u8(..) } else { 0 }).collect();
            let any = Any { type_url: "type".into(), value };
            let payload = Payload::new(any.clone());
            for encoding in Encoding::ALL {
                let mut starts = Vec::new();
                for cursor in ["", "first", "second"] {
                    let rest = Response { cursor: cursor.into(), ..Response::default() };
                    let message = Message::response(&payload, rest.encode_to_vec(), Some(encoding)).await.unwrap();
                    let (packed, mut plain) = (message.pieces.concat(), Vec::new());
                    match encoding {
                        Encoding::Gzip => flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut plain),
                        Encoding::Zstd => {
                            zstd::Decoder::new(&packed[..]).unwrap().single_frame().read_to_end(&mut plain)
                        }
                    }
                    .unwrap();
                    assert_eq!(plain, Response { block: Some(any.clone()), ..rest }.encode_to_vec());
                    starts.push(message.pieces[0].as_ptr());
                }
                assert!(starts.iter().all(|start| *start == starts[0]));
            }
        }
    }
}
