//! A compiled constraint: for a vocabulary, or without one, to check whole texts. Both compile without the GIL.

use crate::{
    error::{MismatchError, engine, tools, with},
    matcher::Matcher,
    source::{Source, no_tools},
    vocabulary::Vocabulary,
};
use pyo3::{prelude::*, types::PyDict};
use sconce::Token;
use sconce_tools::Protocol;

#[pyclass(frozen, module = "sconce")]
pub struct Constraint(sconce::Constraint, Option<Protocol>);

fn loads<'py>(py: Python<'py>, json: String) -> PyResult<Bound<'py, PyAny>> {
    py.import("json")?.call_method1("loads", (json,))
}

#[pymethods]
impl Constraint {
    #[new]
    #[pyo3(signature = (vocabulary, **source))]
    fn new(py: Python, vocabulary: &Vocabulary, source: Option<&Bound<PyDict>>) -> PyResult<Self> {
        let ((source, options), tokens) = (Source::read(source, &vocabulary.chat_template)?, &vocabulary.tokens);
        let constraint = py.detach(|| match &source {
            Source::Schema(schema) => sconce::Constraint::json_schema_with(tokens, schema, options).map_err(engine),
            Source::Piece(piece) => sconce::Constraint::new_with(tokens, piece, options).map_err(engine),
            Source::Tools(protocol) => protocol.constraint(tokens, &options).map_err(tools),
        });
        Ok(Self(constraint?, source.into_protocol()))
    }

    #[pyo3(signature = (max_tokens = None))]
    fn matcher(&self, max_tokens: Option<usize>) -> PyResult<Matcher> {
        let matcher = max_tokens.map_or_else(|| Ok(self.0.matcher()), |budget| self.0.matcher_with_budget(budget));
        matcher.map(Matcher).map_err(engine)
    }

    #[getter]
    fn instructions(&self) -> Option<String> {
        self.1.as_ref()?.instructions()
    }

    #[getter]
    fn template_tools<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let shown = self.1.as_ref().map(Protocol::template_tools).filter(|shown| !shown.is_empty());
        loads(py, serde_json::Value::from(shown).to_string())
    }

    /// The document ends at the first end token. Padding may follow that.
    fn parse_reply<'py>(&self, py: Python<'py>, tokens: Vec<Token>) -> PyResult<Bound<'py, PyAny>> {
        let (protocol, vocabulary) = (self.1.as_ref().ok_or_else(no_tools)?, self.0.vocabulary());
        let written = tokens.iter().take_while(|token| !vocabulary.end_tokens().contains(token));
        let bytes = Vec::from_iter(written.flat_map(|&token| vocabulary.spelling(token)).copied());
        loads(py, protocol.parse(&String::from_utf8_lossy(&bytes)).to_json())
    }
}

#[pyclass(frozen, module = "sconce")]
pub struct Checker(sconce::Checker);

#[pymethods]
impl Checker {
    #[new]
    #[pyo3(signature = (**source))]
    fn new(py: Python, source: Option<&Bound<PyDict>>) -> PyResult<Self> {
        let (source, options) = Source::read(source, "")?;
        let checker = py.detach(|| match source {
            Source::Schema(schema) => sconce::Checker::json_schema(&schema, options).map_err(engine),
            Source::Piece(piece) => sconce::Checker::new_with(&piece, options).map_err(engine),
            Source::Tools(protocol) => protocol.checker(&options).map_err(tools),
        });
        checker.map(Self)
    }

    #[getter]
    fn notes(&self) -> Vec<(&str, &str)> {
        self.0.notes().iter().map(|note| (&*note.pointer, &*note.message)).collect()
    }

    fn check(&self, py: Python, text: &str) -> PyResult<()> {
        py.detach(|| self.0.check(text.as_bytes())).map_err(|mismatch| {
            let offset = text[..text.floor_char_boundary(mismatch.offset)].chars().count();
            with(MismatchError::new_err(mismatch.to_string()), "offset", offset)
        })
    }
}
