//! Works out a mask by following the automaton into the vocabulary's tables. Each step of it judges a group of tokens.

use super::{
    Allowance, Op, Tables,
    allowance::Covered,
    interior::{Interior, Key, Position},
    tables::{LONG_SPACE, Part},
};
use crate::{
    ByteSet, Span,
    automaton::{Cursor, Leaf, MAX_GAP, Machine, Phase, Track},
    vocabulary::trie::NodeId,
};
use smallvec::SmallVec;
use std::sync::Arc;

/// Fewer digit tokens than this are quicker to judge than to look up.
const MANY: usize = 16;

/// Up to this many tokens, a completion is quick to find.
const SHORT_COMPLETION: usize = 32;

const DIGITS: ByteSet = ByteSet::of(b"0123456789");

/// Which tokens of a string's trie the automaton is asked about.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    All,
    /// Those that follow a list or a seen string. No other is allowed.
    Tracked,
    /// The same, where the others have been judged in bulk, and these with them.
    Corrections,
}

pub(crate) struct Walk<'w, 'a> {
    pub(super) machine: &'w mut Machine<'a>,
    tables: &'w Tables,
    pub(super) budget: Option<&'w dyn Allowance>,
    /// Whether the walk has gone past a string whose text it does not know, and that may be met again.
    pub(super) has_stand_in: bool,
    /// Whether the walk is working out an entry of the shared cache.
    is_in_shared: bool,
    ops: &'w mut Vec<Op>,
}

impl<'w, 'a> Walk<'w, 'a> {
    /// Appends the recipe for the ordinary tokens that may follow `cursor`.
    pub fn run(
        machine: &'w mut Machine<'a>,
        tables: &'w Tables,
        cursor: &Cursor,
        budget: Option<&'w dyn Allowance>,
        ops: &'w mut Vec<Op>,
    ) {
        let height = machine.stack.height();
        let mut walk = Self { machine, tables, budget, has_stand_in: false, is_in_shared: false, ops };
        match cursor.phase {
            Phase::Key | Phase::String if cursor.scalar.partial.is_none() => walk.string(&tables.parts[0], cursor),
            Phase::Key | Phase::String => walk.bytes(tables.root, cursor),
            Phase::Number(_) | Phase::Word(..) => walk.outside(tables.within, cursor),
            _ => walk.outside(tables.between, cursor),
        }
        if cursor.gap > 0 {
            let (start, longer) = &tables.spaced;
            walk.clear(Span { start: *start, end: start + longer[usize::from(MAX_GAP - cursor.gap)] });
        }
        walk.machine.stack.cut(height);
        super::recipe::rebase(walk.ops, tables);
    }

    #[inline]
    fn set(&mut self, tokens: Span) {
        match self.ops.last_mut() {
            _ if tokens.is_empty() => {}
            Some(Op::Set(last)) if last.end == tokens.start => last.end = tokens.end,
            _ => self.ops.push(Op::Set(tokens)),
        }
    }

    #[inline]
    fn clear(&mut self, tokens: Span) {
        self.ops.extend((!tokens.is_empty()).then_some(Op::Clear(tokens)));
    }

    /// Allows tokens that all lead to `cursor`.
    #[inline]
    fn allow(&mut self, tokens: Span, cursor: &Cursor) -> bool {
        let fits = tokens.is_empty() || self.fits(cursor, 0);
        if fits {
            self.set(tokens);
        }
        fits
    }

    fn outside(&mut self, id: u32, cursor: &Cursor) {
        let (tables, place) = (self.tables, &self.tables.outside[id as usize]);
        self.allow(place.own, cursor);
        if place.edges.is_empty() {
            return;
        }
        let mut bytes = self.machine.candidates(cursor);
        if let Some((count, tokens)) = place.digits.filter(|_| bytes.contains(b'0')) {
            self.digits(id, cursor, count.into(), tokens);
            bytes.0[0] &= !DIGITS.0[0];
        }
        self.follow(&tables.edges[place.edges.range()], cursor, &bytes);
    }

    #[inline]
    fn follow(&mut self, edges: &[(u8, u32)], cursor: &Cursor, bytes: &ByteSet) {
        for &(byte, target) in edges.iter().filter(|edge| bytes.contains(edge.0)) {
            let mut next = *cursor;
            if (byte == LONG_SPACE && self.machine.grammar.is_tidy) || !self.machine.step(&mut next, byte) {
                continue;
            }
            if byte == b'"' {
                self.string(&self.tables.parts[target as usize], &next);
            } else {
                self.outside(target, &next);
            }
        }
    }

