//! Values as text, appended to one [`Buffer`] with no allocation of their own.

mod claim;
mod json;
mod label;
mod strkey;
mod value;

pub(super) use self::json::{Json, Quoted};
pub(super) use self::label::Label;
use crate::ledger::envelope::Memo;

/// Text under construction. Everything appended to it is UTF-8.
#[derive(Default)]
pub(super) struct Buffer(Vec<u8>);

impl Buffer {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(super) fn push(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    #[expect(clippy::expect_used, reason = "bytes from the chain only enter through `Escaped`")]
    pub(super) fn into_string(self) -> String {
        String::from_utf8(self.0).expect("only UTF-8 is appended")
    }
}

impl std::fmt::Write for Buffer {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.push(text);
        Ok(())
    }
}

/// A value with one form as text. A tuple is its parts in a row.
pub(super) trait Render: Sized {
    fn render(self, out: &mut Buffer);

    /// The text on its own, for sorting by it.
    fn to_text(self) -> String {
        let mut text = Buffer::with_capacity(64);
        self.render(&mut text);
        text.into_string()
    }
}

impl Render for &str {
    #[inline]
    fn render(self, out: &mut Buffer) {
        out.push(self);
    }
}

impl<A: Render, B: Render, C: Render> Render for (A, B, C) {
    #[inline]
    fn render(self, out: &mut Buffer) {
        self.0.render(out);
        self.1.render(out);
        self.2.render(out);
    }
}

macro_rules! integers {
    ($($integer:ty),+) => {$(
        impl Render for $integer {
            #[inline]
            fn render(self, out: &mut Buffer) {
                out.push(itoa::Buffer::new().format(self));
            }
        }
    )+};
}

integers!(i32, u32, i64, u64, u128);

impl Render for i128 {
    #[inline]
    fn render(self, out: &mut Buffer) {
        // Nearly every amount fits, and the narrower division is several times faster.
        match i64::try_from(self) {
            Ok(small) => small.render(out),
            Err(_) => out.push(itoa::Buffer::new().format(self)),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Hex<'a>(pub(super) &'a [u8]);

impl Render for Hex<'_> {
    #[inline]
    fn render(self, out: &mut Buffer) {
        let (hashes, rest) = self.0.as_chunks::<32>();
        for hash in hashes {
            out.push(const_hex::Buffer::<32>::new().format(hash));
        }
        for byte in rest {
            out.push(const_hex::Buffer::<1>::new().const_format(&[*byte]).as_str());
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Base64<'a>(pub(super) &'a [u8]);

impl Render for Base64<'_> {
    #[inline]
    fn render(self, out: &mut Buffer) {
        base64_simd::STANDARD.encode_append(self.0, &mut out.0);
    }
}

/// Bytes from the chain as text that can be turned back: a backslash is doubled, and NUL or invalid UTF-8 is `\xNN`.
#[derive(Clone, Copy)]
pub(super) struct Escaped<'a>(pub(super) &'a [u8]);

impl Escaped<'_> {
    #[cold]
    fn render_unusual(self, out: &mut Buffer) {
        for chunk in self.0.utf8_chunks() {
            for &byte in chunk.valid().as_bytes() {
                match byte {
                    b'\\' => out.push(r"\\"),
                    0 => out.push(r"\x00"),
                    _ => out.0.push(byte),
                }
            }
            for &byte in chunk.invalid() {
                out.push(r"\x");
                Hex(&[byte]).render(out);
            }
        }
    }
}

impl Render for Escaped<'_> {
    #[inline]
    fn render(self, out: &mut Buffer) {
        if is_plain(self.0) { out.0.extend_from_slice(self.0) } else { self.render_unusual(out) }
    }
}

/// Whether `bytes` need no escape, as text or in JSON. It has no early exit, so that it is vectorized.
#[inline]
fn is_plain(bytes: &[u8]) -> bool {
    bytes.iter().fold(true, |plain, &byte| plain & (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\'))
}

/// An amount in whole units with seven decimals, such as `13.0000000`.
#[derive(Clone, Copy)]
pub(super) struct Units<T>(pub(super) T);

impl<T: itoa::Integer> Render for Units<T> {
    fn render(self, out: &mut Buffer) {
        let mut digits = itoa::Buffer::new();
        let signed = digits.format(self.0);
        let (sign, digits) = signed.split_at(usize::from(signed.starts_with('-')));
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(7));
        out.push(sign);
        out.push(if whole.is_empty() { "0" } else { whole });
        out.push(&".0000000"[..8 - fraction.len()]);
        out.push(fraction);
    }
}

impl Render for &stellar_xdr::Price {
    fn render(self, out: &mut Buffer) {
        (self.n, "/", self.d).render(out);
    }
}

/// The hex of the whole XDR, as Horizon shows it.
impl Render for &stellar_xdr::ClaimableBalanceId {
    fn render(self, out: &mut Buffer) {
        let stellar_xdr::ClaimableBalanceId::ClaimableBalanceIdTypeV0(hash) = self;
        out.push("00000000");
        Hex(&hash.0).render(out);
    }
}

impl Render for &stellar_xdr::PoolId {
    fn render(self, out: &mut Buffer) {
        Hex(&self.0.0).render(out);
    }
}

/// The text, the id in decimal, or the hash in hex.
impl Render for Memo<'_> {
    fn render(self, out: &mut Buffer) {
        match self {
            Self::None => {}
            Self::Text(text) => Escaped(text).render(out),
            Self::Id(id) => id.render(out),
            Self::Hash(hash) | Self::Return(hash) => Hex(hash).render(out),
        }
    }
}
