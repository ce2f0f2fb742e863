//! A transaction's result, read in place and through a fee bump.

use stellar_xdr::{OperationResult, TransactionResult, TransactionResultCode};

use super::Raw;
use super::xdr::{Reader, Run, Walked};

/// A `TransactionResult`.
pub(crate) struct Outcome<'a> {
    pub(crate) code: TransactionResultCode,
    /// The hash and the result of a fee bump's inner transaction, if it got that far.
    pub(crate) inner: Option<(&'a [u8; 32], TransactionResultCode)>,
    /// Empty if the transaction failed before its operations were tried.
    pub(crate) operations: Run<'a, OperationResult>,
}

impl<'a> Outcome<'a> {
    #[inline]
    pub(crate) fn read(result: Raw<'a, TransactionResult>) -> Walked<Self> {
        use TransactionResultCode::{TxFailed, TxFeeBumpInnerFailed, TxFeeBumpInnerSuccess, TxSuccess};
        let mut reader = result.reader();
        let code = code_after_fee(&mut reader)?;
        let inner = match matches!(code, TxFeeBumpInnerSuccess | TxFeeBumpInnerFailed) {
            true => Some((reader.array()?, code_after_fee(&mut reader)?)),
            false => None,
        };
        let tried = matches!(inner.map_or(code, |(_, code)| code), TxSuccess | TxFailed);
        let count = if tried { reader.u32()? } else { 0 };
        Ok(Self { code, inner, operations: Run::at(&reader, count) })
    }
}

fn code_after_fee(reader: &mut Reader<'_>) -> Walked<TransactionResultCode> {
    reader.i64()?;
    reader.arm()
}
