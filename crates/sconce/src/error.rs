//! What can go wrong before generation starts, and why a matcher refuses a token.

use crate::{GrammarError, SchemaError, Token};
use std::path::PathBuf;

/// A failure to prepare a vocabulary, a constraint or a matcher.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The schema is refused.
    #[error(transparent)]
    Schema(#[from] SchemaError),
    /// The regex or the grammar is refused.
    #[error(transparent)]
    Grammar(#[from] GrammarError),
    /// A file cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The tokenizer is malformed, or of a kind whose tokens have no fixed bytes.
    #[error("cannot use the tokenizer: {0}")]
    Tokenizer(String),
    /// The vocabulary has no token of its own for a character of JSON's syntax.
    #[error("the vocabulary has no token for `{0}` alone, so it cannot write every JSON document")]
    MissingByte(char),
    /// Not even a short document fits in the budget.
    #[error("a budget of {budget} tokens is too small: a short document {}", match needed {
        Some(needed) => format!("takes {needed}"),
        None => "takes far more".to_owned(),
    })]
    BudgetTooSmall {
        /// The budget that was asked for.
        budget: usize,
        /// The tokens of a short document, unless it is too long to be worth writing out.
        needed: Option<usize>,
    },
}

/// Why a matcher did not do as asked. It is left as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// No valid document goes on with this token.
    #[error("the constraint does not allow token {0} here")]
    NotAllowed(Token),
    /// The constraint allows this token, but the document could not then be closed within the budget.
    #[error("after token {0}, the document could not be closed within the budget")]
    OverBudget(Token),
    /// A rollback reaches back before the first token.
    #[error("cannot roll back {asked} tokens, since only {accepted} were accepted")]
    TooFarBack {
        /// The tokens to undo.
        asked: usize,
        /// The tokens accepted so far.
        accepted: usize,
    },
}
