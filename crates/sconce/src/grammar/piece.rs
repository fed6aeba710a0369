//! The parts that a grammar is composed of.

use super::{error::Position, read};
use crate::{Error, Options, Token};
use sconce_schema::string::CharRange;
use std::{
    ops::{Bound, RangeBounds, RangeInclusive},
    sync::Arc,
};

/// A language, or a part of one. Compile it with [`Constraint::new`](crate::Constraint::new). Clones are cheap.
///
/// ```
/// use sconce::{Checker, Piece};
///
/// let call = Piece::sequence([
///     Piece::until("Action: "),
///     Piece::choice(["search", "open"].map(Piece::literal)),
///     Piece::regex(r" #\d+ ")?.optional(),
///     Piece::schema(r#"{"type": "object", "required": ["query"]}"#),
/// ]);
/// let checker = Checker::new(&call.repeat(1..))?;
/// assert!(checker.check(br#"I should look it up. Action: search{"query": "lamps"}"#).is_ok());
/// # Ok::<(), sconce::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Piece(pub(super) Arc<Expression>);

#[derive(Debug)]
pub(super) enum Expression {
    Literal(String),
    /// Sorted ranges that do not touch.
    Class(Vec<CharRange>),
    Sequence(Vec<Piece>),
    Choice(Vec<Piece>),
    Repeat(Piece, usize, Option<usize>),
    /// A rule of the innermost `Rules`.
    Rule(usize),
    Rules(Rules),
    Tokens(Tokens),
    /// Without options of its own, it takes the constraint's.
    Schema(String, Option<Box<Options>>),
    /// Its operands must be regular.
    Logic(Logic, Vec<Piece>),
    /// Where errors in it are reported.
    At(Position, Piece),
}

#[derive(Debug)]
pub(super) struct Rules {
    pub bodies: Vec<Piece>,
    pub start: Piece,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Logic {
    All,
    Not,
    /// The matches of which no shorter start is a match.
    Shortest,
}

#[derive(Debug)]
pub(super) struct Tokens {
    pub which: Which,
    pub is_negated: bool,
}

#[derive(Debug)]
pub(super) enum Which {
    Named(String),
    /// It is no error if the vocabulary has no added token of this name. Nothing matches then.
    Marker(String),
    Ids(Vec<RangeInclusive<Token>>),
}

impl From<Expression> for Piece {
    fn from(expression: Expression) -> Self {
        Self(Arc::new(expression))
    }
}

impl Piece {
    /// Exactly this text.
    pub fn literal(text: impl Into<String>) -> Self {
        Expression::Literal(text.into()).into()
    }

    /// A regex in the syntax of the `regex` crate, with Unicode, that matches the whole piece.
    pub fn regex(pattern: &str) -> Result<Self, Error> {
        Ok(read::regex(pattern)?)
    }

    /// A grammar in llama.cpp's GBNF.
    pub fn gbnf(text: &str) -> Result<Self, Error> {
        Ok(read::gbnf(text)?)
    }

    /// A grammar in Lark's syntax, with llguidance's additions.
    pub fn lark(text: &str) -> Result<Self, Error> {
        Ok(read::lark(text)?)
    }

    /// A grammar in either notation: GBNF if a line starts with `root ::=`, and else Lark.
    pub fn grammar(text: &str) -> Result<Self, Error> {
        let is_root = |line: &str| {
            line.trim_start_matches(['\u{feff}', ' ', '\t'])
                .strip_prefix("root")
                .is_some_and(|rest| rest.trim_start().starts_with("::="))
        };
        if text.lines().any(is_root) { Self::gbnf(text) } else { Self::lark(text) }
    }

    /// One JSON value of a schema, with no whitespace around it. It is compiled with the constraint's options.
    pub fn schema(schema: impl Into<String>) -> Self {
        Expression::Schema(schema.into(), None).into()
    }

    /// Like [`schema`](Self::schema), with options of its own.
    pub fn schema_with(schema: impl Into<String>, options: impl Into<Options>) -> Self {
        Expression::Schema(schema.into(), Some(Box::new(options.into()))).into()
    }

    /// The one token of this name, usually a special one. No text in the grammar then matches that token.
    pub fn token(name: impl Into<String>) -> Self {
        Expression::Tokens(Tokens { which: Which::Named(name.into()), is_negated: false }).into()
    }

