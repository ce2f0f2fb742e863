//! Checksums in front of a file. zstd's own follows the last block, by when a damaged one has been passed on.
//!
//! They stand in a skippable frame (RFC 8878, 3.1.2), which firecore and other zstd readers pass over: a tag with
//! the version, the length of the rest of the file, and the CRC-32 of each 64 KiB of that. All is little-endian.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use flate2::Crc;
use futures::TryStreamExt;

use super::{Result, StoreError, StoreStream};
use crate::storage::Download;

const SKIPPABLE: [u8; 4] = 0x184d_2a5f_u32.to_le_bytes();
const TAG: &[u8; 4] = b"crc1";
const HEADER_BYTES: usize = 20;
const PART_BYTES: usize = 64 << 10;

/// `content` behind its checksums.
pub(super) fn sealed(content: &[u8]) -> Bytes {
    let checksum_bytes = 4 * content.len().div_ceil(PART_BYTES);
    let mut file = Vec::with_capacity(HEADER_BYTES + checksum_bytes + content.len());
    file.put_slice(&SKIPPABLE);
    file.put_u32_le((HEADER_BYTES - 8 + checksum_bytes) as u32);
    file.put_slice(TAG);
    file.put_u64_le(content.len() as u64);
    content.chunks(PART_BYTES).for_each(|part| file.put_u32_le(checksum(part)));
    file.put_slice(content);
    file.into()
}

/// The content of `file`, each part once it has been checked. A file without checksums passes as it is.
pub(super) fn checked(file: String, content: Download) -> StoreStream<Bytes> {
    Box::pin(async_stream::try_stream! {
        let mut reader = Reader { file, content, buffer: BytesMut::new() };
        if reader.has(HEADER_BYTES).await? && reader.buffer.starts_with(&SKIPPABLE) && reader.buffer[8..12] == *TAG {
            let mut left = (&reader.take(HEADER_BYTES).await?[12..]).get_u64_le() as usize;
            let checksums = reader.take(4 * left.div_ceil(PART_BYTES)).await?;
            for stated in checksums.as_chunks().0 {
                let part = reader.take(left.min(PART_BYTES)).await?;
                if checksum(&part) != u32::from_le_bytes(*stated) {
                    Err(reader.damaged("a part of it does not match its checksum"))?;
                }
                left -= part.len();
                yield part;
            }
        }
        yield reader.buffer.freeze();
        while let Some(piece) = reader.content.try_next().await? {
            yield piece;
        }
    })
}

fn checksum(part: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(part);
    crc.sum()
}

struct Reader {
    file: String,
    content: Download,
    buffer: BytesMut,
}

impl Reader {
    async fn has(&mut self, length: usize) -> Result<bool> {
        while self.buffer.len() < length {
            let Some(piece) = self.content.try_next().await? else { return Ok(false) };
            self.buffer.extend_from_slice(&piece);
        }
        Ok(true)
    }

    async fn take(&mut self, length: usize) -> Result<Bytes> {
        if !self.has(length).await? {
            return Err(self.damaged("it is cut short"));
        }
        Ok(self.buffer.split_to(length).freeze())
    }

    fn damaged(&self, cause: &str) -> StoreError {
        StoreError::Damaged { file: self.file.clone(), cause: cause.into() }
    }
}

#[cfg(test)]
mod tests {
    use futures::StreamExt;

    use super::*;

    async fn passed(file: &[u8]) -> (Vec<u8>, bool) {
        let pieces: Vec<_> = file.chunks(7777).map(|piece| Ok(Bytes::copy_from_slice(piece))).collect();
        let parts: Vec<_> = checked("file".into(), futures::stream::iter(pieces).boxed()).collect().await;
        (parts.iter().flatten().map(|part| &part[..]).collect::<Vec<_>>().concat(), parts.iter().all(Result::is_ok))
    }

    #[tokio::test]
    async fn no_altered_byte_is_passed_on() {
        let mut content = vec![0; 3 * PART_BYTES + 5];
        fastrand::Rng::with_seed(1).fill(&mut content);
        let file = sealed(&content);
        assert_eq!(passed(&file).await, (content.clone(), true));
        assert_eq!(passed(&content).await, (content.clone(), true));
        for at in (12..40).chain((40..file.len()).step_by(9001)).chain([file.len() - 1]) {
            let mut altered = file.to_vec();
            altered[at] ^= 0x80;
            let (start, is_whole) = passed(&altered).await;
            assert!(content.starts_with(&start) && !is_whole, "{at}");
        }
    }

    #[test]
    fn zstd_passes_over_the_checksums() {
        let file = sealed(&zstd::encode_all(&b"dbin"[..], 1).unwrap());
        assert_eq!(zstd::decode_all(&file[..]).unwrap(), b"dbin");
    }
}
