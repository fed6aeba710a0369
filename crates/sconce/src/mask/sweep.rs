//! Works out the mask of a grammar's state, by following its chart into the vocabulary's tries.
//!
//! The trie of shapes is walked with two bounds: the items that are alive after every token of a shape, and those alive
//! after any. A shape is taken whole while the first has any, and dropped once the second has none. Only where they
//! disagree are its members followed byte by byte.

use super::{
    Tables,
    alphabet::{self, Symbol, Symbols, WIDE},
    interior::Interior,
    memo::{Memo, Weight},
    shapes::{Shape, UNFINISHED, bit},
    slice::{GrammarTables, length_of},
};
use crate::{
    ByteSet, Vocabulary,
    automaton::{Cursor, Machine, Phase},
    constraint::Json,
    grammar::{At, Chart, DEAD, Item, KernelId, Promise},
    matcher::Planner,
    vocabulary::trie::{Forest, NodeId},
};

/// The most bytes that finish a character.
const UNFINISHED_BYTES: u32 = 3;

/// From this many tokens on, a shape is worth a slice, or trying each of its characters.
const MANY: usize = 256;

/// Some tokens, and bytes that are enough to finish the document after any of them.
#[derive(Default)]
pub(crate) struct Allowed {
    pub tokens: Interior,
    pub peak: u32,
}

impl Weight for Allowed {
    fn bytes(&self) -> u64 {
        self.tokens.bytes()
    }
}

pub(crate) type Sweeps = Memo<Allowed>;

pub(crate) struct Sweep<'a> {
    chart: &'a mut Chart,
    vocabulary: &'a Vocabulary,
    tables: &'a Tables,
    own: &'a GrammarTables,
    /// The trie that is being walked.
    forest: &'a Forest,
    /// Under a tight budget: how many tokens a completion may take. Each token is then judged by itself.
    budget: Option<(&'a mut Planner, usize)>,
    has_values: bool,
    found: Allowed,
}

