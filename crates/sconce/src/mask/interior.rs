//! Which tokens a string's language allows inside the quotes. The answer depends on no schema, so all share it.

use super::{
    Tables,
    shapes::{BACKSLASH, Group, SYMBOLS, Shape, Shapes, Symbol, Symbols, UNFINISHED, UNFINISHED_WIDE, WIDE, bit},
    tables::Part,
};
use crate::{
    Span, Token,
    automaton::{Decoded, Partial},
    vocabulary::trie::{Node, NodeId},
};
use foldhash::{HashMap, fast::RandomState};
use quick_cache::{Weighter, sync::Cache};
use sconce_schema::{
    UNBOUNDED,
    string::{CharRange, DEAD, Language, State},
};
use smallvec::SmallVec;
use std::sync::Arc;

/// The default size of a vocabulary's cache of interiors.
const CACHE_BYTES: u64 = 32 << 20;

/// One part's tokens, judged by one state of one language.
#[derive(Debug, Default)]
pub(crate) struct Interior {
    /// The tokens that stay inside: as a whole mask if there are many, and otherwise as a list.
    pub dense: Vec<u32>,
    pub listed: Vec<Token>,
    /// The tokens that close the string where the language does not let it end.
    pub rejected: Vec<Token>,
    /// Where the others stand in the list of tokens: the first of each group that shares its text, in order.
    pub accepted: Vec<u32>,
}

impl Interior {
    #[inline]
    pub(super) fn add_group(&mut self, shapes: &Shapes, group: &Group) {
        match &group.dense {
            Some(dense) => self.add_dense(dense),
            None => self.listed.extend_from_slice(&shapes.tokens[group.tokens.range()]),
        }
    }

    #[inline]
    fn add_dense(&mut self, dense: &[u32]) {
        if self.dense.is_empty() { self.dense = dense.to_vec() } else { super::or(&mut self.dense, dense) }
    }

    /// Adds the tokens of another, or those of them that a mask has.
    pub(super) fn add_among(&mut self, other: &Self, mask: Option<&[u32]>) {
        match mask {
            Some(mask) => self.add_dense(&Vec::from_iter(other.dense.iter().zip(mask).map(|(a, b)| a & b))),
            None => self.add_dense(&other.dense),
        }
        self.listed.extend(other.listed.iter().filter(|&&token| mask.is_none_or(|mask| super::allows(mask, token))));
    }

    /// Leaves the tokens that stay either as a whole mask or as a short list.
    pub(super) fn settle(&mut self, words: usize) {
        if !self.dense.is_empty() || self.listed.len() > words / 8 {
            self.dense.resize(words, 0);
            super::set(&mut self.dense, &std::mem::take(&mut self.listed));
        }
    }

    /// Sets the tokens that stay.
    #[inline]
    pub fn add_to(&self, mask: &mut [u32]) {
        super::or(mask, &self.dense);
        super::set(mask, &self.listed);
    }

    /// Sets them, and no other.
    #[inline]
    pub fn write(&self, mask: &mut [u32]) {
        if self.dense.is_empty() {
            mask.fill(0)
        } else {
            super::copy(mask, &self.dense)
        }
        super::set(mask, &self.listed);
    }

    pub(super) fn bytes(&self) -> u64 {
        192 + 4
            * (self.dense.capacity() + self.listed.capacity() + self.rejected.capacity() + self.accepted.capacity())
                as u64
    }
}

/// All that some tokens' fate depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    String {
        automaton: u64,
        state: State,
        room: (u32, u32),
        part: u32,
        is_plain: bool,
    },
    /// A number shape's id hashed with the text so far, and the place whose digits are judged.
    Digits {
        prefix: u64,
        place: u32,
    },
    /// A hash of some spans of tokens.
    Union(u64),
}

#[derive(Clone)]
struct Bytes;

impl Weighter<Key, Arc<Interior>> for Bytes {
    fn weight(&self, _: &Key, interior: &Arc<Interior>) -> u64 {
        interior.bytes()
    }
}

pub(super) struct Interiors(Cache<Key, Arc<Interior>, Bytes, RandomState>);

impl Interiors {
    pub fn new() -> Self {
        Self(Cache::with(8192, CACHE_BYTES, Bytes, RandomState::default(), Default::default()))
    }
}

