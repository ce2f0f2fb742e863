//! Ledgers made by hand, for what no recorded ledger shows.

use firestellar::extract::{self, Options, TableSet, Tables};
use firestellar::ledger::{Checks, Ledger};
use firestellar::stellar_xdr::*;
use sha2::{Digest, Sha256};

use crate::support::standalone;

pub(crate) const SEQUENCE: u32 = 1000;

pub(crate) fn list<T, const MAX: u32>(items: impl IntoIterator<Item = T>) -> VecM<T, MAX> {
    items.into_iter().collect::<Vec<_>>().try_into().unwrap()
}

pub(crate) fn xdr(value: &impl WriteXdr) -> Vec<u8> {
    value.to_xdr(Limits::none()).unwrap()
}

pub(crate) fn account(seed: u8) -> AccountId {
    AccountId(PublicKey::PublicKeyTypeEd25519(Uint256([seed; 32])))
}

pub(crate) fn contract(seed: u8) -> ContractId {
    ContractId(Hash([seed; 32]))
}

pub(crate) fn holder(seed: u8) -> ScVal {
    ScVal::Address(ScAddress::Account(account(seed)))
}

pub(crate) fn symbol(text: impl AsRef<[u8]>) -> ScVal {
    ScVal::Symbol(ScSymbol(text.as_ref().to_vec().try_into().unwrap()))
}

pub(crate) fn string(text: impl AsRef<[u8]>) -> ScVal {
    ScVal::String(ScString(text.as_ref().to_vec().try_into().unwrap()))
}

pub(crate) fn vec_of(items: impl IntoIterator<Item = ScVal>) -> ScVal {
    ScVal::Vec(Some(ScVec(list(items))))
}

pub(crate) fn map_of(members: impl IntoIterator<Item = (ScVal, ScVal)>) -> ScVal {
    ScVal::Map(Some(ScMap(list(members.into_iter().map(|(key, val)| ScMapEntry { key, val })))))
}

/// `USD`, issued by account 9.
pub(crate) fn usd() -> Asset {
    Asset::CreditAlphanum4(AlphaNum4 { asset_code: AssetCode4(*b"USD\0"), issuer: account(9) })
}

pub(crate) fn usd_name() -> String {
    format!("USD:{}", account(9))
}

pub(crate) fn contract_of(asset: Asset) -> ContractId {
    let preimage = HashIdPreimageContractId {
        network_id: Hash(*standalone().id()),
        contract_id_preimage: ContractIdPreimage::Asset(asset),
    };
    ContractId(Hash(Sha256::digest(xdr(&HashIdPreimage::ContractId(preimage))).into()))
}

pub(crate) fn event(
    emitter: ContractId,
    topics: impl IntoIterator<Item = ScVal>,
    data: impl Into<ScVal>,
) -> ContractEvent {
    let body = ContractEventBody::V0(ContractEventV0 { topics: list(topics), data: data.into() });
    ContractEvent { ext: ExtensionPoint::V0, contract_id: Some(emitter), type_: ContractEventType::Contract, body }
}

pub(crate) fn diagnostic(
    emitter: Option<u8>,
    topics: impl IntoIterator<Item = ScVal>,
    in_successful_contract_call: bool,
) -> DiagnosticEvent {
    let event = ContractEvent {
        contract_id: emitter.map(contract),
        type_: ContractEventType::Diagnostic,
        ..event(contract(0), topics, ())
    };
    DiagnosticEvent { in_successful_contract_call, event }
}

pub(crate) fn entry(data: LedgerEntryData) -> LedgerEntry {
    LedgerEntry { last_modified_ledger_seq: SEQUENCE, data, ext: LedgerEntryExt::V0 }
}

pub(crate) fn balance(seed: u8, balance: i64) -> LedgerEntry {
    entry(LedgerEntryData::Account(AccountEntry { account_id: account(seed), balance, ..AccountEntry::default() }))
}

/// A persistent entry of contract 7.
pub(crate) fn data(key: ScVal, val: impl Into<ScVal>) -> LedgerEntry {
    let (contract, durability) = (ScAddress::Contract(contract(7)), ContractDataDurability::Persistent);
    entry(LedgerEntryData::ContractData(ContractDataEntry {
        ext: ExtensionPoint::V0,
        contract,
        key,
        durability,
        val: val.into(),
    }))
}

pub(crate) fn ttl(of: &LedgerEntry, live_until_ledger_seq: u32) -> LedgerEntry {
    entry(LedgerEntryData::Ttl(TtlEntry {
        key_hash: Hash(Sha256::digest(xdr(&of.to_key())).into()),
        live_until_ledger_seq,
    }))
}

pub(crate) fn update(before: LedgerEntry, after: LedgerEntry) -> Vec<LedgerEntryChange> {
    vec![LedgerEntryChange::State(before), LedgerEntryChange::Updated(after)]
}

