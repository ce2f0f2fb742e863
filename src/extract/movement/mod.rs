//! A movement of value, found in [events] or derived from [operations].

pub(super) mod events;
pub(super) mod operations;

use super::token::Token;
use crate::ledger::address::Address;
use crate::ledger::envelope::Memo;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Fee,
    Transfer,
    Mint,
    Burn,
    Clawback,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Fee => "fee",
            Self::Transfer => "transfer",
            Self::Mint => "mint",
            Self::Burn => "burn",
            Self::Clawback => "clawback",
        }
    }
}

pub(super) struct Movement<'a> {
    pub(super) kind: Kind,
    pub(super) from: Option<Address>,
    pub(super) to: Option<Address>,
    /// Which of the receiver's customers it is for.
    pub(super) to_muxed: Memo<'a>,
    pub(super) token: Token,
    pub(super) amount: i128,
}

impl<'a> Movement<'a> {
    /// A payment, which is a mint or a burn if just one side is the issuer.
    fn between(from: Address, to: Address, token: Token, amount: i128, to_muxed: Memo<'a>) -> Self {
        let (from, to) = (from.base(), to.base());
        match (token.asset.is_issued_by(from), token.asset.is_issued_by(to)) {
            (true, false) => Self::mint(to, token, amount, to_muxed),
            (false, true) => Self::taken(Kind::Burn, from, token, amount),
            _ => Self { kind: Kind::Transfer, from: Some(from), to: Some(to), to_muxed, token, amount },
        }
    }

    fn mint(to: Address, token: Token, amount: i128, to_muxed: Memo<'a>) -> Self {
        Self { kind: Kind::Mint, from: None, to: Some(to.base()), to_muxed, token, amount }
    }

    /// A fee, burn or clawback, which nobody receives.
    pub(super) fn taken(kind: Kind, from: Address, token: Token, amount: i128) -> Self {
        Self { kind, from: Some(from.base()), to: None, to_muxed: Memo::None, token, amount }
    }
}
