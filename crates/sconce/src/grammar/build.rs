//! Compiles pieces to a network. Each piece is built backwards, from the node that follows it.
//!
//! Small rules are copied into their callers, and the others are called. Either way the chart makes them deterministic as
//! it goes, so a rule for single characters costs a table lookup a byte.

use super::{
    GrammarError, GrammarErrorKind, MAX_STATES, Piece,
    class::Class,
    logic::Automata,
    network::{Dot, NEVER, Network, Node, Rule, Step, Value},
    piece::{Expression, Rules, Tokens, Which},
};
use crate::{ByteSet, Error, Options, Span, Token, Vocabulary, constraint::Json, mask::alphabet};
use foldhash::HashMap;
use sconce_schema::{deeper, string::CharRange};
use std::sync::Arc;

/// A piece of up to about this many nodes is copied rather than called.
const SMALL: usize = 10;

type Result<T> = std::result::Result<T, GrammarError>;

/// The rules that a piece can name.
type Scope<'a> = Option<&'a Rules>;

pub(super) struct Builder<'a> {
    pub network: Network,
    vocabulary: &'a Vocabulary,
    options: &'a Options,
    /// Whether tokens are checked against text, in which they stand as their names.
    is_for_text: bool,
    /// If no rule may be called: the pieces that are being copied, to notice recursion.
    inlined: Option<Vec<*const Expression>>,
    rule: u32,
    /// Those that were asked for and have yet to be built.
    pending: Vec<(u32, &'a Piece, Scope<'a>)>,
    rule_ids: HashMap<*const Expression, u32>,
    class_ids: HashMap<Box<[CharRange]>, u32>,
    value_ids: HashMap<(&'a str, *const Options), u32>,
    pub automata: Automata,
    pub work: usize,
}

/// What is left of `allowance` after the piece's nodes, if anything.
fn weigh(piece: &Piece, scope: Scope, allowance: usize) -> Option<usize> {
    match &*piece.0 {
        Expression::Literal(text) => allowance.checked_sub(text.len().max(1)),
        Expression::Class(_) | Expression::Schema(..) | Expression::Tokens(_) => allowance.checked_sub(1),
        Expression::Sequence(parts) | Expression::Choice(parts) => {
            parts.iter().try_fold(allowance.checked_sub(1)?, |left, part| weigh(part, scope, left))
        }
        Expression::Repeat(part, least, most) => {
            (0..most.unwrap_or(*least).max(1)).try_fold(allowance.checked_sub(1)?, |left, _| weigh(part, scope, left))
        }
        Expression::Rule(rule) => weigh(&scope?.bodies[*rule], scope, allowance.checked_sub(1)?),
        Expression::At(_, part) => weigh(part, scope, allowance),
        Expression::Rules(_) | Expression::Logic(..) => None,
    }
}

/// Whether a look at `depth` levels of it shows that the piece matches the empty text, as what Lark ignores does.
fn is_plainly_optional(piece: &Piece, scope: Scope, depth: usize) -> bool {
    match &*piece.0 {
        Expression::Literal(text) => text.is_empty(),
        Expression::Repeat(_, least, _) => *least == 0,
        Expression::At(_, part) => is_plainly_optional(part, scope, depth),
        Expression::Rule(rule) => {
            depth > 0 && scope.is_some_and(|rules| is_plainly_optional(&rules.bodies[*rule], scope, depth - 1))
        }
        _ => false,
    }
}

/// Adds characters each of which the piece matches alone. It may miss some, and looks at `effort` pieces at most.
fn lone_characters(piece: &Piece, scope: Scope, effort: &mut usize, found: &mut Vec<CharRange>) {
    let Some(left) = effort.checked_sub(1) else { return };
    *effort = left;
    match &*piece.0 {
        Expression::Literal(text) => found.extend(text.parse::<char>().map(|c| (c.into(), c.into()))),
        Expression::Class(ranges) => found.extend(ranges),
        Expression::Choice(parts) => {
            parts.iter().take(left).for_each(|part| lone_characters(part, scope, effort, found))
        }
        Expression::Sequence(parts) if parts.len() == 2 && is_plainly_optional(&parts[1], scope, 4) => {
            lone_characters(&parts[0], scope, effort, found)
        }
        Expression::Repeat(_, _, Some(0)) => {}
        Expression::Repeat(part, ..=1, _) | Expression::At(_, part) => lone_characters(part, scope, effort, found),
        Expression::Rule(rule) => {
            scope.into_iter().for_each(|rules| lone_characters(&rules.bodies[*rule], scope, effort, found))
        }
        _ => {}
    }
}

