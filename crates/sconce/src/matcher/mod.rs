//! Follows one sequence of tokens through a constraint.

mod budget;
mod forced;

pub(crate) use budget::Costs;

use crate::{
    Constraint, Refusal, Span, Token, Vocabulary,
    automaton::{Cursor, Height, Log, Machine, Phase, Stack},
    mask::{self, Op, Walk},
};
use rayon::prelude::*;
use std::{borrow::BorrowMut, fmt, sync::Arc};

/// The state after some tokens. It points into logs that only grow, so going back to it is a copy.
#[derive(Clone, Copy, Debug)]
struct State {
    cursor: Cursor,
    height: Height,
    /// The last token, and how many there are that the budget counts.
    token: Token,
    spent: u32,
    /// The tokens that close the document, while the budget relies on these very ones.
    plan: Span,
    has_ended: bool,
}

/// One sequence's place in a [`Constraint`]. A method that refuses leaves it as it was.
#[derive(Clone)]
pub struct Matcher {
    constraint: Constraint,
    stack: Stack,
    state: State,
    /// The state before each token.
    history: Log<State>,
    plans: Log<Token>,
    budget: Option<usize>,
    /// The last recipe and its signature. Most steps inside a string use it again.
    recipe: Option<(u64, Arc<[Op]>)>,
    ops: Vec<Op>,
}

impl Matcher {
    pub(crate) fn new(constraint: Constraint) -> Self {
        let (stack, cursor) = constraint.0.grammar.start();
        let state =
            State { cursor, height: stack.height(), token: 0, spent: 0, plan: Span::default(), has_ended: false };
        let (history, plans, ops) = (Log::with_capacity(256), Log::with_capacity(0), Vec::with_capacity(128));
        Self { constraint, stack, state, history, plans, budget: None, recipe: None, ops }
    }

