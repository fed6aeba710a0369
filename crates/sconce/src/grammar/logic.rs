//! Lazy, negated and intersected terminals. These need a deterministic automaton, which the subset construction gives.

use super::{
    GrammarError, MAX_LOGIC_STATES, Piece,
    build::Builder,
    class::Class,
    network::{Dot, Network, Node, Step},
    piece::{Expression, Logic, Rules},
};
use crate::mask::alphabet;
use foldhash::{HashMap, HashSet, fast::RandomState};
use indexmap::IndexSet;
use sconce_schema::string::CharRange;
use std::{cell::RefCell, collections::VecDeque, rc::Rc};

/// The automata that have been made, by their operands. One that many terminals share is made once.
pub(super) type Automata = Rc<RefCell<HashMap<*const Piece, Rc<[State<Vec<CharRange>>]>>>>;

const BEYOND: u32 = char::MAX as u32 + 1;

/// The edges and ends that are reached from some nodes without taking anything, in order.
fn reached(network: &Network, mut pending: Vec<Dot>, seen: &mut HashSet<Dot>) -> Vec<Dot> {
    let mut found = Vec::with_capacity(8);
    seen.clear();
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

/// A state of the deterministic automaton. An edge has its characters, or their class in the network that is being built.
pub(super) struct State<C = u32> {
    accepts: bool,
    edges: Vec<(C, usize)>,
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

/// A class, and for each state whether it survives any text of it.
type Survivors = (Vec<CharRange>, Vec<bool>);

/// Up to two classes with their survivors, and the most bytes that any state owes.
///
/// That spares masks from telling apart the letters of a name or of free text, only because some start a keyword or a marker.
fn promises(states: &[State], classes: &[Class]) -> (Vec<Survivors>, u32) {
    let edges = |index: usize| {
        states[index]
            .edges
            .iter()
            .map(|&(class, target)| (&classes[class as usize], target))
            .filter(|edge| edge.0.sample.is_some())
    };
    let (all, mut sources) = (|| 0..states.len(), vec![Vec::new(); states.len()]);
    all().for_each(|index| edges(index).for_each(|edge| sources[edge.1].push(index)));
    let distances = distances(states, &sources);
    let loops = all()
        .filter(|&index| distances[index].is_some())
        .flat_map(|index| edges(index).filter(move |edge| edge.1 == index));
    let Some((class, _)) = loops.max_by_key(|edge| edge.0.all.count_ones()) else { return Default::default() };
    // The characters of `within` that lead from a state to one of some others.
    let leading = |index: usize, others: &[bool], within: &[CharRange]| {
        alphabet::merged(
            edges(index)
                .filter(|edge| others[edge.1])
                .flat_map(|edge| alphabet::shared(within, &edge.0.ranges))
                .collect(),
        )
    };
    let (mut survives, mut pending) = (Vec::from_iter(distances.iter().map(Option::is_some)), Vec::from_iter(all()));
    let goes_on = Vec::from_iter(all().map(|index| edges(index).any(|edge| survives[edge.1])));
    while let Some(index) = pending.pop() {
        if survives[index] && leading(index, &survives, &class.ranges) != *class.ranges {
            survives[index] = false;
            pending.extend(&sources[index]);
        }
    }
    // The states that the loop's class can kill get the part of it that kills none.
    let harmless = all()
        .filter(|&index| goes_on[index] && !survives[index])
        .fold(class.ranges.to_vec(), |left, index| leading(index, &goes_on, &left));
    (
        vec![(class.ranges.to_vec(), survives), (harmless, goes_on)],
        4 * distances.into_iter().flatten().max().unwrap_or(0),
    )
}

/// What a piece negates. Within an intersection, that needs no automaton of its own.
fn negated(piece: &Piece) -> Option<&Piece> {
    match &*piece.0 {
        Expression::Logic(Logic::Not, operands) => operands.first(),
        Expression::At(_, inner) => negated(inner),
        _ => None,
    }
}

impl<'a> Builder<'a> {
    /// `ends` has each operand's end, and whether a match reaches it or must not.
    fn determinize(
        &mut self,
        logic: Logic,
        network: &Network,
        starts: Vec<Dot>,
        ends: &[(Dot, bool)],
    ) -> Result<Vec<State<Vec<CharRange>>>, GrammarError> {
        let (mut states, mut subsets) = (Vec::new(), IndexSet::<_, RandomState>::default());
        let seen = &mut HashSet::default();
        subsets.insert(reached(network, starts, seen));
        while let Some(subset) = subsets.get_index(states.len()) {
            let accepts = ends.iter().all(|(end, is_wanted)| subset.binary_search(end).is_ok() == *is_wanted);
            let (size, mut state) = (subset.len(), State { accepts, edges: Vec::new() });
            let ranges = |&dot: &Dot| match network.nodes[dot as usize] {
                Node::Take(Step::Character(class), _) => network.classes[class as usize].ranges.len(),
                _ => 0,
            };
            self.spend(size * subset.iter().map(ranges).sum::<usize>() / 16)?;
            let moves = if state.accepts && logic == Logic::Shortest { Vec::new() } else { moves(network, subset) };
            let mut by_target = Vec::<(usize, Vec<CharRange>)>::new();
            for (targets, ranges) in
                moves.into_iter().filter(|entry| !entry.0.is_empty() || ends.iter().all(|end| !end.1))
            {
                let target = reached(network, targets, seen);
                self.spend(ranges.len() + target.len())?;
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
            state.edges.extend(by_target.into_iter().map(|(target, ranges)| (alphabet::merged(ranges), target)));
            states.push(state);
        }
        Ok(states)
    }

    fn automaton(
        &mut self,
        logic: Logic,
        operands: &'a [Piece],
        scope: Option<&'a Rules>,
    ) -> Result<Vec<State<Vec<CharRange>>>, GrammarError> {
        let (mut flat, mut starts, mut ends) = (self.flat(), Vec::new(), Vec::new());
        for operand in operands {
            let (operand, is_negated) = negated(operand)
                .filter(|_| logic == Logic::All)
                .map_or((operand, logic == Logic::Not), |inner| (inner, true));
            ends.push((flat.node(Node::End)?, !is_negated));
            starts.push(flat.build(operand, scope, ends[ends.len() - 1].0)?);
        }
        self.work = flat.work;
        self.determinize(logic, &flat.network, starts, &ends)
    }

    pub(super) fn logic(
        &mut self,
        logic: Logic,
        operands: &'a [Piece],
        scope: Option<&'a Rules>,
        next: Dot,
    ) -> Result<Dot, GrammarError> {
        let known = self.automata.borrow().get(&operands.as_ptr()).cloned();
        let automaton = known.map_or_else(|| self.automaton(logic, operands, scope).map(Rc::from), Ok)?;
        self.automata.borrow_mut().insert(operands.as_ptr(), automaton.clone());
        let classed = automaton.iter().map(|state| State {
            accepts: state.accepts,
            edges: state.edges.iter().map(|edge| (self.class(&edge.0), edge.1)).collect(),
        });
        let states = Vec::from_iter(classed);
        let (promises, slack) = promises(&states, &self.network.classes);
        let promises = Vec::from_iter(promises.iter().map(|(ranges, keepers)| (self.class(ranges), keepers)));
        let dots = states.iter().map(|_| self.node(Node::End)).collect::<Result<Vec<_>, _>>()?;
        for (index, state) in states.iter().enumerate() {
            let edges =
                state.edges.iter().map(|&(class, target)| self.node(Node::Take(Step::Character(class), dots[target])));
            let branches = edges.chain(state.accepts.then_some(Ok(next))).collect::<Result<Vec<_>, _>>()?;
            self.network.nodes[dots[index] as usize] = match promises.iter().find(|promise| promise.1[index]) {
                Some(&(class, _)) => Node::Run { class, depth: u32::MAX, slack, next: self.fork(&branches)? },
                None => self.branches(&branches),
            };
        }
        Ok(dots[0])
    }
}
