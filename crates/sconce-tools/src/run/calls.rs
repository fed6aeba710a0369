//! The calls of one run: which are repeats, and how the model is told what came of them.

use super::{Outcome, Router, router::CUT_SHORT};
use crate::Call;
use serde_json::{Value, json};
use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, PoisonError},
};

/// The same for calls that differ only in their layout and the order of their keys.
pub(super) fn identity(name: &str, arguments: &str) -> String {
    let mut arguments = serde_json::from_str::<Value>(arguments).unwrap_or_default();
    arguments.sort_all_objects();
    format!("{name} {arguments}")
}

pub(super) struct Calls<'a> {
    router: &'a Router,
    most_repeats: usize,
    counts: HashMap<String, usize>,
    /// The mutating calls that have succeeded. Whoever permitted a change meant it once.
    changes: Mutex<HashSet<String>>,
}

impl<'a> Calls<'a> {
    pub fn new(router: &'a Router, most_repeats: usize) -> Self {
        Self { router, most_repeats, counts: HashMap::new(), changes: Mutex::default() }
    }

    /// Runs one reply's calls up to the first that is repeated too often, and gives their number. Every call gets an outcome.
    pub async fn run(
        &mut self,
        calls: &[Call],
        is_closed_by_budget: bool,
        mut on_outcome: impl FnMut(Outcome),
    ) -> usize {
        let of = |call: &Call| identity(&call.name, &call.arguments);
        let is_repeated =
            |call| *self.counts.entry(of(call)).and_modify(|count| *count += 1).or_insert(1) > self.most_repeats;
        let (fresh, repeated) = calls.split_at(calls.iter().position(is_repeated).unwrap_or(calls.len()));
        let changes = || self.changes.lock().unwrap_or_else(PoisonError::into_inner);
        let objection = |call: &Call| match is_closed_by_budget {
            true => Some(CUT_SHORT),
            false => changes().contains(&of(call)).then_some("this call has succeeded already, and is not run again"),
        };
        let note = |outcome: Outcome| {
            if outcome.result.is_ok() && !self.router.is_read_only(&outcome.call) {
                changes().insert(of(&outcome.call));
            }
            on_outcome(outcome);
        };
        self.router.dispatch_unless(fresh, objection, note).await;
        for call in repeated {
            on_outcome(Outcome::refused(call, "a call was repeated too often; answer with what you know"));
        }
        fresh.len()
    }
}

/// A reply and its results, in OpenAI's form. The calls are numbered from `first`.
pub(super) fn messages(content: Option<String>, outcomes: &[Outcome], first: usize) -> Vec<Value> {
    let pair = |(outcome, number): (&Outcome, usize)| {
        let (Call { name, arguments }, id) = (&outcome.call, format!("call_{number}"));
        let function = json!({"name": name, "arguments": serde_json::from_str::<Value>(arguments).unwrap_or_default()});
        let result = json!({"role": "tool", "tool_call_id": id, "name": name, "content": outcome.to_text()});
        (json!({"id": id, "type": "function", "function": function}), result)
    };
    let (calls, mut messages): (Vec<_>, Vec<_>) = outcomes.iter().zip(first..).map(pair).unzip();
    messages.insert(0, json!({"role": "assistant", "content": content.unwrap_or_default(), "tool_calls": calls}));
    messages
}
