//! Array shapes, and the steps that they allow.

use super::{INFINITE, NOTHING, NodeId, Progress};
use crate::UNBOUNDED;

/// The arrays of one shape.
#[derive(Debug)]
pub struct ArrayShape {
    pub(super) prefix: Vec<NodeId>,
    pub(super) rest: NodeId,
    pub(super) min: u32,
    pub(super) max: u32,
    pub(super) distinct: Option<bool>,
    /// With `contains`, an automaton over items that replaces `prefix`, `rest` and `min`. Edges lead to later states,
    /// or back to their own.
    pub(super) tallies: Vec<Tally>,
    /// Whether there is no prefix, one item is enough for each `contains`, and any items make up the minimum.
    pub(super) wants_one_each: bool,
}

#[derive(Debug)]
pub(super) struct Tally {
    pub edges: Vec<(NodeId, u32)>,
    pub accepting: bool,
    /// The way to the end with the fewest bytes, as bytes and items; and the one with the fewest items, as items and bytes.
    pub cheapest: (u64, u64),
    pub shortest: (u64, u64),
}

impl ArrayShape {
    /// The progress after `[`.
    #[inline]
    pub fn start(&self) -> Progress {
        Progress { missing: (self.distinct == Some(false)).into(), ..Progress::default() }
    }

    /// Whether it matters if an item equals an earlier one.
    #[inline]
    pub fn compares_items(&self) -> bool {
        self.distinct.is_some()
    }

    /// Whether all items must differ.
    pub fn is_unique(&self) -> bool {
        self.distinct == Some(true)
    }

    pub(super) fn item(&self, index: u32) -> NodeId {
        self.prefix.get(index as usize).copied().unwrap_or(self.rest)
    }

    /// Calls `emit` with each node that the next item may satisfy, and the progress that it would make.
    #[inline]
    pub fn items(&self, progress: Progress, mut emit: impl FnMut(NodeId, Progress)) {
        if progress.count >= self.max {
            return;
        }
        let is_felt = self.max < UNBOUNDED || progress.count < self.min.max(self.prefix.len() as u32);
        let count = progress.count + u32::from(is_felt);
        match self.tallies.get(progress.place as usize) {
            None if self.item(progress.count) == NOTHING => {}
            None => emit(self.item(progress.count), Progress { count, ..progress }),
            Some(tally) => {
                let fits = |place: u32| self.tallies[place as usize].shortest.0 <= u64::from(self.max - count);
                for &(node, place) in tally.edges.iter().filter(|edge| edge.0 != NOTHING && fits(edge.1)) {
                    emit(node, Progress { count, place, ..progress });
                }
            }
        }
    }

    /// The progress if the last item equals an earlier one, unless that is forbidden.
    pub fn repeat(&self, progress: Progress) -> Option<Progress> {
        (!self.is_unique()).then_some(Progress { missing: 0, ..progress })
    }

    /// Whether `]` may come next.
    #[inline]
    pub fn may_close(&self, progress: Progress) -> bool {
        progress.missing == 0
            && self.tallies.get(progress.place as usize).map_or(progress.count >= self.min, |tally| tally.accepting)
    }

    /// About how many bytes it takes to finish, with the closing bracket.
    pub fn owed(&self, progress: Progress, sizes: &[u64]) -> u64 {
        let room = u64::from(self.max.saturating_sub(progress.count));
        if let Some(tally) = self.tallies.get(progress.place as usize) {
            let fitting = [tally.cheapest, (tally.shortest.1, tally.shortest.0)].into_iter().find(|way| way.1 <= room);
            return fitting.map_or(INFINITE, |way| way.0.saturating_add(1));
        }
        let listed = self.prefix.len() as u32;
        let end = if progress.missing > 0 { self.min.max(listed.max(progress.count) + 2) } else { self.min };
        let size = |node: NodeId| sizes[node as usize].saturating_add(1);
        let rest = size(self.rest).saturating_mul(end.saturating_sub(listed.max(progress.count)).into());
        let items =
            (progress.count..end.min(listed)).fold(rest, |sum, index| sum.saturating_add(size(self.item(index))));
        if end > self.max { INFINITE } else { items.saturating_add(1) }
    }

    /// Works out the ways to the end anew, and returns the size of a short array.
    pub(super) fn measure(&mut self, sizes: &[u64]) -> u64 {
        for index in (0..self.tallies.len()).rev() {
            let end = if self.tallies[index].accepting { (0, 0) } else { (INFINITE, INFINITE) };
            let (mut cheapest, mut shortest) = (end, end);
            for &(node, to) in &self.tallies[index].edges {
                let (onward, size) = (&self.tallies[to as usize], sizes[node as usize]);
                if to as usize != index && size != INFINITE && onward.shortest.0 != INFINITE {
                    cheapest = cheapest.min((onward.cheapest.0 + size + 1, onward.cheapest.1 + 1));
                    shortest = shortest.min((onward.shortest.0 + 1, onward.shortest.1 + size + 1));
                }
            }
            (self.tallies[index].cheapest, self.tallies[index].shortest) = (cheapest, shortest);
        }
        self.owed(self.start(), sizes).saturating_add(1)
    }

    /// Replaces the empty nodes, and returns bytes that are enough to finish from any progress.
    pub(super) fn prune(&mut self, sizes: &[u64]) -> u64 {
        let edges = self.tallies.iter_mut().flat_map(|tally| &mut tally.edges).map(|edge| &mut edge.0);
        let mut largest = 0;
        for node in self.prefix.iter_mut().chain([&mut self.rest]).chain(edges) {
            match sizes[*node as usize] {
                INFINITE => *node = NOTHING,
                size => largest = largest.max(size + 1),
            }
        }
        let ways = self.tallies.iter().map(|tally| tally.shortest.1).filter(|&bytes| bytes != INFINITE);
        self.owed(self.start(), sizes) + ways.max().unwrap_or(0) + largest
    }
}
