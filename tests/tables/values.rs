//! Contract values as JSON, and the encodings of text.

use firestellar::extract::scval_to_json;
use firestellar::stellar_xdr::*;
use proptest::prelude::*;

use crate::build::*;
use crate::{json, support};

fn rendered(value: &ScVal) -> String {
    scval_to_json(value).unwrap()
}

#[test]
fn every_type_of_value_has_its_json() {
    let max = u64::MAX;
    for kind in ScValType::VARIANTS {
        let (value, expected) = match kind {
            ScValType::Bool => (ScVal::Bool(true), "true"),
            ScValType::Void => (ScVal::Void, "null"),
            ScValType::Error => (
                ScVal::Error(ScError::WasmVm(ScErrorCode::InvalidAction)),
                r#"{"type":"error","error_type":"wasm_vm","code":6}"#,
            ),
            ScValType::U32 => (ScVal::U32(u32::MAX), "4294967295"),
            ScValType::I32 => (ScVal::I32(i32::MIN), "-2147483648"),
            ScValType::U64 => (ScVal::U64(max), "18446744073709551615"),
            ScValType::I64 => (ScVal::I64(-1), "-1"),
            ScValType::Timepoint => (ScVal::Timepoint(TimePoint(5)), r#"{"type":"timepoint","value":5}"#),
            ScValType::Duration => (ScVal::Duration(Duration(6)), r#"{"type":"duration","value":6}"#),
            ScValType::U128 => {
                (u128::MAX.into(), r#"{"type":"u128","value":"340282366920938463463374607431768211455"}"#)
            }
            ScValType::I128 => {
                (i128::MIN.into(), r#"{"type":"i128","value":"-170141183460469231731687303715884105728"}"#)
            }
            ScValType::U256 => (
                ScVal::U256(UInt256Parts { lo_hi: 1, ..Default::default() }),
                r#"{"type":"u256","value":"18446744073709551616"}"#,
            ),
            ScValType::I256 => (
                ScVal::I256(Int256Parts { hi_hi: -1, hi_lo: max, lo_hi: max, lo_lo: max - 1 }),
                r#"{"type":"i256","value":"-2"}"#,
            ),
            ScValType::Bytes => {
                (ScVal::Bytes(ScBytes(vec![0, 0xab].try_into().unwrap())), r#"{"type":"bytes","hex":"00ab"}"#)
            }
            ScValType::String => (string(b"\"\xc3\xa9\n\\\0\xff"), r#""\"é\n\\\\\\x00\\xff""#),
            ScValType::Symbol => (symbol("transfer"), r#""transfer""#),
            ScValType::Vec => (vec_of([ScVal::Vec(None), vec_of([]), ScVal::Map(None)]), "[null,[],null]"),
            ScValType::Map => (
                map_of([(symbol("a"), 1u32.into()), (2i128.into(), ().into())]),
                r#"{"type":"map","entries":{"a":1,"2":null},"keys":["a",{"type":"i128","value":"2"}]}"#,
            ),
            ScValType::Address => (
                holder(0),
                r#"{"type":"account","address":"GAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAWHF"}"#,
            ),
            ScValType::ContractInstance => (
                ScVal::ContractInstance(ScContractInstance {
                    executable: ContractExecutable::StellarAsset,
                    storage: Some(ScMap::default()),
                }),
                r#"{"type":"contract_instance","executable":{"type":"stellar_asset"},"storage":{"type":"map","entries":{},"keys":[]}}"#,
            ),
            ScValType::LedgerKeyContractInstance => {
                (ScVal::LedgerKeyContractInstance, r#"{"type":"ledger_key_contract_instance"}"#)
            }
            ScValType::LedgerKeyNonce => {
                (ScVal::LedgerKeyNonce(ScNonceKey { nonce: -3 }), r#"{"type":"ledger_key_nonce","nonce":-3}"#)
            }
            ScValType::ExecutableTag => {
                (ScVal::ExecutableTag(ScString("v1".try_into().unwrap())), r#"{"type":"executable_tag","value":"v1"}"#)
            }
        };
        assert_eq!((value.discriminant(), &*rendered(&value)), (kind, expected));
    }
}

#[test]
fn no_member_of_a_map_is_lost_to_a_name_that_is_taken() {
    for filler in [0, 40] {
        let keys = [symbol("1"), string("1#2"), 1u32.into(), vec_of([symbol("a")]), string(r#"["a"]"#)]
            .into_iter()
            .chain((0..filler).map(|n| ScVal::I32(-1 - n)));
        let entries = json(&rendered(&map_of(keys.zip((0u32..).map(ScVal::from)))))["entries"].take();
        assert_eq!(entries.as_object().unwrap().len(), 5 + filler as usize);
        assert_eq!(
            ["1", "1#2", "1#2#2", r#"["a"]"#, r#"["a"]#4"#].map(|name| entries[name].as_u64().unwrap()),
            [0, 1, 2, 3, 4]
        );
    }
}

#[test]
fn keys_within_keys_do_not_multiply() {
    let nested = (0..100).fold(ScVal::Void, |key, _| map_of([(key, ScVal::Void)]));
    assert!(rendered(&nested).len() < 20_000);
}

pub(crate) fn unescaped(text: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    while !rest.is_empty() {
        let (byte, used) = match rest {
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', b'x', high, low, ..] => (const_hex::decode([*high, *low]).unwrap()[0], 4),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[used..];
    }
    bytes
}

fn awkward_bytes() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![any::<u8>().prop_map(|byte| vec![byte]), r#"[\\x0"é😀]"#.prop_map(String::into_bytes)];
    prop::collection::vec(piece, 0..7).prop_map(|pieces| pieces.concat())
}

fn address_of(kind: ScAddressType, key: [u8; 32], id: u64) -> ScAddress {
    match kind {
        ScAddressType::Account => ScAddress::Account(AccountId(PublicKey::PublicKeyTypeEd25519(Uint256(key)))),
        ScAddressType::Contract => ScAddress::Contract(ContractId(Hash(key))),
        ScAddressType::MuxedAccount => ScAddress::MuxedAccount(MuxedEd25519Account { id, ed25519: Uint256(key) }),
        ScAddressType::ClaimableBalance => {
            ScAddress::ClaimableBalance(ClaimableBalanceId::ClaimableBalanceIdTypeV0(Hash(key)))
        }
        ScAddressType::LiquidityPool => ScAddress::LiquidityPool(PoolId(Hash(key))),
        ScAddressType::MuxedContract => {
            ScAddress::MuxedContract(MuxedContract { id, contract_id: ContractId(Hash(key)) })
        }
    }
}

fn signer_keys(key: [u8; 32], payload: Vec<u8>) -> [SignerKey; SignerKeyType::VARIANTS.len()] {
    let signed = SignerKeyEd25519SignedPayload { ed25519: Uint256(key), payload: payload.try_into().unwrap() };
    [
        SignerKey::Ed25519(Uint256(key)),
        SignerKey::PreAuthTx(Uint256(key)),
        SignerKey::HashX(Uint256(key)),
        SignerKey::Ed25519SignedPayload(signed),
    ]
}

proptest! {
    #![proptest_config(support::seeded(200))]

    #[test]
    fn any_bytes_come_back_from_their_text(bytes in awkward_bytes()) {
        let memo = Memo::Text(bytes.clone().try_into().unwrap());
        let call = Tx::call([event(contract(7), [symbol(&bytes)], string(&bytes))]);
        let tables = Built::new(23, [Tx { memo, ..call }]).tables();
        let (event, in_json) = (&tables.contract_events[0], json(&tables.contract_events[0].data_decoded));
        for text in [tables.transactions[0].memo.as_deref(), event.topic0_decoded.as_deref(), in_json.as_str()] {
            prop_assert_eq!(&unescaped(text.unwrap()), &bytes);
        }
    }

    #[test]
    fn strkeys_equal_the_sdks(key: [u8; 32], id: u64, payload in prop::collection::vec(any::<u8>(), 1..=64)) {
        for kind in ScAddressType::VARIANTS {
            let address = address_of(kind, key, id);
            prop_assert_eq!(&json(&rendered(&ScVal::Address(address.clone())))["address"], &address.to_string());
        }
        let keys = signer_keys(key, payload);
        let signers = list(keys.clone().map(|key| Signer { key, weight: 1 }));
        let account = AccountEntry { signers, ..Default::default() };
        let created = LedgerEntryChange::Created(entry(LedgerEntryData::Account(account)));
        let rows = Built::new(23, [Tx { changes: vec![created], ..Tx::call([]) }]).tables().account_signers;
        let strkeys: Vec<_> = rows.iter().map(|row| row.signer.to_string()).collect();
        prop_assert_eq!(strkeys, keys.map(|key| key.to_string()));
    }

    #[test]
    fn amounts_are_exact(bits: i128, shift in 0..128u32) {
        let amount = bits >> shift;
        let mint = event(contract_of(usd()), [symbol("mint"), holder(2), string(usd_name())], amount);
        let tables = Built::new(23, [Tx::call([mint])]).tables();
        prop_assert_eq!((tables.token_transfers[1].amount, tables.effects[0].amount), (amount, Some(amount)));
        let (sign, size) = (if amount < 0 { "-" } else { "" }, amount.unsigned_abs());
        let units = format!("{sign}{}.{:07}", size / 10_000_000, size % 10_000_000);
        prop_assert_eq!(&json(tables.effects[0].details_json.as_ref().unwrap())["amount"], &units);
    }
}
