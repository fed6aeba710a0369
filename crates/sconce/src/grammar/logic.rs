//! Lazy, negated and intersected terminals. These need a deterministic automaton, which the subset construction gives.

use super::{
    GrammarError, MAX_LOGIC_STATES, Piece,
    build::Builder,
    class::Class,
    network::{Dot, Network, Node, Step},
    piece::{Logic, Rules},
};
use crate::mask::alphabet;
use foldhash::{HashSet, fast::RandomState};
use indexmap::IndexSet;
use sconce_schema::string::CharRange;
use std::collections::VecDeque;

const BEYOND: u32 = char::MAX as u32 + 1;

/// The edges and ends that are reached from some nodes without taking anything, in order.
fn reached(network: &Network, mut pending: Vec<Dot>) -> Vec<Dot> {
    let (mut seen, mut found) = (HashSet::default(), Vec::new());
    while let Some(dot) = pending.pop() {
        match network.nodes[dot as usize] {
            _ if !seen.insert(dot) => {}
            Node::Fork(branches) => pending.extend(&network.branches[branches.range()]),
            Node::Run { next, .. } => pending.push(next),
            _ => found.push(dot),
        }
    }
    found.sort_unstable();
    found
}

/// All characters, grouped by the nodes that they lead to from a state.
fn moves(network: &Network, state: &[Dot]) -> Vec<(Vec<Dot>, Vec<CharRange>)> {
    let edges = Vec::from_iter(state.iter().filter_map(|&dot| match network.nodes[dot as usize] {
        Node::Take(Step::Character(class), next) => Some((&network.classes[class as usize], next)),
        _ => None,
    }));
    let ranges = edges.iter().flat_map(|edge| &edge.0.ranges);
    let mut bounds = Vec::from_iter(ranges.flat_map(|range| [range.0, range.1 + 1]).chain([0, BEYOND]));
    bounds.sort_unstable();
    bounds.dedup();
    let mut moves = Vec::<(Vec<Dot>, Vec<CharRange>)>::new();
    for range in bounds.windows(2).map(|pair| (pair[0], pair[1] - 1)) {
        let targets =
            Vec::from_iter(edges.iter().filter(|edge| edge.0.first_within(range).is_some()).map(|edge| edge.1));
        match moves.iter_mut().find(|known| known.0 == targets) {
            Some(known) => known.1.push(range),
            None => moves.push((targets, vec![range])),
        }
    }
    moves
}

/// A state of the deterministic automaton.
#[derive(Default)]
struct State {
    accepts: bool,
    /// Classes of the network that is being built, and the states that they lead to.
    edges: Vec<(u32, usize)>,
}

/// For each state, how many characters it is from one that accepts.
fn distances(states: &[State], sources: &[Vec<usize>]) -> Vec<Option<u32>> {
    let mut distances = Vec::from_iter(states.iter().map(|state| state.accepts.then_some(0)));
    let mut queue = VecDeque::from_iter((0..states.len()).filter(|&index| states[index].accepts));
    while let Some(index) = queue.pop_front() {
        for &source in &sources[index] {
            if distances[source].is_none() {
                distances[source] = distances[index].map(|distance| distance + 1);
                queue.push_back(source);
            }
        }
    }
    distances
}

