//! A validating cursor over XDR bytes.

use std::fmt;

use super::{Raw, Schema, Walked};

/// How deep a value may nest inside values of its own type.
///
/// stellar-core stops at 1,500 levels of any type, so everything that it writes fits.
pub const MAX_NESTING: u32 = 1500;

/// Why bytes are not valid XDR, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{fault} (at byte {offset})")]
pub struct XdrError {
    /// How far the reader had come.
    pub offset: usize,
    /// What it found there.
    pub fault: XdrFault,
}

/// What is wrong with invalid XDR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum XdrFault {
    #[error("the data is truncated")]
    Truncated,
    #[error("unknown {name} arm {tag}: the data is damaged, or a newer protocol needs an upgrade of firestellar")]
    UnknownArm { name: &'static str, tag: i32 },
    #[error("a length of {length} exceeds the maximum of {max}")]
    TooLong { length: u32, max: u32 },
    #[error("padding is not zero")]
    Padding,
    #[error("values nest deeper than the limit of {MAX_NESTING}")]
    TooDeep,
    #[error("{0} bytes follow the end of the value")]
    Trailing(usize),
}

/// Reads XDR values one after another, validating each and allocating nothing.
#[derive(Clone)]
pub struct Reader<'a> {
    rest: &'a [u8],
    total: usize,
    depth: u32,
    deepest: u32,
}

impl<'a> Reader<'a> {
    /// A reader at the start of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, total: bytes.len(), depth: 0, deepest: 0 }
    }

    /// Validates the next value and returns its bytes.
    #[inline(always)]
    pub fn take<T: Schema>(&mut self) -> Walked<Raw<'a, T>> {
        self.spanning(T::walk).map(Raw::validated)
    }

    /// The next `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Walked<&'a [u8; N]> {
        let Some((array, rest)) = self.rest.split_first_chunk() else { return Err(self.fail(XdrFault::Truncated)) };
        self.rest = rest;
        Ok(array)
    }

    /// The discriminant of a union, or an enum.
    #[inline]
    pub fn tag(&mut self) -> Walked<i32> {
        Ok(i32::from_be_bytes(*self.array()?))
    }

    /// A discriminant as its `stellar-xdr` enum, so that a `match` on it is exhaustive.
    #[inline]
    pub(crate) fn arm<E: TryFrom<i32>>(&mut self) -> Walked<E> {
        let tag = self.tag()?;
        E::try_from(tag).map_err(|_| self.unknown_arm(std::any::type_name::<E>(), tag))
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> Walked<u32> {
        Ok(u32::from_be_bytes(*self.array()?))
    }

    #[inline]
    pub(crate) fn u64(&mut self) -> Walked<u64> {
        Ok(u64::from_be_bytes(*self.array()?))
    }

    #[inline]
    pub(crate) fn i64(&mut self) -> Walked<i64> {
        Ok(i64::from_be_bytes(*self.array()?))
    }

    /// An optional value, by `read` if it is there.
    #[inline(always)]
    pub(crate) fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<Option<T>> {
        if self.present()? { read(self).map(Some) } else { Ok(None) }
    }

    /// Whether an extension whose only other arm is `version` has that arm.
    #[inline]
    pub(crate) fn extended(&mut self, version: i32) -> Walked<bool> {
        match self.tag()? {
            0 => Ok(false),
            tag if tag == version => Ok(true),
            tag => Err(self.unknown_arm("extension", tag)),
        }
    }

    /// The last field of a validated value, which needs no second walk.
    #[inline]
    pub(crate) fn last<T>(&self) -> Raw<'a, T> {
        Raw::validated(self.rest)
    }

    /// The bytes that `read` steps over.
    #[inline(always)]
    pub(crate) fn spanning(&mut self, read: impl FnOnce(&mut Self) -> Walked) -> Walked<&'a [u8]> {
        let before = self.rest;
        read(self)?;
        Ok(&before[..before.len() - self.rest.len()])
    }

    /// Whether an optional value follows.
    #[inline]
    pub fn present(&mut self) -> Walked<bool> {
        match self.tag()? {
            0 => Ok(false),
            1 => Ok(true),
            tag => Err(self.unknown_arm("optional", tag)),
        }
    }

    /// The element count of a variable-length array.
    #[inline]
    pub fn length(&mut self, max: u32) -> Walked<u32> {
        let length = u32::from_be_bytes(*self.array()?);
        if length > max {
            return Err(self.fail(XdrFault::TooLong { length, max }));
        }
        Ok(length)
    }

    /// A variable-length string or opaque, without its length and padding.
    #[inline(always)]
    pub fn opaque(&mut self, max: u32) -> Walked<&'a [u8]> {
        let length = self.length(max)?;
        self.padded(length as usize)
    }

    /// The number of bytes read so far.
    #[inline]
    pub fn offset(&self) -> usize {
        self.total - self.rest.len()
    }

    /// Fails unless every byte has been read.
    pub fn finish(&self) -> Walked {
        match self.rest.len() {
            0 => Ok(()),
            left => Err(self.fail(XdrFault::Trailing(left))),
        }
    }

    /// The error for a discriminant that the union `name` does not have.
    #[cold]
    pub fn unknown_arm(&self, name: &'static str, tag: i32) -> Box<XdrError> {
        self.fail(XdrFault::UnknownArm { name, tag })
    }

    #[inline(always)]
    pub(super) fn padded(&mut self, length: usize) -> Walked<&'a [u8]> {
        let before = self.rest;
        let size = length.saturating_add(3) & !3;
        self.skip(size)?;
        let (data, padding) = before[..size].split_at(length);
        if padding.iter().any(|&byte| byte != 0) {
            return Err(self.fail(XdrFault::Padding));
        }
        Ok(data)
    }

    #[inline]
    pub(super) fn skip(&mut self, size: usize) -> Walked {
        let Some(rest) = self.rest.get(size..) else { return Err(self.fail(XdrFault::Truncated)) };
        self.rest = rest;
        Ok(())
    }

    #[inline]
    pub(super) fn descend(&mut self) -> Walked {
        self.depth += 1;
        if self.depth > self.deepest {
            if self.depth > MAX_NESTING {
                return Err(self.fail(XdrFault::TooDeep));
            }
            self.deepest = self.depth;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn ascend(&mut self) {
        self.depth -= 1;
    }

    pub(crate) fn deepest(&self) -> u32 {
        self.deepest
    }

    #[cold]
    #[inline(never)]
    fn fail(&self, fault: XdrFault) -> Box<XdrError> {
        Box::new(XdrError { offset: self.offset(), fault })
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reader(at {} of {})", self.offset(), self.total)
    }
}
