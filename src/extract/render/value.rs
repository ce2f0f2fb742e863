//! Contract values as JSON.

use std::fmt::Write;
use std::ops::Range;

use foldhash::HashSet;
use smallvec::SmallVec;
use stellar_xdr::{Int256Parts, ScAddressType, ScVal, UInt256Parts};

use super::{Buffer, Escaped, Hex, Json, Label, Quoted, Render};
use crate::extract::error::Result;
use crate::ledger::Raw;
use crate::ledger::address::Address;
use crate::ledger::value::{Executable, Token};
use crate::ledger::xdr::Reader;

/// Up to this many members, comparing a name with each earlier one is faster than hashing it.
const SMALL_MAP: usize = 16;

/// Where a value stands. A map shows each key twice, so keys within keys would double the text at every level.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Outside,
    InKey,
}

impl Buffer {
    /// Writes `value` as JSON.
    #[inline]
    pub(in crate::extract) fn value(&mut self, value: Raw<'_, ScVal>) -> Result {
        self.next_value(&mut value.reader(), Place::Outside)
    }

    /// Writes `value` as a string on its own: its text, strkey, digits or hex, and failing those its JSON.
    #[inline]
    pub(in crate::extract) fn flat(&mut self, value: Raw<'_, ScVal>) -> Result {
        match Token::read(&mut value.reader())? {
            Token::String(text) | Token::Symbol(text) => Escaped(text).render(self),
            token if self.scalar(token) => {}
            _ => self.value(value)?,
        }
        Ok(())
    }

    /// Writes the strkey, digits or hex of a value that has them.
    #[inline(always)]
    fn scalar(&mut self, token: Token<'_>) -> bool {
        match token {
            Token::U32(number) => number.render(self),
            Token::I32(number) => number.render(self),
            Token::U64(number) | Token::Timepoint(number) | Token::Duration(number) => number.render(self),
            Token::I64(number) => number.render(self),
            Token::U128(number) => number.render(self),
            Token::I128(number) => number.render(self),
            Token::U256(bytes) => self.wide_integer(bytes, false),
            Token::I256(bytes) => self.wide_integer(bytes, true),
            Token::Bytes(bytes) => Hex(bytes).render(self),
            Token::Address(address) => address.render(self),
            Token::Bool(_)
            | Token::Void
            | Token::Error(..)
            | Token::String(_)
            | Token::Symbol(_)
            | Token::Vec(_)
            | Token::Map(_)
            | Token::Instance(..)
            | Token::InstanceKey
            | Token::Nonce(_)
            | Token::ExecutableTag(_) => return false,
        }
        true
    }

    fn wide_integer(&mut self, bytes: &[u8; 32], signed: bool) {
        let [hi_hi, hi_lo, lo_hi, lo_lo] = std::array::from_fn(|word| u64::from_be_bytes(bytes.as_chunks().0[word]));
        match signed {
            true => write!(self, "{}", Int256Parts { hi_hi: hi_hi as i64, hi_lo, lo_hi, lo_lo }).ok(),
            false => write!(self, "{}", UInt256Parts { hi_hi, hi_lo, lo_hi, lo_lo }).ok(),
        };
    }

