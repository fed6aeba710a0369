//! Why a schema is refused, and where.

use serde_json::Value;
use std::{fmt, ops::Range};

/// The kind of a refusal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not JSON, or not a schema.
    Invalid,
    /// The schema is valid, but cannot be enforced exactly.
    Unsupported,
    /// No value satisfies the schema.
    Unsatisfiable,
    /// Compilation passed the field of [`Limits`](crate::Limits) with this name.
    Limit(&'static str),
    /// A reference names the document with this URI, which [`Options::documents`](crate::Options) lacks.
    MissingDocument(String),
}

/// A refused schema: the cause, and its place.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    pub(crate) kind: ErrorKind,
    pub(crate) message: String,
    pub(crate) document: Option<String>,
    pub(crate) pointer: Option<String>,
    pub(crate) span: Option<Range<u32>>,
}

impl Error {
    /// The kind of refusal.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }

    /// The URI of the document at fault, if it is not the schema itself.
    pub fn document(&self) -> Option<&str> {
        self.document.as_deref()
    }

    /// The JSON Pointer of the keyword or subschema at fault.
    pub fn pointer(&self) -> Option<&str> {
        self.pointer.as_deref()
    }

    /// The bytes at fault in the document's text.
    pub fn span(&self) -> Option<Range<usize>> {
        self.span.as_ref().map(|span| span.start as usize..span.end as usize)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let document = self.document().unwrap_or_default();
        match &self.pointer {
            Some(pointer) => write!(f, "at {document}#{pointer}: ")?,
            None if !document.is_empty() => write!(f, "in {document}: ")?,
            None => {}
        }
        f.write_str(&self.message)?;
        match self.kind {
            ErrorKind::Limit(name) => write!(f, " (limit `{name}`)"),
            _ => Ok(()),
        }
    }
}

/// A keyword or format that asserts nothing, because the schema's draft does not define it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// The JSON Pointer of the keyword.
    pub pointer: String,
    /// What was not recognised.
    pub message: String,
}

/// The identity of a value within a parsed document. Pointers are worked out from it only when one is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place(usize);

impl Place {
    pub fn of(value: &Value) -> Self {
        Self(std::ptr::from_ref(value).addr())
    }
}

/// An [`Error`] whose place is not yet spelled out.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub kind: ErrorKind,
    pub message: String,
    pub place: Option<Place>,
}

pub(crate) type Outcome<T> = Result<T, Box<Fault>>;

impl Fault {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Box<Self> {
        Box::new(Self { kind, message: message.into(), place: None })
    }

    pub fn invalid(message: impl Into<String>) -> Box<Self> {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Box<Self> {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn limit(name: &'static str, message: impl Into<String>) -> Box<Self> {
        Self::new(ErrorKind::Limit(name), message)
    }

    pub fn endless() -> Box<Self> {
        Self::invalid("this refers to itself without going into a property or an item, so checking it never ends")
    }

    /// A term was asked about during its own expansion. Only guesses at emptiness do that, and they catch it.
    pub fn under_way() -> Box<Self> {
        Self::unsupported(String::new())
    }

    pub fn is_under_way(&self) -> bool {
        self.message.is_empty()
    }

    /// Gives the fault a place, unless a more exact one is known.
    pub fn at(mut self: Box<Self>, place: impl Into<Option<Place>>) -> Box<Self> {
        self.place = self.place.or(place.into());
        self
    }
}
