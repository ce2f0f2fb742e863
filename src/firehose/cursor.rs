//! Where a client stands in a stream, in the text and the opaque form that firecore reads and writes.

use std::fmt;
use std::str::FromStr;

use poly1305::Poly1305;
use poly1305::universal_hash::KeyInit;
use salsa20::XSalsa20;
use salsa20::cipher::{KeyIvInit, StreamCipher};

use crate::block::Block;

// Every Firehose server has this key and nonce. They make a cursor opaque, not secret.
const KEY: [u8; 32] = hex(b"7bfcacee257409099edd2bb6a442638b559a80bfbfc0b9acdea0d8344b10eb00");
const NONCE: [u8; 24] = hex(b"261554c45ab9b752abad4f19c242605702d55a0d91616a1b");

const fn hex<const N: usize>(digits: &[u8]) -> [u8; N] {
    match const_hex::const_decode_to_array(digits) {
        Ok(bytes) => bytes,
        Err(_) => unreachable!(),
    }
}

/// A cursor of three Stellar blocks has about 350 characters.
const MAX_OPAQUE_LENGTH: usize = 1024;

/// One block of one branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct BlockRef {
    pub(super) number: u64,
    pub(super) id: String,
}

/// What a client was told about a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StepKind {
    New = 1,
    Undo = 2,
    /// Only firecore issues it.
    Final = 16,
    NewAndFinal = 17,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Cursor {
    pub(super) step: StepKind,
    pub(super) block: BlockRef,
    pub(super) head: BlockRef,
    /// The last irreversible block.
    pub(super) lib: BlockRef,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid cursor: {0}")]
pub(super) struct InvalidCursor(&'static str);

impl BlockRef {
    pub(super) fn of(block: &Block) -> Self {
        Self { number: block.number, id: block.id.clone() }
    }

    pub(super) fn parent_of(block: &Block) -> Self {
        Self { number: block.number.saturating_sub(1), id: block.parent_id.clone() }
    }
}

impl Cursor {
    /// The cursor of a block that is sent while `lib` is the last final one.
    ///
    /// A final block has one cursor wherever it was read: the one that firecore gives it from a bundle.
    pub(super) fn after(block: &Block, lib: Option<&BlockRef>) -> Self {
        let block = BlockRef::of(block);
        let (step, lib) = match lib.filter(|lib| lib.number < block.number) {
            Some(lib) => (StepKind::New, lib.clone()),
            None => (StepKind::NewAndFinal, block.clone()),
        };
        Self { step, head: block.clone(), block, lib }
    }

    pub(super) fn is_final(&self) -> bool {
        matches!(self.step, StepKind::Final | StepKind::NewAndFinal) && self.block.number == self.lib.number
    }

    pub(super) fn to_opaque(&self) -> String {
        seal(self.to_string().into_bytes())
    }

    /// Spaces, line ends and a byte order mark around it are ignored, since cursors are kept in files.
    pub(super) fn from_opaque(opaque: &str) -> Result<Self, InvalidCursor> {
        if opaque.len() > MAX_OPAQUE_LENGTH {
            return Err(InvalidCursor("it is longer than 1024 characters"));
        }
        let text = open(opaque.trim_start_matches('\u{feff}').trim())?;
        str::from_utf8(&text).map_err(|_| InvalidCursor("it holds no text"))?.parse()
    }
}

impl fmt::Display for BlockRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.number, self.id)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { block, head, lib, .. } = self;
        let step = self.step as u8;
        if head.id == block.id {
            write!(f, "c1:{step}:{block}:{lib}")
        } else if lib.id == block.id {
            write!(f, "c2:{step}:{block}:{head}")
        } else {
            write!(f, "c3:{step}:{block}:{head}:{lib}")
        }
    }
}

impl FromStr for Cursor {
    type Err = InvalidCursor;