impl Network {
    pub fn compile(
        piece: &Piece,
        vocabulary: &Vocabulary,
        options: &Options,
        is_for_text: bool,
    ) -> std::result::Result<Self, Error> {
        let mut builder = Builder::new(vocabulary, options, is_for_text);
        builder.call(piece, None);
        // The first rule must stay uncalled, also if the piece is used again inside itself.
        builder.rule_ids.clear();
        while let Some((rule, body, scope)) = builder.pending.pop() {
            builder.rule = rule;
            let end = builder.node(Node::End)?;
            builder.network.rules[rule as usize].start = builder.build(body, scope, end)?;
        }
        let mut network = builder.network;
        network.find_costs();
        if network.costs[network.rules[0].start as usize] == NEVER {
            let is_unwritable = network.classes.iter().any(|class| class.sample.is_none() && !class.ranges.is_empty());
            let cause = if is_unwritable { " that the vocabulary can write" } else { "" };
            let position = if let Expression::At(position, _) = &*piece.0 { Some(*position) } else { None };
            return Err(GrammarError::new(
                GrammarErrorKind::Empty,
                format!("the language is empty: it has no text{cause}"),
            )
            .at(position)
            .into());
        }
        network.find_groups();
        Ok(network)
    }
}

impl<'a> Builder<'a> {
    fn new(vocabulary: &'a Vocabulary, options: &'a Options, is_for_text: bool) -> Self {
        let (network, pending, rule_ids, class_ids, value_ids) = Default::default();
        Self {
            network,
            vocabulary,
            options,
            is_for_text,
            inlined: None,
            rule: 0,
            pending,
            rule_ids,
            class_ids,
            value_ids,
            automata: Automata::default(),
            work: 0,
        }
    }

    /// A builder of one automaton that calls no rule.
    pub fn flat(&self) -> Self {
        Self {
            inlined: Some(self.inlined.clone().unwrap_or_default()),
            automata: self.automata.clone(),
            work: self.work,
            ..Self::new(self.vocabulary, self.options, self.is_for_text)
        }
    }

