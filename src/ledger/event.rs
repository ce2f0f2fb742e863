//! Contract events, read in place.

use stellar_xdr::{
    ContractEvent, ContractEventType, DiagnosticEvent, ExtensionPoint, ScVal, TransactionEvent, TransactionEventStage,
};

use super::Raw;
use super::xdr::{Reader, Run, Walked};

/// A `ContractEvent`.
pub(crate) struct Event<'a> {
    pub(crate) raw: Raw<'a, ContractEvent>,
    pub(crate) contract: Option<&'a [u8; 32]>,
    pub(crate) kind: ContractEventType,
    pub(crate) topics: Run<'a, ScVal>,
    pub(crate) data: Raw<'a, ScVal>,
}

impl<'a> Event<'a> {
    #[inline(always)]
    pub(crate) fn read(raw: Raw<'a, ContractEvent>) -> Walked<Self> {
        let mut reader = raw.reader();
        reader.take::<ExtensionPoint>()?;
        let (contract, kind) = (reader.optional(Reader::array)?, reader.arm()?);
        match reader.tag()? {
            0 => Ok(Self { raw, contract, kind, topics: Run::read(&mut reader)?, data: reader.last() }),
            version => Err(reader.unknown_arm("ContractEventBody", version)),
        }
    }

    /// An event of a transaction, and when it happened.
    #[inline]
    pub(crate) fn staged(raw: Raw<'a, TransactionEvent>) -> Walked<(TransactionEventStage, Self)> {
        let mut reader = raw.reader();
        Ok((reader.arm()?, Self::read(reader.last())?))
    }

    /// A diagnostic event, and whether it happened in a call that succeeded.
    #[inline]
    pub(crate) fn diagnostic(raw: Raw<'a, DiagnosticEvent>) -> Walked<(bool, Self)> {
        let mut reader = raw.reader();
        Ok((reader.u32()? == 1, Self::read(reader.last())?))
    }
}
