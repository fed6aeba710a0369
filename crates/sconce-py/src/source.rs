//! The keyword arguments that describe a constraint, which every class and adapter takes alike.

use crate::error::{ToolError, engine, tools};
use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    intern,
    prelude::*,
    types::{IntoPyDict, PyDict, PyString},
};
use sconce::{Options, Piece};
use sconce_tools::{Format, Protocol, Tool, ToolChoice};
use std::{collections::HashMap, path::PathBuf};

pub enum Source {
    Schema(String),
    Piece(Piece),
    Tools(Protocol),
}

/// A string is the text itself, and a path names a file of it.
fn text(given: &Bound<PyAny>) -> PyResult<String> {
    if given.is_instance_of::<PyString>() {
        return given.extract();
    }
    let path: PathBuf = given.extract()?;
    std::fs::read_to_string(&path).map_err(|cause| engine(sconce::Error::File { path, cause }))
}

/// The same, or a Pydantic model or `TypeAdapter`, or anything that `json.dumps` takes.
fn json(given: &Bound<PyAny>) -> PyResult<String> {
    let py = given.py();
    if given.is_instance_of::<PyString>() || given.hasattr(intern!(py, "__fspath__"))? {
        return text(given);
    }
    let describe =
        given.getattr_opt(intern!(py, "model_json_schema"))?.or(given.getattr_opt(intern!(py, "json_schema"))?);
    let value = describe.map_or(Ok(given.clone()), |describe| describe.call0())?;
    py.import("json")?.call_method("dumps", (value,), Some(&[("allow_nan", false)].into_py_dict(py)?))?.extract()
}

/// Keyword arguments that are not None. Each is taken once, and one that is left is an error.
struct Arguments<'py>(Vec<(String, Bound<'py, PyAny>)>);

impl<'py> Arguments<'py> {
    fn take<T>(&mut self, name: &str, read: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<T>) -> PyResult<Option<T>> {
        let Some(index) = self.0.iter().position(|argument| argument.0 == name) else { return Ok(None) };
        let value = self.0.remove(index).1;
        read(&value).map(Some).map_err(|cause| match cause.is_instance_of::<PyTypeError>(value.py()) {
            true => PyTypeError::new_err(format!("`{name}`: {}", cause.value(value.py()))),
            false => cause,
        })
    }

    fn options(&mut self) -> PyResult<Options> {
        let language = |given: &Bound<PyAny>| {
            given.extract::<String>()?.parse().map_err(|cause| PyValueError::new_err(format!("`language`: {cause}")))
        };
        let mut options =
            Options { language: self.take("language", language)?.unwrap_or_default(), ..Options::default() };
        options.base_uri = self.take("base_uri", |given| given.extract())?;
        let documents = |given: &Bound<PyAny>| {
            given.cast::<PyDict>()?.iter().map(|(uri, document)| Ok((uri.extract()?, json(&document)?))).collect()
        };
        options.documents = self.take("documents", documents)?.unwrap_or_default();
        for (name, value) in self.take("limits", |given| given.extract::<HashMap<String, usize>>())?.unwrap_or_default()
        {
            options.limits.set(&name, value).map_err(PyValueError::new_err)?;
        }
        Ok(options)
    }

    fn protocol(&mut self, list: &str, template: &str) -> PyResult<Protocol> {
        let named = |given: &Bound<PyAny>| Format::named(&given.extract::<String>()?).map_err(tools);
        let format = self.take("tool_format", named)?.unwrap_or_else(|| Format::of_model(template, 0));
        let Ok(choice) =
            self.take("tool_choice", |given| given.extract())?.unwrap_or("auto".to_owned()).parse::<ToolChoice>();
        let protocol = Protocol::new(format, Tool::list(list).map_err(tools)?, choice).map_err(tools)?;
        Ok(match self.take("parallel_tool_calls", |given| given.is_truthy())? {
            Some(false) => protocol.with_one_call(),
            _ => protocol,
        })
    }

    fn source(&mut self, template: &str, options: &Options) -> PyResult<Source> {
        let schema = self.take("schema", json)?;
        if let Some(list) = self.take("tools", json)? {
            let protocol = self.protocol(&list, template)?;
            return Ok(Source::Tools(
                schema.iter().fold(protocol, |own, schema| own.with_answer(schema, options.clone())),
            ));
        }
        if let Some(schema) = schema {
            return Ok(Source::Schema(schema));
        }
        let piece = if let Some(pattern) = self.take("regex", |given| given.extract::<String>())? {
            Piece::regex(&pattern)
        } else if let Some(grammar) = self.take("grammar", text)? {
            Piece::grammar(&grammar)
        } else if let Some(texts) = self.take("choice", |given| given.extract::<Vec<String>>())? {
            Ok(Piece::choice(texts.into_iter().map(Piece::literal)))
        } else {
            let others = String::from_iter(self.0.iter().map(|argument| format!(", not `{}`", argument.0)).take(1));
            return Err(PyTypeError::new_err(format!("give one of schema, regex, grammar, choice or tools{others}")));
        };
        piece.map(Source::Piece).map_err(engine)
    }
}

impl Source {
    /// `template` is the model's chat template, which tells its format for calls.
    pub fn read(keywords: Option<&Bound<PyDict>>, template: &str) -> PyResult<(Self, Options)> {
        let given = keywords.into_iter().flat_map(|keywords| keywords.iter()).filter(|entry| !entry.1.is_none());
        let mut arguments =
            Arguments(given.map(|(name, value)| Ok((name.extract()?, value))).collect::<PyResult<_>>()?);
        let options = arguments.options()?;
        let source = arguments.source(template, &options)?;
        match arguments.0.first() {
            Some((name, _)) => {
                Err(PyTypeError::new_err(format!("`{name}` is unknown, or does not go with the other arguments")))
            }
            None => Ok((source, options)),
        }
    }

    pub fn into_protocol(self) -> Option<Protocol> {
        if let Self::Tools(protocol) = self { Some(protocol) } else { None }
    }
}

pub fn no_tools() -> PyErr {
    ToolError::new_err("the constraint has no tools")
}
