//! Gives a node to every term that the root can reach, and decides which are empty.
//!
//! Emptiness is a least fixed point: every node starts with an infinite size, and keeps it unless one of its shapes can
//! be written from smaller values.

use super::{INFINITE, NOTHING, Node, NodeId, Schema, WORDS, reserve::Reserve, string_size, unsatisfiable};
use crate::{
    KeyOrder, Options,
    algebra::{Algebra, Array, NEVER, Object, Shape, Strings, TermId, Words},
    error::{Fault, Outcome},
    number::{NumberSet, NumberShape},
};
use foldhash::{HashMap, HashSet};
use std::{rc::Rc, sync::Arc};

/// Sizes stop growing here, so that their sums and products stay finite.
const LARGEST: u64 = 1 << 30;

pub(super) struct Builder<'a> {
    pub algebra: &'a mut Algebra,
    pub order: KeyOrder,
    pub nodes: Vec<Node>,
    pub terms: Vec<TermId>,
    pub sizes: Vec<u64>,
    /// The node of each term, or [`NOTHING`] while it has none.
    ids: Vec<NodeId>,
    numbers: HashMap<(Rc<NumberSet>, bool), Option<Arc<NumberShape>>>,
    /// Whether narrowing has taken anything from the node at hand.
    pub is_narrowed: bool,
}

pub(super) fn build(algebra: &mut Algebra, root: TermId, options: &Options) -> Outcome<Schema> {
    let (mut narrow, mut loose) = (options.narrow, HashSet::default());
    loop {
        let (nodes, terms, sizes) = (vec![Node::default()], vec![NEVER], Vec::new());
        let (ids, numbers) = Default::default();
        let mut builder =
            Builder { algebra, order: options.key_order, nodes, terms, sizes, ids, numbers, is_narrowed: false };
        let id = builder.node(root);
        let mut narrowed = Vec::new();
        while let Some(&term) = builder.terms.get(builder.nodes.len()) {
            let node = builder
                .lower(term, narrow && !loose.contains(&term))
                .map_err(|fault| fault.at(builder.algebra.place(term)))?;
            narrowed.extend(std::mem::take(&mut builder.is_narrowed).then_some((builder.nodes.len(), term)));
            builder.nodes.push(node);
        }
        builder.measure()?;
        let checked = builder.check_distinct();
        // Narrowing never empties a node. Undo it where it did: innermost first, since that often revives the rest.
        narrowed.retain(|&(node, _)| builder.sizes[node] == INFINITE);
        if !narrowed.is_empty() {
            loose.extend(narrowed.iter().rev().take(if loose.len() < 4 { 1 } else { usize::MAX }).map(|entry| entry.1));
        } else if checked.is_ok() && builder.sizes[id as usize] != INFINITE {
            return Ok(builder.finish(id));
        } else if !std::mem::take(&mut narrow) {
            return Err(checked.err().unwrap_or_else(|| builder.blame(id)));
        }
    }
}