/// A class on which some state loops, the states that survive any text of it, and the most bytes that they then owe.
///
/// That spares masks from telling apart the characters of a name, only because some of them start a keyword.
fn survivors(states: &[State], classes: &[Class]) -> Option<(u32, Vec<bool>, u32)> {
    let mut sources = vec![Vec::new(); states.len()];
    for (index, state) in states.iter().enumerate() {
        state
            .edges
            .iter()
            .filter(|edge| classes[edge.0 as usize].sample.is_some())
            .for_each(|edge| sources[edge.1].push(index));
    }
    let distances = distances(states, &sources);
    let loops = states
        .iter()
        .zip(0..)
        .filter(|entry| distances[entry.1].is_some())
        .flat_map(|(state, index)| state.edges.iter().filter(move |edge| edge.1 == index));
    let class = loops.map(|edge| edge.0).max_by_key(|&class| classes[class as usize].all.count_ones())?;
    let ranges = &classes[class as usize].ranges;
    let shared = |other: u32| alphabet::shared_count(ranges, &classes[other as usize].ranges);
    let keeps = |index: usize, survives: &[bool]| {
        let kept =
            states[index].edges.iter().filter(|edge| survives[edge.1] && classes[edge.0 as usize].sample.is_some());
        kept.map(|edge| shared(edge.0)).sum::<u32>() == shared(class)
    };
    let (mut survives, mut pending) =
        (Vec::from_iter(distances.iter().map(Option::is_some)), Vec::from_iter(0..states.len()));
    while let Some(index) = pending.pop() {
        if survives[index] && !keeps(index, &survives) {
            survives[index] = false;
            pending.extend(&sources[index]);
        }
    }
    let farthest = distances.iter().zip(&survives).filter(|entry| *entry.1).filter_map(|entry| *entry.0).max()?;
    Some((class, survives, 4 * farthest))
}

impl<'a> Builder<'a> {
    fn determinize(&mut self, logic: Logic, network: &Network, starts: Vec<Dot>) -> Result<Vec<State>, GrammarError> {
        let (operands, mut states, mut subsets) = (starts.len(), Vec::new(), IndexSet::<_, RandomState>::default());
        subsets.insert(reached(network, starts));
        while let Some(subset) = subsets.get_index(states.len()) {
            let ends = subset.iter().filter(|&&dot| matches!(network.nodes[dot as usize], Node::End)).count();
            let (size, mut state) = (
                subset.len(),
                State { accepts: ends == if logic == Logic::Not { 0 } else { operands }, edges: Vec::new() },
            );
            let moves = if state.accepts && logic == Logic::Shortest { Vec::new() } else { moves(network, subset) };
            let mut by_target = Vec::<(usize, Vec<CharRange>)>::new();
            for (targets, ranges) in moves.into_iter().filter(|entry| logic == Logic::Not || !entry.0.is_empty()) {
                let target = reached(network, targets);
                self.spend(size * ranges.len() + target.len())?;
                let target = subsets.insert_full(target).0;
                match by_target.iter_mut().find(|known| known.0 == target) {
                    Some(known) => known.1.extend(ranges),
                    None => by_target.push((target, ranges)),
                }
            }
            if subsets.len() > MAX_LOGIC_STATES {
                return Err(GrammarError::too_large(
                    MAX_LOGIC_STATES,
                    "states for a lazy, negated or intersected terminal",
                ));
            }
            state
                .edges
                .extend(by_target.into_iter().map(|(target, ranges)| (self.class(&alphabet::merged(ranges)), target)));
            states.push(state);
        }
        Ok(states)
    }

    pub(super) fn logic(
        &mut self,
        logic: Logic,
        operands: &'a [Piece],
        scope: Option<&'a Rules>,
        next: Dot,
    ) -> Result<Dot, GrammarError> {
        let mut flat = self.flat();
        let starts =
            operands.iter().map(|operand| flat.node(Node::End).and_then(|end| flat.build(operand, scope, end)));
        let starts = starts.collect::<Result<_, _>>()?;
        self.work = flat.work;
        let states = self.determinize(logic, &flat.network, starts)?;
        let survivors = survivors(&states, &self.network.classes);
        let dots = states.iter().map(|_| self.node(Node::End)).collect::<Result<Vec<_>, _>>()?;
        for (index, state) in states.iter().enumerate() {
            let edges =
                state.edges.iter().map(|&(class, target)| self.node(Node::Take(Step::Character(class), dots[target])));
            let branches = edges.chain(state.accepts.then_some(Ok(next))).collect::<Result<Vec<_>, _>>()?;
            self.network.nodes[dots[index] as usize] = match survivors.as_ref().filter(|survivors| survivors.1[index]) {
                Some(&(class, _, slack)) => Node::Run { class, depth: u32::MAX, slack, next: self.fork(&branches)? },
                None => self.branches(&branches),
            };
        }
        Ok(dots[0])
    }
}
