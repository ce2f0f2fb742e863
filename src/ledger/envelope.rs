//! A transaction envelope, read in place: the same for all three kinds, and through a fee bump.

use stellar_xdr::{
    ContractIdPreimage, DecoratedSignature, EnvelopeType, HostFunctionType, LedgerKey, MemoType, Operation,
    OperationBody, OperationType, Preconditions, ScVal, SorobanAuthorizationEntry, SorobanCredentialsType,
    SorobanTransactionDataExt, TransactionEnvelope,
};

use super::Raw;
use super::address::Address;
use super::value::Executable;
use super::xdr::{Reader, Run, Walked};

/// A `TransactionEnvelope`. All but `fee_bump` is of the inner transaction.
pub(crate) struct Envelope<'a> {
    pub(crate) fee_bump: Option<FeeBump>,
    pub(crate) source: Address,
    pub(crate) fee: u32,
    pub(crate) sequence: i64,
    /// A V0 transaction's optional time bounds have the encoding of these.
    pub(crate) preconditions: Raw<'a, Preconditions>,
    pub(crate) memo: Memo<'a>,
    pub(crate) operations: Run<'a, Operation>,
    pub(crate) soroban: Option<SorobanData<'a>>,
    pub(crate) signatures: Run<'a, DecoratedSignature>,
}

#[derive(Clone, Copy)]
pub(crate) struct FeeBump {
    pub(crate) source: Address,
    pub(crate) fee: i64,
}

impl<'a> Envelope<'a> {
    pub(crate) fn read(envelope: Raw<'a, TransactionEnvelope>) -> Walked<Self> {
        let reader = &mut envelope.reader();
        let mut kind: EnvelopeType = reader.arm()?;
        let mut fee_bump = None;
        if kind == EnvelopeType::TxFeeBump {
            fee_bump = Some(FeeBump { source: Address::read_muxed(reader)?, fee: reader.i64()? });
            kind = reader.arm()?;
        }
        let source =
            if kind == EnvelopeType::TxV0 { Address::Account(*reader.array()?) } else { Address::read_muxed(reader)? };
        Ok(Self {
            fee_bump,
            source,
            fee: reader.u32()?,
            sequence: reader.i64()?,
            preconditions: reader.take()?,
            memo: Memo::read(reader)?,
            operations: Run::read(reader)?,
            soroban: if reader.extended(1)? { Some(SorobanData::read(reader)?) } else { None },
            signatures: reader.u32().map(|count| Run::at(reader, count))?,
        })
    }

    /// The account that pays the fee.
    pub(crate) fn fee_source(&self) -> Address {
        self.fee_bump.map_or(self.source, |bump| bump.source)
    }

    pub(crate) fn operations(&self) -> impl ExactSizeIterator<Item = Walked<Request<'a>>> + use<'a> {
        let default_source = self.source;
        self.operations.clone().map(move |operation| {
            let mut reader = operation.reader();
            let source = reader.optional(Address::read_muxed)?.unwrap_or(default_source);
            Ok(Request { source, body: reader.last(), kind: reader.arm()? })
        })
    }
}