impl Builder<'_> {
    pub fn node(&mut self, term: TermId) -> NodeId {
        let term = self.algebra.resolve(term);
        if self.ids.len() <= term as usize {
            self.ids.resize(term as usize + 1, NOTHING);
        }
        if term != NEVER && self.ids[term as usize] == NOTHING {
            self.ids[term as usize] = self.terms.len() as NodeId;
            self.terms.push(term);
        }
        self.ids[term as usize]
    }

    /// The shapes of one type. Narrowing keeps the `meant` types, and of those not what only strays in.
    fn shapes<S: Shape>(&mut self, term: TermId, meant: Option<u8>) -> Outcome<impl Iterator<Item = Rc<S>> + use<S>> {
        let mut union = self.algebra.expand::<S>(term)?;
        if let Some(meant) = meant.filter(|_| !union.is_empty()) {
            let (count, all_stray) = (union.len(), union.iter().all(|alternative| alternative.is_stray));
            union.retain(|alternative| meant & S::KIND != 0 && (all_stray || !alternative.is_stray));
            self.is_narrowed |= union.len() < count;
        }
        Ok(union.into_iter().map(|alternative| alternative.shape))
    }

    fn lower(&mut self, term: TermId, narrow: bool) -> Outcome<Node> {
        self.algebra.meter.spend(40)?;
        let meant = narrow.then(|| self.algebra.meant(term));
        let mut node = Node {
            words: self.shapes::<Words>(term, meant)?.fold(0, |bits, words| bits | words.0),
            strings: self.shapes::<Strings>(term, meant)?.filter_map(|strings| strings.sure.clone()).collect(),
            ..Node::default()
        };
        for set in self.shapes::<NumberSet>(term, meant)? {
            self.algebra.meter.spend(50 * set.intervals.len())?;
            let spell = |(set, narrow): &(Rc<NumberSet>, bool)| {
                narrow.then(|| NumberShape::narrow(set)).flatten().or_else(|| NumberShape::exact(set))
            };
            node.numbers
                .extend(self.numbers.entry((set, narrow)).or_insert_with_key(|key| spell(key).map(Arc::new)).clone());
        }
        for array in self.shapes::<Array>(term, meant)? {
            node.arrays.extend(self.array(&array)?);
        }
        for object in self.shapes::<Object>(term, meant)? {
            self.objects(object, narrow, &mut node.objects)?;
        }
        Ok(node)
    }

    /// Finds the size of a short value of each node.
    pub fn measure(&mut self) -> Outcome<()> {
        let scalar = |node: &Node| {
            let words = WORDS
                .iter()
                .enumerate()
                .filter(|(bit, _)| node.words >> bit & 1 == 1)
                .map(|(_, word)| word.len() as u64);
            let all =
                words.chain(node.numbers.iter().map(|shape| shape.size())).chain(node.strings.iter().map(string_size));
            all.min().map_or(INFINITE, |size| size.min(LARGEST))
        };
        self.sizes = self.nodes.iter().map(scalar).collect();
        // Children mostly have higher ids than their parents, so going backwards settles most schemas at once.
        let mut is_moving = true;
        while std::mem::take(&mut is_moving) {
            for (id, node) in self.nodes.iter_mut().enumerate().rev() {
                let arrays = node
                    .arrays
                    .iter_mut()
                    .map(|shape| (shape.measure(&self.sizes), shape.tallies.len() + shape.prefix.len()));
                let objects = node.objects.iter().map(|shape| (shape.measure(&self.sizes), shape.required.len()));
                let (size, work) =
                    arrays.chain(objects).fold((INFINITE, 1), |all, one| (all.0.min(one.0), all.1 + one.1 + 2));
                self.algebra.meter.spend(work)?;
                if size != INFINITE && size.min(LARGEST) < self.sizes[id] {
                    (self.sizes[id], is_moving) = (size.min(LARGEST), true);
                }
            }
        }
        Ok(())
    }

    fn finish(self, root: NodeId) -> Schema {
        let (mut nodes, sizes) = (self.nodes, self.sizes);
        Schema { reserve: Reserve::prune(&mut nodes, &sizes), nodes, sizes, root, notes: Vec::new() }
    }

    /// Follows required keys and items from an empty node to the one that makes it so.
    fn blame(&mut self, mut id: NodeId) -> Box<Fault> {
        let mut path = HashSet::default();
        let is_culprit = |child: &NodeId| *child != NOTHING && self.sizes[*child as usize] == INFINITE;
        let cause = loop {
            if !path.insert(id) {
                break "this value must contain itself without end; make the key optional, or allow another type";
            }
            let node = &self.nodes[id as usize];
            let keys = node.objects.iter().flat_map(|shape| shape.required.iter().map(|&key| shape.keys[key].value));
            let items = node
                .arrays
                .iter()
                .flat_map(|shape| (0..shape.min.min(shape.prefix.len() as u32 + 1)).map(|i| shape.item(i)));
            match keys.chain(items).find(is_culprit) {
                Some(child) => id = child,
                None if id == NOTHING => break "it is `false`",
                None => break "the keywords here exclude each other; loosen one of them",
            }
        };
        let term = self.terms[id as usize];
        let is_undecided = self.algebra.expand::<Strings>(term).is_ok_and(|strings| !strings.is_empty());
        let subset = "only strings outside the supported subset of a `format` could satisfy this; remove the `format`";
        if is_undecided { Fault::unsupported(subset) } else { unsatisfiable(cause) }.at(self.algebra.place(term))
    }
}
