//! Follows a JSON value through its schema's automaton, and prices the ways to close it.

use super::Recognizer;
use crate::{
    ByteSet, Token, Vocabulary,
    automaton::{Cursor, Endings, Height, Machine, Phase, Room, Stack},
    constraint::Json,
    mask::{self, Allowance, Op, Walk},
    vocabulary::Shortest,
};
use quick_cache::sync::Cache;
use std::{
    cell::{Cell, RefCell},
    sync::{Arc, OnceLock},
};

/// How many states' costs a constraint remembers.
const CACHED_COSTS: usize = 1 << 14;

/// What a constraint has learnt about the states that it met under a tight budget, by their signature.
#[derive(Default)]
pub(crate) struct Costs(OnceLock<Caches>);

struct Caches {
    /// The number of tokens in the state's completion.
    completions: Cache<u64, u32>,
    /// With this many tokens left after the next one, the budget takes nothing from the state's mask.
    peaks: Cache<u64, u64>,
}

impl Costs {
    fn caches(&self) -> &Caches {
        self.0.get_or_init(|| Caches { completions: Cache::new(CACHED_COSTS), peaks: Cache::new(CACHED_COSTS) })
    }
}

struct Purse<'a> {
    compiled: &'a Json,
    /// The tokens that a completion may take.
    tokens: usize,
    /// The most that has been asked of it.
    peak: Cell<u64>,
    endings: RefCell<Endings>,
    /// It holds the last completion.
    shortest: RefCell<Shortest>,
}

impl<'a> Purse<'a> {
    fn new(compiled: &'a Json, tokens: usize) -> Self {
        Self { compiled, tokens, peak: Cell::new(0), endings: RefCell::default(), shortest: RefCell::default() }
    }

    /// Counts the tokens of the state's completion, unless it is longer than the tokens could be.
    fn complete(&self, machine: &mut Machine, cursor: &Cursor) -> Option<u32> {
        let vocabulary = &self.compiled.vocabulary;
        let (tables, times) = (vocabulary.tables(), |each| self.tokens.saturating_mul(each));
        let room = Room { bytes: times(tables.longest_token), commas: times(tables.most_commas) };
        let text = machine.completion(cursor, room, &mut self.endings.borrow_mut())?;
        self.shortest.borrow_mut().count(vocabulary, &text)
    }

    fn cost(&self, machine: &mut Machine, cursor: &Cursor) -> Option<u32> {
        let (known, reach) = (&self.compiled.caches.1.caches().completions, self.compiled.vocabulary.tables().reach());
        let signature = machine.signature(cursor, reach);
        known.get(&signature).or_else(|| {
            let cost = self.complete(machine, cursor)?;
            known.insert(signature, cost);
            Some(cost)
        })
    }
}

impl Allowance for Purse<'_> {
    fn covers(&self, machine: &mut Machine, cursor: &Cursor, spare: u64) -> bool {
        let cost = (spare <= self.tokens as u64).then(|| self.cost(machine, cursor)).flatten();
        let needed = cost.map_or(u64::MAX, |cost| spare + u64::from(cost));
        self.peak.set(self.peak.get().max(needed));
        needed <= self.tokens as u64
    }

    fn tokens(&self) -> usize {
        self.tokens
    }
}

impl Json {
    /// Bytes that are enough to finish the value.
    pub fn bytes_left(&self, cursor: &Cursor) -> u32 {
        let bytes = if cursor.phase == Phase::Done { 0 } else { self.grammar.reserve(cursor.frame.depth as usize + 1) };
        bytes.try_into().unwrap_or(u32::MAX)
    }

    pub fn fits(&self, machine: &mut Machine, cursor: &Cursor, tokens: usize) -> bool {
        Purse::new(self, tokens).covers(machine, cursor, 0)
    }
}

#[derive(Clone)]
pub(crate) struct Follower {
    pub json: Arc<Json>,
    stack: Stack,
    /// The last recipe and its signature. Most steps inside a string use it again.
    recipe: Option<(u64, Arc<[Op]>)>,
    ops: Vec<Op>,
}

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub cursor: Cursor,
    height: Height,
}

impl Follower {
    pub fn start(json: &Arc<Json>) -> (Self, Place) {
        let (stack, cursor) = json.grammar.start();
        let place = Place { cursor, height: stack.height() };
        (Self { json: json.clone(), stack, recipe: None, ops: Vec::with_capacity(128) }, place)
    }

    #[inline]
    pub fn machine(&mut self) -> (&Json, Machine<'_>) {
        (&self.json, Machine { grammar: &self.json.grammar, stack: &mut self.stack })
    }

