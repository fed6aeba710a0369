//! Why a regex or a grammar is refused, and where.

use crate::{Error, SchemaErrorKind};
use std::fmt;

/// The kind of a [`GrammarError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GrammarErrorKind {
    /// It is malformed, or names a rule or a token that does not exist.
    Invalid,
    /// It uses something that sconce does not enforce.
    Unsupported,
    /// No text matches it.
    Empty,
    /// It is beyond a limit.
    TooLarge,
}

/// A place in the text of a regex or a grammar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position {
    pub offset: usize,
    pub line: usize,
    pub column: usize,
}

/// A regex or a grammar that is refused.
#[derive(Clone, Debug)]
pub struct GrammarError {
    kind: GrammarErrorKind,
    message: String,
    position: Option<Position>,
}

impl GrammarError {
    pub(super) fn new(kind: GrammarErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), position: None }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(GrammarErrorKind::Invalid, message)
    }

    pub(super) fn unsupported(what: impl fmt::Display) -> Self {
        Self::new(GrammarErrorKind::Unsupported, format!("{what} is not supported"))
    }

    pub(super) fn too_large(limit: usize, what: &str) -> Self {
        Self::new(GrammarErrorKind::TooLarge, format!("the grammar is beyond the limit of {limit} {what}"))
    }

    /// The failure of a schema inside a grammar.
    pub(super) fn of_schema(error: Error) -> Self {
        let kind = match &error {
            Error::Schema(error) => match error.kind() {
                SchemaErrorKind::Unsatisfiable => GrammarErrorKind::Empty,
                SchemaErrorKind::Unsupported => GrammarErrorKind::Unsupported,
                SchemaErrorKind::Limit(_) => GrammarErrorKind::TooLarge,
                _ => GrammarErrorKind::Invalid,
            },
            _ => GrammarErrorKind::Unsupported,
        };
        Self::new(kind, format!("a schema in the grammar is refused: {error}"))
    }

    /// Keeps a place that is known already, since that one is more exact.
    pub(super) fn at(self, position: impl Into<Option<Position>>) -> Self {
        Self { position: self.position.or(position.into()), ..self }
    }

    pub(super) fn moved_to(self, position: Position) -> Self {
        Self { position: Some(position), ..self }
    }

    /// What is wrong, in general.
    pub fn kind(&self) -> GrammarErrorKind {
        self.kind
    }

    /// The byte of the text at which it is wrong, not counting a byte order mark.
    pub fn offset(&self) -> Option<usize> {
        self.position.map(|position| position.offset)
    }

    /// The same place as a line and a column of characters, both from 1.
    pub fn line_and_column(&self) -> Option<(usize, usize)> {
        self.position.map(|position| (position.line, position.column))
    }
}

impl fmt::Display for GrammarError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.line_and_column().map_or(Ok(()), |(line, column)| write!(f, ", at line {line}, column {column}"))
    }
}

impl std::error::Error for GrammarError {}
