//! An Earley parser that is made deterministic as it goes.
//!
//! A *kernel* is the interned set of items that are alive after a character, and its *closure* holds the edges that they
//! reach. Moves between kernels are remembered in a table. All that is only a cache, and belongs to one matcher, so it
//! needs no lock. The [contexts](super::context) that items point to are kept.

use super::{
    class::Class,
    context::{Caller, Contexts, Item, OWN},
    network::{NEVER, Network, Node, Step},
};
use crate::{
    ByteSet, Span,
    automaton::{Decoded, Partial},
    mask::alphabet::{Symbol, Symbols, UNFINISHED, bit},
};
use foldhash::{HashMap, HashSet, quality::RandomState};
use sconce_schema::string::CharRange;
use smallvec::SmallVec;
use std::{hash::BuildHasher, sync::Arc};

pub(crate) type KernelId = u32;

/// The kernel without items.
pub(crate) const DEAD: KernelId = 0;
const UNKNOWN: u32 = u32::MAX;

/// Marks the context of a rule that is called within the closure under way. The other bits are the rule's group.
const NEW: u32 = 1 << 31;

/// A row of moves has one for each ASCII character, and then two for each symbol that stands for several.
const ROW: usize = 128 + 2 * (UNFINISHED as usize - 127);

const WIDE_MOVES: usize = 1024;

/// The kernels that there is room for at first. Growing would copy the rows in the middle of a mask.
const ROOM: usize = 200;

/// Beyond this, the cache starts afresh.
const CACHE_BYTES: usize = 8 << 20;

/// A kernel, and the bytes that have been read of the next character.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct At {
    pub kernel: KernelId,
    pub partial: Partial,
}

#[derive(Clone, Copy, Default)]
struct Kernel {
    items: Span,
    hash: u64,
    cost: u32,
    closure: u32,
}

/// Any `depth` characters of these symbols can follow, and then `cost` bytes are enough to finish the document.
#[derive(Clone, Copy, Default)]
pub(crate) struct Promise {
    pub symbols: Symbols,
    pub depth: u32,
    pub cost: u32,
}

#[derive(Clone, Default)]
pub(crate) struct Closure {
    /// Spans of `Chart::edges`, by what they take.
    pub characters: Span,
    pub tokens: Span,
    pub values: Span,
    pub may_end: bool,
    /// The bytes that a character or a value can start with.
    pub first_bytes: ByteSet,
    /// The symbols of which some edge takes all characters, any character, and those that can start a value.
    pub all: Symbols,
    pub any: Symbols,
    pub value_symbols: Symbols,
    pub promises: SmallVec<[Promise; 2]>,
    /// The last move beyond ASCII, with the neighbouring characters that make the same one.
    wide_move: (CharRange, KernelId),
}

#[derive(Clone)]
pub(crate) struct Chart {
    pub network: Arc<Network>,
    contexts: Contexts,
    /// Counts the times that the cache was emptied, each of which makes the ids of kernels void.
    epoch: u32,
    kernels: Vec<Kernel>,
    ids: HashMap<u64, KernelId>,
    items: Vec<Item>,
    closures: Vec<Closure>,
    edges: Vec<(Step, Item)>,
    moves: Vec<[KernelId; ROW]>,
    /// Moves over bytes beyond ASCII, each in the slot of its hash. It is empty until there is one.
    wide_moves: Vec<(At, u8, At)>,
    scratch: Scratch,
}

#[derive(Clone, Default)]
struct Scratch {
    pending: Vec<Item>,
    seen: HashSet<Item>,
    calls: Vec<(u32, Caller)>,
    callers: Vec<Caller>,
    groups: Vec<(u32, u32)>,
    runs: Vec<(Symbols, u32, u32, Item)>,
}

impl Chart {
    pub fn new(network: Arc<Network>, hasher: RandomState) -> Self {
        let mut chart = Self::empty(network, Contexts::new(hasher), 0);
        chart.kernels.reserve(ROOM);
        chart.ids.reserve(ROOM);
        chart.closures.reserve(ROOM);
        chart.moves.reserve(ROOM);
        chart.items.reserve(4 * ROOM);
        chart.edges.reserve(8 * ROOM);
        chart
    }

    fn empty(network: Arc<Network>, contexts: Contexts, epoch: u32) -> Self {
        let (ids, items, edges, scratch) = Default::default();
        let (kernels, closures) = (vec![Kernel { cost: NEVER, ..Kernel::default() }], vec![Closure::default()]);
        Self {
            network,
            contexts,
            epoch,
            kernels,
            ids,
            items,
            closures,
            edges,
            moves: vec![[DEAD; ROW]],
            wide_moves: Vec::new(),
            scratch,
        }
    }

