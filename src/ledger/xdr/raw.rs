//! Validated bytes that remember their XDR type.

use std::marker::PhantomData;
use std::{fmt, io};

use stellar_xdr::{Limits, ReadXdr};

use super::{Reader, Schema, Walked};

/// The validated encoding of one `T`, borrowed from the ledger.
pub struct Raw<'a, T> {
    bytes: &'a [u8],
    value: PhantomData<fn() -> T>,
}

impl<'a, T> Raw<'a, T> {
    #[inline]
    pub(super) fn validated(bytes: &'a [u8]) -> Self {
        Self { bytes, value: PhantomData }
    }

    /// Validates `bytes` as exactly one `T`.
    pub fn new(bytes: &'a [u8]) -> Walked<Self>
    where
        T: Schema,
    {
        let mut reader = Reader::new(bytes);
        let raw = reader.take()?;
        reader.finish()?;
        Ok(raw)
    }

    /// The encoding, as it stands in the ledger.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// A reader at the value's first field.
    #[inline]
    pub fn reader(self) -> Reader<'a> {
        Reader::new(self.bytes)
    }

    /// Builds the value. This recurses once per level of [nesting](crate::ledger::Ledger::nesting).
    pub fn decode(self) -> Result<T, stellar_xdr::Error>
    where
        T: ReadXdr,
    {
        T::read_xdr(&mut stellar_xdr::Limited::new(WholeReads(self.bytes), Limits::none()))
    }
}

/// Reads as a slice does. `Limited` loops over `read`, and only a read of known length lets the compiler drop the loop.
struct WholeReads<'a>(&'a [u8]);

impl io::Read for WholeReads<'_> {
    #[inline(always)]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.0.split_off(..buffer.len()).ok_or(io::ErrorKind::UnexpectedEof)?;
        buffer.copy_from_slice(bytes);
        Ok(buffer.len())
    }
}

impl<T> Clone for Raw<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Raw<'_, T> {}

impl<T> fmt::Debug for Raw<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Raw<{}>({} bytes)", std::any::type_name::<T>(), self.bytes.len())
    }
}

/// The elements of an XDR array, each already located.
pub struct List<'a, T> {
    ledger: &'a [u8],
    spans: &'a [Span],
    value: PhantomData<fn() -> T>,
}

impl<'a, T> List<'a, T> {
    /// The number of elements.
    pub fn len(self) -> usize {
        self.spans.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(self) -> bool {
        self.spans.is_empty()
    }

    /// The elements in stored order.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Raw<'a, T>> + ExactSizeIterator + Clone + use<'a, T> {
        let ledger = self.ledger;
        self.spans.iter().map(move |span| span.raw(ledger))
    }
}

impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<'_, T> {}

impl<T> fmt::Debug for List<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// The validated elements of an XDR array, which are located as they are read.
pub(crate) struct Run<'a, T> {
    left: u32,
    rest: &'a [u8],
    /// Whether `rest` ends with the last element, which then needs no walk.
    is_cut: bool,
    value: PhantomData<fn() -> T>,
}

impl<'a, T: Schema> Run<'a, T> {
    /// Reads a variable-length array.
    #[inline]
    pub(crate) fn read(reader: &mut Reader<'a>) -> Walked<Self> {
        let left = reader.u32()?;
        let rest = reader.spanning(|reader| (0..left).try_for_each(|_| T::walk(reader)))?;
        Ok(Self { left, rest, is_cut: true, value: PhantomData })
    }

    /// The bytes from the next element on.
    #[inline]
    pub(crate) fn bytes(&self) -> &'a [u8] {
        self.rest
    }

    /// The next `count` elements of a value that is validated already, without stepping over them.
    #[inline]
    pub(crate) fn at(reader: &Reader<'a>, count: u32) -> Self {
        Self { left: count, rest: reader.last::<T>().bytes(), is_cut: false, value: PhantomData }
    }
}

impl<'a, T: Schema> Iterator for Run<'a, T> {
    type Item = Raw<'a, T>;

    #[inline]
    fn next(&mut self) -> Option<Raw<'a, T>> {
        self.left = self.left.checked_sub(1)?;
        let element = match self.left {
            0 if self.is_cut => Raw::validated(self.rest),
            _ => Reader::new(self.rest).take().ok()?,
        };
        self.rest = &self.rest[element.bytes.len()..];
        Some(element)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left as usize, Some(self.left as usize))
    }
}

impl<T: Schema> ExactSizeIterator for Run<'_, T> {}

impl<T> Clone for Run<'_, T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl<T> Default for Run<'_, T> {
    fn default() -> Self {
        Self { left: 0, rest: &[], is_cut: true, value: PhantomData }
    }
}

/// A range of a ledger's bytes, or of a table that describes them. Ledgers are far below 4 GiB.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub(crate) fn of<T>(self, all: &[T]) -> &[T] {
        &all[self.start as usize..self.end as usize]
    }

    #[inline]
    pub(crate) fn raw<T>(self, ledger: &[u8]) -> Raw<'_, T> {
        Raw::validated(self.of(ledger))
    }
}

/// An array's place in the ledger's table of element spans.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ListSpan(pub(crate) Span);

impl ListSpan {
    #[inline]
    pub(crate) fn list<'a, T>(self, ledger: &'a [u8], elements: &'a [Span]) -> List<'a, T> {
        List { ledger, spans: self.0.of(elements), value: PhantomData }
    }
}
