//! A lazy terminal wins: where it matches, no terminal that began at the same place goes on.
//!
//! Grammars for llguidance rely on that to end free text at a marker. Without a lexer it has to be part of the language,
//! so a terminal loses the texts that start with a match of a lazy one beside it.

use super::Table;
use crate::grammar::{
    Piece,
    piece::{Expression, Logic},
};
use foldhash::HashMap;
use petgraph::unionfind::UnionFind;

/// The terminals of rules, each of which has an entry of its own in the table. A lazy one has the texts that end it.
pub(super) type Terminals = HashMap<usize, Option<Piece>>;

/// Places in the grammar, joined wherever nothing lies between them. Rule `n` has the places `2n` and `2n + 1`.
struct Places<'a> {
    joined: UnionFind<usize>,
    terminals: &'a Terminals,
    ignored: usize,
    /// Where each terminal starts.
    starts: Vec<(usize, usize)>,
}

impl Places<'_> {
    fn visit(&mut self, piece: &Piece, from: usize, to: usize) {
        match &*piece.0 {
            Expression::Rule(rule) if self.terminals.contains_key(rule) => self.starts.push((from, *rule)),
            Expression::Rule(rule) if *rule == self.ignored => _ = self.joined.union(from, to),
            Expression::Rule(rule) => _ = (self.joined.union(from, 2 * rule), self.joined.union(to, 2 * rule + 1)),
            Expression::Literal(text) if text.is_empty() => _ = self.joined.union(from, to),
            Expression::Sequence(parts) => {
                let end = parts.iter().fold(from, |from, part| {
                    Some(self.joined.new_set()).inspect(|&next| self.visit(part, from, next)).unwrap_or(from)
                });
                self.joined.union(end, to);
            }
            Expression::Choice(parts) => parts.iter().for_each(|part| self.visit(part, from, to)),
            Expression::Repeat(part, ..) => {
                self.joined.union(from, to);
                self.visit(part, from, to);
            }
            Expression::At(_, part) => self.visit(part, from, to),
            _ => {}
        }
    }
}

impl Table<'_> {
    pub(super) fn let_lazy_terminals_win(
        &mut self,
        terminals: &Terminals,
        ignored: usize,
        is_rule: impl Fn(&str) -> bool,
    ) {
        if terminals.values().all(Option::is_none) {
            return;
        }
        let mut places =
            Places { joined: UnionFind::new(2 * self.rules.len()), terminals, ignored, starts: Vec::new() };
        for (rule, (_, _, body)) in self.rules.iter().enumerate().filter(|(_, rule)| is_rule(rule.0)) {
            body.iter().for_each(|body| places.visit(body, 2 * rule, 2 * rule + 1));
        }
        let mut starts =
            Vec::from_iter(places.starts.iter().map(|&(place, terminal)| (places.joined.find_mut(place), terminal)));
        starts.sort_unstable();
        for together in starts.chunk_by(|a, b| a.0 == b.0) {
            let lazy =
                Vec::from_iter(together.iter().filter_map(|start| Some((start.1, terminals[&start.1].clone()?))));
            for &(_, terminal) in together.iter().filter(|start| lazy.iter().any(|other| other.0 != start.1)) {
                // Two lazy terminals that end together both stay.
                let more = Piece::any_character().repeat(usize::from(terminals[&terminal].is_some())..);
                let beaten = Piece::sequence([
                    Piece::choice(lazy.iter().filter(|other| other.0 != terminal).map(|other| other.1.clone())),
                    more,
                ]);
                let (_, position, body) = &mut self.rules[terminal];
                *body = body
                    .take()
                    .map(|body| Piece::logic(Logic::All, [body, Piece::logic(Logic::Not, [beaten])]).at(*position));
            }
        }
    }
}
