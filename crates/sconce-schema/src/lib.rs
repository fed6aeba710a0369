//! JSON Schema as sets of values.
//!
//! [`Schema::compile`] reads a schema into terms, closes them under intersection and negation, and returns an
//! immutable graph in which every node is a union of shapes and every shape holds at least one value. This crate knows
//! nothing of tokens; most programs want the `sconce` crate.
//!
//! ```
//! use sconce_schema::{ErrorKind, Options, Schema};
//!
//! assert!(Schema::compile(r#"{"type": "integer", "minimum": 3}"#, &Options::default()).is_ok());
//! let none = r#"{"type": "integer", "exclusiveMinimum": 3, "exclusiveMaximum": 4}"#;
//! assert_eq!(Schema::compile(none, &Options::default()).unwrap_err().kind(), &ErrorKind::Unsatisfiable);
//! ```

mod algebra;
mod error;
pub mod normal;
pub mod number;
mod options;
mod read;
pub mod string;

pub use error::{Error, ErrorKind, Note};
pub use normal::Schema;
pub use options::{KeyOrder, Limits, Options};

/// Stands for "no upper bound" in lengths and counts. Documents are shorter than 4 GiB, so no count reaches it.
pub const UNBOUNDED: u32 = u32::MAX;

/// Runs one level of a recursion whose depth the input chooses, on a new stack segment if this one is nearly full.
pub fn deeper<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 2 << 20, level)
}
