//! Transition tables: built by exploring any state space, then trimmed and minimised.

use crate::{UNBOUNDED, error::Outcome, options::Meter};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use std::hash::Hash;

/// A state of an [`Automaton`](super::Automaton). The start is 0.
pub type State = u32;

/// The target of a transition that leads nowhere.
pub const DEAD: State = u32::MAX;

/// Marks a target as an index into `forks`.
const FORK: u32 = 1 << 31;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Table {
    pub classes: usize,
    pub next: Vec<State>,
    /// The targets of transitions that have several. A deterministic table has none.
    pub forks: Vec<Vec<State>>,
    pub accepting: Vec<bool>,
}

impl Table {
    /// Numbers the states that `step` reaches from `start`. Gives up with `None` past `most` states.
    pub fn explore<K: Hash + Eq + Clone>(
        start: K,
        classes: usize,
        most: usize,
        meter: &mut Meter,
        accepting: impl Fn(&K) -> bool,
        mut step: impl FnMut(&K, usize, &mut Vec<K>, &mut Meter) -> Outcome<()>,
    ) -> Outcome<Option<Self>> {
        let mut keys = IndexSet::<K, RandomState>::from_iter([start]);
        let mut table = Self { classes, ..Self::default() };
        let (mut found, mut targets) = (Vec::new(), Vec::new());
        while let Some(key) = keys.get_index(table.len()).cloned() {
            if keys.len() > most {
                return Ok(None);
            }
            meter.check_states(keys.len())?;
            for class in 0..classes {
                step(&key, class, &mut found, meter)?;
                meter.spend(2 + 4 * found.len())?;
                targets.extend(found.drain(..).map(|key| keys.insert_full(key).0 as State));
                table.push(&mut targets);
            }
            table.accepting.push(accepting(&key));
        }
        Ok(Some(table))
    }

    /// Appends a transition, and empties `targets`.
    fn push(&mut self, targets: &mut Vec<State>) {
        if targets.len() > 1 {
            self.next.push(FORK | self.forks.len() as u32);
            self.forks.push(std::mem::take(targets));
        } else {
            self.next.push(targets.pop().unwrap_or(DEAD));
        }
    }

    pub fn len(&self) -> usize {
        self.accepting.len()
    }

    #[inline]
    pub fn targets(&self, state: State, class: usize) -> &[State] {
        match &self.next[state as usize * self.classes + class] {
            &DEAD => &[],
            &fork if fork & FORK != 0 => &self.forks[(fork & !FORK) as usize],
            target => std::slice::from_ref(target),
        }
    }

    /// The table must be deterministic.
    pub fn complement(&self) -> Self {
        let sink = self.len() as State;
        let next = self.next.iter().map(|&to| to.min(sink)).chain(vec![sink; self.classes]).collect();
        let accepting = self.accepting.iter().map(|accepts| !accepts).chain([true]).collect();
        Self { next, accepting, classes: self.classes, forks: Vec::new() }
    }

    /// For each state, the states that have a transition to it, each once.
    pub fn sources(&self) -> Vec<Vec<State>> {
        let mut sources = vec![Vec::new(); self.len()];
        for state in 0..self.len() as State {
            for &target in (0..self.classes).flat_map(|class| self.targets(state, class)) {
                let list = &mut sources[target as usize];
                if list.last() != Some(&state) {
                    list.push(state);
                }
            }
        }
        sources
    }

    /// The fewest steps from each state to one that `is_goal`, or [`UNBOUNDED`] if there is no way.
    pub fn distances(sources: &[Vec<State>], is_goal: impl Fn(usize) -> bool) -> Vec<u32> {
        let mut distances: Vec<_> =
            (0..sources.len()).map(|state| if is_goal(state) { 0 } else { UNBOUNDED }).collect();
        let mut queue: std::collections::VecDeque<_> =
            (0..sources.len()).filter(|&state| distances[state] == 0).collect();
        while let Some(state) = queue.pop_front() {
            for source in sources[state].iter().map(|&source| source as usize) {
                if distances[source] == UNBOUNDED {
                    distances[source] = distances[state] + 1;
                    queue.push_back(source);
                }
            }
        }
        distances
    }

    /// Drops the states that cannot accept and merges those that agree. `None` if nothing is accepted.
    pub fn reduce(&self) -> Option<Self> {
        let shortest = Self::distances(&self.sources(), |state| self.accepting[state]);
        if shortest[0] == UNBOUNDED {
            return None;
        }
        let apart = || {
            (0..).zip(&shortest).map(|(state, &distance)| if distance == UNBOUNDED { DEAD } else { state }).collect()
        };
        let blocks =
            if self.forks.is_empty() { self.equivalence(shortest.clone()) } else { None }.unwrap_or_else(apart);
        let mut numbers = vec![DEAD; self.len()];
        let mut leaders = Vec::new();
        for (state, &block) in (0..).zip(&blocks).filter(|(_, block)| **block != DEAD) {
            if numbers[block as usize] == DEAD {
                numbers[block as usize] = leaders.len() as State;
                leaders.push(state);
            }
        }
        let mut table = Self { classes: self.classes, ..Self::default() };
        let mut targets = Vec::new();
        for leader in leaders {
            for class in 0..self.classes {
                targets.extend(
                    self.targets(leader, class).iter().filter_map(|&to| numbers.get(blocks[to as usize] as usize)),
                );
                table.push(&mut targets);
            }
            table.accepting.push(self.accepting[leader as usize]);
        }
        Some(table)
    }

    /// Moore's refinement of `blocks`. Long chains take a round per state and gain nothing, so it gives up on them.
    fn equivalence(&self, mut blocks: Vec<u32>) -> Option<Vec<u32>> {
        let mut count = 0;
        let mut rows = Vec::with_capacity(self.next.len() + self.len());
        for _ in 0..24 {
            rows.clear();
            for (state, row) in self.next.chunks(self.classes).enumerate() {
                rows.push(blocks[state]);
                rows.extend(row.iter().map(|&to| blocks.get(to as usize).copied().unwrap_or(DEAD)));
            }
            let mut distinct =
                IndexSet::<&[u32], RandomState>::with_capacity_and_hasher(self.len(), RandomState::default());
            for (block, row) in
                blocks.iter_mut().zip(rows.chunks(self.classes + 1)).filter(|(block, _)| **block != DEAD)
            {
                *block = distinct.insert_full(row).0 as u32;
            }
            if std::mem::replace(&mut count, distinct.len()) == distinct.len() || count == self.len() {
                return Some(blocks);
            }
        }
        None
    }
}