impl<'a> Sweep<'a> {
    pub fn new(chart: &'a mut Chart, vocabulary: &'a Vocabulary, budget: Option<(&'a mut Planner, usize)>) -> Self {
        let tables = vocabulary.tables();
        let own = tables.for_grammars.get_or_init(|| GrammarTables::new(vocabulary));
        Self {
            has_values: !chart.network.values.is_empty(),
            chart,
            vocabulary,
            tables,
            own,
            forest: &tables.forest,
            budget,
            found: Allowed::default(),
        }
    }

    fn finish(mut self) -> Allowed {
        self.found.tokens.settle(self.tables.words);
        self.found
    }

    /// The ordinary tokens that may follow a kernel.
    pub fn kernel(mut self, at: At) -> Allowed {
        if !at.partial.is_none() || self.budget.is_some() {
            self.below(self.tables.root, at, ByteSet::ALL);
            return self.finish();
        }
        self.exact(&self.own.shapes.nodes[0], at.kernel, at.kernel, Promise::default(), 0);
        self.finish()
    }

    /// Judges what lies below a shape, all of whose members lead to one kernel.
    fn exact(&mut self, shape: &'a Shape, start: KernelId, kernel: KernelId, promised: Promise, depth: usize) {
        let (own, (symbols, kernels)) = (self.own, self.find_repeat(kernel).unwrap_or_default());
        self.shape(shape, start, [kernel; 2], promised, depth, !symbols);
        let Some(&last) = kernels.last() else { return };
        let (slice, found) = (own.slice(self.vocabulary, shape, depth, symbols), std::mem::take(&mut self.found));
        let mut sweep = Sweep { forest: &slice.leaving, chart: self.chart, budget: None, found, ..*self };
        let living = &kernels[..kernels.len() - usize::from(last == DEAD)];
        living.iter().for_each(|&kernel| sweep.reach(sweep.chart.cost(kernel).saturating_add(UNFINISHED_BYTES)));
        let short = own.at_most.get(depth + living.len()).filter(|_| last == DEAD);
        sweep.found.tokens.add_among(&slice.staying, short.map(Vec::as_slice));
        let all = [(depth + 1, slice.all)];
        for &(before, root) in if kernels.len() == 1 { &all } else { &slice.by_depth[..] } {
            let kernel = kernels[(before - depth).min(kernels.len()) - 1];
            sweep.below(root, At { kernel, ..At::default() }, ByteSet::ALL);
        }
        self.found = sweep.found;
    }

    /// A broad set of symbols such that a text of them leads to a kernel that depends only on its length. Gives those
    /// kernels, from one character on. The last one stands for all longer texts.
    fn find_repeat(&mut self, mut kernel: KernelId) -> Option<(Symbols, Vec<KernelId>)> {
        let is_broad = |promise: &&Promise| promise.depth > 1 && promise.symbols & bit(UNFINISHED) != 0;
        let (symbols, mut kernels) = (self.chart.closure(kernel).promises.iter().find(is_broad)?.symbols, Vec::new());
        while kernels.len() < self.own.at_most.len() {
            kernel =
                self.chart.treats_alike(kernel, symbols).then(|| self.chart.after_symbol(kernel, WIDE[0], true))?;
            if kernels.last() == Some(&kernel) {
                break;
            }
            kernels.push(kernel);
        }
        Some((symbols, kernels))
    }

    /// What is promised after each one of a symbol's characters, if they lead to different kernels.
    fn promise_after_each(&mut self, kernel: KernelId, symbol: Symbol) -> Option<Promise> {
        alphabet::ascii_members(symbol)?.try_fold(
            Promise { symbols: Symbols::MAX, depth: u32::MAX, cost: 0 },
            |all, byte| {
                let next = self.chart.after(At { kernel, ..At::default() }, byte).kernel;
                let own =
                    self.chart.closure(next).promises.iter().max_by_key(|promise| promise.symbols.count_ones())?;
                Some(Promise {
                    symbols: all.symbols & own.symbols,
                    depth: all.depth.min(own.depth),
                    cost: all.cost.max(own.cost),
                })
            },
        )
    }

    /// Among others, the tokens that finish a JSON value and go on with what follows it.
    pub fn crossing(mut self, json: &Json, machine: &mut Machine, cursor: &Cursor, then: Item) -> Allowed {
        let [after_bracket, after_quote, after_both] = self.own.roots;
        let root = match (cursor.phase, cursor.frame.depth) {
            (Phase::String, 0) => Some(after_quote),
            (_, 0) => None,
            (Phase::Key | Phase::String, _) => Some(after_both),
            _ => Some(after_bracket),
        };
        self.forest = root.map_or(self.forest, |_| &self.own.crossing);
        let height = machine.stack.height();
        self.value_below(root.unwrap_or(self.tables.root), json, machine, cursor, then);
        machine.stack.cut(height);
        self.finish()
    }

    #[inline]
    fn reach(&mut self, cost: u32) {
        self.found.peak = self.found.peak.max(cost);
    }

    #[inline]
    fn allow_own(&mut self, node: NodeId) {
        self.found.tokens.listed.extend_from_slice(&self.forest.tokens[self.forest.node(node).own().range()]);
    }

    /// Judges the children whose symbols are `among` these. `depth` is the number of characters of the shape, and
    /// `promised` what was promised on the way to it.
    fn shape(
        &mut self,
        shape: &'a Shape,
        start: KernelId,
        [sure, possible]: [KernelId; 2],
        promised: Promise,
        depth: usize,
        among: Symbols,
    ) {
        let (shapes, maybe) = (&self.own.shapes, self.chart.closure(possible));
        let (alive, values, mut is_wide_done) = ((maybe.any | maybe.value_symbols) & among, maybe.value_symbols, false);
        for child in shapes.nodes[shape.children.range()].iter().filter(|child| bit(child.symbol) & alive != 0) {
            let (symbol, surely) = (bit(child.symbol), self.chart.closure(sure));
            let (all, promises) = (surely.all, surely.promises.iter().chain([&promised]));
            let covers = |promise: &Promise| child.below & !promise.symbols == 0 && child.depth <= promise.depth;
            let kept = promises.filter(|promise| symbol & promise.symbols != 0 && promise.depth > 0);
            let mut kept = kept.map(|promise| Promise { depth: promise.depth - 1, ..*promise }).max_by_key(covers);
            if kept.is_none() && symbol & all == 0 && child.all.tokens.len() >= MANY {
                kept = self.promise_after_each(sure, child.symbol);
            }
            if let Some(promise) = kept.filter(covers) {
                self.reach(promise.cost.saturating_add(UNFINISHED_BYTES));
                self.found.tokens.add_group(shapes, &child.all);
                continue;
            }
            if symbol & all != 0 || kept.is_some() {
                let (next, kept) = (self.chart.after_symbol(sure, child.symbol, true), kept.unwrap_or_default());
                let cost = if next == DEAD { kept.cost } else { self.chart.cost(next) };
                self.reach(cost.saturating_add(if child.symbol == UNFINISHED { UNFINISHED_BYTES } else { 0 }));
                self.found.tokens.add_group(shapes, &child.own);
                if !child.children.is_empty() {
                    let possible = self.chart.after_symbol(possible, child.symbol, false);
                    if next == possible && depth < 2 && child.symbol < 128 && child.all.tokens.len() >= MANY {
                        self.exact(child, start, next, kept, depth + 1);
                    } else {
                        self.shape(child, start, [next, possible], kept, depth + 1, Symbols::MAX);
                    }
                }
                if symbol & values == 0 {
                    continue;
                }
            }
            // Thousands of characters can follow the root, and their first bytes rule most of them out.
            if child.symbol >= WIDE[0] && all & bit(WIDE[0]) == 0 && shape.members.len() <= 32 {
                if !std::mem::replace(&mut is_wide_done, true) {
                    self.members(shape, start, depth, |sweep, node, at| {
                        sweep.below(node, at, ByteSet([0, 0, 0, u64::MAX]))
                    });
                }
                continue;
            }
            for member in &shapes.members[child.members.range()] {
                let path = self.path(member.node, depth + 1, child.symbol == UNFINISHED);
                let Some((&last, before)) = path.split_last() else { continue };
                let at = self.replay(start, before);
                // Below the start of a character lie the whole ones, which have shapes of their own.
                if at.kernel != DEAD
                    && let Some(next) = self.take(at, last, member.node)
                    && child.symbol != UNFINISHED
                {
                    self.below(member.node, next, ByteSet::ALL);
                }
            }
        }
    }

    /// Visits each member of a shape that is alive, with its exact state.
    fn members(&mut self, shape: &Shape, start: KernelId, depth: usize, visit: impl Fn(&mut Self, NodeId, At)) {
        for member in &self.own.shapes.members[shape.members.range()] {
            let at = self.replay(start, self.path(member.node, depth, false));
            if at.kernel != DEAD {
                visit(self, member.node, at);
            }
        }
    }

    /// The bytes that lead to a node that is so many characters deep.
    #[inline]
    fn path(&self, node: NodeId, depth: usize, is_unfinished: bool) -> &'a [u8] {
        let Some(&token) = self.forest.tokens[self.forest.node(node).tokens.range()].first() else { return &[] };
        let bytes = self.vocabulary.bytes(token);
        if is_unfinished { bytes } else { &bytes[..length_of(bytes, depth)] }
    }

