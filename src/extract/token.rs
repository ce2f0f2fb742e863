//! Assets by their contracts: which contract stands for an asset, and whether one that claims to really does.

use std::cell::RefCell;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use sha2::{Digest, Sha256};
use stellar_xdr::{
    self as xdr, AssetCode, AssetCode4, AssetCode12, ContractIdPreimage, EnvelopeType, Limits, WriteXdr,
};

use super::Asset;
use super::asset::AssetKey;
use super::context::Context;
use super::entries::issued;
use super::error::Result;
use crate::ledger::address::Address;
use crate::network::Network;

/// Something that can be transferred, and the contract that reports its transfers.
#[derive(Clone)]
pub(super) struct Token {
    pub(super) asset: Asset,
    pub(super) contract: [u8; 32],
}

/// The tokens of one ledger, each hashed once.
#[derive(Default)]
pub(super) struct Tokens<'a> {
    by_asset: RefCell<HashMap<AssetKey, Token>>,
    by_name: RefCell<HashMap<&'a [u8], Option<Token>>>,
}

impl<'a> Context<'a> {
    /// The token of a classic asset, whether or not its contract is deployed.
    pub(super) fn token(&self, asset: &xdr::Asset) -> Result<Token> {
        if let Some(token) = self.tokens.by_asset.borrow().get(&asset.into()) {
            return Ok(token.clone());
        }
        let preimage = ContractIdPreimage::Asset(asset.clone()).to_xdr(Limits::none())?;
        let token = Token { asset: self.assets.get(asset), contract: contract_id(self.ledger.network(), &preimage) };
        self.tokens.by_asset.borrow_mut().insert(asset.into(), token.clone());
        Ok(token)
    }

    /// The token that `contract` reports on. Any contract can put an asset's `name` in its events, so that is checked.
    pub(super) fn emitted_token(&self, contract: &[u8; 32], name: Option<&'a [u8]>) -> Result<Token> {
        let custom = || Token { asset: Asset::default(), contract: *contract };
        let Some(name) = name else { return Ok(custom()) };
        let mut by_name = self.tokens.by_name.borrow_mut();
        let token = match by_name.entry(name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(parse_asset(name).map(|asset| self.token(&asset)).transpose()?),
        };
        Ok(token.as_ref().filter(|token| token.contract == *contract).cloned().unwrap_or_else(custom))
    }
}

/// The id of the contract made from the XDR of a `ContractIDPreimage`.
pub(super) fn contract_id(network: &Network, preimage: &[u8]) -> [u8; 32] {
    let tag = (EnvelopeType::ContractId as i32).to_be_bytes();
    Sha256::new().chain_update(tag).chain_update(network.id()).chain_update(preimage).finalize().into()
}

/// Reads `native` or `CODE:ISSUER`.
fn parse_asset(name: &[u8]) -> Option<xdr::Asset> {
    if name == b"native" {
        return Some(xdr::Asset::Native);
    }
    let (code, issuer) = std::str::from_utf8(name).ok()?.rsplit_once(':')?;
    let issuer = stellar_strkey::ed25519::PublicKey::from_string(issuer).ok()?;
    Some(issued(asset_code(code.as_bytes())?, Address::Account(issuer.0)))
}

/// Pads a code to the shorter kind that fits it.
pub(super) fn asset_code(code: &[u8]) -> Option<AssetCode> {
    let mut padded = [0; 12];
    padded.get_mut(..code.len())?.copy_from_slice(code);
    Some(match padded.first_chunk() {
        Some(short) if code.len() <= 4 => AssetCode::CreditAlphanum4(AssetCode4(*short)),
        _ => AssetCode::CreditAlphanum12(AssetCode12(padded)),
    })
}
