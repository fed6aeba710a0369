//! One sequence of tokens in any language: its history, its end, and its budget.
//!
//! The budget's invariant: some completion fits in the tokens that are left. It is the state's own short completion, or
//! else the rest of the one that an earlier state had, which is kept as the plan.

use super::Recognizer;
use crate::{Error, Refusal, Span, Token, automaton::Log, mask};

/// To tell a user how many tokens are needed, a document is written out up to this many.
const REPORTED_TOKENS: usize = 2_000;

#[derive(Clone, Copy)]
pub(super) struct State<P> {
    pub place: P,
    /// The last token, and how many there are that the budget counts.
    pub token: Token,
    spent: u32,
    /// The tokens that close the document, while the budget relies on these very ones.
    plan: Span,
    pub has_ended: bool,
}

#[derive(Clone)]
pub(super) struct Run<R: Recognizer> {
    pub recognizer: R,
    pub state: State<R::Place>,
    /// The state before each token.
    pub history: Log<State<R::Place>>,
    plans: Log<Token>,
    budget: Option<usize>,
}

impl<R: Recognizer> Run<R> {
    pub fn new((recognizer, place): (R, R::Place)) -> Self {
        let state = State { place, token: 0, spent: 0, plan: Span::default(), has_ended: false };
        Self { recognizer, state, history: Log::with_capacity(256), plans: Log::with_capacity(0), budget: None }
    }

    pub fn set_budget(&mut self, budget: usize) -> Result<(), Error> {
        self.budget = Some(budget);
        if self.is_tight() && !self.recognizer.fits(&self.state.place, budget) {
            return Err(Error::BudgetTooSmall {
                budget,
                needed: self.completion(REPORTED_TOKENS).map(|tokens| tokens.len()),
            });
        }
        Ok(())
    }

    #[inline]
    pub fn tokens_left(&self) -> Option<usize> {
        self.budget.map(|budget| budget.saturating_sub(self.state.spent as usize))
    }

    #[inline]
    fn is_tight(&self) -> bool {
        self.tokens_left().is_some_and(|left| self.recognizer.is_tight(&self.state.place, left))
    }

    pub fn completion(&mut self, most: usize) -> Option<Vec<Token>> {
        match self.plans.slice(self.state.plan) {
            _ if self.state.has_ended => Some(Vec::new()),
            [] => self.recognizer.completion(&self.state.place, most),
            plan => (plan.len() <= most).then(|| plan.to_vec()),
        }
    }

    pub fn fill(&mut self, mask: &mut [u32], with_budget: bool) {
        let words = self.recognizer.vocabulary().mask_words();
        let Some((mask, beyond)) = mask.split_at_mut_checked(words) else {
            let mut whole = vec![0; words];
            self.fill(&mut whole, with_budget);
            return mask.copy_from_slice(&whole[..mask.len()]);
        };
        beyond.fill(0);
        match self.tokens_left().filter(|_| with_budget && self.is_tight()) {
            _ if self.state.has_ended => mask.fill(0),
            None => self.recognizer.fill(&self.state.place, mask),
            Some(0) => mask.fill(0),
            Some(left) => {
                if self.recognizer.fill_within(&self.state.place, mask, left - 1) {
                    mask::set(
                        mask,
                        self.completion(left).as_ref().and_then(|tokens| tokens.get(..1)).unwrap_or_default(),
                    );
                }
            }
        }
        if self.may_end() {
            mask::set(mask, self.recognizer.vocabulary().end_tokens());
        }
    }

    #[inline]
    pub fn accept(&mut self, token: Token) -> Result<(), Refusal> {
        let next = self.successor(token).inspect_err(|_| self.recognizer.restore(&self.state.place))?;
        self.history.push(std::mem::replace(&mut self.state, next));
        Ok(())
    }

    #[inline]
    fn successor(&mut self, token: Token) -> Result<State<R::Place>, Refusal> {
        let (vocabulary, mut next) = (self.recognizer.vocabulary(), State { token, ..self.state });
        if vocabulary.bytes(token).is_empty() && vocabulary.end_tokens().contains(&token) && self.may_end() {
            return Ok(State { has_ended: true, ..next });
        }
        let place = (!next.has_ended).then(|| self.recognizer.take(&self.state.place, token)).flatten();
        next.place = place.ok_or(Refusal::NotAllowed(token))?;
        if self.is_tight() {
            self.keep_within_budget(&mut next).ok_or(Refusal::OverBudget(token))?;
        }
        next.spent = next.spent.saturating_add(1);
        Ok(next)
    }

    /// Gives the state after a token its plan, which is empty if its own completion fits. `None` if nothing does.
    fn keep_within_budget(&mut self, next: &mut State<R::Place>) -> Option<()> {
        let tokens = self.tokens_left()?.checked_sub(1)?;
        if self.recognizer.fits(&next.place, tokens) {
            next.plan.start = next.plan.end;
            return Some(());
        }
        if next.plan.is_empty() {
            // Completing the earlier state writes over the text that the token added, so the token is taken again.
            self.recognizer.restore(&self.state.place);
            let own = self.recognizer.completion(&self.state.place, tokens + 1)?;
            next.plan = self.plans.extend(Some(&own).filter(|own| own.first() == Some(&next.token))?);
            next.place = self.recognizer.take(&self.state.place, next.token)?;
        }
        next.plan.start += 1;
        (self.plans.get(next.plan.start as usize - 1) == next.token).then_some(())
    }

    pub fn fitting(&mut self, draft: &[Token]) -> usize {
        let count = draft.iter().take_while(|&&token| self.accept(token).is_ok()).count();
        self.go_back(count);
        count
    }

    pub fn go_back(&mut self, count: usize) {
        if count > 0 {
            let length = self.history.len() - count;
            self.state = self.history.get(length);
            self.history.truncate(length);
            self.plans.truncate(self.state.plan.end as usize);
            self.recognizer.restore(&self.state.place);
        }
    }

    pub fn fork(&mut self) -> Self {
        Self {
            recognizer: self.recognizer.fork(&self.state.place),
            history: self.history.fork(),
            plans: self.plans.fork(),
            ..*self
        }
    }

    #[inline]
    pub fn may_end(&mut self) -> bool {
        self.recognizer.may_end(&self.state.place)
    }

    /// Whether the language has nothing that could follow.
    pub fn is_stuck(&mut self) -> bool {
        let (recognizer, place) = (&mut self.recognizer, &self.state.place);
        let is_stuck = recognizer.named_tokens(place).is_empty()
            && recognizer.next_bytes(place).all(|byte| recognizer.feed(place, &[byte]).is_none());
        recognizer.restore(place);
        is_stuck
    }
}
