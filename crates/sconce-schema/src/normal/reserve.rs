//! Cuts the empty shapes out of the graph, and bounds how many bytes it can take to finish a document.

use super::{INFINITE, Node, NodeId, Schema, text_size};
use crate::string::StringSet;
use std::sync::OnceLock;

/// Paths through the graph are summed up to this many levels. Each further level counts as the largest.
const LEVELS: usize = 16;

/// The most bytes that finish an escape.
const ESCAPE: u64 = 12;

#[derive(Debug, Default)]
pub(super) struct Reserve {
    /// For each node, bytes that are enough to finish a value of it, once the values inside are finished.
    levels: Vec<u64>,
    /// Values that must all differ cannot all be the short one, so they count this many times.
    factor: Option<u64>,
    largest: u64,
    /// The largest sum of `levels` along a path from the root, by its length. Worked out for the first budget.
    paths: OnceLock<[u64; LEVELS + 1]>,
}

impl Node {
    fn children(&self) -> impl Iterator<Item = NodeId> {
        let items = self.arrays.iter().flat_map(|shape| {
            let tallied = shape.tallies.iter().flat_map(|tally| &tally.edges).map(|edge| edge.0);
            shape.prefix.iter().copied().chain([shape.rest]).chain(tallied)
        });
        items.chain(self.objects.iter().flat_map(|shape| {
            let chosen = shape.choices.iter().flat_map(|choice| choice.cases.iter().flatten()).map(|rule| rule.0);
            shape.keys.iter().map(|key| key.value).chain(shape.regions.iter().map(|region| region.value)).chain(chosen)
        }))
    }
}

impl Reserve {
    pub fn prune(nodes: &mut [Node], sizes: &[u64]) -> Self {
        let mut reserve = Self::default();
        for node in nodes {
            node.arrays.retain_mut(|shape| shape.measure(sizes) != INFINITE);
            node.objects.retain(|shape| shape.measure(sizes) != INFINITE);
            let longest = |set: &StringSet| match set {
                StringSet::Listed(literals) => literals.iter().map(text_size).max().unwrap_or(0),
                StringSet::Regular(language) => language.size(),
            };
            let scalars =
                node.strings.iter().map(longest).chain(node.numbers.iter().map(|shape| shape.longest_completion()));
            let arrays = node.arrays.iter_mut().map(|shape| shape.prune(sizes));
            reserve.levels.push(
                scalars.chain(arrays).chain(node.objects.iter_mut().map(|shape| shape.prune(sizes))).fold(5, u64::max),
            );
            let compared = node.arrays.iter().filter(|shape| shape.compares_items());
            let counts = compared.map(|shape| u64::from(shape.min).max(shape.tallies.len() as u64));
            let invents_keys = node
                .objects
                .iter()
                .any(|shape| !shape.regions.is_empty() && (shape.min > 0 || !shape.witnesses.is_empty()));
            reserve.factor = reserve.factor.max(counts.chain(invents_keys.then_some(0)).max().map(|count| count + 2));
        }
        Self { largest: reserve.levels.iter().copied().max().unwrap_or(0), ..reserve }
    }
}

impl Schema {
    /// Bytes that are enough to finish a document in which at most `levels` values are open.
    #[inline]
    pub fn reserve(&self, levels: usize) -> u64 {
        let own = &self.reserve.levels;
        let paths = self.reserve.paths.get_or_init(|| {
            let mut sums = vec![0u64; own.len()];
            let lengthen = |_| {
                let longer = |(node, own): (&Node, &u64)| {
                    own.saturating_add(node.children().map(|child| sums[child as usize]).max().unwrap_or(0))
                };
                let sum = sums[self.root as usize];
                sums = self.nodes.iter().zip(own).map(longer).collect();
                sum
            };
            std::array::from_fn(lengthen)
        });
        let beyond = self.reserve.largest.saturating_mul(levels.saturating_sub(LEVELS) as u64);
        paths[levels.min(LEVELS)]
            .saturating_add(beyond)
            .saturating_add(ESCAPE)
            .saturating_mul(self.reserve.factor.unwrap_or(1))
    }

    /// Bytes that are enough to finish any one value, once the values inside it are finished.
    pub fn level_reserve(&self) -> u64 {
        (self.reserve.largest + ESCAPE).saturating_mul(self.reserve.factor.unwrap_or(1))
    }

    /// Whether finishing a document can call for a key or an item that is unlike those already written.
    pub fn needs_fresh(&self) -> bool {
        self.reserve.factor.is_some()
    }
}