/// A transaction of account 1 with one operation.
#[derive(Clone, Default)]
pub(crate) struct Tx {
    pub(crate) body: OperationBody,
    pub(crate) result: TransactionResultResult,
    pub(crate) memo: Memo,
    pub(crate) soroban: Option<SorobanTransactionData>,
    pub(crate) fee_bump_by: Option<u8>,
    pub(crate) meta_version: i32,
    pub(crate) fee_changes: Vec<LedgerEntryChange>,
    pub(crate) changes: Vec<LedgerEntryChange>,
    pub(crate) changes_after: Vec<LedgerEntryChange>,
    pub(crate) late_fee_changes: Vec<LedgerEntryChange>,
    pub(crate) events: Vec<ContractEvent>,
    pub(crate) diagnostics: Vec<DiagnosticEvent>,
}

impl Tx {
    /// A success for which account 1 pays 100 of its 10,000 stroops.
    pub(crate) fn new(body: OperationBody, result: OperationResultTr) -> Self {
        let result = TransactionResultResult::TxSuccess(list([OperationResult::OpInner(result)]));
        Self {
            body,
            result,
            meta_version: 4,
            fee_changes: update(balance(1, 10_000), balance(1, 9900)),
            ..Self::default()
        }
    }

    /// 500 stroops to account 2.
    pub(crate) fn payment() -> Self {
        let op = PaymentOp { destination: account(2).into(), asset: Asset::Native, amount: 500 };
        let changes = [update(balance(1, 9900), balance(1, 9400)), update(balance(2, 0), balance(2, 500))].concat();
        Self { changes, ..Self::new(OperationBody::Payment(op), OperationResultTr::Payment(PaymentResult::Success)) }
    }

    /// A call of contract 7 that emits `events`.
    pub(crate) fn call(events: impl IntoIterator<Item = ContractEvent>) -> Self {
        let call =
            InvokeContractArgs { contract_address: ScAddress::Contract(contract(7)), ..InvokeContractArgs::default() };
        let op = InvokeHostFunctionOp { host_function: HostFunction::InvokeContract(call), auth: VecM::default() };
        let result = OperationResultTr::InvokeHostFunction(InvokeHostFunctionResult::Success(Hash::default()));
        let base = Self::new(OperationBody::InvokeHostFunction(op), result);
        Self { soroban: Some(SorobanTransactionData::default()), events: events.into_iter().collect(), ..base }
    }

    pub(crate) fn trapped_call(diagnostics: Vec<DiagnosticEvent>) -> Self {
        let trapped =
            OperationResult::OpInner(OperationResultTr::InvokeHostFunction(InvokeHostFunctionResult::Trapped));
        Self { result: TransactionResultResult::TxFailed(list([trapped])), diagnostics, ..Self::call([]) }
    }

    fn envelope(&self, sequence: i64) -> TransactionEnvelope {
        let tx = Transaction {
            source_account: account(1).into(),
            seq_num: SequenceNumber(sequence),
            memo: self.memo.clone(),
            operations: list([Operation { source_account: None, body: self.body.clone() }]),
            ext: self.soroban.clone().map_or(TransactionExt::V0, TransactionExt::V1),
            ..Transaction::default()
        };
        let inner = TransactionV1Envelope { tx, signatures: VecM::default() };
        let Some(payer) = self.fee_bump_by else { return TransactionEnvelope::Tx(inner) };
        let (fee_source, inner_tx) = (account(payer).into(), FeeBumpTransactionInnerTx::Tx(inner));
        let tx = FeeBumpTransaction { fee_source, fee: 5000, inner_tx, ext: FeeBumpTransactionExt::V0 };
        TransactionEnvelope::TxFeeBump(FeeBumpTransactionEnvelope { tx, signatures: VecM::default() })
    }

    /// The result, which always states a fee of 100.
    fn outcome(&self) -> TransactionResult {
        let result = match (&self.result, self.fee_bump_by) {
            (TransactionResultResult::TxSuccess(operations), Some(_)) => {
                let result = InnerTransactionResult {
                    result: InnerTransactionResultResult::TxSuccess(operations.clone()),
                    ..Default::default()
                };
                TransactionResultResult::TxFeeBumpInnerSuccess(InnerTransactionResultPair {
                    result,
                    ..Default::default()
                })
            }
            (result, _) => result.clone(),
        };
        TransactionResult { fee_charged: 100, result, ext: TransactionResultExt::V0 }
    }

    fn meta(&self) -> TransactionMeta {
        let applied = !matches!(self.result, TransactionResultResult::TxFailed(_));
        let (changes, tx_changes_after) =
            (LedgerEntryChanges(list(self.changes.clone())), LedgerEntryChanges(list(self.changes_after.clone())));
        let (events, diagnostic_events) = (list(self.events.clone()), list(self.diagnostics.clone()));
        let operations = list(applied.then(|| OperationMeta { changes: changes.clone() }));
        match self.meta_version {
            0 => TransactionMeta::V0(operations),
            1 => TransactionMeta::V1(TransactionMetaV1 { operations, ..Default::default() }),
            2 => TransactionMeta::V2(TransactionMetaV2 { operations, tx_changes_after, ..Default::default() }),
            3 => {
                let soroban_meta = self.soroban.as_ref().map(|_| SorobanTransactionMeta {
                    events,
                    diagnostic_events,
                    ..Default::default()
                });
                TransactionMeta::V3(TransactionMetaV3 {
                    operations,
                    tx_changes_after,
                    soroban_meta,
                    ..Default::default()
                })
            }
            4 => {
                let operations = list(applied.then_some(OperationMetaV2 { ext: ExtensionPoint::V0, changes, events }));
                TransactionMeta::V4(TransactionMetaV4 {
                    operations,
                    tx_changes_after,
                    diagnostic_events,
                    ..Default::default()
                })
            }
            version => panic!("no way to build meta V{version}"),
        }
    }
}