    fn marker_token(name: &str) -> Self {
        Expression::Tokens(Tokens { which: Which::Marker(name.to_owned()), is_negated: false }).into()
    }

    /// A marker such as `<tool_call>`: this text, or the special token of that name if the vocabulary has one.
    pub fn marker(text: &str) -> Self {
        Self::choice([Self::marker_token(text), Self::literal(text)])
    }

    pub(super) fn any_character() -> Self {
        Expression::Class(vec![(0, char::MAX.into())]).into()
    }

    /// Any text.
    pub fn text() -> Self {
        Self::any_character().repeat(..)
    }

    /// Any text that does not contain this one.
    pub fn text_without(text: &str) -> Self {
        Self::logic(Logic::Not, [Self::sequence([Self::text(), Self::literal(text), Self::text()])])
    }

    /// Any text that starts with none of these.
    pub fn text_not_starting(starts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::logic(Logic::Not, [Self::sequence([Self::choice(starts.into_iter().map(Self::literal)), Self::text()])])
    }

    /// Free text up to the first [marker](Self::marker), and that marker.
    pub fn until(marker: &str) -> Self {
        let spelled = Self::logic(Logic::Shortest, [Self::sequence([Self::text(), Self::literal(marker)])]);
        Self::choice([Self::sequence([Self::text_without(marker), Self::marker_token(marker)]), spelled])
    }

    /// The pieces, one after the other.
    pub fn sequence(pieces: impl IntoIterator<Item = Self>) -> Self {
        match <[Self; 1]>::try_from(Vec::from_iter(pieces)) {
            Ok([only]) => only,
            Err(pieces) => Expression::Sequence(pieces).into(),
        }
    }

    /// Any one of the pieces.
    pub fn choice(pieces: impl IntoIterator<Item = Self>) -> Self {
        match <[Self; 1]>::try_from(Vec::from_iter(pieces)) {
            Ok([only]) => only,
            Err(pieces) => Expression::Choice(pieces).into(),
        }
    }

    /// This piece, a number of times that is in the range.
    pub fn repeat(self, count: impl RangeBounds<usize>) -> Self {
        let least = match count.start_bound() {
            Bound::Included(&least) => least,
            Bound::Excluded(&least) => least.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let most = match count.end_bound() {
            Bound::Included(&most) if most >= least => Some(most),
            Bound::Excluded(&most) if most > least => Some(most - 1),
            Bound::Unbounded => None,
            _ => return Self::choice([]),
        };
        Expression::Repeat(self, least, most).into()
    }

    /// This piece once or more, with another between each two.
    pub fn separated_by(self, separator: Self) -> Self {
        // As a rule, it is compiled only once.
        let rule = Self::from(Expression::Rule(0));
        let start = Self::sequence([rule.clone(), Self::sequence([separator, rule]).repeat(..)]);
        Expression::Rules(Rules { bodies: vec![self], start }).into()
    }

    /// This piece, or nothing.
    pub fn optional(self) -> Self {
        self.repeat(..=1)
    }

    pub(super) fn logic(logic: Logic, operands: impl IntoIterator<Item = Self>) -> Self {
        Expression::Logic(logic, operands.into_iter().collect()).into()
    }

    pub(super) fn at(self, position: Position) -> Self {
        Expression::At(position, self).into()
    }

    fn parts(expression: Expression) -> Vec<Self> {
        match expression {
            Expression::Sequence(parts) | Expression::Choice(parts) | Expression::Logic(_, parts) => parts,
            Expression::Repeat(part, ..) | Expression::At(_, part) => vec![part],
            Expression::Rules(Rules { mut bodies, start }) => {
                bodies.push(start);
                bodies
            }
            _ => Vec::new(),
        }
    }
}

/// A piece that was built up in a loop can be deeper than the stack.
impl Drop for Piece {
    fn drop(&mut self) {
        let take = |piece: &mut Self| Arc::get_mut(&mut piece.0).map(|own| std::mem::replace(own, Expression::Rule(0)));
        let mut pending = take(self).map(Self::parts).unwrap_or_default();
        while let Some(mut part) = pending.pop() {
            pending.extend(take(&mut part).into_iter().flat_map(Self::parts));
        }
    }
}
