//! The engine's errors as typed exceptions, which carry the place of the fault.

use pyo3::{IntoPyObjectExt, create_exception, exceptions::PyValueError, prelude::*};
use sconce::{GrammarErrorKind, SchemaErrorKind};

create_exception!(sconce, Error, PyValueError, "The base of sconce's exceptions.");
create_exception!(sconce, SchemaError, Error, "A JSON Schema is refused.");
create_exception!(sconce, UnsatisfiableError, SchemaError, "No value satisfies a JSON Schema.");
create_exception!(sconce, GrammarError, Error, "A regex or a grammar is refused.");
create_exception!(sconce, ToolError, Error, "A list of tools, or the choice among them, is refused.");
create_exception!(sconce, VocabularyError, Error, "A tokenizer cannot be used.");
create_exception!(sconce, BudgetError, Error, "Not even a short document fits in the budget.");
create_exception!(sconce, TokenError, Error, "A matcher refuses a token or a rollback, and is as it was.");
create_exception!(sconce, MismatchError, Error, "A text is not a document of the constraint.");

/// Gives an exception an attribute.
pub fn with(error: PyErr, name: &str, value: impl for<'py> IntoPyObject<'py>) -> PyErr {
    let set = Python::attach(|py| error.value(py).setattr(name, value.into_bound_py_any(py)?));
    set.err().unwrap_or(error)
}

fn described(error: &sconce::Error, message: String) -> PyErr {
    match error {
        sconce::Error::Schema(fault) => {
            let (error, kind) = match fault.kind() {
                SchemaErrorKind::Unsatisfiable => (UnsatisfiableError::new_err(message), "unsatisfiable"),
                SchemaErrorKind::Unsupported => (SchemaError::new_err(message), "unsupported"),
                SchemaErrorKind::Limit(_) => (SchemaError::new_err(message), "limit"),
                SchemaErrorKind::MissingDocument(_) => (SchemaError::new_err(message), "missing_document"),
                _ => (SchemaError::new_err(message), "invalid"),
            };
            with(with(with(error, "kind", kind), "pointer", fault.pointer()), "document", fault.document())
        }
        sconce::Error::Grammar(fault) => {
            let kind = match fault.kind() {
                GrammarErrorKind::Empty => "unsatisfiable",
                GrammarErrorKind::Unsupported => "unsupported",
                GrammarErrorKind::TooLarge => "limit",
                _ => "invalid",
            };
            let (line, column) = fault.line_and_column().unzip();
            with(with(with(GrammarError::new_err(message), "kind", kind), "line", line), "column", column)
        }
        sconce::Error::BudgetTooSmall { needed, .. } => with(BudgetError::new_err(message), "needed", *needed),
        sconce::Error::File { cause, .. } => std::io::Error::new(cause.kind(), message).into(),
        _ => VocabularyError::new_err(message),
    }
}

pub fn engine(error: sconce::Error) -> PyErr {
    described(&error, error.to_string())
}

pub fn tools(error: sconce_tools::Error) -> PyErr {
    match &error {
        sconce_tools::Error::Parameters { cause, .. } => described(cause, error.to_string()),
        sconce_tools::Error::Engine(cause) => described(cause, error.to_string()),
        _ => ToolError::new_err(error.to_string()),
    }
}

pub fn refusal(refusal: sconce::Refusal) -> PyErr {
    let is_over_budget = matches!(refusal, sconce::Refusal::OverBudget(_));
    with(TokenError::new_err(refusal.to_string()), "is_over_budget", is_over_budget)
}
