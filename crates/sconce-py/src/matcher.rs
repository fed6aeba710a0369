//! One sequence's place in a constraint. Its methods are too quick to be worth releasing the GIL for.

use crate::{
    array::{Array, no_such_row},
    error::refusal,
};
use pyo3::prelude::*;
use sconce::Token;

#[pyclass(module = "sconce")]
pub struct Matcher(pub sconce::Matcher);

#[pymethods]
impl Matcher {
    #[pyo3(signature = (bitmask, row = 0, *, with_budget = true))]
    fn fill_mask(&mut self, bitmask: &Bound<PyAny>, row: usize, with_budget: bool) -> PyResult<()> {
        let mut bitmask = Array::of_masks(bitmask)?;
        bitmask.check_width(self.0.vocabulary())?;
        let rows = bitmask.rows;
        let mask = bitmask.rows().nth(row).ok_or_else(|| no_such_row(row, rows))?;
        if with_budget {
            self.0.fill_mask(mask);
        } else {
            self.0.fill_mask_without_budget(mask);
        }
        Ok(())
    }

    fn accept(&mut self, token: Token) -> PyResult<()> {
        self.0.accept(token).map_err(refusal)
    }

    fn allowed_tokens(&mut self, most: usize) -> Option<Vec<Token>> {
        self.0.allowed_tokens(most)
    }

    fn fitting(&mut self, draft: Vec<i64>) -> usize {
        self.0.fitting(&Vec::from_iter(draft.into_iter().map(crate::follow::token)))
    }

    fn forced_tokens(&mut self) -> Vec<Token> {
        self.0.forced_tokens()
    }

    fn completion(&mut self, most: usize) -> Option<Vec<Token>> {
        self.0.completion(most)
    }

    fn rollback(&mut self, count: usize) -> PyResult<()> {
        self.0.rollback(count).map_err(refusal)
    }

    fn reset(&mut self) {
        self.0.reset();
    }

    fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    fn may_end(&mut self) -> bool {
        self.0.may_end()
    }

    fn must_end(&mut self) -> bool {
        self.0.must_end()
    }

    fn has_ended(&self) -> bool {
        self.0.has_ended()
    }

    fn is_complete(&mut self) -> bool {
        self.0.is_complete()
    }

    /// Not `__len__`, which would make a new matcher false.
    #[getter]
    fn token_count(&self) -> usize {
        self.0.len()
    }

    #[getter]
    fn tokens_left(&self) -> Option<usize> {
        self.0.tokens_left()
    }

    fn __copy__(&mut self) -> Self {
        self.fork()
    }

    fn __deepcopy__(&mut self, _memo: &Bound<PyAny>) -> Self {
        self.fork()
    }

    fn __repr__(&self) -> String {
        format!("<sconce.Matcher after {} tokens>", self.0.len())
    }
}
