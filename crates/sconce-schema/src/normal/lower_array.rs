//! Turns a set of arrays into a shape. `contains` becomes an automaton that tallies the items.

use super::{ArrayShape, array::Tally, build::Builder};
use crate::{
    UNBOUNDED,
    algebra::{Array, Contains, NEVER, TermId},
    error::{Fault, Outcome},
};
use foldhash::fast::RandomState;
use indexmap::IndexSet;

/// The count for each `contains`, then the index. Each stops rising once nothing can feel it.
type Counts = Vec<u32>;

impl Builder<'_> {
    pub(super) fn array(&mut self, array: &Array) -> Outcome<Option<ArrayShape>> {
        self.algebra.meter.spend(20 + array.prefix.len())?;
        let longest = if array.rest == NEVER { array.max.min(array.prefix.len() as u32) } else { array.max };
        if array.min > longest {
            return Ok(None);
        }
        let wants_one = |contains: &Contains| {
            contains.from == 0 && contains.min <= 1 && (contains.max >= array.max || array.min <= 1)
        };
        Ok(Some(ArrayShape {
            prefix: array.prefix.iter().map(|&item| self.node(item)).collect(),
            rest: self.node(array.rest),
            min: array.min,
            max: array.max,
            distinct: array.distinct.filter(|&distinct| !distinct || longest > 1),
            wants_one_each: array.prefix.is_empty() && array.contains.iter().all(wants_one),
            tallies: if array.contains.is_empty() { Vec::new() } else { self.tallies(array)? },
        }))
    }

    fn tallies(&mut self, array: &Array) -> Outcome<Vec<Tally>> {
        let last = array
            .contains
            .iter()
            .map(|contains| contains.from)
            .fold(array.min.max(array.prefix.len() as u32), u32::max);
        let mut states = IndexSet::<Counts, RandomState>::from_iter([vec![0; array.contains.len() + 1]]);
        let mut edges = Vec::new();
        while let Some(counts) = states.get_index(edges.len()).cloned() {
            self.algebra.meter.check_states(states.len())?;
            let ways = self.tally_item(array, counts, last)?;
            edges.push(
                ways.into_iter()
                    .map(|(item, counts)| (self.node(item), states.insert_full(counts).0))
                    .collect::<Vec<_>>(),
            );
        }
        // No count ever falls, so their sum orders the states.
        let mut order: Vec<usize> = (0..states.len()).collect();
        order.sort_by_key(|&state| states[state].iter().sum::<u32>());
        let mut ranks = vec![0; order.len()];
        (0..).zip(&order).for_each(|(rank, &state)| ranks[state] = rank);
        let tally = |&state: &usize| {
            let least = array.contains.iter().map(|contains| contains.min).chain([array.min]);
            Tally {
                edges: edges[state].iter().map(|&(node, to)| (node, ranks[to])).collect(),
                accepting: states[state].iter().zip(least).all(|(&count, least)| count >= least),
                cheapest: (0, 0),
                shortest: (0, 0),
            }
        };
        Ok(order.iter().map(tally).collect())
    }

    /// The ways in which the next item can count. An item that could count need not, unless there is an upper bound.
    fn tally_item(&mut self, array: &Array, mut counts: Counts, last: u32) -> Outcome<Vec<(TermId, Counts)>> {
        let index = counts[array.contains.len()];
        counts[array.contains.len()] = last.min(index + 1);
        let mut ways = vec![(array.item(index as usize), counts)];
        for (slot, contains) in array.contains.iter().enumerate().filter(|(_, contains)| contains.from <= index) {
            let is_bounded = contains.max < array.max;
            for (item, mut counts) in std::mem::take(&mut ways) {
                self.algebra.meter.spend(40 + counts.len())?;
                // Guessing which items count would keep a thread alive for every count.
                let other = if is_bounded || (contains.min > 1 && counts[slot] < contains.min) {
                    self.algebra.not(contains.item)
                } else {
                    item
                };
                ways.push((self.algebra.and(item, other)?, counts.clone()));
                if counts[slot] < if is_bounded { contains.max } else { contains.min } {
                    counts[slot] += 1;
                    ways.push((self.algebra.and(item, contains.item)?, counts));
                }
            }
            ways.retain(|way| way.0 != NEVER);
        }
        Ok(ways)
    }
}

impl ArrayShape {
    /// An array can be made to repeat an item as long as it can always take two more of one kind.
    pub(super) fn check_repeat(&self, sizes: &[u64]) -> Outcome<()> {
        let has_no_end = self.prefix.iter().chain([&self.rest]).all(|&item| sizes[item as usize] != super::INFINITE);
        if self.max == UNBOUNDED && self.tallies.is_empty() && has_no_end {
            return Ok(());
        }
        Err(Fault::unsupported(
            "`uniqueItems` is negated here, under `not`, `if` or an overlapping `oneOf`, for an array with a bounded length \
             or with `contains`; move `uniqueItems` out of the branch",
        ))
    }
}
