//! Keeps a document closable within a number of tokens.
//!
//! The invariant: some completion fits in the tokens that are left. It is the state's own short completion, or else the
//! rest of the one that an earlier state had, which is kept as the plan.

use super::{Matcher, State};
use crate::{
    Error, Token,
    automaton::{Cursor, Machine, Room},
    constraint::Compiled,
    mask::{self, Allowance, Walk},
};
use quick_cache::sync::Cache;
use std::{cell::Cell, sync::OnceLock};

/// How many states' costs a constraint remembers.
const CACHED_COSTS: usize = 1 << 14;

/// To tell a user how many tokens are needed, a document is written out up to this many.
const REPORTED_TOKENS: usize = 2_000;

/// What a constraint has learnt about the states that it met under a tight budget, by their signature.
#[derive(Default)]
pub(crate) struct Costs(OnceLock<Caches>);

struct Caches {
    /// The number of tokens in the state's completion, and the first of them.
    completions: Cache<u64, (u32, Option<Token>)>,
    /// With this many tokens left after the next one, the budget takes nothing from the state's mask.
    peaks: Cache<u64, u64>,
}

impl Costs {
    fn caches(&self) -> &Caches {
        self.0.get_or_init(|| Caches { completions: Cache::new(CACHED_COSTS), peaks: Cache::new(CACHED_COSTS) })
    }
}

struct Purse<'a> {
    compiled: &'a Compiled,
    /// The tokens that a completion may take.
    tokens: usize,
    /// The most that has been asked of it.
    peak: Cell<u64>,
}

impl<'a> Purse<'a> {
    fn new(compiled: &'a Compiled, tokens: usize) -> Self {
        Self { compiled, tokens, peak: Cell::new(0) }
    }

    /// The state's completion, unless it is longer than the tokens could be.
    fn completion(&self, machine: &mut Machine, cursor: &Cursor) -> Option<Vec<Token>> {
        let vocabulary = &self.compiled.vocabulary;
        let (tables, times) = (vocabulary.tables(), |each| self.tokens.saturating_mul(each));
        let room = Room { bytes: times(tables.longest_token), commas: times(tables.most_commas) };
        vocabulary.encode_shortest(&machine.completion(cursor, room)?)
    }

    fn cost(&self, machine: &mut Machine, cursor: &Cursor) -> Option<(u32, Option<Token>)> {
        let (known, reach) = (&self.compiled.costs.caches().completions, self.compiled.vocabulary.tables().reach());
        let signature = machine.signature(cursor, reach);
        known.get(&signature).or_else(|| {
            let cost = self.completion(machine, cursor).map(|tokens| (tokens.len() as u32, tokens.first().copied()))?;
            known.insert(signature, cost);
            Some(cost)
        })
    }
}

impl Allowance for Purse<'_> {
    fn covers(&self, machine: &mut Machine, cursor: &Cursor, spare: u64) -> bool {
        let cost = (spare <= self.tokens as u64).then(|| self.cost(machine, cursor)).flatten();
        let needed = cost.map_or(u64::MAX, |cost| spare + u64::from(cost.0));
        self.peak.set(self.peak.get().max(needed));
        needed <= self.tokens as u64
    }

    fn tokens(&self) -> usize {
        self.tokens
    }
}

impl Matcher {
    pub(crate) fn with_budget(mut self, budget: usize) -> Result<Self, Error> {
        self.budget = Some(budget);
        if self.is_budget_tight() && self.next_on_plan().is_none() {
            return Err(Error::BudgetTooSmall {
                budget,
                needed: self.completion(REPORTED_TOKENS).map(|tokens| tokens.len()),
            });
        }
        Ok(self)
    }

    /// Tokens that close the document from here, in a short way. With a budget, they fit in it.
    ///
    /// `None` if that would take more than `most`.
    pub fn completion(&mut self, most: usize) -> Option<Vec<Token>> {
        let constraint = self.constraint.clone();
        let purse = Purse::new(&constraint.0, most);
        let planned = Some(self.plans.slice(self.state.plan).to_vec()).filter(|plan| !plan.is_empty());
        let tokens = planned.or_else(|| self.probe(|machine, cursor| purse.completion(machine, &cursor)));
        tokens.filter(|tokens| tokens.len() <= most)
    }

