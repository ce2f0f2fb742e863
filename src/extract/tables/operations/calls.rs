//! The calls between contracts, which only diagnostic events record.

use stellar_xdr::{ContractEventType, ScVal};

use super::Filler;
use crate::extract::error::Result;
use crate::extract::render::{Buffer, Escaped, Render};
use crate::ledger::address::Address;
use crate::ledger::event::Event;
use crate::ledger::{Raw, Transaction};

struct Call<'a> {
    caller: Option<&'a [u8; 32]>,
    callee: &'a [u8; 32],
    function: &'a [u8],
    arguments: Raw<'a, ScVal>,
    depth: u32,
    successful: bool,
}

impl Filler<'_, '_> {
    pub(super) fn call_graph(&mut self) -> Result {
        let calls = calls(self.transaction.meta)?;
        if calls.is_empty() {
            return Ok(());
        }
        self.row.max_call_depth = calls.iter().map(|call| call.depth).max();

        let mut callees: Vec<_> = calls.iter().map(|call| call.callee).collect();
        callees.sort_unstable();
        callees.dedup();
        // Strkeys do not sort as their bytes do.
        let mut callees: Vec<_> = callees.into_iter().map(|id| Address::Contract(*id).to_text()).collect();
        callees.sort_unstable();
        self.row.contracts_involved = Some(callees.iter().map(|id| self.writer.text(id.as_str())).collect());

        let below_top = calls.iter().filter_map(|call| Some((call, call.caller?))).zip(0u32..);
        let write = |out: &mut Buffer, ((call, caller), order): ((&Call<'_>, &[u8; 32]), u32)| {
            out.object(|out| {
                out.put("from_contract", Address::Contract(*caller))
                    .put("to_contract", Address::Contract(*call.callee));
                out.put("function", Escaped(call.function)).key("arguments").value(call.arguments)?;
                out.put("call_depth", call.depth).put("execution_order", order).put("successful", call.successful);
                Ok(())
            })
        };
        self.row.contract_calls_json = Some(self.writer.try_write(|out| out.try_array(below_top, write))?);
        Ok(())
    }
}

fn calls(transaction: Transaction<'_>) -> Result<Vec<Call<'_>>> {
    let (mut calls, mut stack) = (Vec::new(), Vec::new());
    for event in transaction.diagnostic_events().iter() {
        let (successful, Event { contract, kind, mut topics, data, .. }) = Event::diagnostic(event)?;
        // Only the host emits this type, so a contract cannot make up a call.
        if kind != ContractEventType::Diagnostic {
            continue;
        }
        let name = topics.next().and_then(Raw::symbol);
        if !matches!(name, Some(b"fn_call" | b"fn_return")) {
            continue;
        }
        // A call that failed never returns, so it ends when a contract below it is heard from.
        while stack.pop_if(|running| Some(*running) != contract).is_some() {}
        if name == Some(b"fn_return") {
            stack.pop();
        } else if let Some(callee) = topics.next().and_then(|id| id.blob()?.try_into().ok())
            && let Some(function) = topics.next().and_then(Raw::symbol)
        {
            let successful = successful && transaction.successful();
            calls.push(Call {
                caller: contract,
                callee,
                function,
                arguments: data,
                depth: stack.len() as u32,
                successful,
            });
            stack.push(callee);
        }
    }
    Ok(calls)
}