    pub fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work > 8 * MAX_STATES || self.network.nodes.len() >= MAX_STATES {
            return Err(GrammarError::too_large(MAX_STATES, "states"));
        }
        Ok(())
    }

    pub fn node(&mut self, node: Node) -> Result<Dot> {
        self.spend(1)?;
        self.network.nodes.push(node);
        self.network.owners.push(self.rule);
        Ok(self.network.nodes.len() as Dot - 1)
    }

    pub fn branches(&mut self, branches: &[Dot]) -> Node {
        self.network.branches.extend(branches);
        Node::Fork(Span::new(self.network.branches.len() - branches.len(), self.network.branches.len()))
    }

    pub fn fork(&mut self, branches: &[Dot]) -> Result<Dot> {
        if let [only] = *branches {
            return Ok(only);
        }
        let fork = self.branches(branches);
        self.node(fork)
    }

    pub fn class(&mut self, ranges: &[CharRange]) -> u32 {
        self.class_ids.get(ranges).copied().unwrap_or_else(|| {
            self.network.classes.push(Class::new(ranges.into(), self.vocabulary.singles()));
            *self.class_ids.entry(ranges.into()).or_insert(self.network.classes.len() as u32 - 1)
        })
    }

    pub fn character(&mut self, ranges: &[CharRange], next: Dot) -> Result<Dot> {
        let class = self.class(ranges);
        self.node(Node::Take(Step::Character(class), next))
    }

    fn literal(&mut self, text: &str, next: Dot) -> Result<Dot> {
        text.chars().rev().try_fold(next, |next, c| self.character(&[(c.into(), c.into())], next))
    }

    /// A trie of sorted, distinct texts, each with what follows it, so that a long list has few edges at any place.
    fn trie(&mut self, texts: &[(&str, Dot)], done: usize) -> Result<Dot> {
        if let [(only, next)] = *texts {
            return self.literal(&only[done..], next);
        }
        let first = |entry: &(&str, Dot)| entry.0[done..].chars().next();
        let branches =
            texts.chunk_by(|a, b| first(a).is_some() && first(a) == first(b)).map(|alike| match first(&alike[0]) {
                Some(c) => deeper(|| self.trie(alike, done + c.len_utf8()))
                    .and_then(|next| self.character(&[(c.into(), c.into())], next)),
                None => Ok(alike[0].1),
            });
        let branches = branches.collect::<Result<Vec<_>>>()?;
        self.fork(&branches)
    }

    fn sequence(&mut self, parts: &'a [Piece], scope: Scope<'a>, next: Dot) -> Result<Dot> {
        parts.iter().rev().try_fold(next, |next, part| self.build(part, scope, next))
    }

    fn choice(&mut self, parts: &'a [Piece], scope: Scope<'a>, next: Dot) -> Result<Dot> {
        let (mut texts, mut branches) = (Vec::new(), Vec::new());
        for part in parts {
            let items = if let Expression::Sequence(items) = &*part.0 { items } else { std::slice::from_ref(part) };
            match items.first().map(|first| &*first.0) {
                Some(Expression::Literal(text)) => {
                    texts.push((text.as_str(), self.sequence(&items[1..], scope, next)?))
                }
                _ => branches.push(self.build(part, scope, next)?),
            }
        }
        texts.sort_unstable();
        texts.dedup();
        if !texts.is_empty() {
            branches.push(self.trie(&texts, 0)?);
        }
        self.fork(&branches)
    }

    fn call(&mut self, piece: &'a Piece, scope: Scope<'a>) -> u32 {
        *self.rule_ids.entry(Arc::as_ptr(&piece.0)).or_insert_with(|| {
            self.pending.push((self.network.rules.len() as u32, piece, scope));
            self.network.rules.push(Rule::default());
            self.network.rules.len() as u32 - 1
        })
    }

    /// A rule that only names one with a body of its own needs no call in between.
    fn is_copied(piece: &Piece, scope: Scope) -> bool {
        let names_a_body =
            |rule: usize| scope.is_some_and(|rules| !matches!(*rules.bodies[rule].0, Expression::Rule(_)));
        matches!(*piece.0, Expression::Rule(rule) if names_a_body(rule)) || weigh(piece, scope, SMALL).is_some()
    }

    /// For a piece that is needed in several places.
    fn shared(&mut self, piece: &'a Piece, scope: Scope<'a>, next: Dot) -> Result<Dot> {
        match &mut self.inlined {
            Some(open) if open.contains(&Arc::as_ptr(&piece.0)) => {
                Err(GrammarError::invalid("a lazy, negated or intersected terminal cannot be recursive"))
            }
            Some(open) => {
                open.push(Arc::as_ptr(&piece.0));
                self.build(piece, scope, next).inspect(|_| self.inlined.iter_mut().for_each(|open| _ = open.pop()))
            }
            None if Self::is_copied(piece, scope) => self.build(piece, scope, next),
            None => {
                let rule = self.call(piece, scope);
                self.node(Node::Call { rule, next })
            }
        }
    }

    fn repeat(
        &mut self,
        part: &'a Piece,
        scope: Scope<'a>,
        least: usize,
        most: Option<usize>,
        next: Dot,
    ) -> Result<Dot> {
        let (copies, mut ranges) = (most.unwrap_or(least.max(1)), Vec::new());
        if copies > MAX_STATES {
            return Err(GrammarError::too_large(MAX_STATES, "states"));
        }
        lone_characters(part, scope, &mut if most == Some(1) { 0 } else { 64 }, &mut ranges);
        let class = (!ranges.is_empty()).then(|| self.class(&alphabet::merged(ranges)));
        let copy = |builder: &mut Self, next| {
            if copies == 1 { builder.build(part, scope, next) } else { builder.shared(part, scope, next) }
        };
        let promise = |builder: &mut Self, next, depth: usize| {
            class.map_or(Ok(next), |class| {
                builder.node(Node::Run { class, depth: depth.try_into().unwrap_or(u32::MAX), slack: 0, next })
            })
        };
        let (mut start, mut built) = (next, 0);
        if most.is_none() {
            let fork = self.node(Node::End)?;
            let again = promise(self, fork, usize::MAX)?;
            let body = copy(self, again)?;
            self.network.nodes[fork as usize] = self.branches(&[next, body]);
            (start, built) = (if least == 0 { again } else { promise(self, body, usize::MAX)? }, 1);
        }
        for count in built + 1..=copies {
            start = copy(self, start)?;
            if most.is_some() && count <= copies - least {
                start = self.fork(&[next, start])?;
            }
            start = promise(self, start, most.map_or(usize::MAX, |_| count))?;
        }
        Ok(start)
    }

    fn tokens(&mut self, Tokens { which, is_negated }: &Tokens, next: Dot) -> Result<Dot> {
        let vocabulary = self.vocabulary;
        let mut listed = match which {
            Which::Marker(_) if self.is_for_text => Vec::new(),
            Which::Named(name) if self.is_for_text && !is_negated => return self.literal(name, next),
            // A text has no tokens, so there any character stands in for "any token but".
            _ if self.is_for_text && *is_negated => return self.character(&[(0, char::MAX.into())], next),
            // No byte of UTF-8 has this value.
            _ if self.is_for_text => vec![0xFF],
            Which::Marker(name) => Vec::from_iter(vocabulary.token(name).filter(|&token| vocabulary.is_added(token))),
            Which::Named(name) => vec![
                vocabulary
                    .token(name)
                    .ok_or_else(|| GrammarError::invalid(format!("the vocabulary has no token `{name}`")))?,
            ],
            Which::Ids(ranges) => {
                if let Some(range) =
                    ranges.iter().find(|range| range.is_empty() || *range.end() as usize >= vocabulary.width())
                {
                    return Err(GrammarError::invalid(format!(
                        "the vocabulary has no tokens from {} to {}",
                        range.start(),
                        range.end()
                    )));
                }
                self.spend(ranges.iter().map(|range| (range.end() - range.start()) as usize).sum())?;
                ranges.iter().cloned().flatten().collect()
            }
        };
        listed.sort_unstable();
        listed.dedup();
        // Text must stay writable byte by byte, so the token of a single byte is never reserved.
        self.network
            .reserved
            .extend(listed.iter().filter(|&&token| listed.len() == 1 && vocabulary.bytes(token).len() > 1));
        if *is_negated {
            self.spend(vocabulary.width())?;
            let is_other =
                |token: &Token| listed.binary_search(token).is_err() && !vocabulary.end_tokens().contains(token);
            let special = vocabulary
                .special_tokens()
                .map(|special| special.1)
                .filter(|&token| (token as usize) < vocabulary.width());
            let ordinary = (0..vocabulary.width() as Token).filter(|&token| !vocabulary.bytes(token).is_empty());
            listed = ordinary.chain(special).filter(is_other).collect();
            listed.sort_unstable();
        }
        self.network.token_sets.push(listed);
        self.node(Node::Take(Step::Token(self.network.token_sets.len() as u32 - 1), next))
    }

    fn value(&mut self, schema: &'a str, options: &'a Options) -> Result<u32> {
        if let Some(&known) = self.value_ids.get(&(schema, options)) {
            return Ok(known);
        }
        let sibling = self.network.values.first().map(|value| &*value.json);
        let json = Json::embedded(self.vocabulary, schema, options, sibling, self.is_for_text)
            .map_err(GrammarError::of_schema)?;
        let first_bytes: ByteSet = json.grammar.first_bytes();
        let first_symbols = alphabet::symbols(u128::from(first_bytes.0[0]) | u128::from(first_bytes.0[1]) << 64, &[]).1;
        let cost = json.grammar.reserve(1).clamp(1, u64::from(NEVER - 1)) as u32;
        self.network.values.push(Value { json: Arc::new(json), first_bytes, first_symbols, cost });
        Ok(*self.value_ids.entry((schema, options)).or_insert(self.network.values.len() as u32 - 1))
    }

    pub fn build(&mut self, piece: &'a Piece, scope: Scope<'a>, next: Dot) -> Result<Dot> {
        self.spend(1)?;
        deeper(|| match &*piece.0 {
            Expression::Literal(text) => self.literal(text, next),
            Expression::Class(ranges) => self.character(ranges, next),
            Expression::Sequence(parts) => self.sequence(parts, scope, next),
            Expression::Choice(parts) => self.choice(parts, scope, next),
            Expression::Repeat(part, least, most) => self.repeat(part, scope, *least, *most, next),
            Expression::Rule(rule) => scope.map_or(Ok(next), |rules| self.shared(&rules.bodies[*rule], scope, next)),
            Expression::Rules(rules) => self.build(&rules.start, Some(rules), next),
            Expression::Tokens(tokens) => self.tokens(tokens, next),
            Expression::Schema(schema, options) => {
                let value = self.value(schema, options.as_deref().unwrap_or(self.options))?;
                self.node(Node::Take(Step::Value(value), next))
            }
            Expression::Logic(logic, operands) => self.logic(*logic, operands, scope, next),
            Expression::At(position, part) => self.build(part, scope, next).map_err(|error| error.at(*position)),
        })
    }
}
