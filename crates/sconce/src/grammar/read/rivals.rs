//! A lazy terminal wins: where it matches, no terminal that began at the same place goes on.
//!
//! Grammars for llguidance rely on that to end free text at a marker. Without a lexer it has to be part of the language,
//! so a terminal loses the texts that start with a match of a lazy one beside it. A rule is copied for each company of
//! lazy terminals that it is used in.

use super::{Result, Table};
use crate::grammar::{
    GrammarError, MAX_STATES, Piece,
    piece::{Expression, Logic},
};
use foldhash::HashMap;
use std::collections::BTreeSet;

/// Lazy terminals, by their entries in the table.
type Lazy = BTreeSet<usize>;

/// What the reader has learnt of a grammar's entries.
#[derive(Default)]
pub(super) struct Entries {
    /// The terminals of rules, each of which has an entry of its own. A lazy one has the texts that end it.
    pub terminals: HashMap<usize, Option<Piece>>,
    /// The rules with a `stop` that is a plain text.
    pub stops: HashMap<usize, String>,
    pub ignored: usize,
}

/// The lazy terminals that a piece can start with, and those that it can go on with where it might have ended.
#[derive(Clone, Default, PartialEq)]
struct Edges {
    is_optional: bool,
    first: Lazy,
    later: Lazy,
}

struct Rewriter<'t, 'a> {
    table: &'t mut Table<'a>,
    entries: &'t Entries,
    /// Of each rule, as it was written.
    rules: HashMap<usize, (Piece, Edges)>,
    copies: HashMap<(usize, Lazy, Lazy), usize>,
    pending: Vec<(usize, usize, Lazy, Lazy)>,
    /// For some lazy terminals: the shortest matches of any, and the texts that start with none.
    verdicts: HashMap<Lazy, [Piece; 2]>,
    work: usize,
}

fn joined(a: Edges, b: &Edges) -> Edges {
    let (first, later) = (
        if a.is_optional { &a.first | &b.first } else { a.first },
        if b.is_optional { &(&a.later | &b.first) | &b.later } else { b.later.clone() },
    );
    Edges { is_optional: a.is_optional && b.is_optional, first, later }
}

impl Rewriter<'_, '_> {
    fn edges(&mut self, piece: &Piece) -> Result<Edges> {
        let nothing = Edges { is_optional: true, ..Edges::default() };
        let edges = match &*piece.0 {
            Expression::Rule(rule) if *rule == self.entries.ignored => nothing,
            Expression::Rule(rule) if matches!(self.entries.terminals.get(rule), Some(Some(_))) => {
                Edges { first: [*rule].into(), ..Edges::default() }
            }
            Expression::Rule(rule) => self.rules.get(rule).map(|own| own.1.clone()).unwrap_or_default(),
            Expression::Literal(text) if text.is_empty() => nothing,
            Expression::Sequence(parts) => {
                parts.iter().try_fold(nothing, |all, part| Ok::<_, GrammarError>(joined(all, &self.edges(part)?)))?
            }
            Expression::Choice(parts) => parts.iter().try_fold(Edges::default(), |mut all, part| {
                let own = self.edges(part)?;
                all.first.extend(own.first);
                all.later.extend(own.later);
                Ok::<_, GrammarError>(Edges { is_optional: all.is_optional || own.is_optional, ..all })
            })?,
            Expression::Repeat(part, least, most) => {
                let own = self.edges(part)?;
                Edges {
                    is_optional: own.is_optional || *least == 0,
                    later: if *most == Some(1) { own.later } else { &own.later | &own.first },
                    first: own.first,
                }
            }
            Expression::At(_, part) => self.edges(part)?,
            _ => Edges::default(),
        };
        self.work += 1 + edges.first.len() + edges.later.len();
        if self.work > 4 * MAX_STATES { Err(GrammarError::too_large(MAX_STATES, "states")) } else { Ok(edges) }
    }

    fn copy(&mut self, rule: usize, here: Lazy, after: Lazy) -> usize {
        *self.copies.entry((rule, here.clone(), after.clone())).or_insert_with(|| {
            let copy = self.table.add(self.table.rules[rule].1, Piece::literal(""));
            self.pending.push((copy, rule, here, after));
            copy
        })
    }

    /// A terminal that starts beside these lazy ones. Two lazy terminals that end together both stay.
    fn beside(&mut self, terminal: usize, here: &Lazy) -> Piece {
        let [shortest, unbeaten] = self.verdicts.entry(here.clone()).or_insert_with(|| {
            let any = Piece::choice(here.iter().filter_map(|lazy| self.entries.terminals[lazy].clone()));
            [
                Piece::logic(Logic::Shortest, [any.clone()]),
                Piece::logic(Logic::Not, [Piece::sequence([any, Piece::text()])]),
            ]
        });
        let verdict = if here.contains(&terminal) { shortest } else { unbeaten };
        Piece::logic(Logic::All, [Expression::Rule(terminal).into(), verdict.clone()]).at(self.table.rules[terminal].1)
    }