    #[inline]
    fn machine(&mut self) -> Machine<'_> {
        Machine { grammar: &self.constraint.0.grammar, stack: &mut self.stack }
    }

    /// Runs `probe` on a copy of the cursor, and forgets what it pushed.
    #[inline]
    fn probe<T>(&mut self, probe: impl FnOnce(&mut Machine, Cursor) -> T) -> T {
        let cursor = self.state.cursor;
        let result = probe(&mut self.machine(), cursor);
        self.restore();
        result
    }

    #[inline]
    fn restore(&mut self) {
        self.stack.cut(self.state.height);
    }

    /// The vocabulary of the constraint.
    pub fn vocabulary(&self) -> &Vocabulary {
        self.constraint.vocabulary()
    }

    /// Writes which tokens may come next: token `i` is bit `i % 32` of word `i / 32`.
    ///
    /// The end tokens are among them if the document [may end](Self::may_end). A mask should have
    /// [`Vocabulary::mask_words`] words; further words are zeroed, and a shorter mask gets the words that fit.
    pub fn fill_mask(&mut self, mask: &mut [u32]) {
        self.fill(mask, true);
    }

    /// Like [`fill_mask`](Self::fill_mask), as if there were no budget.
    ///
    /// A sampler that draws from this mask, and is refused with [`Refusal::OverBudget`], knows that the budget shaped
    /// the output, and can draw again from the full mask.
    pub fn fill_mask_without_budget(&mut self, mask: &mut [u32]) {
        self.fill(mask, false);
    }

    fn fill(&mut self, mask: &mut [u32], with_budget: bool) {
        let words = self.vocabulary().mask_words();
        let Some((mask, beyond)) = mask.split_at_mut_checked(words) else {
            let mut whole = vec![0; words];
            self.fill(&mut whole, with_budget);
            return mask.copy_from_slice(&whole[..mask.len()]);
        };
        beyond.fill(0);
        if self.state.has_ended {
            mask.fill(0);
        } else if with_budget && self.is_budget_tight() {
            self.fill_within_budget(mask);
        } else {
            self.fill_ordinary(mask);
        }
        if self.may_end() {
            mask::set(mask, self.vocabulary().end_tokens());
        }
    }

    /// Equal for states that have the same mask.
    #[inline]
    fn signature(&mut self) -> u64 {
        let (cursor, reach) = (&self.state.cursor, self.vocabulary().tables().reach());
        Machine { grammar: &self.constraint.0.grammar, stack: &mut self.stack }
            .signature(cursor, reach)
            .wrapping_add(cursor.gap.into())
    }

    #[inline]
    fn fill_ordinary(&mut self, mask: &mut [u32]) {
        let signature = self.signature();
        let (compiled, cursor) = (&*self.constraint.0, &self.state.cursor);
        let (tables, mut machine) =
            (compiled.vocabulary.tables(), Machine { grammar: &compiled.grammar, stack: &mut self.stack });
        let recipe = self.recipe.take_if(|recipe| recipe.0 == signature).unwrap_or_else(|| {
            let ops = compiled.recipes.get_or(signature, || {
                Walk::run(&mut machine, tables, cursor, None, &mut self.ops);
                self.ops.drain(..).collect()
            });
            (signature, ops)
        });
        mask::apply(&self.recipe.insert(recipe).1, tables, mask);
    }

    /// The tokens that may come next, in order, unless there are more than `most`.
    pub fn allowed_tokens(&mut self, most: usize) -> Option<Vec<Token>> {
        let mut mask = vec![0; self.vocabulary().mask_words()];
        self.fill_mask(&mut mask);
        let tokens: Vec<_> = mask::allowed(&mask).take(most.saturating_add(1)).collect();
        (tokens.len() <= most).then_some(tokens)
    }

    /// Takes the next token. After an end token, only end tokens are taken.
    pub fn accept(&mut self, token: Token) -> Result<(), Refusal> {
        match self.successor(token) {
            Ok(next) => {
                self.history.push(std::mem::replace(&mut self.state, next));
                Ok(())
            }
            Err(refusal) => {
                self.restore();
                Err(refusal)
            }
        }
    }

    #[inline]
    fn successor(&mut self, token: Token) -> Result<State, Refusal> {
        let (compiled, mut next) = (&*self.constraint.0, State { token, ..self.state });
        let bytes = compiled.vocabulary.bytes(token);
        if bytes.is_empty() || next.has_ended {
            let ends = compiled.vocabulary.end_tokens().contains(&token) && self.may_end();
            return ends.then_some(State { has_ended: true, ..next }).ok_or(Refusal::NotAllowed(token));
        }
        if !(Machine { grammar: &compiled.grammar, stack: &mut self.stack }).feed(&mut next.cursor, bytes) {
            return Err(Refusal::NotAllowed(token));
        }
        if self.is_budget_tight() {
            self.keep_within_budget(&mut next).ok_or(Refusal::OverBudget(token))?;
        }
        (next.spent, next.height) = (next.spent.saturating_add(1), self.stack.height());
        Ok(next)
    }

    /// How many of these draft tokens would be accepted, one after the other. None is.
    pub fn fitting(&mut self, draft: &[Token]) -> usize {
        let count = draft.iter().take_while(|&&token| self.accept(token).is_ok()).count();
        self.go_back(count);
        count
    }

    /// Undoes the last `count` tokens.
    pub fn rollback(&mut self, count: usize) -> Result<(), Refusal> {
        if count > self.len() {
            return Err(Refusal::TooFarBack { asked: count, accepted: self.len() });
        }
        self.go_back(count);
        Ok(())
    }

    fn go_back(&mut self, count: usize) {
        if count > 0 {
            let length = self.len() - count;
            self.state = self.history.get(length);
            self.history.truncate(length);
            self.plans.truncate(self.state.plan.end as usize);
            self.restore();
        }
    }

    /// Goes back to the start of the document, with the whole budget.
    pub fn reset(&mut self) {
        self.go_back(self.len());
    }

    /// A second matcher at the same place. Unlike a clone, it shares the history, so its cost does not grow with it.
    pub fn fork(&mut self) -> Self {
        let (stack, history, plans) = (self.stack.fork(), self.history.fork(), self.plans.fork());
        Self {
            constraint: self.constraint.clone(),
            stack,
            history,
            plans,
            recipe: self.recipe.clone(),
            ops: Vec::new(),
            ..*self
        }
    }

    /// How many tokens have been accepted.
    pub fn len(&self) -> usize {
        self.history.len()
    }

    /// Whether no token has been accepted.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the text so far is a whole, valid document.
    #[inline]
    pub fn may_end(&mut self) -> bool {
        match self.state.cursor.phase {
            Phase::Number(_) => self.probe(|machine, cursor| machine.may_end(&cursor)),
            phase => phase == Phase::Done,
        }
    }

    /// Whether nothing but an end token can follow.
    pub fn must_end(&mut self) -> bool {
        let is_stuck = |machine: &mut Machine, cursor| {
            machine.candidates(&cursor).all(|byte| machine.after(&cursor, byte).is_none())
        };
        self.may_end() && (self.state.has_ended || self.tokens_left() == Some(0) || self.probe(is_stuck))
    }

    /// Whether the value can no longer change: only whitespace and end tokens can follow. Generation can stop here.
    pub fn is_complete(&mut self) -> bool {
        self.state.cursor.phase == Phase::Done || self.must_end()
    }
}

/// Fills one row of `masks` for each matcher, on rayon's threads. The rows share `masks` equally.
pub fn fill_masks<M: BorrowMut<Matcher> + Send>(matchers: &mut [M], masks: &mut [u32]) {
    // Handing work to another thread costs about as much as this many masks.
    const ROWS_PER_TASK: usize = 16;
    let Some(words) = masks.len().checked_div(matchers.len()).filter(|&words| words > 0) else { return };
    let fill = |(matcher, mask): (&mut M, &mut [u32])| matcher.borrow_mut().fill_mask(mask);
    if matchers.len() < 2 * ROWS_PER_TASK {
        matchers.iter_mut().zip(masks.chunks_mut(words)).for_each(fill);
    } else {
        matchers.par_iter_mut().zip(masks.par_chunks_mut(words)).with_min_len(ROWS_PER_TASK).for_each(fill);
    }
}

impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matcher").field("tokens", &self.len()).field("budget", &self.budget).finish_non_exhaustive()
    }
}
