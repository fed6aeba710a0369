//! Sets of strings: lists, and regular languages over code points with a length interval.
//!
//! Automata read decoded characters, so escapes and UTF-8 are the caller's concern, and a length is a count of steps.

mod alphabet;
mod automaton;
mod formats;
mod language;
mod lengths;
mod literals;
mod members;
mod pattern;
mod set;
mod syntax;
mod table;

pub use automaton::Automaton;
pub(crate) use formats::format;
pub use language::Language;
pub use literals::{Literals, Prefix, spell};
pub(crate) use pattern::pattern;
pub use set::StringSet;
pub use table::{DEAD, State};

/// An inclusive range of code points.
pub type CharRange = (u32, u32);

/// Every code point.
pub const ALL_CHARS: [CharRange; 1] = [(0, char::MAX as u32)];