    /// Judges the `tokens` that go on from a place with up to `count` digits and nothing else.
    fn digits(&mut self, place: u32, cursor: &Cursor, count: usize, tokens: Span) {
        let (tables, mut number) = (self.tables, *cursor);
        let edges = &tables.edges[tables.outside[place as usize].edges.range()];
        if !self.machine.enter_number(&mut number) {
            return;
        }
        let is_covered = self.budget.is_some() && self.covers_digits(&number);
        match self.budget {
            // No digits can use up the budget.
            Some(budget) if is_covered => {
                self.budget = None;
                self.digits(place, &number, count, tokens);
                return self.budget = Some(budget);
            }
            // While completions are long, finding one for each token is too slow. One digit at a time writes any number.
            Some(budget) if budget.tokens() > SHORT_COMPLETION && number.scalar.leaves.len() == 1 => {
                for &(byte, target) in edges.iter().filter(|edge| DIGITS.contains(edge.0)) {
                    self.machine
                        .after(&number, byte)
                        .map(|next| self.allow(tables.outside[target as usize].own, &next));
                }
                return;
            }
            None if self.machine.takes_any_digits(&number, count) => return self.set(tokens),
            _ => {}
        }
        let is_worth_sharing = tokens.len() > MANY && self.budget.is_none() && !self.is_in_shared;
        let Some(prefix) = is_worth_sharing.then(|| self.machine.number_prefix(&number)).flatten() else {
            return self.follow(edges, &number, &DIGITS);
        };
        let shared = tables.shared(Key::Digits { prefix, place }, || {
            let mut ops = Vec::new();
            Walk { machine: self.machine, ops: &mut ops, is_in_shared: true, budget: None, ..*self }
                .follow(edges, &number, &DIGITS);
            Interior {
                listed: ops.iter().filter_map(Op::as_set).flat_map(|span| tables.tokens(span)).copied().collect(),
                ..Interior::default()
            }
        });
        self.ops.push(Op::Stay(shared));
    }

    /// The distinct positions of the regular leaves.
    #[inline]
    fn positions(&self, cursor: &Cursor) -> SmallVec<[Position<'a>; 2]> {
        let mut positions = SmallVec::<[Position; 2]>::new();
        for leaf in self.machine.stack.leaves.slice(cursor.scalar.leaves) {
            if let Some((language, state)) = self.machine.language(cursor, leaf)
                && !positions.iter().any(|known| known.state == state && known.language == language)
            {
                positions.push(Position {
                    language,
                    state,
                    length: cursor.scalar.chars,
                    is_plain: self.machine.is_plain(cursor, leaf),
                });
            }
        }
        positions
    }

    /// The cursor with only the leaves that are at these positions.
    pub(super) fn only_at(&mut self, cursor: &Cursor, positions: &[Position]) -> Cursor {
        let is_among = |own| positions.iter().any(|at| own == (at.language, at.state));
        let is_there = |leaf: &Leaf| self.machine.language(cursor, leaf).is_some_and(is_among);
        let leaves: SmallVec<[Leaf; 4]> =
            self.machine.stack.leaves.slice(cursor.scalar.leaves).iter().copied().filter(is_there).collect();
        let mut only = *cursor;
        only.scalar.leaves = self.machine.stack.leaves.extend(&leaves);
        only
    }

