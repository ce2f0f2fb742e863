//! An operation with its result and its changes, each decoded when a table first asks.

use std::cell::OnceCell;

use stellar_xdr::{
    AccountMergeResult, Asset, ClaimAtom, ClaimableBalanceEntry, ClaimableBalanceId, CreateClaimableBalanceResult,
    InflationPayout, InflationResult, LedgerEntryType, ManageBuyOfferResult, ManageOfferSuccessResult,
    ManageOfferSuccessResultOffer, ManageSellOfferResult, OperationBody, OperationResult, OperationResultTr,
    OperationType, PathPaymentStrictReceiveResult, PathPaymentStrictSendResult, SimplePaymentResult,
};

use super::context::once;
use super::entries::decode;
use super::error::{Fault, Result};
use super::render::Label;
use super::transition::{Transition, transitions};
use crate::ledger::address::Address;
use crate::ledger::envelope::{Invocation, Request};
use crate::ledger::{OperationMeta, Raw};

pub(super) struct Operation<'a> {
    pub(super) id: i64,
    pub(super) index: u32,
    pub(super) request: Request<'a>,
    /// What it did, if its transaction succeeded.
    pub(super) meta: Option<OperationMeta<'a>>,
    pub(super) raw_result: Option<Raw<'a, OperationResult>>,
    body: OnceCell<OperationBody>,
    result: OnceCell<OperationResult>,
    transitions: OnceCell<Vec<Transition<'a>>>,
}

impl<'a> Operation<'a> {
    #[inline]
    pub(super) fn new(
        id: i64,
        index: u32,
        request: Request<'a>,
        raw_result: Option<Raw<'a, OperationResult>>,
        meta: Option<OperationMeta<'a>>,
    ) -> Self {
        let (body, result, transitions) = Default::default();
        Self { id, index, request, meta, raw_result, body, result, transitions }
    }

    #[inline]
    pub(super) fn source(&self) -> Address {
        self.request.source
    }

    pub(super) fn took_effect(&self) -> bool {
        self.meta.is_some()
    }

    /// The decoded body. That of a host function is left empty: see [`invocation`](Self::invocation).
    #[inline]
    pub(super) fn body(&self) -> Result<&OperationBody> {
        once(&self.body, || match self.request.kind == OperationType::InvokeHostFunction {
            true => Ok(OperationBody::InvokeHostFunction(Default::default())),
            false => Ok(self.request.body.decode()?),
        })
    }

