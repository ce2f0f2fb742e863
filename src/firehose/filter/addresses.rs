//! Finds accounts and contracts in XDR without decoding it, so that no place where one can stand is overlooked.

use std::collections::HashSet;

use stellar_strkey::Strkey;
use tonic::Status;

use super::check_count;
use crate::firehose::quoted;

const MAX_ADDRESSES: usize = 10_000;

/// Of the bitmap that rules out nearly every position with one load.
const SIEVE_BITS: u32 = 18;

type Key = [u8; 32];

pub(super) struct Addresses {
    keys: HashSet<Key>,
    sieve: Box<[u64; 1 << (SIEVE_BITS - 6)]>,
}

impl Addresses {
    pub(super) fn of_accounts(accounts: &[String]) -> Result<Self, Status> {
        check_count("accounts", accounts.len(), MAX_ADDRESSES)?;
        accounts.iter().map(|account| account_key(account)).collect::<Result<_, _>>().map(Self::new)
    }

    pub(super) fn of_contracts(contracts: &[String]) -> Result<Self, Status> {
        check_count("contracts", contracts.len(), MAX_ADDRESSES)?;
        contracts.iter().map(|contract| contract_id(contract)).collect::<Result<_, _>>().map(Self::new)
    }

    fn new(keys: HashSet<Key>) -> Self {
        let mut sieve = Box::new([0; _]);
        for (word, bit) in keys.iter().map(sieve_place) {
            sieve[word] |= bit;
        }
        Self { keys, sieve }
    }

    /// Every XDR value begins at a multiple of four bytes.
    pub(super) fn occur_in(&self, xdr: &[u8]) -> bool {
        xdr.as_chunks::<4>().0.array_windows::<8>().any(|words| {
            <&Key>::try_from(words.as_flattened()).is_ok_and(|key| {
                let (word, bit) = sieve_place(key);
                self.sieve[word] & bit != 0 && self.keys.contains(key)
            })
        })
    }
}

/// Keys are random, but XDR is mostly zeros and small numbers, which mixing spreads out.
#[inline]
fn sieve_place(key: &Key) -> (usize, u64) {
    let start = u64::from_le_bytes(key.first_chunk().copied().unwrap_or_default());
    let place = start.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SIEVE_BITS);
    ((place >> 6) as usize, 1 << (place & 63))
}

/// An address as people paste it.
pub(super) fn tidy(address: &str) -> String {
    address.trim().to_ascii_uppercase()
}

pub(super) fn not_an_address(text: &str, expected: &str) -> Status {
    // A secret key pasted by mistake must not reach the logs.
    let shown = if tidy(text).starts_with('S') { "a value that begins with S".to_owned() } else { quoted(text) };
    Status::invalid_argument(format!("{shown} is not {expected}"))
}

fn account_key(text: &str) -> Result<Key, Status> {
    match tidy(text).parse() {
        Ok(Strkey::PublicKeyEd25519(key)) => Ok(key.0),
        Ok(Strkey::MuxedAccountEd25519(account)) => Ok(account.ed25519),
        _ => Err(not_an_address(text, "an account address (G… or M…)")),
    }
}

pub(super) fn contract_id(text: &str) -> Result<Key, Status> {
    match tidy(text).parse() {
        Ok(Strkey::Contract(contract)) => Ok(contract.0),
        _ => Err(not_an_address(text, "a contract address (C…)")),
    }
}