/// A state of a language, and the characters that are written.
#[derive(Clone, Copy)]
pub(super) struct Position<'a> {
    pub language: &'a Language,
    pub state: State,
    pub length: u32,
    /// Whether needless escapes are refused.
    pub is_plain: bool,
}

impl Position<'_> {
    /// Whether every token of `part` that stays inside the string is allowed.
    #[inline]
    pub fn takes_all(&self, part: &Part) -> bool {
        self.language.automaton().is_total(self.state)
            && self.language.room_within(self.length, part.reach).1 == UNBOUNDED
            && !(self.is_plain && part.has_escapes)
    }
}

impl Tables {
    pub fn set_cache_bytes(&self, bytes: u64) {
        self.interiors.0.set_capacity(bytes);
    }

    #[inline]
    pub(super) fn shared(&self, key: Key, make: impl FnOnce() -> Interior) -> Arc<Interior> {
        self.interiors.0.get(&key).unwrap_or_else(|| {
            let interior = Arc::new(make());
            self.interiors.0.insert(key, interior.clone());
            interior
        })
    }

    /// For a position that [takes all](Position::takes_all) tokens that stay, only the closing ones are judged.
    pub(super) fn interior(&self, part: &Part, at: Position) -> Arc<Interior> {
        let (automaton, room) = (at.language.automaton(), at.language.room_within(at.length, part.reach));
        let key =
            Key::String { automaton: automaton.id(), state: at.state, room, part: part.id, is_plain: at.is_plain };
        self.shared(key, || self.compose(part, at, room).unwrap_or_else(|| self.explore(part, at, !at.takes_all(part))))
    }

    /// Where the automaton accepts after every character, it and the lengths can be judged apart.
    fn compose(&self, part: &Part, at: Position, (least, most): (u32, u32)) -> Option<Interior> {
        let is_apart = part.id == 0 && least == 0 && most < UNBOUNDED && !at.language.automaton().is_any();
        let (unsized_, sized) = at.language.split().filter(|_| is_apart)?;
        let unsized_ = Position { language: &unsized_, ..at };
        let by_automaton = (!unsized_.takes_all(part)).then(|| self.interior(part, unsized_))?;
        let by_length = self.interior(part, Position { language: &sized, state: 0, ..at });
        let is_short = |&token: &Token| super::allows(&by_length.dense, token);
        let ends_in_time = |text: &u32| by_length.accepted.binary_search(text).is_ok();
        (!by_length.dense.is_empty()).then(|| Interior {
            dense: by_automaton.dense.iter().zip(&by_length.dense).map(|(a, b)| a & b).collect(),
            listed: by_automaton.listed.iter().copied().filter(is_short).collect(),
            rejected: [&by_automaton.rejected[..], &by_length.rejected].concat(),
            accepted: by_automaton.accepted.iter().copied().filter(ends_in_time).collect(),
        })
    }

    pub(super) fn explore(&self, part: &Part, at: Position, with_stays: bool) -> Interior {
        let room = at.language.room_within(at.length, part.reach);
        let (rows, ids, found, run) = Default::default();
        let mut explorer = Explorer { tables: self, at, is_sized: room != (0, UNBOUNDED), rows, ids, found, run };
        let start = explorer.intern(&[at.state]);
        match part.id {
            _ if !with_stays => {}
            0 => explorer.shapes(0, start, at.length),
            _ => explorer.stays(part.stays, Partial::default(), start, at.length),
        }
        explorer.closes(part.closes, Partial::default(), start, at.length);
        let mut found = explorer.found;
        found.listed.extend_from_slice(self.tokens(explorer.run));
        if part.id == 0 {
            found.settle(self.words);
        }
        found
    }
}

const UNKNOWN: u32 = DEAD - 1;
/// The characters of a symbol lead to different states.
const SPLIT: u32 = DEAD - 2;

/// A set of the automaton's states, and where each symbol leads from it.
struct Row {
    states: SmallVec<[State; 2]>,
    next: [u32; SYMBOLS],
    /// The symbols that are known to lead back to it.
    loops: Symbols,
    /// How many characters it is sure to survive, lengths aside.
    survives: u32,
}

