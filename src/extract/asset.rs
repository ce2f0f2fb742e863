//! The group of four columns that names an asset.

use std::cell::RefCell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use stellar_xdr as xdr;

use super::entries::Held;
use super::render::{Buffer, Escaped, Label, Render};
use crate::ledger::address::Address;

/// The length of an account's strkey.
const ISSUER_LENGTH: usize = 56;

/// An asset, a pool's shares or a custom token. It fills the columns `x`, `x_type`, `x_code` and `x_issuer`.
#[derive(Clone, Default)]
pub struct Asset(Option<Arc<Named>>);

struct Named {
    name: String,
    kind: &'static str,
    issuer: Option<Address>,
}

impl Asset {
    /// `native`, `CODE:ISSUER`, or a pool's `L` strkey. A custom token has no name.
    #[inline]
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref().map(|named| named.name.as_str())
    }

    /// `native`, `credit_alphanum4`, `credit_alphanum12`, `liquidity_pool_shares` or `custom`.
    #[inline]
    pub fn kind(&self) -> &'static str {
        self.0.as_ref().map_or("custom", |named| named.kind)
    }

    /// The code of an issued asset.
    #[inline]
    pub fn code(&self) -> Option<&str> {
        let name = self.issued_name()?;
        name.get(..name.len() - ISSUER_LENGTH - 1)
    }

    /// The account that issues it.
    #[inline]
    pub fn issuer(&self) -> Option<&str> {
        let name = self.issued_name()?;
        name.get(name.len() - ISSUER_LENGTH..)
    }

    #[inline]
    fn issued_name(&self) -> Option<&str> {
        self.0.as_ref().filter(|named| named.issuer.is_some()).map(|named| named.name.as_str())
    }

    #[inline]
    pub(super) fn is_issued_by(&self, account: Address) -> bool {
        self.0.as_ref().is_some_and(|named| named.issuer == Some(account))
    }

    fn pool_shares(pool: Address) -> Self {
        Self::named("liquidity_pool_shares", None, |name| pool.render(name))
    }

    fn classic(asset: &xdr::Asset) -> Self {
        let kind = asset.discriminant().label();
        let (code, issuer) = match asset {
            xdr::Asset::Native => return Self::named(kind, None, |name| name.push("native")),
            xdr::Asset::CreditAlphanum4(asset) => (&asset.asset_code.0[..], Address::from(&asset.issuer)),
            xdr::Asset::CreditAlphanum12(asset) => (&asset.asset_code.0[..], Address::from(&asset.issuer)),
        };
        let length = code.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        Self::named(kind, Some(issuer), |name| (Escaped(&code[..length]), ":", issuer).render(name))
    }

    fn named(kind: &'static str, issuer: Option<Address>, write: impl FnOnce(&mut Buffer)) -> Self {
        let mut name = Buffer::with_capacity(72);
        write(&mut name);
        Self(Some(Arc::new(Named { name: name.into_string(), kind, issuer })))
    }
}

impl PartialEq for Asset {
    fn eq(&self, other: &Self) -> bool {
        (self.name(), self.kind()) == (other.name(), other.kind())
    }
}

impl Eq for Asset {}

impl Hash for Asset {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl fmt::Display for Asset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name().unwrap_or(self.kind()))
    }
}

impl fmt::Debug for Asset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Asset({self})")
    }
}

/// An asset as a few words, which hash and compare faster than its XDR type does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct AssetKey(u128, u128, u128);

impl From<&xdr::Asset> for AssetKey {
    #[inline]
    fn from(asset: &xdr::Asset) -> Self {
        let (code, issuer) = match asset {
            xdr::Asset::Native => return Self(0, 0, 0),
            xdr::Asset::CreditAlphanum4(asset) => (u32::from_le_bytes(asset.asset_code.0).into(), &asset.issuer),
            xdr::Asset::CreditAlphanum12(asset) => {
                let [a, b, c, d, tail @ ..] = asset.asset_code.0;
                let head = u32::from_le_bytes([a, b, c, d]);
                (u128::from(head) << 64 | u128::from(u64::from_le_bytes(tail)), &asset.issuer)
            }
        };
        let issuer = Address::from(issuer);
        let halves = issuer.bytes().as_chunks().0;
        Self(
            (asset.discriminant() as u128) << 96 | code,
            u128::from_le_bytes(halves[0]),
            u128::from_le_bytes(halves[1]),
        )
    }
}

/// The assets of one ledger, each rendered once.
#[derive(Default)]
pub(super) struct Assets(RefCell<HashMap<AssetKey, Asset>>);

impl Assets {
    pub(super) fn get(&self, asset: &xdr::Asset) -> Asset {
        self.0.borrow_mut().entry(asset.into()).or_insert_with(|| Asset::classic(asset)).clone()
    }

    pub(super) fn held(&self, held: &Held) -> Asset {
        match held {
            Held::Asset(asset) => self.get(asset),
            Held::Shares(pool) => Asset::pool_shares(pool.into()),
        }
    }
}