    #[inline]
    fn replay(&mut self, kernel: KernelId, bytes: &[u8]) -> At {
        let step = |at, &byte| Some(self.chart.after(at, byte)).filter(|next| next.kernel != DEAD);
        bytes.iter().try_fold(At { kernel, ..At::default() }, step).unwrap_or_default()
    }

    /// Follows the children of a node whose bytes are `among` these.
    fn below(&mut self, node: NodeId, at: At, among: ByteSet) {
        if self.forest.is_leaf(node) {
            return;
        }
        let first =
            if at.partial.is_none() { self.chart.closure(at.kernel).first_bytes } else { ByteSet([0, 0, u64::MAX, 0]) };
        let (forest, bytes) = (self.forest, ByteSet(std::array::from_fn(|word| first.0[word] & among.0[word])));
        forest.children_among(node, bytes, |byte, child| {
            if let Some(next) = self.take(at, byte, child).filter(|_| !forest.is_leaf(child)) {
                self.below(child, next, ByteSet::ALL);
            }
        });
    }

    /// Takes the byte that leads to a node, and judges the tokens that end there.
    #[inline]
    fn take(&mut self, at: At, byte: u8, node: NodeId) -> Option<At> {
        if self.has_values && at.partial.is_none() {
            self.chart.closure(at.kernel).values.range().for_each(|index| self.enter_value(index, byte, node));
        }
        let next = self.chart.after(at, byte);
        if next.kernel == DEAD {
            return None;
        }
        if !self.forest.node(node).own().is_empty() {
            self.reach(self.chart.cost_at(next));
            if self.budget.as_mut().is_none_or(|(planner, tokens)| planner.fits(self.chart, next, *tokens)) {
                self.allow_own(node);
            }
        }
        Some(next)
    }

    fn enter_value(&mut self, edge: usize, byte: u8, node: NodeId) {
        let (index, then) = self.chart.edge(edge);
        let value = &self.chart.network.values[index];
        if value.first_bytes.contains(byte) {
            let json = &*value.json.clone();
            let (mut stack, cursor) = json.grammar.start();
            self.value_edge(
                byte,
                node,
                json,
                &mut Machine { grammar: &json.grammar, stack: &mut stack },
                &cursor,
                then,
            );
        }
    }

    fn value_below(&mut self, node: NodeId, json: &Json, machine: &mut Machine, cursor: &Cursor, then: Item) {
        let (forest, bytes) = (self.forest, machine.candidates(cursor));
        forest.children_among(node, bytes, |byte, child| self.value_edge(byte, child, json, machine, cursor, then));
    }

    fn value_edge(&mut self, byte: u8, node: NodeId, json: &Json, machine: &mut Machine, cursor: &Cursor, then: Item) {
        let Some(next) = machine.after(cursor, byte) else { return };
        if !self.forest.node(node).own().is_empty() {
            self.reach(self.chart.item_cost(then).saturating_add(json.bytes_left(&next)));
            let fits = |(planner, tokens): &mut (&mut Planner, usize)| {
                planner.left_after(self.chart, then, *tokens).is_some_and(|left| json.fits(machine, &next, left))
            };
            if self.budget.as_mut().is_none_or(fits) {
                self.allow_own(node);
            }
        }
        if self.forest.is_leaf(node) {
            return;
        }
        if machine.may_end(&next) {
            let kernel = self.chart.intern(&[then]);
            self.below(node, At { kernel, ..At::default() }, ByteSet::ALL);
        }
        if next.phase != Phase::Done {
            self.value_below(node, json, machine, &next, then);
        }
    }
}
