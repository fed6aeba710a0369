//! The Python module `sconce._native`. Its documentation for users is in the type stubs.

mod array;
mod batch;
mod constraint;
mod error;
mod follow;
mod matcher;
mod pool;
mod source;
mod vocabulary;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::{
        batch::{accept_tokens, apply_masks, fill_masks},
        constraint::{Checker, Constraint},
        error::{BudgetError, Error, GrammarError, MismatchError, SchemaError, TokenError, UnsatisfiableError},
        error::{ToolError, VocabularyError},
        follow::{Sequences, Slots},
        matcher::Matcher,
        vocabulary::Vocabulary,
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