/// Walks tries under an automaton, which it makes deterministic as it goes.
struct Explorer<'a> {
    tables: &'a Tables,
    at: Position<'a>,
    is_sized: bool,
    rows: Vec<Row>,
    ids: HashMap<SmallVec<[State; 2]>, u32>,
    found: Interior,
    /// Allowed tokens that are not yet in `found`.
    run: Span,
}

impl Explorer<'_> {
    fn intern(&mut self, states: &[State]) -> u32 {
        if states.is_empty() {
            return DEAD;
        }
        self.ids.get(states).copied().unwrap_or_else(|| {
            let survives = states.iter().map(|&state| self.at.language.automaton().survives(state)).max().unwrap_or(0);
            self.rows.push(Row { states: states.into(), next: [UNKNOWN; SYMBOLS], loops: 0, survives });
            self.ids.insert(states.into(), self.rows.len() as u32 - 1);
            self.rows.len() as u32 - 1
        })
    }

    #[inline(never)]
    fn step_anew(&mut self, row: u32, code: u32) -> u32 {
        let automaton = self.at.language.automaton();
        if let [state] = self.rows[row as usize].states[..] {
            let targets = automaton.step(state, code);
            return if targets == [state] { row } else { self.intern(targets) };
        }
        let mut states: Vec<_> =
            self.rows[row as usize].states.iter().flat_map(|&state| automaton.step(state, code)).copied().collect();
        states.sort_unstable();
        states.dedup();
        self.intern(&states)
    }

    #[inline]
    fn step(&mut self, row: u32, code: u32) -> u32 {
        if code < 128 { self.symbol(row, code as Symbol) } else { self.step_anew(row, code) }
    }

    #[inline(always)]
    fn symbol(&mut self, row: u32, symbol: Symbol) -> u32 {
        if self.rows[row as usize].next[usize::from(symbol)] == UNKNOWN {
            self.rows[row as usize].next[usize::from(symbol)] = self.symbol_anew(row, symbol);
        }
        self.rows[row as usize].next[usize::from(symbol)]
    }

    #[inline(never)]
    fn symbol_anew(&mut self, row: u32, symbol: Symbol) -> u32 {
        match symbol {
            0..128 => return self.step_anew(row, symbol.into()),
            UNFINISHED_WIDE => return self.symbol(row, WIDE),
            UNFINISHED | BACKSLASH => return SPLIT,
            _ => {}
        }
        let (automaton, ranges) = (self.at.language.automaton(), self.tables.shapes.class(symbol));
        let is_uniform = |&state: &State| {
            let first = automaton.step(state, ranges[0].0);
            ranges.iter().flat_map(|&range| automaton.steps(state, range)).all(|run| run.1 == first)
        };
        if self.rows[row as usize].states.iter().all(is_uniform) { self.step_anew(row, ranges[0].0) } else { SPLIT }
    }

    #[inline]
    fn is_viable(&self, row: u32, length: u32) -> bool {
        row != DEAD
            && (!self.is_sized
                || self.rows[row as usize].states.iter().any(|&state| self.at.language.is_viable(state, length)))
    }

    fn admits(&self, row: u32, length: u32, range: CharRange) -> bool {
        self.rows[row as usize].states.iter().any(|&state| self.at.language.admits(state, length, range))
    }

    #[inline]
    fn allow(&mut self, tokens: Span) {
        // A walk meets most tokens in the order of the list, so they are copied in long runs.
        if tokens.start != self.run.end {
            self.found.listed.extend_from_slice(self.tables.tokens(self.run));
            self.run.start = tokens.start;
        }
        self.run.end = tokens.end;
    }

    fn allow_group(&mut self, group: &Group) {
        self.found.add_group(&self.tables.shapes, group);
    }

    /// Whether any `depth` characters leave the string viable.
    #[inline]
    fn takes_any(&self, row: u32, length: u32, depth: u32) -> bool {
        let (survives, room) = (self.rows[row as usize].survives, || self.at.language.room_within(length, depth));
        survives >= depth
            && (!self.is_sized || room() == (0, UNBOUNDED) || (survives == UNBOUNDED && room().1 == UNBOUNDED))
    }

    /// Whether `row` stays where it is on all that lies below `shape`.
    fn loops_below(&mut self, shape: &Shape, row: u32, length: u32) -> bool {
        let mut unknown = shape.below & !self.rows[row as usize].loops;
        while unknown != 0 {
            let symbol = b' ' + (127 - unknown.leading_zeros() as u8);
            if self.symbol(row, symbol) != row {
                return false;
            }
            self.rows[row as usize].loops |= bit(symbol);
            unknown &= !bit(symbol);
        }
        self.is_viable(row, length + shape.depth)
    }

    fn shapes(&mut self, id: usize, row: u32, length: u32) {
        let (shapes, shape) = (&self.tables.shapes, &self.tables.shapes.nodes[id]);
        if self.loops_below(shape, row, length) {
            return self.allow_group(&shape.all);
        }
        self.allow_group(&shape.own);
        for (id, child) in shape.children.range().map(|id| (id, &shapes.nodes[id])) {
            if child.symbol != BACKSLASH
                && child.below & bit(BACKSLASH) == 0
                && self.takes_any(row, length, child.depth + 1)
            {
                self.allow_group(&child.all);
                continue;
            }
            match self.symbol(row, child.symbol) {
                SPLIT => {
                    for member in &shapes.members[child.members.range()] {
                        match child.symbol {
                            BACKSLASH => self.stay_on(b'\\', member.node, Partial::default(), row, length),
                            UNFINISHED | UNFINISHED_WIDE if self.admits(row, length, member.chars) => {
                                self.allow(self.tables.forest.node(member.node).own());
                            }
                            UNFINISHED | UNFINISHED_WIDE => {}
                            _ => {
                                let next = self.step(row, member.chars.0);
                                if self.is_viable(next, length + 1) {
                                    self.stays(member.node, Partial::default(), next, length + 1);
                                }
                            }
                        }
                    }
                }
                next if self.is_viable(next, length + 1) => self.shapes(id, next, length + 1),
                _ => {}
            }
        }
    }

    /// The position after `byte`, if the string can go on so.
    #[inline(always)]
    fn after(&mut self, byte: u8, partial: Partial, row: u32, length: u32) -> Option<(Partial, u32, u32)> {
        let (escapes, is_plain) = (&self.tables.escapes, self.at.is_plain);
        match partial.feed(byte) {
            Decoded::Char(c, spelling) if escapes.permits(c, spelling, is_plain) => {
                let next = self.step(row, c as u32);
                self.is_viable(next, length + 1).then_some((Partial::default(), next, length + 1))
            }
            Decoded::More(partial) => escapes
                .ranges(partial, is_plain)
                .iter()
                .any(|&range| self.admits(row, length, range))
                .then_some((partial, row, length)),
            _ => None,
        }
    }

    #[inline]
    fn stay_on(&mut self, byte: u8, child: NodeId, partial: Partial, row: u32, length: u32) {
        if let Some((partial, row, length)) = self.after(byte, partial, row, length) {
            self.stays(child, partial, row, length);
        }
    }

    fn stays(&mut self, node: NodeId, partial: Partial, row: u32, length: u32) {
        let forest = &self.tables.forest;
        let &Node { plain_depth, tokens, .. } = forest.node(node);
        if plain_depth.is_some_and(|depth| partial.is_none() && self.takes_any(row, length, depth.into())) {
            return self.allow(tokens);
        }
        self.allow(forest.node(node).own());
        forest.children(node).for_each(|(byte, child)| self.stay_on(byte, child, partial, row, length));
    }

    fn closes(&mut self, node: NodeId, partial: Partial, row: u32, length: u32) {
        let (tables, language) = (self.tables, self.at.language);
        let own = tables.forest.node(node).own();
        if !self.rows[row as usize].states.iter().any(|&state| language.accepts(state, length)) {
            self.found.rejected.extend_from_slice(tables.tokens(own));
        } else if !own.is_empty() {
            self.found.accepted.push(own.start);
        }
        for (byte, child) in tables.forest.children(node) {
            match self.after(byte, partial, row, length) {
                Some((partial, row, length)) => self.closes(child, partial, row, length),
                None => self.found.rejected.extend_from_slice(tables.tokens(tables.forest.node(child).tokens)),
            }
        }
    }
}