    fn next_value(&mut self, reader: &mut Reader<'_>, place: Place) -> Result {
        let token = Token::read(reader)?;
        let mut wrapped = |start: &str, end: &str| {
            self.push(start);
            self.scalar(token);
            self.push(end);
        };
        match token {
            Token::Bool(value) => value.json(self),
            Token::Void | Token::Vec(None) => self.push("null"),
            Token::U32(number) => number.json(self),
            Token::I32(number) => number.json(self),
            Token::U64(number) => number.json(self),
            Token::I64(number) => number.json(self),
            Token::Timepoint(_) => wrapped(r#"{"type":"timepoint","value":"#, "}"),
            Token::Duration(_) => wrapped(r#"{"type":"duration","value":"#, "}"),
            Token::U128(_) => wrapped(r#"{"type":"u128","value":""#, r#""}"#),
            Token::I128(number) => (r#"{"type":"i128","value":""#, number, r#""}"#).render(self),
            Token::U256(_) => wrapped(r#"{"type":"u256","value":""#, r#""}"#),
            Token::I256(_) => wrapped(r#"{"type":"i256","value":""#, r#""}"#),
            Token::Bytes(bytes) => (r#"{"type":"bytes","hex":""#, Hex(bytes), r#""}"#).render(self),
            Token::String(text) | Token::Symbol(text) => Escaped(text).json(self),
            Token::Address(address) => self.address(address),
            Token::Vec(Some(count)) => self.try_array(0..count, |out, _| out.next_value(reader, place))?,
            Token::Map(count) => self.map(reader, count, place)?,
            Token::Instance(executable, count) => self.object(|out| {
                out.put("type", "contract_instance")
                    .put("executable", executable)
                    .key("storage")
                    .map(reader, count, place)
            })?,
            Token::Error(kind, code) => {
                self.members(|out| out.put("type", "error").put("error_type", kind.label()).put("code", code))
            }
            Token::InstanceKey => self.members(|out| out.put("type", "ledger_key_contract_instance")),
            Token::Nonce(nonce) => self.members(|out| out.put("type", "ledger_key_nonce").put("nonce", nonce)),
            Token::ExecutableTag(tag) => {
                self.members(|out| out.put("type", "executable_tag").put("value", Escaped(tag)))
            }
        }
        Ok(())
    }

    #[inline]
    fn address(&mut self, address: Address) {
        let kind = match address {
            Address::Account(_) => ScAddressType::Account,
            Address::Contract(_) => ScAddressType::Contract,
            Address::MuxedAccount(..) => ScAddressType::MuxedAccount,
            Address::ClaimableBalance(_) => ScAddressType::ClaimableBalance,
            Address::LiquidityPool(_) => ScAddressType::LiquidityPool,
            Address::MuxedContract(..) => ScAddressType::MuxedContract,
        };
        self.members(|out| {
            out.put("type", Quoted(kind.label())).put("address", address).put_some("id", address.muxed_id())
        });
    }

    #[inline(never)]
    fn map(&mut self, reader: &mut Reader<'_>, count: Option<u32>, place: Place) -> Result {
        let Some(count) = count else {
            self.push("null");
            return Ok(());
        };
        let mut keys = SmallVec::<Raw<'_, ScVal>, SMALL_MAP>::new();
        let mut names = Names::for_map_of(count as usize);
        self.push(r#"{"type":"map","entries":{"#);
        for position in 0..count {
            let key = reader.take()?;
            keys.push(key);
            let start = self.next().len();
            self.open_name(key, position, place)?;
            while !names.claim(&self.0, start..self.0.len()) {
                ("#", position, "").render(self);
            }
            self.push("\":");
            self.next_value(reader, place)?;
        }
        self.push(r#"},"keys":"#);
        self.try_array(keys, |out, key| out.next_value(&mut key.reader(), Place::InKey))?;
        self.push("}");
        Ok(())
    }

    /// Writes the name of a member, without its closing quote.
    fn open_name(&mut self, key: Raw<'_, ScVal>, position: u32, place: Place) -> Result {
        let token = Token::read(&mut key.reader())?;
        if let Token::String(text) | Token::Symbol(text) = token {
            Escaped(text).json(self);
            self.0.pop();
            return Ok(());
        }
        self.push("\"");
        if self.scalar(token) {
            return Ok(());
        }
        if place == Place::InKey && matches!(token, Token::Vec(_) | Token::Map(_) | Token::Instance(..)) {
            ("#", position, "").render(self);
            return Ok(());
        }
        let mut json = Self::with_capacity(256);
        json.next_value(&mut key.reader(), Place::InKey)?;
        self.0.pop();
        json.into_string().as_str().json(self);
        self.0.pop();
        Ok(())
    }
}

/// The names that a map's members have taken.
#[expect(clippy::large_enum_variant, reason = "the small case must not allocate")]
enum Names {
    Few(SmallVec<Range<usize>, SMALL_MAP>),
    Many(HashSet<Vec<u8>>),
}

impl Names {
    fn for_map_of(members: usize) -> Self {
        if members <= SMALL_MAP { Self::Few(SmallVec::new()) } else { Self::Many(HashSet::default()) }
    }

    /// Takes the name that stands at `name` in `text`, unless it is taken.
    fn claim(&mut self, text: &[u8], name: Range<usize>) -> bool {
        match self {
            Self::Few(taken) if taken.iter().any(|other| text[other.clone()] == text[name.clone()]) => false,
            Self::Few(taken) => {
                taken.push(name);
                true
            }
            Self::Many(taken) => taken.insert(text[name].to_vec()),
        }
    }
}

impl Json for Executable<'_> {
    fn json(self, out: &mut Buffer) {
        out.members(|out| {
            out.put("type", self.kind().label());
            match self {
                Self::Wasm(hash) => out.put("wasm_hash", Hex(hash)),
                Self::StellarAsset => out,
                Self::ExternalRef { owner, tag } => out.put("owner", owner).put("tag", Escaped(tag)),
            }
        });
    }
}
