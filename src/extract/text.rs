//! The strings in rows. A ledger has tens of thousands, so they are cut from a few shared chunks, not allocated singly.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU32;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::{fmt, mem};

use super::error::Result;
use super::render::{Buffer, Render};

const CHUNK_BYTES: usize = 32 << 10;
/// A chunk with less room than this is closed, so that most strings fit without growing one.
const CHUNK_SLACK: usize = 2 << 10;

/// Set when the [`Writer`] closes it, which is before any caller sees a row.
type Chunk = Arc<OnceLock<String>>;

/// An owned, immutable string that dereferences to `str` and is cheap to clone.
///
/// It keeps alive a chunk of about 32 KiB that it shares with its neighbours. To hold on to a few values out of many
/// ledgers, copy them with `to_string`.
#[derive(Clone)]
pub struct Text {
    chunk: Option<Chunk>,
    /// One more than the offset, which leaves zero for `Option<Text>` to use.
    after_start: NonZeroU32,
    end: u32,
}

impl Text {
    /// The string.
    #[inline]
    pub fn as_str(&self) -> &str {
        let range = self.after_start.get() as usize - 1..self.end as usize;
        self.chunk.as_ref().and_then(|chunk| chunk.get()?.get(range)).unwrap_or_default()
    }
}

impl Default for Text {
    #[inline]
    fn default() -> Self {
        Self { chunk: None, after_start: NonZeroU32::MIN, end: 0 }
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self { chunk: Some(Arc::new(text.to_owned().into())), after_start: NonZeroU32::MIN, end: text.len() as u32 }
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl<T: AsRef<str> + ?Sized> PartialEq<T> for Text {
    fn eq(&self, other: &T) -> bool {
        self.as_str() == other.as_ref()
    }
}

impl Eq for Text {}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other)
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_str(), f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl serde::Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

/// Makes [`Text`]s, which cannot be read until it [finishes](Self::finish).
pub(super) struct Writer {
    buffer: Buffer,
    chunk: Chunk,
}

impl Writer {
    pub(super) fn new() -> Self {
        Self { buffer: Buffer::with_capacity(CHUNK_BYTES), chunk: Chunk::default() }
    }

    #[inline(always)]
    pub(super) fn text(&mut self, value: impl Render) -> Text {
        self.write(|buffer| value.render(buffer))
    }

    #[inline(always)]
    pub(super) fn optional(&mut self, value: Option<impl Render>) -> Option<Text> {
        value.map(|value| self.text(value))
    }

    #[inline(always)]
    pub(super) fn write(&mut self, write: impl FnOnce(&mut Buffer)) -> Text {
        let start = self.start();
        write(&mut self.buffer);
        self.since(start)
    }

    #[inline(always)]
    pub(super) fn try_write(&mut self, write: impl FnOnce(&mut Buffer) -> Result) -> Result<Text> {
        let start = self.start();
        write(&mut self.buffer)?;
        Ok(self.since(start))
    }

    /// A JSON object, unless it gets no members.
    #[inline(always)]
    pub(super) fn object(&mut self, members: impl FnOnce(&mut Buffer) -> Result) -> Result<Option<Text>> {
        let start = self.start();
        self.buffer.object(members)?;
        Ok(self.object_since(start))
    }

    /// The same, from a chain of `put`s.
    #[inline(always)]
    pub(super) fn members(&mut self, members: impl FnOnce(&mut Buffer) -> &mut Buffer) -> Option<Text> {
        let start = self.start();
        self.buffer.members(members);
        self.object_since(start)
    }

    fn object_since(&self, start: usize) -> Option<Text> {
        (self.buffer.len() > start + "{}".len()).then(|| self.since(start))
    }

    pub(super) fn finish(mut self) {
        self.buffer.shrink_to_fit();
        self.close();
    }

    #[inline(always)]
    fn start(&mut self) -> usize {
        if self.buffer.len() > CHUNK_BYTES - CHUNK_SLACK {
            self.next_chunk();
        }
        self.buffer.len()
    }

    /// Makes the texts so far readable.
    #[cold]
    pub(super) fn next_chunk(&mut self) {
        mem::replace(self, Self::new()).close();
    }

    fn close(self) {
        self.chunk.get_or_init(|| self.buffer.into_string());
    }

    /// Offsets fit 32 bits: a chunk ends with its first long text, and the network takes no value near 100 MB.
    #[inline(always)]
    fn since(&self, start: usize) -> Text {
        let after_start = NonZeroU32::MIN.saturating_add(start as u32);
        Text { chunk: Some(self.chunk.clone()), after_start, end: self.buffer.len() as u32 }
    }
}