    /// How many more tokens the budget allows, if there is one.
    #[inline]
    pub fn tokens_left(&self) -> Option<usize> {
        self.budget.map(|budget| budget.saturating_sub(self.state.spent as usize))
    }

    /// False if any one token leaves room to close the document byte by byte, so that the budget need not be asked.
    #[inline]
    pub(super) fn is_budget_tight(&self) -> bool {
        self.tokens_left().is_some_and(|left| {
            let Compiled { grammar, vocabulary, .. } = &*self.constraint.0;
            let levels = self.state.cursor.frame.depth as usize + 1 + vocabulary.tables().most_opened;
            left as u64 <= grammar.bytes(grammar.schema.reserve(levels))
        })
    }

    /// The first token of the completion that is known to fit.
    fn next_on_plan(&mut self) -> Option<Token> {
        if let Some(&token) = self.plans.slice(self.state.plan).first() {
            return Some(token);
        }
        let (compiled, tokens) = (&*self.constraint.0, self.tokens_left()?);
        let machine = &mut Machine { grammar: &compiled.grammar, stack: &mut self.stack };
        Purse::new(compiled, tokens).cost(machine, &self.state.cursor).filter(|cost| cost.0 as usize <= tokens)?.1
    }

    pub(super) fn fill_within_budget(&mut self, mask: &mut [u32]) {
        let Some(tokens) = self.tokens_left().and_then(|left| left.checked_sub(1)) else { return mask.fill(0) };
        let signature = self.signature();
        let (compiled, tables) = (&*self.constraint.0, self.constraint.vocabulary().tables());
        let (peaks, purse) = (&compiled.costs.caches().peaks, Purse::new(compiled, tokens));
        if peaks.get(&signature).is_some_and(|peak| peak <= tokens as u64) {
            return self.fill_ordinary(mask);
        }
        let machine = &mut Machine { grammar: &compiled.grammar, stack: &mut self.stack };
        // One token changes what is owed only in the values that it opens or enters, and where it settles a union.
        let levels = self.state.cursor.frame.unions as usize + 1 + tables.most_opened + tables.most_commas;
        let growth = compiled.grammar.bytes(compiled.grammar.schema.level_reserve().saturating_mul(levels as u64));
        if Purse::new(compiled, tokens).covers(machine, &self.state.cursor, growth) {
            return self.fill_ordinary(mask);
        }
        Walk::run(machine, tables, &self.state.cursor, Some(&purse), &mut self.ops);
        if purse.peak.get() <= tokens as u64 {
            peaks.insert(signature, purse.peak.get());
        }
        mask::apply(&self.ops, tables, mask);
        self.ops.clear();
        mask::set(mask, self.next_on_plan().as_slice());
    }

    /// Gives the state after a token its plan, which is empty if its own completion fits. `None` if nothing does.
    pub(super) fn keep_within_budget(&mut self, next: &mut State) -> Option<()> {
        let (compiled, tokens) = (&*self.constraint.0, self.tokens_left()?.checked_sub(1)?);
        let mut machine = Machine { grammar: &compiled.grammar, stack: &mut self.stack };
        if Purse::new(compiled, tokens).covers(&mut machine, &next.cursor, 0) {
            next.plan.start = next.plan.end;
            return Some(());
        }
        if next.plan.is_empty() {
            // Completing the earlier state writes over the text that the token added, so the token is fed again.
            machine.stack.cut(self.state.height);
            let purse = Purse::new(compiled, tokens + 1);
            let own = purse.completion(&mut machine, &self.state.cursor)?;
            next.plan = self.plans.extend(Some(&own).filter(|own| own.first() == Some(&next.token))?);
            next.cursor = self.state.cursor;
            machine.feed(&mut next.cursor, compiled.vocabulary.bytes(next.token));
        }
        next.plan.start += 1;
        (self.plans.get(next.plan.start as usize - 1) == next.token).then_some(())
    }
}
