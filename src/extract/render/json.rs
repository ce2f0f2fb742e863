//! Compact JSON, written straight into a [`Buffer`].

use stellar_xdr::{AccountId, ClaimableBalanceId, PoolId, Price, SignerKey};

use super::{Base64, Buffer, Escaped, Hex, Render, Units, is_plain};
use crate::extract::Asset;
use crate::extract::error::Result;
use crate::ledger::address::Address;

/// A value with one form in JSON.
pub(in crate::extract) trait Json {
    fn json(self, out: &mut Buffer);
}

impl Buffer {
    /// Writes an object whose members `members` [puts](Self::put).
    #[inline]
    pub(in crate::extract) fn object<T>(&mut self, members: impl FnOnce(&mut Self) -> T) -> T {
        self.push("{");
        let outcome = members(self);
        self.push("}");
        outcome
    }

    /// Writes an object from a chain of [`put`](Self::put)s.
    #[inline]
    pub(in crate::extract) fn members(&mut self, members: impl FnOnce(&mut Self) -> &mut Self) {
        self.object(|out| {
            members(out);
        });
    }

    #[inline]
    pub(in crate::extract) fn try_array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut item: impl FnMut(&mut Self, T) -> Result,
    ) -> Result {
        self.push("[");
        items.into_iter().try_for_each(|value| item(self.next(), value))?;
        self.push("]");
        Ok(())
    }

    /// Writes an array of `items`.
    #[inline]
    pub(in crate::extract) fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut item: impl FnMut(&mut Self, T),
    ) {
        self.push("[");
        items.into_iter().for_each(|value| item(self.next(), value));
        self.push("]");
    }

    /// Starts the next element or member.
    #[inline]
    pub(in crate::extract) fn next(&mut self) -> &mut Self {
        if !matches!(self.0.last(), Some(b'{' | b'[')) {
            self.push(",");
        }
        self
    }

    /// Starts a member, whose `name` must need no escape.
    #[inline(always)]
    pub(in crate::extract) fn key(&mut self, name: &str) -> &mut Self {
        ("\"", name, "\":").render(self.next());
        self
    }

    #[inline(always)]
    pub(in crate::extract) fn put(&mut self, name: &str, value: impl Json) -> &mut Self {
        value.json(self.key(name));
        self
    }

    /// Puts a member unless it is absent.
    #[inline(always)]
    pub(in crate::extract) fn put_some(&mut self, name: &str, value: Option<impl Json>) -> &mut Self {
        match value {
            Some(value) => self.put(name, value),
            None => self,
        }
    }
}

/// A string of a value that needs no escape.
pub(in crate::extract) struct Quoted<T>(pub(in crate::extract) T);

impl<T: Render> Json for Quoted<T> {
    #[inline]
    fn json(self, out: &mut Buffer) {
        ("\"", self.0, "\"").render(out);
    }
}

macro_rules! forms {
    ($($($type:ty),+ => |$value:ident, $out:ident| $write:expr;)+) => {$($(
        impl Json for $type {
            #[inline]
            fn json(self, $out: &mut Buffer) {
                let $value = self;
                $write;
            }
        }
    )+)+};
}

forms! {
    i32, u32, i64, u64 => |number, out| number.render(out);
    bool => |value, out| out.push(if value { "true" } else { "false" });
    Address, &AccountId, &SignerKey, &ClaimableBalanceId, &PoolId => |id, out| Quoted(id).json(out);
    Hex<'_>, Base64<'_>, Units<i64>, Units<i128> => |digits, out| Quoted(digits).json(out);
    &Asset => |asset, out| asset.name().unwrap_or_default().json(out);
    &Price => |price, out| out.members(|out| out.put("n", price.n).put("d", price.d));
}

impl Json for &str {
    #[inline]
    fn json(self, out: &mut Buffer) {
        if is_plain(self.as_bytes()) {
            Quoted(self).json(out);
        } else {
            // Writing a string to a `Vec` cannot fail.
            serde_json::to_writer(&mut out.0, self).ok();
        }
    }
}

impl Json for Escaped<'_> {
    #[inline]
    fn json(self, out: &mut Buffer) {
        if is_plain(self.0) {
            out.push("\"");
            out.0.extend_from_slice(self.0);
            out.push("\"");
        } else {
            let mut text = Buffer::default();
            self.render_unusual(&mut text);
            text.into_string().as_str().json(out);
        }
    }
}