/// A ledger of the standalone network. Its three hashes are not filled in.
#[derive(Clone)]
pub(crate) struct Built {
    pub(crate) version: i32,
    pub(crate) header: LedgerHeader,
    pub(crate) transactions: Vec<Tx>,
    pub(crate) evicted: Vec<LedgerKey>,
}

impl Built {
    pub(crate) fn new(protocol: u32, transactions: impl IntoIterator<Item = Tx>) -> Self {
        let version = i32::from(protocol >= 20) + i32::from(protocol >= 23);
        let header = LedgerHeader { ledger_version: protocol, ledger_seq: SEQUENCE, ..LedgerHeader::default() };
        Self { version, header, transactions: transactions.into_iter().collect(), evicted: Vec::new() }
    }

    pub(crate) fn xdr(&self) -> Vec<u8> {
        let txs = list(self.transactions.iter().zip(0..).map(|(transaction, sequence)| transaction.envelope(sequence)));
        let applied = self.transactions.iter().zip(txs.iter()).map(|(transaction, envelope)| TransactionResultMetaV1 {
            ext: ExtensionPoint::V0,
            result: TransactionResultPair {
                transaction_hash: Hash(envelope.hash(*standalone().id()).unwrap()),
                result: transaction.outcome(),
            },
            fee_processing: LedgerEntryChanges(list(transaction.fee_changes.clone())),
            tx_apply_processing: transaction.meta(),
            post_tx_apply_fee_processing: LedgerEntryChanges(list(transaction.late_fee_changes.clone())),
        });
        let applied: Vec<_> = applied.collect();
        let older =
            |applied: Vec<_>| {
                list(applied.into_iter().map(
                    |TransactionResultMetaV1 { result, fee_processing, tx_apply_processing, .. }| {
                        TransactionResultMeta { result, fee_processing, tx_apply_processing }
                    },
                ))
            };
        let ledger_header = LedgerHeaderHistoryEntry { header: self.header.clone(), ..Default::default() };
        if self.version == 0 {
            let tx_set = TransactionSet { txs, ..Default::default() };
            return xdr(&LedgerCloseMeta::V0(LedgerCloseMetaV0 {
                ledger_header,
                tx_set,
                tx_processing: older(applied),
                ..Default::default()
            }));
        }
        let component =
            TxSetComponent::TxsetCompTxsMaybeDiscountedFee(TxSetComponentTxsMaybeDiscountedFee { base_fee: None, txs });
        let tx_set = GeneralizedTransactionSet::V1(TransactionSetV1 {
            phases: list([TransactionPhase::V0(list([component]))]),
            ..Default::default()
        });
        let (evicted_keys, total_byte_size_of_live_soroban_state) = (list(self.evicted.clone()), 4096);
        xdr(&match self.version {
            1 => LedgerCloseMeta::V1(LedgerCloseMetaV1 {
                ledger_header,
                tx_set,
                tx_processing: older(applied),
                evicted_keys,
                total_byte_size_of_live_soroban_state,
                ..Default::default()
            }),
            2 => LedgerCloseMeta::V2(LedgerCloseMetaV2 {
                ledger_header,
                tx_set,
                tx_processing: list(applied),
                evicted_keys,
                total_byte_size_of_live_soroban_state,
                ..Default::default()
            }),
            version => panic!("no way to build ledger meta V{version}"),
        })
    }

    pub(crate) fn extract(&self, options: &Options) -> Result<Tables, extract::Error> {
        extract_unverified(&self.xdr(), options)
    }

    pub(crate) fn tables(&self) -> Tables {
        let tables = self.extract(&Options::default()).unwrap();
        crate::invariants::cells_fit_their_columns(&tables, "a constructed ledger");
        tables
    }
}

pub(crate) fn extract_unverified(xdr: &[u8], options: &Options) -> Result<Tables, extract::Error> {
    extract::tables(&Ledger::parse_with(xdr, Some(&standalone()), Checks::Structure)?, TableSet::ALL, options)
}

/// The type, sender, receiver and amount of each transfer, with accounts by their seeds.
pub(crate) fn transfers(tables: &Tables) -> Vec<(&'static str, Option<u8>, Option<u8>, i128)> {
    let seed = |party: &Option<extract::Text>| {
        party.as_ref().map(|party| *xdr(&party.parse::<ScAddress>().unwrap()).last().unwrap())
    };
    tables.token_transfers.iter().map(|row| (row.event_type, seed(&row.from), seed(&row.to), row.amount)).collect()
}
