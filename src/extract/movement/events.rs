//! Movements in token events (SEP-41, CAP-67). An event of any other shape is not one, and no error either.

use stellar_xdr::{ContractEventType, ScVal};

use super::{Kind, Movement};
use crate::extract::context::Context;
use crate::extract::error::Result;
use crate::extract::operation::Operation;
use crate::extract::token::Token;
use crate::ledger::envelope::Memo;
use crate::ledger::event::Event;
use crate::ledger::{OperationMeta, Raw};

/// The movements that an operation's events report, in order.
#[inline]
pub(in crate::extract) fn reported<'a>(
    context: &Context<'a>,
    operation: OperationMeta<'a>,
    found: &mut impl FnMut(Movement<'a>),
) -> Result {
    for event in operation.events.iter() {
        read(context, &Event::read(event)?)?.into_iter().for_each(&mut *found);
    }
    Ok(())
}

/// The same, for an operation that may not have taken effect.
pub(in crate::extract) fn of_operation<'a>(
    context: &Context<'a>,
    operation: &Operation<'a>,
    found: &mut impl FnMut(Movement<'a>),
) -> Result {
    operation.meta.map_or(Ok(()), |meta| reported(context, meta, found))
}

/// The charge or refund that an event of the transaction itself reports.
#[inline]
pub(in crate::extract) fn fee<'a>(event: &Event<'a>, native: &Token) -> Option<Movement<'a>> {
    let mut topics = event.topics.clone();
    if event.contract != Some(&native.contract) || topics.len() != 2 || topics.next()?.symbol()? != b"fee" {
        return None;
    }
    Some(Movement::taken(Kind::Fee, topics.next()?.address()?, native.clone(), amount(event.data)?))
}

fn read<'a>(context: &Context<'a>, event: &Event<'a>) -> Result<Option<Movement<'a>>> {
    let mut topics = event.topics.clone();
    let kind = match topics.next().and_then(Raw::symbol) {
        Some(b"transfer") => Kind::Transfer,
        Some(b"mint") => Kind::Mint,
        Some(b"burn") => Kind::Burn,
        Some(b"clawback") => Kind::Clawback,
        _ => return Ok(None),
    };
    let mut parties = topics.clone().map_while(Raw::address);
    let (ContractEventType::Contract, Some(contract), Some(amount), Some(first)) =
        (event.kind, event.contract, amount(event.data), parties.next())
    else {
        return Ok(None);
    };
    let second = parties.next();
    let token = context.emitted_token(contract, topics.last().and_then(Raw::string))?;
    // In the older form of a mint or clawback, the admin comes first.
    let holder = second.unwrap_or(first);
    Ok(match kind {
        Kind::Transfer => second.map(|to| Movement::between(first, to, token, amount, to_muxed(event.data))),
        Kind::Mint => Some(Movement::mint(holder, token, amount, to_muxed(event.data))),
        Kind::Clawback => Some(Movement::taken(kind, holder, token, amount)),
        Kind::Burn | Kind::Fee => Some(Movement::taken(kind, first, token, amount)),
    })
}

#[inline]
fn amount(data: Raw<'_, ScVal>) -> Option<i128> {
    data.i128().or_else(|| data.field("amount")?.i128())
}

#[inline]
fn to_muxed(data: Raw<'_, ScVal>) -> Memo<'_> {
    let Some(id) = data.field("to_muxed_id") else { return Memo::None };
    id.u64().map(Memo::Id).or(id.string().map(Memo::Text)).or(id.blob().map(Memo::Hash)).unwrap_or(Memo::None)
}
