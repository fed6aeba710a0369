//! Follows one sequence of tokens through a constraint.

mod forced;
mod json;
mod parser;
mod planner;
mod recognizer;
mod run;

pub(crate) use json::{Costs, Follower};
pub(crate) use parser::Parser;
pub(crate) use planner::Planner;
pub(crate) use recognizer::Recognizer;

use crate::{Error, Refusal, Token, Vocabulary, constraint::Compiled, mask};
use rayon::prelude::*;
use run::Run;
use std::{borrow::BorrowMut, fmt};

/// One sequence's place in a [`Constraint`](crate::Constraint). A method that refuses leaves it as it was.
#[derive(Clone)]
pub struct Matcher(Kind);

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a box would cost every step an indirection")]
enum Kind {
    Json(Run<Follower>),
    Rules(Run<Parser>),
}

/// Evaluates an expression with `$run` bound to the run of either kind.
macro_rules! with_run {
    ($kind:expr, $run:ident => $work:expr) => {
        match $kind {
            Kind::Json($run) => $work,
            Kind::Rules($run) => $work,
        }
    };
}

impl Matcher {
    pub(crate) fn new(compiled: &Compiled) -> Self {
        Self(match compiled {
            Compiled::Json(json) => Kind::Json(Run::new(Follower::start(json))),
            Compiled::Rules(rules) => Kind::Rules(Run::new(Parser::start(rules))),
        })
    }

    pub(crate) fn with_budget(mut self, budget: usize) -> Result<Self, Error> {
        with_run!(&mut self.0, run => run.set_budget(budget)).map(|()| self)
    }

    /// The vocabulary of the constraint.
    pub fn vocabulary(&self) -> &Vocabulary {
        with_run!(&self.0, run => run.recognizer.vocabulary())
    }

    /// Writes which tokens may come next: token `i` is bit `i % 32` of word `i / 32`.
    ///
    /// The end tokens are among them if the document [may end](Self::may_end). A mask should have
    /// [`Vocabulary::mask_words`] words; further words are zeroed, and a shorter mask gets the words that fit.
    #[inline]
    pub fn fill_mask(&mut self, mask: &mut [u32]) {
        with_run!(&mut self.0, run => run.fill(mask, true));
    }

    /// Like [`fill_mask`](Self::fill_mask), as if there were no budget.
    ///
    /// A sampler that draws from this mask, and is refused with [`Refusal::OverBudget`], knows that the budget shaped
    /// the output, and can draw again from the full mask.
    pub fn fill_mask_without_budget(&mut self, mask: &mut [u32]) {
        with_run!(&mut self.0, run => run.fill(mask, false));
    }

    /// The tokens that may come next, in order, unless there are more than `most`.
    pub fn allowed_tokens(&mut self, most: usize) -> Option<Vec<Token>> {
        let mut mask = vec![0; self.vocabulary().mask_words()];
        self.fill_mask(&mut mask);
        let tokens: Vec<_> = mask::allowed(&mask).take(most.saturating_add(1)).collect();
        (tokens.len() <= most).then_some(tokens)
    }

    /// Takes the next token. After an end token, only end tokens are taken.
    #[inline]
    pub fn accept(&mut self, token: Token) -> Result<(), Refusal> {
        with_run!(&mut self.0, run => run.accept(token))
    }

    /// How many of these draft tokens would be accepted, one after the other. None is.
    pub fn fitting(&mut self, draft: &[Token]) -> usize {
        with_run!(&mut self.0, run => run.fitting(draft))
    }

    /// Tokens that can be accepted without asking the model, because no other text can come next. None is accepted yet.
    ///
    /// The last tokens of the forced text are held back where a longer token could reach past its end.
    pub fn forced_tokens(&mut self) -> Vec<Token> {
        with_run!(&mut self.0, run => run.forced_tokens())
    }

    /// Tokens that close the document from here, in a short way. With a budget, they fit in it.
    ///
    /// `None` if that would take more than `most`.
    pub fn completion(&mut self, most: usize) -> Option<Vec<Token>> {
        let most = most.min(self.tokens_left().unwrap_or(most));
        with_run!(&mut self.0, run => run.completion(most))
    }

    /// How many more tokens the budget allows, if there is one.
    #[inline]
    pub fn tokens_left(&self) -> Option<usize> {
        with_run!(&self.0, run => run.tokens_left())
    }

    /// Undoes the last `count` tokens.
    pub fn rollback(&mut self, count: usize) -> Result<(), Refusal> {
        if count > self.len() {
            return Err(Refusal::TooFarBack { asked: count, accepted: self.len() });
        }
        with_run!(&mut self.0, run => run.go_back(count));
        Ok(())
    }

    /// Goes back to the start of the document, with the whole budget.
    pub fn reset(&mut self) {
        with_run!(&mut self.0, run => run.go_back(run.history.len()));
    }

    /// A second matcher at the same place. Unlike a clone, it shares the history, so its cost does not grow with it.
    pub fn fork(&mut self) -> Self {
        Self(match &mut self.0 {
            Kind::Json(run) => Kind::Json(run.fork()),
            Kind::Rules(run) => Kind::Rules(run.fork()),
        })
    }

    /// How many tokens have been accepted.
    pub fn len(&self) -> usize {
        with_run!(&self.0, run => run.history.len())
    }

    /// Whether no token has been accepted.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the text so far is a whole, valid document.
    #[inline]
    pub fn may_end(&mut self) -> bool {
        with_run!(&mut self.0, run => run.may_end())
    }

    /// Whether an end token has ended the document.
    pub fn has_ended(&self) -> bool {
        with_run!(&self.0, run => run.state.has_ended)
    }

    /// Whether nothing but an end token can follow.
    pub fn must_end(&mut self) -> bool {
        self.may_end()
            && (self.has_ended() || self.tokens_left() == Some(0) || with_run!(&mut self.0, run => run.is_stuck()))
    }

    /// Whether the value can no longer change: only whitespace after JSON and end tokens can follow. Generation can stop here.
    pub fn is_complete(&mut self) -> bool {
        with_run!(&self.0, run => run.recognizer.is_done(&run.state.place)) || self.must_end()
    }

    /// Like [`is_complete`](Self::is_complete), as if there were no budget.
    pub fn is_complete_without_budget(&mut self) -> bool {
        with_run!(&mut self.0, run => run.state.has_ended || run.recognizer.is_done(&run.state.place) || (run.may_end() && run.is_stuck()))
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
        f.debug_struct("Matcher")
            .field("tokens", &self.len())
            .field("left", &self.tokens_left())
            .finish_non_exhaustive()
    }
}