    /// Where a rule is followed by its own `stop`, that text is written once.
    fn without_stop(&self, before: &Piece, part: &Piece) -> Option<Piece> {
        let (Expression::Rule(rule), Expression::Sequence(parts)) = (&*before.0, &*part.0) else { return None };
        let Expression::Literal(text) = &*parts.first()?.0 else { return None };
        let rest = text.strip_prefix(self.entries.stops.get(rule)?)?;
        Some(Piece::sequence([Piece::literal(rest)].into_iter().chain(parts[1..].iter().cloned())))
    }

    /// `here` are the lazy terminals that may start where the piece does, and `after` those that may follow it.
    fn rewrite(&mut self, piece: &Piece, here: &Lazy, after: &Lazy) -> Result<Piece> {
        let own = self.edges(piece)?;
        let here = &(&(here | &own.first) | if own.is_optional { after } else { here });
        Ok(match &*piece.0 {
            Expression::Rule(rule) if self.rules.contains_key(rule) => {
                Expression::Rule(self.copy(*rule, here.clone(), after.clone())).into()
            }
            Expression::Rule(rule)
                if self.entries.terminals.contains_key(rule) && here.iter().any(|lazy| lazy != rule) =>
            {
                Expression::Rule(self.copy(*rule, here.clone(), Lazy::new())).into()
            }
            Expression::Sequence(parts) => {
                let (mut follows, mut here, mut rewritten) = (vec![after.clone()], here.clone(), Vec::new());
                for part in parts.iter().skip(1).rev() {
                    let own = self.edges(part)?;
                    follows.push(if own.is_optional { &own.first | &follows[follows.len() - 1] } else { own.first });
                }
                for (index, (part, after)) in parts.iter().zip(follows.iter().rev()).enumerate() {
                    let part = index
                        .checked_sub(1)
                        .and_then(|before| self.without_stop(&parts[before], part))
                        .unwrap_or(part.clone());
                    rewritten.push(self.rewrite(&part, &here, after)?);
                    let own = self.edges(&part)?;
                    here = if own.is_optional { &(&here | &own.first) | &own.later } else { own.later };
                }
                Piece::sequence(rewritten)
            }
            Expression::Choice(parts) => {
                Piece::choice(parts.iter().map(|part| self.rewrite(part, here, after)).collect::<Result<Vec<_>>>()?)
            }
            Expression::Repeat(part, least, Some(1)) => {
                Expression::Repeat(self.rewrite(part, here, after)?, *least, Some(1)).into()
            }
            Expression::Repeat(part, least, most) => {
                Expression::Repeat(self.rewrite(part, &(here | after), &(after | &own.first))?, *least, *most).into()
            }
            Expression::At(position, part) => self.rewrite(part, here, after)?.at(*position),
            _ => piece.clone(),
        })
    }
}

impl Table<'_> {
    pub(super) fn let_lazy_terminals_win(&mut self, entries: &Entries, is_rule: impl Fn(&str) -> bool) -> Result<()> {
        let Some(&start) = self.numbers.get("start").filter(|_| entries.terminals.values().any(Option::is_some)) else {
            return Ok(());
        };
        let written = self.rules.iter().enumerate().filter(|(_, rule)| is_rule(rule.0));
        let written = Vec::from_iter(written.filter_map(|(number, rule)| Some((number, rule.2.clone()?))));
        let rules = written.iter().map(|(number, body)| (*number, (body.clone(), Edges::default()))).collect();
        let (copies, pending, verdicts) = Default::default();
        let mut rewriter = Rewriter { table: self, entries, rules, copies, pending, verdicts, work: 0 };
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (number, body) in written.iter().rev() {
                let edges = rewriter.edges(body)?;
                has_changed |=
                    rewriter.rules.insert(*number, (body.clone(), edges.clone())).is_some_and(|old| old.1 != edges);
            }
        }
        rewriter.pending.extend(rewriter.rules.contains_key(&start).then(|| (start, start, Lazy::new(), Lazy::new())));
        while let Some((copy, rule, here, after)) = rewriter.pending.pop() {
            rewriter.table.rules[copy].2 = Some(match rewriter.rules.get(&rule).map(|own| own.0.clone()) {
                Some(body) => rewriter.rewrite(&body, &here, &after)?,
                None => rewriter.beside(rule, &here),
            });
        }
        Ok(())
    }
}
