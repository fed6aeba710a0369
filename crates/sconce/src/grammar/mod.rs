//! Regexes and context-free grammars: from their text to [`Piece`]s, to a [`Network`], which a [`Chart`] follows.
//!
//! There is no lexer. A terminal may end wherever it matches, so the language is exactly what the grammar says.

mod build;
mod chart;
mod class;
mod context;
mod error;
mod logic;
mod network;
mod piece;
mod read;

pub(crate) use chart::{At, Chart, DEAD, KernelId, Promise};
pub(crate) use context::Item;
pub use error::{GrammarError, GrammarErrorKind};
pub(crate) use network::{Network, Step};
pub use piece::Piece;

/// The longest text of a regex or a grammar.
const MAX_SOURCE_BYTES: usize = 8 << 20;

/// How deep its groups may nest.
const MAX_NESTING: usize = 200;

/// The most states of a compiled grammar. A counted repeat takes a few for each count.
const MAX_STATES: usize = 2_000_000;

/// The most states of the deterministic automaton for one lazy, negated or intersected terminal.
const MAX_LOGIC_STATES: usize = 20_000;