/// A `Memo`.
#[derive(Clone, Copy)]
pub(crate) enum Memo<'a> {
    None,
    Text(&'a [u8]),
    Id(u64),
    Hash(&'a [u8]),
    Return(&'a [u8]),
}

impl<'a> Memo<'a> {
    fn read(reader: &mut Reader<'a>) -> Walked<Self> {
        Ok(match reader.arm()? {
            MemoType::None => Self::None,
            MemoType::Text => Self::Text(reader.opaque(u32::MAX)?),
            MemoType::Id => Self::Id(reader.u64()?),
            MemoType::Hash => Self::Hash(reader.array::<32>()?),
            MemoType::Return => Self::Return(reader.array::<32>()?),
        })
    }

    /// The memo, unless there is none.
    pub(crate) fn present(self) -> Option<Self> {
        (self.kind() != MemoType::None).then_some(self)
    }

    pub(crate) fn kind(self) -> MemoType {
        match self {
            Self::None => MemoType::None,
            Self::Text(_) => MemoType::Text,
            Self::Id(_) => MemoType::Id,
            Self::Hash(_) => MemoType::Hash,
            Self::Return(_) => MemoType::Return,
        }
    }
}

/// A `SorobanTransactionData`.
pub(crate) struct SorobanData<'a> {
    pub(crate) size: usize,
    /// The XDR of the `SorobanResources`, which are the five fields below.
    pub(crate) resources: &'a [u8],
    pub(crate) read_only: Run<'a, LedgerKey>,
    pub(crate) read_write: Run<'a, LedgerKey>,
    pub(crate) instructions: u32,
    pub(crate) read_bytes: u32,
    pub(crate) write_bytes: u32,
    pub(crate) resource_fee: i64,
}

impl<'a> SorobanData<'a> {
    fn read(reader: &mut Reader<'a>) -> Walked<Self> {
        let start = reader.offset();
        reader.take::<SorobanTransactionDataExt>()?;
        let (resources_start, resources) = (reader.offset(), reader.last::<()>().bytes());
        Ok(Self {
            read_only: Run::read(reader)?,
            read_write: Run::read(reader)?,
            instructions: reader.u32()?,
            read_bytes: reader.u32()?,
            write_bytes: reader.u32()?,
            resources: &resources[..reader.offset() - resources_start],
            resource_fee: reader.i64()?,
            size: reader.offset() - start,
        })
    }
}

/// An `Operation`: what the transaction asked for.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    /// The operation's own source, else the transaction's.
    pub(crate) source: Address,
    pub(crate) kind: OperationType,
    pub(crate) body: Raw<'a, OperationBody>,
}

impl<'a> Request<'a> {
    /// The host function, if the operation invokes one.
    pub(crate) fn invocation(&self) -> Walked<Option<Invocation<'a>>> {
        let mut reader = self.body.reader();
        match reader.arm::<OperationType>()? == OperationType::InvokeHostFunction {
            true => Invocation::read(&mut reader).map(Some),
            false => Ok(None),
        }
    }
}

/// An `InvokeHostFunctionOp`.
pub(crate) struct Invocation<'a> {
    pub(crate) kind: HostFunctionType,
    pub(crate) function: HostFunction<'a>,
    /// Those of the contract's function or constructor.
    pub(crate) arguments: Option<Run<'a, ScVal>>,
    authorizations: Run<'a, SorobanAuthorizationEntry>,
}

#[derive(Clone, Copy)]
pub(crate) enum HostFunction<'a> {
    Invoke { contract: Address, name: &'a [u8] },
    Create { preimage: Raw<'a, ContractIdPreimage>, executable: Executable<'a> },
    Upload { wasm: &'a [u8] },
}

impl<'a> Invocation<'a> {
    fn read(reader: &mut Reader<'a>) -> Walked<Self> {
        let create = |reader: &mut Reader<'a>| -> Walked<_> {
            Ok(HostFunction::Create { preimage: reader.take()?, executable: Executable::read(reader)? })
        };
        let kind = reader.arm()?;
        let (function, arguments) = match kind {
            HostFunctionType::InvokeContract => {
                let function =
                    HostFunction::Invoke { contract: Address::read(reader)?, name: reader.opaque(u32::MAX)? };
                (function, Some(Run::read(reader)?))
            }
            HostFunctionType::CreateContract => (create(reader)?, None),
            HostFunctionType::CreateContractV2 => (create(reader)?, Some(Run::read(reader)?)),
            HostFunctionType::UploadContractWasm => (HostFunction::Upload { wasm: reader.opaque(u32::MAX)? }, None),
        };
        let authorizations = reader.u32().map(|count| Run::at(reader, count))?;
        Ok(Self { kind, function, arguments, authorizations })
    }

    /// The contract that it calls.
    pub(crate) fn contract(&self) -> Option<Address> {
        match self.function {
            HostFunction::Invoke { contract, .. } => Some(contract),
            HostFunction::Create { .. } | HostFunction::Upload { .. } => None,
        }
    }

    /// Who authorizes each entry: an address, or else the source account.
    pub(crate) fn credentials(
        &self,
    ) -> impl ExactSizeIterator<Item = Walked<(SorobanCredentialsType, Option<Address>)>> + use<'a> {
        self.authorizations.clone().map(|entry| {
            let mut reader = entry.reader();
            let kind = reader.arm()?;
            let address = match kind {
                SorobanCredentialsType::SourceAccount => None,
                SorobanCredentialsType::Address
                | SorobanCredentialsType::AddressV2
                | SorobanCredentialsType::AddressWithDelegates => Some(Address::read(&mut reader)?),
            };
            Ok((kind, address))
        })
    }
}