    fn string(&mut self, part: &Part, cursor: &Cursor) {
        let (tables, positions) = (self.tables, self.positions(cursor));
        if positions.is_empty() {
            self.stays(part.stays, cursor, Scope::Tracked);
            return self.closes(part.closes, cursor, Scope::Tracked);
        }
        let covered = self.budget.map_or(Covered::All, |_| self.covered(cursor, &positions));
        let (mut has_plenty, mut has_all) = (false, false);
        let mut interiors = SmallVec::<[Option<Arc<Interior>>; 2]>::new();
        for &at in &positions {
            let (automaton, takes_all) = (at.language.automaton(), at.takes_all(part));
            let is_free = takes_all && automaton.is_any() && at.language.room(at.length).0 == 0;
            let interior = (!is_free).then(|| tables.interior(part, at));
            match &interior {
                _ if covered == Covered::None || has_all => {}
                Some(interior) if !takes_all => self.ops.push(Op::Stay(interior.clone())),
                _ if part.id == 0 => self.ops.push(Op::Free),
                _ => self.set(tables.forest.node(part.stays).tokens),
            }
            has_plenty |= automaton.is_total(at.state) && at.language.is_endless(at.state);
            has_all |= takes_all;
            interiors.push(interior);
        }
        if covered == Covered::Whole {
            self.clear(part.unfinished);
        }
        let is_tracked = self.machine.is_tracked(cursor);
        // Where the budget does not cover them all, the tokens of a narrow language are worth judging one by one.
        let is_narrow = |(interior, at): (&Option<Arc<Interior>>, &Position)| {
            !at.takes_all(part) && interior.as_ref().is_some_and(|interior| interior.dense.is_empty())
        };
        if covered == Covered::None && !cursor.scalar.is_kept && interiors.iter().zip(&positions).all(is_narrow) {
            self.stays(part.stays, cursor, Scope::All);
        } else if (is_tracked && !has_plenty) || self.budget.is_some() {
            self.stays(part.stays, cursor, Scope::Corrections);
        }
        if tables.forest.node(part.closes).tokens.is_empty() {
            return;
        }
        match (&positions[..], &interiors[..]) {
            ([at], [interior]) if self.is_blind(cursor, at) => {
                self.closes_in_bulk(part, cursor, *cursor, interior.as_slice())
            }
            _ => {
                let whole = |(&at, known): (&Position<'a>, &Option<_>)| {
                    (at, known.clone().unwrap_or_else(|| tables.interior(part, at)))
                };
                self.closes_by_text(part, cursor, &Vec::from_iter(positions.iter().zip(&interiors).map(whole)))
            }
        }
        if is_tracked {
            self.closes(part.closes, cursor, Scope::Corrections);
        }
    }

    /// Whether what follows the quote does not depend on the text before it. It does if that text can be met again, and
    /// could use up what the language has.
    #[inline]
    fn is_blind(&self, cursor: &Cursor, at: &Position) -> bool {
        !cursor.scalar.is_kept || at.language.is_inexhaustible(self.tables.later_reach)
    }

    /// The widest languages judge the texts that they agree on in bulk. Each other text is judged once, by all.
    fn closes_by_text(&mut self, part: &Part, cursor: &Cursor, all: &[(Position, Arc<Interior>)]) {
        // A budget must also know which other languages accept the text.
        let is_blind = |at| self.budget.is_none() && self.is_blind(cursor, at);
        let most = all.iter().filter(|own| is_blind(&own.0)).map(|own| own.1.accepted.len()).max().unwrap_or(0);
        // One that refuses many texts would take them all out of the bulk, so it counts as narrow.
        let (wide, narrow): (Vec<_>, Vec<_>) =
            all.iter().partition(|own| is_blind(&own.0) && 8 * own.1.accepted.len() > 7 * most);
        let (wide_positions, wide): (Vec<_>, Vec<_>) = wide.into_iter().cloned().unzip();
        if !wide.is_empty() {
            let closing = self.only_at(cursor, &wide_positions);
            self.closes_in_bulk(part, cursor, closing, &wide);
        }
        let mut votes: Vec<_> = wide.iter().filter(|_| wide.len() > 1).flat_map(|own| &own.accepted).collect();
        votes.sort();
        let disputed = votes.chunk_by(|a, b| a == b).filter(|alike| alike.len() < wide.len()).map(|alike| alike[0]);
        let mut texts: Vec<_> = disputed.chain(narrow.iter().flat_map(|own| &own.1.accepted)).copied().collect();
        texts.sort();
        texts.dedup();
        self.closes_among(part.closes, cursor, &texts);
    }

    /// Judges the closing tokens whose text all of `interiors` accept. `closing` has only their leaves.
    fn closes_in_bulk(&mut self, part: &Part, cursor: &Cursor, mut closing: Cursor, interiors: &[Arc<Interior>]) {
        let before = self.has_stand_in;
        if interiors.iter().all(|own| !own.accepted.is_empty()) && self.machine.end_unknown_string(&mut closing) {
            self.has_stand_in |= cursor.scalar.is_kept;
            self.outside(part.any_tail, &closing);
            self.has_stand_in = before;
            self.ops.extend(interiors.iter().filter(|own| !own.rejected.is_empty()).cloned().map(Op::Reject));
        }
        self.closes(part.pairs, cursor, Scope::All);
    }

