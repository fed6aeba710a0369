//! A compiled grammar: one nondeterministic automaton for each rule, whose edges may call other rules.
//!
//! Every node knows how far it is from the end of its rule. A node that cannot get there is never entered, which is what
//! rules out dead ends.

use super::class::Class;
use crate::{ByteSet, Span, Token, constraint::Json, mask::alphabet::Symbols};
use std::{cmp::Reverse, collections::BinaryHeap, sync::Arc};

pub(super) type Dot = u32;

/// The cost of a node that cannot reach its end. Sums stop just short of it.
pub(super) const NEVER: u32 = u32::MAX;

pub(super) fn add(a: u32, b: u32) -> u32 {
    a.saturating_add(b).min(NEVER - 1)
}

/// What an edge takes, by its index in the network's list of such things.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    Character(u32),
    Token(u32),
    Value(u32),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Node {
    Take(Step, Dot),
    Call {
        rule: u32,
        next: Dot,
    },
    /// A span of `Network::branches`.
    Fork(Span),
    /// Takes nothing, and promises that any `depth` characters of a class can follow. They raise the cost by `slack` at most.
    Run {
        class: u32,
        depth: u32,
        slack: u32,
        next: Dot,
    },
    End,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rule {
    pub start: Dot,
    /// Rules that can call each other before any character share a group. A group comes after those that so call it.
    pub group: u32,
}

/// A schema inside a grammar.
pub(crate) struct Value {
    pub json: Arc<Json>,
    pub first_bytes: ByteSet,
    pub first_symbols: Symbols,
    /// Bytes that are enough for one.
    pub cost: u32,
}

#[derive(Default)]
pub(crate) struct Network {
    pub(super) nodes: Vec<Node>,
    /// For each node, its rule, and bytes that are enough to reach that rule's end.
    pub(super) owners: Vec<u32>,
    pub(super) costs: Vec<u32>,
    /// The first of a fork's branches is on a cheapest way to the end, and never leads back to the fork.
    pub(super) branches: Vec<Dot>,
    /// The first is the whole grammar, and is never called.
    pub(super) rules: Vec<Rule>,
    pub classes: Vec<Class>,
    /// Each is sorted.
    pub token_sets: Vec<Vec<Token>>,
    pub values: Vec<Value>,
    /// The tokens that the grammar names. They match only there, and never as text.
    pub reserved: Vec<Token>,
}

impl Network {
    /// `None` if it can never be taken.
    fn step_cost(&self, step: Step) -> Option<u32> {
        match step {
            Step::Character(class) => self.classes[class as usize].sample.map(|sample| sample.len_utf8() as u32),
            Step::Token(set) => (!self.token_sets[set as usize].is_empty()).then_some(1),
            Step::Value(value) => Some(self.values[value as usize].cost),
        }
    }

    fn needs(&self, node: Node, mut visit: impl FnMut(Dot)) {
        match node {
            Node::Take(_, next) | Node::Run { next, .. } => visit(next),
            Node::Call { rule, next } => [next, self.rules[rule as usize].start].into_iter().for_each(visit),
            Node::Fork(branches) => self.branches[branches.range()].iter().copied().for_each(visit),
            Node::End => {}
        }
    }

    /// Dijkstra's search, backwards from the ends. A call is reached once both its rule and what follows it are.
    pub(super) fn find_costs(&mut self) {
        let mut starts = vec![0u32; self.nodes.len() + 1];
        self.nodes.iter().for_each(|&node| self.needs(node, |needed| starts[needed as usize] += 1));
        (1..starts.len()).for_each(|dot| starts[dot] += starts[dot - 1]);
        let mut users = vec![0; starts[self.nodes.len()] as usize];
        for (&node, user) in self.nodes.iter().zip(0..) {
            self.needs(node, |needed| {
                starts[needed as usize] -= 1;
                users[starts[needed as usize] as usize] = user;
            });
        }
        let ends = self.nodes.iter().zip(0..).filter(|entry| matches!(entry.0, Node::End));
        let mut queue: BinaryHeap<_> = ends.map(|(_, dot)| Reverse((0, dot, dot))).collect();
        self.costs = vec![NEVER; self.nodes.len()];
        while let Some(Reverse((cost, dot, via))) = queue.pop() {
            if self.costs[dot as usize] != NEVER {
                continue;
            }
            self.costs[dot as usize] = cost;
            if let Node::Fork(branches) = self.nodes[dot as usize] {
                let branches = &mut self.branches[branches.range()];
                branches.swap(0, branches.iter().position(|&branch| branch == via).unwrap_or(0));
            }
            for &user in &users[starts[dot as usize] as usize..starts[dot as usize + 1] as usize] {
                let total = match self.nodes[user as usize] {
                    Node::Take(step, _) => self.step_cost(step).map(|own| add(own, cost)),
                    Node::Call { rule, next } => {
                        let parts = [self.rules[rule as usize].start, next].map(|part| self.costs[part as usize]);
                        (!parts.contains(&NEVER)).then(|| add(parts[0], parts[1]))
                    }
                    _ => Some(cost),
                };
                queue.extend(
                    total.filter(|_| self.costs[user as usize] == NEVER).map(|total| Reverse((total, user, dot))),
                );
            }
        }
    }

    pub(super) fn is_nullable(&self, rule: u32) -> bool {
        self.costs[self.rules[rule as usize].start as usize] == 0
    }

    /// For each rule, those that it can call before it takes anything.
    fn left_corners(&self) -> Vec<Vec<u32>> {
        let (mut is_seen, mut pending) = (vec![false; self.nodes.len()], Vec::new());
        let corners = |rule: &Rule| {
            let mut called = Vec::new();
            pending.push(rule.start);
            while let Some(dot) = pending.pop() {
                match self.nodes[dot as usize] {
                    _ if std::mem::replace(&mut is_seen[dot as usize], true) => {}
                    Node::Call { rule, next } => {
                        called.push(rule);
                        pending.extend(self.is_nullable(rule).then_some(next));
                    }
                    Node::Take(..) => {}
                    node => self.needs(node, |next| pending.push(next)),
                }
            }
            called
        };
        self.rules.iter().map(corners).collect()
    }

    pub(super) fn find_groups(&mut self) {
        let corners = self.left_corners();
        let mut graph = petgraph::Graph::<(), ()>::with_capacity(corners.len(), 0);
        corners.iter().for_each(|_| _ = graph.add_node(()));
        graph.extend_with_edges(
            corners.iter().zip(0u32..).flat_map(|(called, rule)| called.iter().map(move |&callee| (rule, callee))),
        );
        // The components come with the callees first.
        for (members, group) in petgraph::algo::kosaraju_scc(&graph).iter().rev().zip(0..) {
            members.iter().for_each(|rule| self.rules[rule.index()].group = group);
        }
    }
}
