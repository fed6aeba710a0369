//! What a walk may allow under a token budget.
//!
//! A group of tokens that all lead to one state is judged by that state's completion. A group that leads to many is
//! judged by a stand-in with the same threads alive, plus bytes that are enough to get from any member to the stand-in.

use super::{Walk, interior::Position};
use crate::automaton::{Cursor, Machine, Phase};

/// Tokens to spare where a member's completion may need another new key or item than the stand-in's.
const MARGIN: u64 = 8;

/// The most bytes that finish a character.
const UNFINISHED_BYTES: u64 = 11;

/// Says whether a document can be closed from a state, with some tokens to spare.
pub(crate) trait Allowance {
    fn covers(&self, machine: &mut Machine, cursor: &Cursor, spare: u64) -> bool;

    /// How many tokens a completion may take.
    fn tokens(&self) -> usize;
}

/// Which of the tokens that stay inside a string the budget is sure to cover.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Covered {
    None,
    /// Those that end on a whole character.
    Whole,
    All,
}

impl Walk<'_, '_> {
    #[inline]
    pub(super) fn fits(&mut self, cursor: &Cursor, spare: u64) -> bool {
        self.budget.is_none_or(|budget| {
            let may_collide =
                self.machine.grammar.schema.needs_fresh() || matches!(cursor.phase, Phase::NextKey | Phase::Key);
            budget.covers(self.machine, cursor, spare + if self.has_stand_in && may_collide { MARGIN } else { 0 })
        })
    }

    /// Whether the budget covers any further digits. With several shapes alive, digits could choose among them.
    pub(super) fn covers_digits(&mut self, cursor: &Cursor) -> bool {
        let &[leaf] = self.machine.stack.leaves.slice(cursor.scalar.leaves) else { return false };
        let is_same = !cursor.scalar.is_kept && matches!(cursor.phase, Phase::Number(section) if section.is_complete());
        let rest = if is_same { 0 } else { self.machine.number(&leaf).longest_completion() };
        self.fits(cursor, rest + if cursor.frame.is_watched { MARGIN } else { 0 })
    }

    pub(super) fn covered(&mut self, cursor: &Cursor, positions: &[Position]) -> Covered {
        let is_alone = positions.len() == 1;
        let is_exact = is_alone && !(cursor.scalar.is_kept && self.machine.grammar.schema.needs_fresh());
        let rest = positions.iter().map(|at| at.language.size_from(at.state, at.length)).max().unwrap_or(0);
        let is_same = is_alone
            && rest == 0
            && !cursor.scalar.is_kept
            && !self.machine.is_tracked(cursor)
            && positions[0].language.automaton().is_any();
        let spare = self.machine.grammar.bytes(rest) + if is_exact { 1 } else { 1 + MARGIN };
        // The text may end up satisfying every language, or only one.
        let alone = positions.iter().filter(|_| !is_alone).map(Some);
        let each = [None].into_iter().chain(alone).map(|at| {
            let mut closed = at.map_or(*cursor, |at| self.only_at(cursor, std::slice::from_ref(at)));
            if !self.machine.end_unknown_string(&mut closed)
                || !if is_same { self.fits(cursor, 0) } else { self.fits(&closed, spare) }
            {
                Covered::None
            } else if self.fits(&closed, spare + UNFINISHED_BYTES) {
                Covered::All
            } else {
                Covered::Whole
            }
        });
        each.min().unwrap_or(Covered::None)
    }
}
