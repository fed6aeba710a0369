//! A model's tokens, from a tokenizer object, a file or a list.

use crate::error::{VocabularyError, engine};
use pyo3::{prelude::*, pybacked::PyBackedBytes};
use sconce::{Token, VocabularyOptions};
use std::{collections::HashMap, path::PathBuf};

#[pyclass(frozen, module = "sconce")]
pub struct Vocabulary {
    pub tokens: sconce::Vocabulary,
    /// It tells how the model writes tool calls.
    pub chat_template: String,
}

impl Vocabulary {
    fn prepare(
        py: Python,
        make: impl FnOnce() -> Result<sconce::Vocabulary, sconce::Error> + Send,
        chat_template: String,
    ) -> PyResult<Self> {
        Ok(Self { tokens: py.detach(make).map_err(engine)?, chat_template })
    }
}

/// The tokenizer's own end token, and then the others that have a usual name.
fn end_tokens_of(tokenizer: &Bound<PyAny>) -> PyResult<Option<Vec<Token>>> {
    let own = tokenizer.getattr_opt("eos_token_id")?.map(|id| id.extract::<Option<Token>>()).transpose()?.flatten();
    let Some(own) = own else { return Ok(None) };
    let added: HashMap<String, Token> = tokenizer.call_method0("get_added_vocab")?.extract()?;
    let mut ends =
        Vec::from_iter(added.iter().filter(|entry| sconce::Vocabulary::is_end_name(entry.0)).map(|entry| *entry.1));
    ends.sort_unstable();
    ends.insert(0, own);
    Ok(Some(ends))
}

#[pymethods]
impl Vocabulary {
    #[staticmethod]
    #[pyo3(signature = (tokenizer, *, width = None, end_tokens = None))]
    fn from_tokenizer(
        tokenizer: &Bound<PyAny>,
        width: Option<usize>,
        end_tokens: Option<Vec<Token>>,
    ) -> PyResult<Self> {
        let backend = tokenizer.getattr_opt("backend_tokenizer")?.unwrap_or(tokenizer.clone());
        let Some(write) = backend.getattr_opt("to_str")? else {
            let kind = tokenizer.get_type().name()?;
            return Err(VocabularyError::new_err(format!(
                "expected a tokenizer that has a tokenizer.json, not a {kind}; use Vocabulary.from_file or from_tokens, or in a server `--tokenizer-mode hf`"
            )));
        };
        let json: String = write.call0()?.extract()?;
        let end_tokens = if end_tokens.is_some() { end_tokens } else { end_tokens_of(tokenizer)? };
        // It may be one template, or several by name.
        let template = tokenizer.getattr_opt("chat_template")?.map(|template| template.to_string()).unwrap_or_default();
        Self::prepare(
            tokenizer.py(),
            || sconce::Vocabulary::from_json(&json, VocabularyOptions { end_tokens, width }),
            template,
        )
    }

    #[staticmethod]
    #[pyo3(signature = (path, *, width = None, end_tokens = None))]
    fn from_file(py: Python, path: PathBuf, width: Option<usize>, end_tokens: Option<Vec<Token>>) -> PyResult<Self> {
        Self::prepare(
            py,
            || sconce::Vocabulary::from_file_with(path, VocabularyOptions { end_tokens, width }),
            String::new(),
        )
    }

    #[staticmethod]
    fn from_tokens(py: Python, tokens: Vec<PyBackedBytes>, end_tokens: Vec<Token>) -> PyResult<Self> {
        let tokens = tokens.iter().map(|bytes| bytes.to_vec());
        Self::prepare(py, || sconce::Vocabulary::from_tokens(tokens, &end_tokens), String::new())
    }

    #[getter]
    fn width(&self) -> usize {
        self.tokens.width()
    }

    #[getter]
    fn mask_words(&self) -> usize {
        self.tokens.mask_words()
    }

    #[getter]
    fn end_tokens(&self) -> Vec<Token> {
        self.tokens.end_tokens().to_vec()
    }

    fn encode(&self, py: Python, text: &str) -> PyResult<Vec<Token>> {
        py.detach(|| self.tokens.encode(text)).map_err(engine)
    }

    fn decode(&self, tokens: Vec<Token>) -> Vec<u8> {
        self.tokens.decode(&tokens)
    }

    fn __repr__(&self) -> String {
        format!("<sconce.Vocabulary of {} tokens>", self.width())
    }
}
