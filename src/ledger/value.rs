//! Contract values, read in place.

use stellar_xdr::{ContractExecutableType, ScErrorType, ScVal, ScValType};

use super::Raw;
use super::address::Address;
use super::xdr::{Reader, Run, Walked};

/// The start of an `ScVal`. A container gives only its length, if it has a body, and its contents follow in the reader.
#[derive(Clone, Copy)]
pub(crate) enum Token<'a> {
    Bool(bool),
    Void,
    Error(ScErrorType, u32),
    U32(u32),
    I32(i32),
    U64(u64),
    I64(i64),
    Timepoint(u64),
    Duration(u64),
    U128(u128),
    I128(i128),
    U256(&'a [u8; 32]),
    I256(&'a [u8; 32]),
    Bytes(&'a [u8]),
    String(&'a [u8]),
    Symbol(&'a [u8]),
    Vec(Option<u32>),
    Map(Option<u32>),
    Address(Address),
    /// The executable, and the length of the storage map.
    Instance(Executable<'a>, Option<u32>),
    InstanceKey,
    Nonce(i64),
    ExecutableTag(&'a [u8]),
}

impl<'a> Token<'a> {
    #[inline(always)]
    pub(crate) fn read(reader: &mut Reader<'a>) -> Walked<Self> {
        Ok(match reader.arm()? {
            ScValType::Bool => Self::Bool(reader.u32()? == 1),
            ScValType::Void => Self::Void,
            ScValType::Error => Self::Error(reader.arm()?, reader.u32()?),
            ScValType::U32 => Self::U32(reader.u32()?),
            ScValType::I32 => Self::I32(reader.tag()?),
            ScValType::U64 => Self::U64(reader.u64()?),
            ScValType::I64 => Self::I64(reader.i64()?),
            ScValType::Timepoint => Self::Timepoint(reader.u64()?),
            ScValType::Duration => Self::Duration(reader.u64()?),
            ScValType::U128 => Self::U128(u128::from_be_bytes(*reader.array()?)),
            ScValType::I128 => Self::I128(i128::from_be_bytes(*reader.array()?)),
            ScValType::U256 => Self::U256(reader.array()?),
            ScValType::I256 => Self::I256(reader.array()?),
            ScValType::Bytes => Self::Bytes(reader.opaque(u32::MAX)?),
            ScValType::String => Self::String(reader.opaque(u32::MAX)?),
            ScValType::Symbol => Self::Symbol(reader.opaque(u32::MAX)?),
            ScValType::Vec => Self::Vec(reader.optional(Reader::u32)?),
            ScValType::Map => Self::Map(reader.optional(Reader::u32)?),
            ScValType::Address => Self::Address(Address::read(reader)?),
            ScValType::ContractInstance => Self::Instance(Executable::read(reader)?, reader.optional(Reader::u32)?),
            ScValType::LedgerKeyContractInstance => Self::InstanceKey,
            ScValType::LedgerKeyNonce => Self::Nonce(reader.i64()?),
            ScValType::ExecutableTag => Self::ExecutableTag(reader.opaque(u32::MAX)?),
        })
    }
}

/// A `ContractExecutable`.
#[derive(Clone, Copy)]
pub(crate) enum Executable<'a> {
    Wasm(&'a [u8; 32]),
    StellarAsset,
    ExternalRef { owner: Address, tag: &'a [u8] },
}

impl<'a> Executable<'a> {
    pub(crate) fn read(reader: &mut Reader<'a>) -> Walked<Self> {
        Ok(match reader.arm()? {
            ContractExecutableType::Wasm => Self::Wasm(reader.array()?),
            ContractExecutableType::StellarAsset => Self::StellarAsset,
            ContractExecutableType::ExternalRef => {
                Self::ExternalRef { owner: Address::read(reader)?, tag: reader.opaque(u32::MAX)? }
            }
        })
    }

    pub(crate) fn kind(self) -> ContractExecutableType {
        match self {
            Self::Wasm(_) => ContractExecutableType::Wasm,
            Self::StellarAsset => ContractExecutableType::StellarAsset,
            Self::ExternalRef { .. } => ContractExecutableType::ExternalRef,
        }
    }
}

/// A key of a map, and its value.
pub(crate) type Member<'a> = (Raw<'a, ScVal>, Raw<'a, ScVal>);

/// Each gives the value if it is of that type, for recognizing the shapes that contracts use.
impl<'a> Raw<'a, ScVal> {
    #[inline]
    fn body(self, wanted: ScValType) -> Option<Reader<'a>> {
        let mut reader = self.reader();
        (reader.tag().ok()? == wanted as i32).then_some(reader)
    }

    #[inline]
    pub(crate) fn symbol(self) -> Option<&'a [u8]> {
        self.body(ScValType::Symbol)?.opaque(u32::MAX).ok()
    }

    #[inline]
    pub(crate) fn string(self) -> Option<&'a [u8]> {
        self.body(ScValType::String)?.opaque(u32::MAX).ok()
    }

    #[inline]
    pub(crate) fn blob(self) -> Option<&'a [u8]> {
        self.body(ScValType::Bytes)?.opaque(u32::MAX).ok()
    }

    pub(crate) fn is_bool(self) -> bool {
        self.body(ScValType::Bool).is_some()
    }

    pub(crate) fn u32(self) -> Option<u32> {
        self.body(ScValType::U32)?.u32().ok()
    }

    pub(crate) fn u64(self) -> Option<u64> {
        self.body(ScValType::U64)?.u64().ok()
    }

    #[inline]
    pub(crate) fn i128(self) -> Option<i128> {
        Some(i128::from_be_bytes(*self.body(ScValType::I128)?.array().ok()?))
    }

    #[inline]
    pub(crate) fn address(self) -> Option<Address> {
        Address::read(&mut self.body(ScValType::Address)?).ok()
    }

    pub(crate) fn error(self) -> Option<(ScErrorType, u32)> {
        let mut reader = self.body(ScValType::Error)?;
        Some((reader.arm().ok()?, reader.u32().ok()?))
    }

    pub(crate) fn elements(self) -> Option<Run<'a, ScVal>> {
        let mut reader = self.body(ScValType::Vec)?;
        let count = reader.optional(Reader::u32).ok()??;
        Some(Run::at(&reader, count))
    }

    /// The members of a map. There are none if it is not one.
    #[inline]
    pub(crate) fn members(self) -> impl Iterator<Item = Member<'a>> + Clone {
        members(self.body(ScValType::Map))
    }

    /// The value under the symbol `name` in a map.
    #[inline]
    pub(crate) fn field(self, name: &str) -> Option<Self> {
        self.members().find(|(key, _)| key.symbol() == Some(name.as_bytes())).map(|(_, value)| value)
    }

    /// The executable and the storage of a contract instance.
    pub(crate) fn instance(self) -> Option<(Executable<'a>, impl Iterator<Item = Member<'a>> + Clone)> {
        let mut reader = self.body(ScValType::ContractInstance)?;
        Some((Executable::read(&mut reader).ok()?, members(Some(reader))))
    }
}

/// The members of the optional `ScMap` at `reader`.
#[inline]
fn members<'a>(reader: Option<Reader<'a>>) -> impl Iterator<Item = Member<'a>> + Clone {
    let halves = reader.and_then(|mut reader| {
        let count = reader.optional(Reader::u32).ok()??;
        Some(Run::<ScVal>::at(&reader, count * 2))
    });
    let mut halves = halves.unwrap_or_default();
    std::iter::from_fn(move || Some((halves.next()?, halves.next()?)))
}