    /// The host function, read in place because its arguments can be large.
    pub(super) fn invocation(&self) -> Result<Invocation<'a>> {
        self.request.invocation()?.ok_or_else(|| self.lacks("a host function"))
    }

    #[inline]
    fn result(&self) -> Result<Option<&OperationResult>> {
        self.raw_result.map(|raw| once(&self.result, || Ok(raw.decode()?))).transpose()
    }

    /// The entries that it changed, in key order.
    pub(super) fn transitions(&self) -> Result<&[Transition<'a>]> {
        Ok(once(&self.transitions, || self.meta.map_or(Ok(Vec::new()), |meta| transitions(meta.changes)))?)
    }

    /// The entries of one type that it changed, in key order.
    pub(super) fn changed(&self, entry_type: LedgerEntryType) -> Result<&[Transition<'a>]> {
        let all = self.transitions()?;
        let rest = &all[all.partition_point(|transition| transition.key.entry_type < entry_type)..];
        Ok(&rest[..rest.partition_point(|transition| transition.is(entry_type))])
    }

    /// The change to the entry whose key has `fields`.
    pub(super) fn change_to(&self, entry_type: LedgerEntryType, fields: &[u8]) -> Result<Option<&Transition<'a>>> {
        let changed = self.changed(entry_type)?;
        Ok(changed.binary_search_by(|transition| transition.key.fields.cmp(fields)).ok().map(|found| &changed[found]))
    }

    /// The claimable balance that it created, claimed or clawed back.
    pub(super) fn claimable_balance(&self) -> Result<ClaimableBalanceEntry> {
        let changed = self.changed(LedgerEntryType::ClaimableBalance)?;
        decode(changed.first().ok_or_else(|| self.lacks("a change to its claimable balance"))?.latest()?)
    }

    /// The error for an operation that succeeded and yet has no `what`.
    #[cold]
    pub(super) fn lacks(&self, what: &str) -> Fault {
        Fault::new(format!("operation {} ({}) lacks {what}", self.index, self.request.kind.label()))
    }

    fn success<'s, T>(&'s self, pick: impl FnOnce(&'s OperationResultTr) -> Option<T>) -> Result<T> {
        let picked = if let Some(OperationResult::OpInner(result)) = self.result()? { pick(result) } else { None };
        picked.ok_or_else(|| self.lacks("a successful result of its type"))
    }

    pub(super) fn path_result(&self) -> Result<(&[ClaimAtom], &SimplePaymentResult)> {
        self.success(|result| {
            if let OperationResultTr::PathPaymentStrictSend(PathPaymentStrictSendResult::Success(sent)) = result {
                Some((&sent.offers[..], &sent.last))
            } else if let OperationResultTr::PathPaymentStrictReceive(PathPaymentStrictReceiveResult::Success(got)) =
                result
            {
                Some((&got.offers[..], &got.last))
            } else {
                None
            }
        })
    }

    /// What a strict-receive path payment cost its source: the first hop, which may cross several offers.
    pub(super) fn path_cost(&self, received: i64) -> Result<i64> {
        let mut trades = self.path_result()?.0.iter().map(Trade::from).peekable();
        let Some(sent) = trades.peek().map(|first| first.asset_bought) else { return Ok(received) };
        Ok(trades
            .take_while(|trade| trade.asset_bought == sent)
            .fold(0, |sum, trade| sum.saturating_add(trade.amount_bought)))
    }

    pub(super) fn offer_result(&self) -> Result<&ManageOfferSuccessResult> {
        self.success(|result| {
            if let OperationResultTr::ManageSellOffer(ManageSellOfferResult::Success(offer))
            | OperationResultTr::CreatePassiveSellOffer(ManageSellOfferResult::Success(offer))
            | OperationResultTr::ManageBuyOffer(ManageBuyOfferResult::Success(offer)) = result
            {
                return Some(offer);
            }
            None
        })
    }

    /// The offer that it left on the book.
    pub(super) fn resting_offer(&self) -> Result<Option<i64>> {
        Ok(match &self.offer_result()?.offer {
            ManageOfferSuccessResultOffer::Created(offer) | ManageOfferSuccessResultOffer::Updated(offer) => {
                Some(offer.offer_id)
            }
            ManageOfferSuccessResultOffer::Deleted => None,
        })
    }

    pub(super) fn merged_balance(&self) -> Result<i64> {
        self.success(|result| {
            let OperationResultTr::AccountMerge(AccountMergeResult::Success(balance)) = result else { return None };
            Some(*balance)
        })
    }

    pub(super) fn payouts(&self) -> Result<&[InflationPayout]> {
        self.success(|result| {
            let OperationResultTr::Inflation(InflationResult::Success(payouts)) = result else { return None };
            Some(&payouts[..])
        })
    }

    pub(super) fn created_balance_id(&self) -> Result<&ClaimableBalanceId> {
        self.success(|result| {
            let OperationResultTr::CreateClaimableBalance(CreateClaimableBalanceResult::Success(id)) = result else {
                return None;
            };
            Some(id)
        })
    }

    pub(super) fn is_offer(&self) -> bool {
        use OperationType::{CreatePassiveSellOffer, ManageBuyOffer, ManageSellOffer};
        matches!(self.request.kind, ManageSellOffer | ManageBuyOffer | CreatePassiveSellOffer)
    }

    /// The offers and pools that it crossed, in order.
    pub(super) fn trades(&self) -> Result<impl Iterator<Item = Trade<'_>>> {
        use OperationType::{PathPaymentStrictReceive, PathPaymentStrictSend};
        let atoms = if self.is_offer() {
            &self.offer_result()?.offers_claimed[..]
        } else if matches!(self.request.kind, PathPaymentStrictReceive | PathPaymentStrictSend) {
            self.path_result()?.0
        } else {
            &[]
        };
        Ok(atoms.iter().map(Trade::from))
    }
}

/// A claim atom, from the side of the resting offer or pool.
#[derive(Clone, Copy)]
pub(super) struct Trade<'r> {
    pub(super) seller: Address,
    /// `None` for a pool.
    pub(super) offer_id: Option<i64>,
    pub(super) asset_sold: &'r Asset,
    pub(super) amount_sold: i64,
    pub(super) asset_bought: &'r Asset,
    pub(super) amount_bought: i64,
}

impl Trade<'_> {
    /// Whether it only cleared away an offer that could not trade.
    pub(super) fn is_empty(&self) -> bool {
        self.amount_sold == 0 && self.amount_bought == 0
    }
}

impl<'r> From<&'r ClaimAtom> for Trade<'r> {
    fn from(atom: &'r ClaimAtom) -> Self {
        macro_rules! trade {
            ($atom:ident, $seller:expr, $offer_id:expr) => {
                Self {
                    seller: $seller,
                    offer_id: $offer_id,
                    asset_sold: &$atom.asset_sold,
                    amount_sold: $atom.amount_sold,
                    asset_bought: &$atom.asset_bought,
                    amount_bought: $atom.amount_bought,
                }
            };
        }
        match atom {
            ClaimAtom::V0(atom) => trade!(atom, Address::Account(atom.seller_ed25519.0), Some(atom.offer_id)),
            ClaimAtom::OrderBook(atom) => trade!(atom, (&atom.seller_id).into(), Some(atom.offer_id)),
            ClaimAtom::LiquidityPool(atom) => trade!(atom, (&atom.liquidity_pool_id).into(), None),
        }
    }
}
