//! Which tokens a string's language allows inside the quotes. The answer depends on no schema, so all share it.

use super::{
    Tables,
    shapes::{BACKSLASH, SYMBOLS, Symbol, UNFINISHED, UNFINISHED_WIDE, WIDE},
    tables::Part,
};
use crate::{
    Span, Token,
    automaton::{Decoded, Partial},
    vocabulary::trie::NodeId,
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
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    automaton: u64,
    state: State,
    room: (u32, u32),
    part: u32,
    is_plain: bool,
}

#[derive(Clone)]
struct Bytes;

impl Weighter<Key, Arc<Interior>> for Bytes {
    fn weight(&self, _: &Key, interior: &Arc<Interior>) -> u64 {
        192 + 4 * (interior.dense.capacity() + interior.listed.capacity() + interior.rejected.capacity()) as u64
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

impl Tables {
    pub fn set_cache_bytes(&self, bytes: u64) {
        self.interiors.0.set_capacity(bytes);
    }

    pub(super) fn interior(&self, part: &Part, at: Position) -> Arc<Interior> {
        let (automaton, room) = (at.language.automaton(), at.language.room_within(at.length, part.reach));
        let key = Key { automaton: automaton.id(), state: at.state, room, part: part.id, is_plain: at.is_plain };
        self.interiors.0.get(&key).unwrap_or_else(|| {
            let interior = Arc::new(self.compose(part, at, room).unwrap_or_else(|| self.explore(part, at)));
            self.interiors.0.insert(key, interior.clone());
            interior
        })
    }

    /// Where the automaton accepts after every character, it and the lengths can be judged apart.
    fn compose(&self, part: &Part, at: Position, (least, most): (u32, u32)) -> Option<Interior> {
        let is_apart = part.id == 0 && least == 0 && most < UNBOUNDED && !at.language.automaton().is_any();
        let (unsized_, sized) = at.language.split().filter(|_| is_apart)?;
        let by_automaton = self.interior(part, Position { language: &unsized_, ..at });
        let by_length = self.interior(part, Position { language: &sized, state: 0, ..at });
        let is_short = |&token: &Token| super::allows(&by_length.dense, token) || by_length.listed.contains(&token);
        (by_automaton.dense.is_empty() || !by_length.dense.is_empty()).then(|| Interior {
            dense: by_automaton.dense.iter().zip(&by_length.dense).map(|(a, b)| a & b).collect(),
            listed: by_automaton.listed.iter().copied().filter(is_short).collect(),
            rejected: [&by_automaton.rejected[..], &by_length.rejected].concat(),
        })
    }

    pub(super) fn explore(&self, part: &Part, at: Position) -> Interior {
        let is_sized = at.language.room_within(at.length, part.reach) != (0, UNBOUNDED);
        let mut explorer = Explorer {
            tables: self,
            at,
            is_sized,
            rows: Vec::new(),
            ids: HashMap::default(),
            found: Interior::default(),
        };
        let start = explorer.intern(&[at.state]);
        if part.id == 0 {
            explorer.shapes(0, start, at.length);
        } else {
            explorer.stays(part.stays, Partial::default(), start, at.length);
        }
        explorer.closes(part.closes, Partial::default(), start, at.length);
        let mut found = explorer.found;
        if part.id == 0 && (!found.dense.is_empty() || found.listed.len() > self.words / 8) {
            found.dense.resize(self.words, 0);
            super::set(&mut found.dense, &std::mem::take(&mut found.listed));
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
}

/// Walks tries under an automaton, which it makes deterministic as it goes.
struct Explorer<'a> {
    tables: &'a Tables,
    at: Position<'a>,
    is_sized: bool,
    rows: Vec<Row>,
    ids: HashMap<SmallVec<[State; 2]>, u32>,
    found: Interior,
}

impl Explorer<'_> {
    fn intern(&mut self, states: &[State]) -> u32 {
        if states.is_empty() {
            return DEAD;
        }
        self.ids.get(states).copied().unwrap_or_else(|| {
            self.rows.push(Row { states: states.into(), next: [UNKNOWN; SYMBOLS] });
            self.ids.insert(states.into(), self.rows.len() as u32 - 1);
            self.rows.len() as u32 - 1
        })
    }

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

    #[inline]
    fn symbol(&mut self, row: u32, symbol: Symbol) -> u32 {
        if self.rows[row as usize].next[usize::from(symbol)] == UNKNOWN {
            self.rows[row as usize].next[usize::from(symbol)] = self.symbol_anew(row, symbol);
        }
        self.rows[row as usize].next[usize::from(symbol)]
    }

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
        self.found.listed.extend_from_slice(self.tables.tokens(tokens));
    }

    fn shapes(&mut self, id: usize, row: u32, length: u32) {
        let shapes = &self.tables.shapes;
        match &shapes.nodes[id].dense {
            Some(dense) if self.found.dense.is_empty() => self.found.dense = dense.to_vec(),
            Some(dense) => super::or(&mut self.found.dense, dense),
            None => self.allow(shapes.nodes[id].own),
        }
        for (id, child) in shapes.nodes[id].children.range().map(|id| (id, &shapes.nodes[id])) {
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
    #[inline]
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
        self.allow(forest.node(node).own());
        forest.children(node).for_each(|(byte, child)| self.stay_on(byte, child, partial, row, length));
    }

    fn closes(&mut self, node: NodeId, partial: Partial, row: u32, length: u32) {
        let (tables, language) = (self.tables, self.at.language);
        if !self.rows[row as usize].states.iter().any(|&state| language.accepts(state, length)) {
            self.found.rejected.extend_from_slice(tables.tokens(tables.forest.node(node).own()));
        }
        for (byte, child) in tables.forest.children(node) {
            match self.after(byte, partial, row, length) {
                Some((partial, row, length)) => self.closes(child, partial, row, length),
                None => self.found.rejected.extend_from_slice(tables.tokens(tables.forest.node(child).tokens)),
            }
        }
    }
}