    /// Judges the closing tokens whose text is among those that a language has `accepted`.
    fn closes_among(&mut self, node: NodeId, cursor: &Cursor, mut accepted: &[u32]) {
        let (forest, own) = (&self.tables.forest, self.tables.forest.node(node).own());
        if !own.is_empty() && accepted.first() == Some(&own.start) {
            self.close(node, cursor);
            accepted = &accepted[1..];
        }
        for (byte, child) in forest.children(node) {
            let Some(&first) = accepted.first() else { break };
            let end = forest.node(child).tokens.end;
            if first < end {
                let (below, later) = accepted.split_at(accepted.partition_point(|&start| start < end));
                self.machine.after(cursor, byte).into_iter().for_each(|next| self.closes_among(child, &next, below));
                accepted = later;
            }
        }
    }

    #[inline]
    fn close(&mut self, node: NodeId, cursor: &Cursor) {
        let mut next = *cursor;
        if self.machine.step(&mut next, b'"') {
            self.outside(self.tables.tail_of(node), &next);
        }
    }

    /// Calls `visit` for the children of `node` that are in scope and inside the string.
    #[inline]
    fn descend(
        &mut self,
        node: NodeId,
        cursor: &Cursor,
        scope: Scope,
        visit: impl Fn(&mut Self, NodeId, &Cursor, Scope),
    ) {
        let forest = &self.tables.forest;
        if forest.is_leaf(node) || (scope == Scope::Corrections && !self.machine.is_tracked(cursor)) {
            return;
        }
        let bytes =
            if scope == Scope::All { self.machine.candidates(cursor) } else { self.machine.tracked_bytes(cursor) };
        forest.children_among(node, bytes, |byte, child| {
            if byte == b'"' && cursor.scalar.partial.is_none() {
                return;
            }
            let mut next = *cursor;
            if self.machine.step(&mut next, byte) {
                visit(self, child, &next, scope);
            } else if scope == Scope::Corrections {
                self.clear(forest.node(child).tokens);
            }
        });
    }

    fn stays(&mut self, node: NodeId, cursor: &Cursor, scope: Scope) {
        let own = self.tables.forest.node(node).own();
        if !self.allow(own, cursor) {
            self.clear(own);
        }
        self.descend(node, cursor, scope, Self::stays);
    }

    fn closes(&mut self, node: NodeId, cursor: &Cursor, scope: Scope) {
        let own = self.tables.forest.node(node).own();
        if !own.is_empty() && (scope == Scope::All || self.machine.is_known(cursor)) {
            if scope == Scope::Corrections {
                self.clear(own);
            }
            self.close(node, cursor);
        }
        self.descend(node, cursor, scope, Self::closes);
    }

    /// Inside a character few first bytes fit, so the plain trie of all tokens serves.
    fn bytes(&mut self, id: NodeId, cursor: &Cursor) {
        let (forest, node) = (&self.tables.forest, self.tables.forest.node(id));
        let fits = self.allow(node.own(), cursor);
        if let Some(depth) = node
            .plain_depth
            .filter(|_| matches!(cursor.phase, Phase::Key | Phase::String) && cursor.scalar.partial.is_none())
        {
            let is_tracked = self.machine.is_tracked(cursor);
            let takes_all = |leaf| {
                self.machine.language(cursor, leaf).is_some_and(|(language, state)| {
                    let has_room = language.automaton().is_any()
                        && language.room(cursor.scalar.chars).1 >= depth.into()
                        && !is_tracked;
                    has_room || (language.automaton().is_total(state) && language.is_endless(state))
                })
            };
            let leaves = self.machine.stack.leaves.slice(cursor.scalar.leaves);
            if leaves.iter().filter(|leaf| matches!(leaf.track, Track::Regular(_))).any(takes_all) {
                let spare = if cursor.scalar.is_free && !cursor.scalar.is_kept {
                    0
                } else {
                    self.budget.map_or(0, |_| self.machine.grammar.schema.reserve(cursor.frame.depth as usize + 1))
                };
                if fits && self.fits(cursor, spare) {
                    self.set(Span { start: node.own().end, end: node.tokens.end });
                }
                return;
            }
        }
        forest.children_among(id, self.machine.candidates(cursor), |byte, child| {
            if let Some(next) = self.machine.after(cursor, byte) {
                self.bytes(child, &next);
            }
        });
    }
}