    pub fn fork(&mut self) -> Self {
        Self::empty(self.network.clone(), self.contexts.fork(), self.epoch + 1)
    }

    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    fn clear(&mut self) {
        self.epoch += 1;
        self.kernels.truncate(1);
        self.closures.truncate(1);
        self.moves.truncate(1);
        self.wide_moves.clear();
        self.ids.clear();
        self.items.clear();
        self.edges.clear();
    }

    /// Empties the cache if it has grown too large.
    #[inline]
    pub fn trim(&mut self) {
        let closures = self.closures.len() * (size_of::<Closure>() + 4 * ROW);
        if closures + 48 * self.kernels.len() + 8 * self.items.len() + 16 * self.edges.len() > CACHE_BYTES {
            self.clear();
        }
    }

    /// Runs work whose items are not kept. Once there are many contexts, those that it made are dropped too.
    pub fn explore<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (before, result) = (self.contexts.len(), work(self));
        if self.contexts.bytes() > CACHE_BYTES && self.contexts.len() > before {
            self.contexts.truncate(before);
            self.clear();
        }
        result
    }

    pub fn start(&self) -> Item {
        Item { dot: self.network.rules[0].start, context: 0 }
    }

    #[inline]
    pub fn items(&self, kernel: KernelId) -> &[Item] {
        &self.items[self.kernels[kernel as usize].items.range()]
    }

    /// Equal for kernels with the same future, also in another matcher.
    #[inline]
    pub fn hash(&self, kernel: KernelId) -> u64 {
        self.kernels[kernel as usize].hash
    }

    /// Bytes that are enough to finish the document.
    #[inline]
    pub fn cost(&self, kernel: KernelId) -> u32 {
        self.kernels[kernel as usize].cost
    }

    /// Like [`cost`](Self::cost), also in the middle of a character.
    #[inline]
    pub fn cost_at(&self, at: At) -> u32 {
        if at.partial.is_none() {
            return self.cost(at.kernel);
        }
        self.finishers(at.kernel, at.partial.utf8_range())
            .map(|(_, item)| self.item_cost(item).saturating_add(3))
            .min()
            .unwrap_or(NEVER)
    }

    pub fn item_hash(&self, item: Item) -> u64 {
        self.contexts.hash(item)
    }

    pub fn item_cost(&self, item: Item) -> u32 {
        self.contexts.cost(&self.network, item)
    }

    pub fn way_out(&self, item: Item) -> impl Iterator<Item = Step> {
        self.contexts.way_out(&self.network, item)
    }

    pub fn intern(&mut self, items: &[Item]) -> KernelId {
        self.scratch.pending.extend(items);
        self.intern_pending()
    }

    fn intern_pending(&mut self) -> KernelId {
        let items = &mut self.scratch.pending;
        if items.is_empty() {
            return DEAD;
        }
        items.sort_unstable();
        items.dedup();
        let hash = items.iter().fold(0, |sum: u64, &item| sum.wrapping_add(self.contexts.hash(item)));
        let known =
            self.ids.get(&hash).copied().filter(|&id| self.items[self.kernels[id as usize].items.range()] == **items);
        let id = known.unwrap_or_else(|| {
            let cost = items.iter().map(|&item| self.contexts.cost(&self.network, item)).min().unwrap_or(NEVER);
            self.kernels.push(Kernel {
                items: Span::new(self.items.len(), self.items.len() + items.len()),
                hash,
                cost,
                closure: UNKNOWN,
            });
            self.items.extend(&*items);
            self.ids.insert(hash, self.kernels.len() as KernelId - 1);
            self.kernels.len() as KernelId - 1
        });
        items.clear();
        id
    }

    /// Follows the items to the edges that they reach. Rules that they call get contexts that are still [`NEW`].
    fn expand(&mut self, kernel: KernelId) -> bool {
        let (network, Scratch { pending, seen, calls, runs, .. }, mut may_end) =
            (&*self.network, &mut self.scratch, false);
        pending.extend(&self.items[self.kernels[kernel as usize].items.range()]);
        seen.clear();
        while let Some(item) = pending.pop() {
            let at = |dot| Item { dot, ..item };
            match network.nodes[item.dot as usize] {
                _ if network.costs[item.dot as usize] == NEVER => {}
                Node::Take(step, next) => self.edges.push((step, at(next))),
                Node::Run { class, depth, slack, next } => {
                    runs.push((network.classes[class as usize].all, depth, slack, item));
                    pending.push(at(next));
                }
                _ if !seen.insert(item) => {}
                Node::Fork(branches) => pending.extend(network.branches[branches.range()].iter().map(|&dot| at(dot))),
                Node::Call { rule, next } => {
                    let callee = network.rules[rule as usize];
                    calls.push((callee.group, Caller { rule, then: at(next), cost: 0 }));
                    pending.push(Item { dot: callee.start, context: NEW | callee.group });
                    pending.extend(network.is_nullable(rule).then_some(at(next)));
                }
                // A rule that ends where it began is nullable, and its callers have gone on already.
                Node::End if item.context & NEW != 0 => {}
                Node::End if item.context == 0 => may_end = true,
                Node::End => pending.extend(
                    self.contexts.callers(item.context, network.owners[item.dot as usize]).map(|caller| caller.then),
                ),
            }
        }
        may_end
    }

    #[cold]
    fn close(&mut self, kernel: KernelId) -> u32 {
        let first = self.edges.len();
        let mut closure = Closure { may_end: self.expand(kernel), ..Closure::default() };
        let (network, Scratch { calls, callers, groups, runs, .. }) = (&*self.network, &mut self.scratch);
        let resolved = |groups: &[(u32, u32)], item: Item| match item.context & NEW {
            0 => item,
            _ => Item {
                context: groups
                    .binary_search_by_key(&(item.context & !NEW), |known| known.0)
                    .map_or(OWN, |index| groups[index].1),
                ..item
            },
        };
        calls.sort_unstable_by_key(|call| call.0);
        groups.clear();
        for alike in calls.chunk_by(|a, b| a.0 == b.0) {
            callers.clear();
            callers.extend(alike.iter().map(|&(_, caller)| Caller { then: resolved(groups, caller.then), ..caller }));
            groups.push((alike[0].0, self.contexts.intern(network, callers)));
        }
        calls.clear();
        for (symbols, depth, slack, item) in runs.drain(..) {
            if !closure.promises.iter().any(|known| symbols & !known.symbols == 0 && depth <= known.depth) {
                let cost = self.contexts.cost(network, resolved(groups, item)).saturating_add(slack);
                closure.promises.push(Promise { symbols, depth, cost });
            }
        }
        let edges = &mut self.edges[first..];
        for (step, item) in edges.iter_mut() {
            *item = resolved(groups, *item);
            match *step {
                Step::Character(class) => {
                    let class = &network.classes[class as usize];
                    (closure.all, closure.any) = (closure.all | class.all, closure.any | class.any);
                    let wide = if class.ranges.last().is_some_and(|range| range.1 >= 128) { u64::MAX } else { 0 };
                    closure.first_bytes.add(ByteSet([class.ascii as u64, (class.ascii >> 64) as u64, 0, wide]));
                }
                Step::Value(value) => {
                    closure.first_bytes.add(network.values[value as usize].first_bytes);
                    closure.value_symbols |= network.values[value as usize].first_symbols;
                }
                Step::Token(_) => {}
            }
        }
        if edges.iter().any(|edge| !matches!(edge.0, Step::Character(_))) {
            edges.sort_unstable();
        }
        let tokens = first + edges.partition_point(|edge| edge.0 < Step::Token(0));
        let values = first + edges.partition_point(|edge| edge.0 < Step::Value(0));
        (closure.characters, closure.tokens) = (Span::new(first, tokens), Span::new(tokens, values));
        closure.values = Span::new(values, self.edges.len());
        self.closures.push(closure);
        self.moves.push([UNKNOWN; ROW]);
        self.kernels[kernel as usize].closure = self.closures.len() as u32 - 1;
        self.kernels[kernel as usize].closure
    }

    #[inline]
    fn row(&mut self, kernel: KernelId) -> usize {
        (match self.kernels[kernel as usize].closure {
            UNKNOWN => self.close(kernel),
            known => known,
        }) as usize
    }

    #[inline]
    pub fn closure(&mut self, kernel: KernelId) -> &Closure {
        let row = self.row(kernel);
        &self.closures[row]
    }

    /// An edge of a closure: the index of what it takes, and where it leads.
    #[inline]
    pub fn edge(&self, index: usize) -> (usize, Item) {
        let (Step::Character(own) | Step::Token(own) | Step::Value(own), next) = self.edges[index];
        (own as usize, next)
    }

    /// Whether all characters of these symbols lead from a kernel to the same one.
    pub fn treats_alike(&mut self, kernel: KernelId, symbols: Symbols) -> bool {
        let &Closure { characters, value_symbols, .. } = self.closure(kernel);
        let classes = || characters.range().map(|edge| &self.network.classes[self.edge(edge).0]);
        let takes_all = |class: &Class| class.all & symbols == symbols;
        // An unfinished character leads to no kernel, so it is enough that one class can finish it.
        let whole = if classes().any(takes_all) { symbols & !bit(UNFINISHED) } else { symbols };
        value_symbols & symbols == 0 && classes().all(|class| takes_all(class) || class.any & whole == 0)
    }

    fn follow(&mut self, row: usize, mut takes: impl FnMut(&Class) -> bool) -> KernelId {
        for index in self.closures[row].characters.range() {
            let (class, next) = self.edge(index);
            self.scratch.pending.extend(takes(&self.network.classes[class]).then_some(next));
        }
        self.intern_pending()
    }

    #[inline]
    fn remembered(&mut self, kernel: KernelId, column: usize, takes: impl Fn(&Class) -> bool) -> KernelId {
        let row = self.row(kernel);
        if self.moves[row][column] == UNKNOWN {
            self.moves[row][column] = self.follow(row, takes);
        }
        self.moves[row][column]
    }

    /// The items that are alive after any one of a symbol's characters, or with `is_sure` after each of them.
    #[inline]
    pub fn after_symbol(&mut self, kernel: KernelId, symbol: Symbol, is_sure: bool) -> KernelId {
        let column = match symbol.checked_sub(128) {
            Some(index) => 128 + 2 * usize::from(index) + usize::from(is_sure),
            None => crate::mask::alphabet::byte_of(symbol).into(),
        };
        self.remembered(kernel, column, |class| (if is_sure { class.all } else { class.any }) & bit(symbol) != 0)
    }

    #[inline]
    pub fn after_character(&mut self, kernel: KernelId, code: u32) -> KernelId {
        if code < 128 {
            return self.remembered(kernel, code as usize, |class| class.ascii >> code & 1 == 1);
        }
        let row = self.row(kernel);
        let ((first, last), known) = self.closures[row].wide_move;
        if (first..=last).contains(&code) {
            return known;
        }
        let mut alike = (128, u32::MAX);
        let next = self.follow(row, |class| {
            let (has, run) = class.run_at(code);
            alike = (alike.0.max(run.0), alike.1.min(run.1));
            has
        });
        self.closures[row].wide_move = (alike, next);
        next
    }

    /// Its kernel is [`DEAD`] if no item takes the byte.
    #[inline]
    pub fn after(&mut self, at: At, byte: u8) -> At {
        if byte < 128 && at.partial.is_none() {
            return At { kernel: self.after_character(at.kernel, byte.into()), ..at };
        }
        self.after_wide(at, byte)
    }

    fn after_wide(&mut self, at: At, byte: u8) -> At {
        self.row(at.kernel);
        match at.partial.feed(byte) {
            Decoded::Char(c, _) => At { kernel: self.after_character(at.kernel, c.into()), ..At::default() },
            Decoded::More(partial) if self.finishers(at.kernel, partial.utf8_range()).next().is_some() => {
                At { partial, ..at }
            }
            _ => At::default(),
        }
    }

    /// Like [`after`](Self::after), for a document's text, whose characters recur. Those that a mask tries do not.
    #[inline]
    pub fn after_in_text(&mut self, at: At, byte: u8) -> At {
        if byte < 128 {
            return self.after(at, byte);
        }
        self.wide_moves.resize(WIDE_MOVES, Default::default());
        let slot = foldhash::fast::FixedState::default().hash_one((at, byte)) as usize % WIDE_MOVES;
        if (self.wide_moves[slot].0, self.wide_moves[slot].1) != (at, byte) {
            self.wide_moves[slot] = (at, byte, self.after(at, byte));
        }
        self.wide_moves[slot].2
    }

    /// Each edge that takes a character of a range, with such a character. The kernel must be closed.
    #[inline]
    pub fn finishers(&self, kernel: KernelId, range: CharRange) -> impl Iterator<Item = (char, Item)> {
        self.closures[self.kernels[kernel as usize].closure as usize].characters.range().filter_map(move |index| {
            let (class, next) = self.edge(index);
            Some((char::from_u32(self.network.classes[class].first_within(range)?)?, next))
        })
    }
}
