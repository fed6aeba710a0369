//! What is to happen when a rule ends: the graph-structured stack of an Earley parser.
//!
//! A context lists the callers that wait for one group of rules. Contexts are interned and say nothing of where in the
//! text they began, so a loop in the grammar comes back to the very same state. A call at the end of a rule is replaced by
//! that rule's own callers, so right recursion does too.

use super::network::{Dot, Network, Node, Step, add};
use crate::{Span, automaton::Log};
use foldhash::{HashMap, quality::RandomState};
use std::hash::BuildHasher;

/// A place in a rule, and the context of that rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Item {
    pub(super) dot: Dot,
    pub(super) context: u32,
}

/// The context of a caller in the same group: the one that lists it.
pub(super) const OWN: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Caller {
    pub rule: u32,
    /// Where it goes on.
    pub then: Item,
    /// Bytes that are enough to finish the document from there.
    pub cost: u32,
}

#[derive(Clone)]
pub(super) struct Contexts {
    /// Each one's callers, sorted, and a hash of them. The first is that of the whole document, and has none.
    list: Log<(Span, u64)>,
    callers: Log<Caller>,
    ids: HashMap<u64, u32>,
    /// The same for all matchers of a constraint, so that they can share masks.
    hasher: RandomState,
}

impl Contexts {
    pub fn new(hasher: RandomState) -> Self {
        let mut list = Log::with_capacity(64);
        list.push(Default::default());
        Self { list, callers: Log::with_capacity(128), ids: HashMap::default(), hasher }
    }

    pub fn fork(&mut self) -> Self {
        Self {
            list: self.list.fork(),
            callers: self.callers.fork(),
            ids: HashMap::default(),
            hasher: self.hasher.clone(),
        }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn bytes(&self) -> usize {
        40 * self.list.len() + size_of::<Caller>() * self.callers.len()
    }

    pub fn truncate(&mut self, len: usize) {
        (len..self.list.len()).for_each(|id| _ = self.ids.remove(&self.list.get(id).1));
        self.callers.truncate(self.list.get(len - 1).0.end as usize);
        self.list.truncate(len);
    }

    /// Those that wait for a rule.
    #[inline]
    pub fn callers(&self, context: u32, rule: u32) -> impl Iterator<Item = Caller> {
        let callers =
            self.callers.slice(self.list.get(context as usize).0).iter().filter(move |caller| caller.rule == rule);
        callers.map(move |&caller| {
            if caller.then.context == OWN { Caller { then: Item { context, ..caller.then }, ..caller } } else { caller }
        })
    }

    /// Equal for items with the same future, also in another matcher.
    #[inline]
    pub fn hash(&self, item: Item) -> u64 {
        self.hasher.hash_one((item.dot, if item.context == OWN { 0 } else { self.list.get(item.context as usize).1 }))
    }

    /// Bytes that are enough to finish the document.
    #[inline]
    pub fn cost(&self, network: &Network, item: Item) -> u32 {
        let exit = self.callers(item.context, network.owners[item.dot as usize]).map(|caller| caller.cost).min();
        add(network.costs[item.dot as usize], exit.unwrap_or(0))
    }

    /// Takes the callers of one group. Their costs need not be set.
    pub fn intern(&mut self, network: &Network, callers: &mut Vec<Caller>) -> u32 {
        let is_tail =
            |then: Item| matches!(network.nodes[then.dot as usize], Node::End) && ![0, OWN].contains(&then.context);
        for index in (0..callers.len()).rev() {
            let Caller { rule, then, .. } = callers[index];
            if is_tail(then) {
                callers.swap_remove(index);
                callers.extend(
                    self.callers(then.context, network.owners[then.dot as usize]).map(|outer| Caller { rule, ..outer }),
                );
            }
        }
        callers.sort_unstable();
        callers.dedup_by_key(|caller| (caller.rule, caller.then));
        let hashes = callers
            .iter()
            .map(|caller| self.hasher.hash_one((caller.rule, caller.then.context == OWN, self.hash(caller.then))));
        let hash = hashes.fold(0, u64::wrapping_add);
        let is_same = |id: &u32| {
            let known = self.callers.slice(self.list.get(*id as usize).0);
            known.len() == callers.len()
                && known.iter().zip(&*callers).all(|(a, b)| (a.rule, a.then) == (b.rule, b.then))
        };
        if let Some(known) = self.ids.get(&hash).copied().filter(is_same) {
            return known;
        }
        for caller in callers.iter_mut() {
            caller.cost = if caller.then.context == OWN { u32::MAX } else { self.cost(network, caller.then) };
        }
        // A step within the group counts one byte more than it is, so that the cheapest way out never goes in a circle.
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for index in 0..callers.len() {
                let Caller { then, cost, .. } = callers[index];
                let outer = callers
                    .iter()
                    .filter(|outer| then.context == OWN && outer.rule == network.owners[then.dot as usize]);
                let exit = outer.map(|outer| outer.cost).min().filter(|&exit| exit < u32::MAX);
                if let Some(lower) =
                    exit.map(|exit| add(add(exit, 1), network.costs[then.dot as usize])).filter(|&new| new < cost)
                {
                    (callers[index].cost, has_changed) = (lower, true);
                }
            }
        }
        let id = self.list.push((self.callers.extend(callers), hash));
        self.ids.insert(hash, id);
        id
    }

    /// The steps of a short way from an item to the end of the document.
    pub fn way_out<'a>(&'a self, network: &'a Network, item: Item) -> impl Iterator<Item = Step> + 'a {
        let (mut item, mut returns) = (item, Vec::new());
        std::iter::from_fn(move || {
            loop {
                item.dot = match network.nodes[item.dot as usize] {
                    Node::Take(step, next) => {
                        item.dot = next;
                        return Some(step);
                    }
                    Node::Call { rule, next } if !network.is_nullable(rule) => {
                        returns.push(next);
                        network.rules[rule as usize].start
                    }
                    Node::Call { next, .. } | Node::Run { next, .. } => next,
                    Node::Fork(branches) => network.branches[branches.start as usize],
                    Node::End => match returns.pop() {
                        Some(next) => next,
                        None => {
                            item = self
                                .callers(item.context, network.owners[item.dot as usize])
                                .min_by_key(|caller| caller.cost)?
                                .then;
                            item.dot
                        }
                    },
                };
            }
        })
    }
}