    fn from_str(text: &str) -> Result<Self, InvalidCursor> {
        let parts: Vec<&str> = text.split(':').collect();
        // Where each of the block, the head and the LIB stands.
        let (block, head, lib) = match (parts.first(), parts.len()) {
            (Some(&"c1"), 6) => (2, 2, 4),
            (Some(&"c2"), 6) => (2, 4, 2),
            (Some(&"c3"), 8) => (2, 4, 6),
            _ => return Err(InvalidCursor("it has none of the known forms")),
        };
        let steps = [StepKind::New, StepKind::Undo, StepKind::Final, StepKind::NewAndFinal];
        let step = steps.into_iter().find(|step| parts[1].parse() == Ok(*step as u8));
        let reference = |at: usize| match (parts[at].parse(), parts[at + 1]) {
            // Ids reach logs and file names.
            (Ok(number), id) if !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                Ok(BlockRef { number, id: id.to_owned() })
            }
            _ => Err(InvalidCursor("a block's number or id is malformed")),
        };
        Ok(Self {
            step: step.ok_or(InvalidCursor("its step is unknown"))?,
            block: reference(block)?,
            head: reference(head)?,
            lib: reference(lib)?,
        })
    }
}

/// NaCl's secretbox: the key stream starts with the key of the tag, and the rest of it covers the text.
fn secretbox() -> (Poly1305, XSalsa20) {
    let mut cipher = XSalsa20::new(&KEY.into(), &NONCE.into());
    let mut tag_key = [0; 32];
    cipher.apply_keystream(&mut tag_key);
    (Poly1305::new(&tag_key.into()), cipher)
}

pub(super) fn seal(mut text: Vec<u8>) -> String {
    let (tag, mut cipher) = secretbox();
    cipher.apply_keystream(&mut text);
    base64_simd::URL_SAFE.encode_to_string([&tag.compute_unpadded(&text)[..], &text].concat())
}

fn open(opaque: &str) -> Result<Vec<u8>, InvalidCursor> {
    let sealed = base64_simd::URL_SAFE.decode_to_vec(opaque).map_err(|_| InvalidCursor("it is not base64"))?;
    let (tag, mut cipher) = secretbox();
    let (_, text) = sealed
        .split_at_checked(16)
        .filter(|(stated, text)| tag.compute_unpadded(text)[..] == **stated)
        .ok_or(InvalidCursor("it is cut short or altered"))?;
    let mut text = text.to_vec();
    cipher.apply_keystream(&mut text);
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_opaque_form_is_firecores() {
        for (text, opaque) in [
            ("", "9hd1ai3EX1dUhNPvo0dj0Q=="),
            ("blah:super:secret", "xE77fJ_z6Z7UXwyx-e0kWqTtdc4yRR8vAEnvaUQSx96y"),
            ("c1:1:10:aa:9:bb", "pHOSgMmJzjqfPNmMfNgfzaWwLpcyB1plBFrvIxsT1w=="),
            ("c2:16:9:bb:10:aa", "cGvU1dLo2GBwTeKcpqcznaWzLpc-DFNlB1nvKxFL1No="),
        ] {
            assert_eq!(seal(text.into()), opaque);
            assert_eq!(open(opaque).unwrap(), text.as_bytes());
        }
    }

    #[test]
    fn each_form_is_read_back_even_from_a_file() {
        for (text, is_final) in [
            ("c1:1:10:aa:9:bb", false),
            ("c1:17:10:aa:10:aa", true),
            ("c2:16:9:bb:10:aa", true),
            ("c3:2:10:aa:11:cc:9:bb", false),
        ] {
            let cursor = Cursor::from_opaque(&format!("\u{feff} {}\r\n", seal(text.into()))).unwrap();
            assert_eq!((cursor.to_string().as_str(), cursor.is_final()), (text, is_final));
        }
    }

    #[test]
    fn damage_is_refused() {
        for text in
            ["", "c1:1:10:aa:9", "c4:1:1:a:1:a", "c1:3:1:a:1:a", "c1:1:-1:a:1:a", "c1:1:1::1:a", "c1:1:1:../a:1:a"]
        {
            assert!(Cursor::from_opaque(&seal(text.into())).is_err(), "{text}");
        }
        let opaque = seal("c1:1:10:aa:9:bb".into());
        for at in 0..opaque.len() {
            assert!(Cursor::from_opaque(&opaque[..at]).is_err());
            assert!(Cursor::from_opaque(&format!("{}_{}", &opaque[..at], &opaque[at + 1..])).is_err());
        }
    }
}
