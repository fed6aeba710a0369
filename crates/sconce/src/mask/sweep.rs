//! Works out the mask of a grammar's state, by following its chart into the vocabulary's tries.
//!
//! The trie of shapes is walked with two bounds: the items that are alive after every token of a shape, and those alive
//! after any. A shape is taken whole while the first has any, and dropped once the second has none. Only where they
//! disagree are its members judged one by one, and followed byte by byte.

use super::{
    Tables,
    alphabet::{self, RARE, Symbol, Symbols},
    interior::Interior,
    memo::{Memo, Weight},
    shapes::{LOWER, Member, Shape, UNFINISHED, bit},
    slice::GrammarTables,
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

/// A repeat of a class with these symbols is worth a slice.
const BROAD: Symbols = bit(LOWER) | bit(UNFINISHED);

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

/// The one kernel that all members of a shape lead to, and the shape's number of characters.
type Base = (KernelId, usize);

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
    /// The members whose kernels were last worked out, by their number of characters.
    trail: [(u32, KernelId); 16],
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
            trail: Default::default(),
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
            self.below(self.tables.root, at);
            return self.finish();
        }
        self.exact(&self.own.shapes.nodes[0], at.kernel, Promise::default(), 0);
        self.finish()
    }

    /// Judges what lies below a shape, all of whose members lead to one kernel.
    fn exact(&mut self, shape: &'a Shape, kernel: KernelId, promised: Promise, depth: usize) {
        let (own, (symbols, kernels)) = (self.own, self.find_repeat(kernel).unwrap_or_default());
        self.shape(shape, (kernel, depth), [kernel; 2], promised, depth, !symbols);
        let Some(&last) = kernels.last() else { return };
        let slice = own.slice(self.vocabulary, shape, depth, symbols, kernels.len() > 1);
        let found = std::mem::take(&mut self.found);
        let mut sweep = Sweep { forest: &slice.leaving, chart: self.chart, budget: None, found, ..*self };
        let living = &kernels[..kernels.len() - usize::from(last == DEAD)];
        living.iter().for_each(|&kernel| sweep.reach(sweep.chart.cost(kernel).saturating_add(UNFINISHED_BYTES)));
        let short = own.at_most.get(depth + living.len()).filter(|_| last == DEAD);
        sweep.found.tokens.add_among(&slice.staying, short.map(Vec::as_slice));
        for &(count, root) in &slice.roots {
            let kernel = kernels[count.min(kernels.len()) - 1];
            sweep.below(root, At { kernel, ..At::default() });
        }
        self.found = sweep.found;
    }

    /// A broad set of symbols such that a text of them leads to a kernel that depends only on its length. Gives those
    /// kernels, from one character on. The last one stands for all longer texts.
    fn find_repeat(&mut self, mut kernel: KernelId) -> Option<(Symbols, Vec<KernelId>)> {
        let is_broad = |promise: &&Promise| promise.depth > 1 && promise.symbols & BROAD == BROAD;
        // Without the rare symbols, classes that differ only in those share a slice.
        let symbols = self.chart.closure(kernel).promises.iter().find(is_broad)?.symbols & !RARE;
        let mut kernels = Vec::new();
        while kernels.len() < self.own.at_most.len() {
            kernel = self.chart.treats_alike(kernel, symbols).then(|| self.chart.after_symbol(kernel, LOWER, true))?;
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
        match self.forest.tokens[self.forest.node(node).own().range()] {
            [only] => self.found.tokens.listed.push(only),
            ref tokens => self.found.tokens.listed.extend_from_slice(tokens),
        }
    }

    /// Judges the children whose symbols are `among` these. `depth` is the number of characters of the shape, and
    /// `promised` what was promised on the way to it.
    fn shape(
        &mut self,
        shape: &'a Shape,
        base: Base,
        [sure, possible]: [KernelId; 2],
        promised: Promise,
        depth: usize,
        among: Symbols,
    ) {
        let (shapes, maybe) = (&self.own.shapes, self.chart.closure(possible));
        let (alive, values) = ((maybe.any | maybe.value_symbols) & among, maybe.value_symbols);
        let base = if sure == possible { (sure, depth) } else { base };
        let all = self.chart.closure(sure).all;
        for child in shapes.children_among(shape, alive) {
            let (symbol, promises) = (bit(child.symbol), self.chart.closure(sure).promises.iter().chain([&promised]));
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
                        self.exact(child, next, kept, depth + 1);
                    } else {
                        self.shape(child, base, [next, possible], kept, depth + 1, Symbols::MAX);
                    }
                }
                if symbol & values == 0 {
                    continue;
                }
            }
            for member in &shapes.members[child.members.range()] {
                match self.kernel_of(member.parent, depth, base) {
                    DEAD => {}
                    kernel => self.member(member, kernel, child.symbol == UNFINISHED),
                }
            }
        }
    }

    /// The kernel after the member with this index and so many characters.
    #[inline]
    fn kernel_of(&mut self, index: u32, depth: usize, base: Base) -> KernelId {
        let slot = depth % self.trail.len();
        if depth == base.1 {
            return base.0;
        }
        if self.trail[slot].0 != index {
            let Member { parent, chars, .. } = self.own.shapes.members[index as usize];
            let before = self.kernel_of(parent, depth - 1, base);
            self.trail[slot] = (index, self.chart.after_character(before, chars.0));
        }
        self.trail[slot].1
    }

    /// Judges a member from the kernel before its last character, with all that lies below it.
    #[inline]
    fn member(&mut self, &Member { node, chars, .. }: &Member, kernel: KernelId, is_unfinished: bool) {
        // Below the start of a character lie the whole ones, which have shapes of their own.
        if is_unfinished {
            self.chart.closure(kernel);
            let Some((_, item)) = self.chart.finishers(kernel, chars).next() else { return };
            self.reach(self.chart.item_cost(item).saturating_add(UNFINISHED_BYTES));
            return self.allow_own(node);
        }
        if self.has_values && chars.0 < 128 {
            self.enter_values(kernel, chars.0 as u8, node);
        }
        let kernel = self.chart.after_character(kernel, chars.0);
        self.arrive(node, At { kernel, ..At::default() });
    }

    /// Follows the children of a node.
    fn below(&mut self, node: NodeId, at: At) {
        let bytes =
            if at.partial.is_none() { self.chart.closure(at.kernel).first_bytes } else { ByteSet([0, 0, u64::MAX, 0]) };
        self.forest.children_among(node, bytes, |byte, child| {
            if self.has_values && at.partial.is_none() {
                self.enter_values(at.kernel, byte, child);
            }
            let next = self.chart.after(at, byte);
            self.arrive(child, next);
        });
    }

    /// Judges the tokens that end at a node, and those below it.
    #[inline(always)]
    fn arrive(&mut self, node: NodeId, at: At) {
        if at.kernel == DEAD {
            return;
        }
        if !self.forest.node(node).own().is_empty() {
            self.reach(self.chart.cost_at(at));
            if self.budget.as_mut().is_none_or(|(planner, tokens)| planner.fits(self.chart, at, *tokens)) {
                self.allow_own(node);
            }
        }
        if !self.forest.is_leaf(node) {
            self.below(node, at);
        }
    }

    /// Follows each JSON value that the byte which leads to a node can begin.
    fn enter_values(&mut self, kernel: KernelId, byte: u8, node: NodeId) {
        self.chart.closure(kernel).values.range().for_each(|edge| self.enter_value(edge, byte, node));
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
            self.below(node, At { kernel, ..At::default() });
        }
        if next.phase != Phase::Done {
            self.value_below(node, json, machine, &next, then);
        }
    }
}