    /// Equal for states that have the same mask.
    #[inline]
    pub fn signature(&mut self, Place { cursor, .. }: &Place) -> u64 {
        let (json, machine) = self.machine();
        machine.signature(cursor, json.vocabulary.tables().reach()).wrapping_add(cursor.gap.into())
    }
}

impl Recognizer for Follower {
    type Place = Place;

    #[inline]
    fn vocabulary(&self) -> &Vocabulary {
        &self.json.vocabulary
    }

    #[inline]
    fn restore(&mut self, place: &Place) {
        self.stack.cut(place.height);
    }

    #[inline]
    fn feed(&mut self, from: &Place, bytes: &[u8]) -> Option<Place> {
        let mut cursor = from.cursor;
        self.machine().1.feed(&mut cursor, bytes).then(|| Place { cursor, height: self.stack.height() })
    }

    #[inline]
    fn take(&mut self, from: &Place, token: Token) -> Option<Place> {
        let (mut cursor, (json, mut machine)) = (from.cursor, self.machine());
        let bytes = json.vocabulary.bytes(token);
        (!bytes.is_empty() && machine.feed(&mut cursor, bytes)).then(|| Place { cursor, height: self.stack.height() })
    }

    fn next_bytes(&mut self, place: &Place) -> ByteSet {
        self.machine().1.candidates(&place.cursor)
    }

    #[inline]
    fn may_end(&mut self, place: &Place) -> bool {
        match place.cursor.phase {
            Phase::Number(_) => {
                let may_end = self.machine().1.may_end(&place.cursor);
                self.restore(place);
                may_end
            }
            phase => phase == Phase::Done,
        }
    }

    fn is_done(&self, place: &Place) -> bool {
        place.cursor.phase == Phase::Done
    }

    #[inline]
    fn fill(&mut self, place: &Place, mask: &mut [u32]) {
        let (signature, json) = (self.signature(place), &*self.json);
        let (tables, mut machine) =
            (json.vocabulary.tables(), Machine { grammar: &json.grammar, stack: &mut self.stack });
        let recipe = self.recipe.take_if(|recipe| recipe.0 == signature).unwrap_or_else(|| {
            let ops = json.caches.0.get_or(signature, || {
                Walk::run(&mut machine, tables, &place.cursor, None, &mut self.ops);
                Arc::from_iter(self.ops.drain(..))
            });
            (signature, ops)
        });
        mask::apply(&self.recipe.insert(recipe).1, tables, mask);
    }

    fn fill_within(&mut self, place: &Place, mask: &mut [u32], tokens: usize) -> bool {
        let (signature, json) = (self.signature(place), &*self.json);
        let (tables, peaks, purse) =
            (json.vocabulary.tables(), &json.caches.1.caches().peaks, Purse::new(json, tokens));
        let machine = &mut Machine { grammar: &json.grammar, stack: &mut self.stack };
        // One token changes what is owed only in the values that it opens or enters, and where it settles a union.
        let levels = place.cursor.frame.unions as usize + 1 + tables.most_opened + tables.most_commas;
        let growth = json.grammar.bytes(json.grammar.schema.level_reserve().saturating_mul(levels as u64));
        if peaks.get(&signature).is_some_and(|peak| peak <= tokens as u64)
            || Purse::new(json, tokens).covers(machine, &place.cursor, growth)
        {
            self.fill(place, mask);
            return false;
        }
        Walk::run(machine, tables, &place.cursor, Some(&purse), &mut self.ops);
        if purse.peak.get() <= tokens as u64 {
            peaks.insert(signature, purse.peak.get());
        }
        mask::apply(&self.ops, tables, mask);
        self.ops.clear();
        true
    }

    /// It is not if the document could be closed byte by byte.
    #[inline]
    fn is_tight(&self, place: &Place, tokens: usize) -> bool {
        tokens as u64
            <= self.json.grammar.reserve(place.cursor.frame.depth as usize + 1 + self.vocabulary().tables().most_opened)
    }

    fn fits(&mut self, place: &Place, tokens: usize) -> bool {
        let (json, mut machine) = self.machine();
        json.fits(&mut machine, &place.cursor, tokens)
    }

    fn completion(&mut self, place: &Place, tokens: usize) -> Option<Vec<Token>> {
        self.restore(place);
        let (json, mut machine) = self.machine();
        let purse = Purse::new(json, tokens);
        (purse.complete(&mut machine, &place.cursor)? as usize <= tokens).then(|| purse.shortest.into_inner().tokens())
    }

    fn fork(&mut self, _: &Place) -> Self {
        Self { json: self.json.clone(), stack: self.stack.fork(), recipe: self.recipe.clone(), ops: Vec::new() }
    }
}
