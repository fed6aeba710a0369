//! A compiled constraint, and the check of a whole text against one.

use crate::{
    ByteSet, Error, Limits, Matcher, Note, Vocabulary,
    automaton::{Escapes, Grammar, Machine},
    mask::Recipes,
    matcher::Costs,
};
use sconce_schema::{KeyOrder, Schema};
use std::{fmt, str::FromStr, sync::Arc};

/// Which of a schema's valid texts are allowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    /// Every valid text: any key order, whitespace, escape or spelling of a number. No key may be repeated.
    Exact,
    /// [`Exact`](Self::Exact), with declared keys in declared order and other keys after them.
    Ordered,
    /// What the schema's author meant: declared keys, described types, plain spellings, bounded whitespace and digits.
    #[default]
    Default,
}

impl FromStr for Language {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "exact" => Ok(Self::Exact),
            "ordered" => Ok(Self::Ordered),
            "default" => Ok(Self::Default),
            _ => Err("expected exact, ordered or default"),
        }
    }
}

/// How a schema is compiled. Set the fields that you need, and fill in the rest with `..Options::default()`.
#[derive(Clone, Debug)]
pub struct Options {
    /// Which valid texts are allowed.
    pub language: Language,
    /// Bounds on compilation.
    pub limits: Limits,
    /// The most bytes of finished masks that the constraint remembers.
    pub cache_bytes: u64,
    /// The URI of the schema itself, against which its relative references resolve.
    pub base_uri: Option<String>,
    /// Other documents that references may name, as pairs of URI and JSON text. Nothing else is ever read or fetched.
    pub documents: Vec<(String, String)>,
}

impl Default for Options {
    fn default() -> Self {
        Language::default().into()
    }
}

impl From<Language> for Options {
    fn from(language: Language) -> Self {
        Self { language, limits: Limits::default(), cache_bytes: 16 << 20, base_uri: None, documents: Vec::new() }
    }
}

fn compile(schema: &str, options: Options, escapes: Escapes, notes: bool) -> Result<Grammar, Error> {
    let Options { language, limits, base_uri, documents, .. } = options;
    let key_order = match language {
        Language::Exact => KeyOrder::Free,
        Language::Ordered => KeyOrder::Declared,
        Language::Default => KeyOrder::RequiredFirst,
    };
    let is_tidy = language == Language::Default;
    let schema = Schema::compile(
        schema,
        &sconce_schema::Options { key_order, narrow: is_tidy, limits, base_uri, documents, notes },
    )?;
    Ok(Grammar { schema, is_tidy, escapes, hasher: Default::default() })
}

/// A language of documents, compiled for one vocabulary. Clones share it and its cache of masks, across threads too.
#[derive(Clone)]
pub struct Constraint(pub(crate) Arc<Compiled>);

pub(crate) struct Compiled {
    pub vocabulary: Vocabulary,
    pub grammar: Grammar,
    pub recipes: Recipes,
    pub costs: Costs,
}

impl Constraint {
    /// Compiles the text of a JSON Schema, in the [default language](Language::Default).
    pub fn json_schema(vocabulary: &Vocabulary, schema: &str) -> Result<Self, Error> {
        Self::json_schema_with(vocabulary, schema, Options::default())
    }

    /// Compiles the text of a JSON Schema, with [`Options`] or just a [`Language`].
    pub fn json_schema_with(vocabulary: &Vocabulary, schema: &str, options: impl Into<Options>) -> Result<Self, Error> {
        let options = options.into();
        let (recipes, grammar) =
            (Recipes::new(options.cache_bytes), compile(schema, options, vocabulary.escapes()?, false)?);
        Ok(Self(Arc::new(Compiled { vocabulary: vocabulary.clone(), grammar, recipes, costs: Costs::default() })))
    }

    /// Any JSON object.
    pub fn json_object(vocabulary: &Vocabulary) -> Result<Self, Error> {
        Self::json_schema(vocabulary, r#"{"type": "object"}"#)
    }

    /// The vocabulary that it was compiled for.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.0.vocabulary
    }

    /// A matcher at the start of a document.
    pub fn matcher(&self) -> Matcher {
        Matcher::new(self.clone())
    }

    /// A matcher whose masks see to it that the document is closed within `budget` tokens, not counting the end token.
    pub fn matcher_with_budget(&self, budget: usize) -> Result<Matcher, Error> {
        Matcher::new(self.clone()).with_budget(budget)
    }
}

impl fmt::Debug for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Constraint").field("vocabulary", self.vocabulary()).finish_non_exhaustive()
    }
}

/// A schema compiled without a vocabulary, to check it or whole texts.
///
/// ```
/// use sconce::{Checker, Language};
///
/// let checker = Checker::json_schema(r#"{"items": {"maximum": 9}}"#, Language::Default)?;
/// assert!(checker.check(b"[1, 2]").is_ok());
/// assert_eq!(checker.check(b"[1, 20]").unwrap_err().offset, 5);
/// # Ok::<(), sconce::Error>(())
/// ```
#[derive(Debug)]
pub struct Checker(Grammar);

/// Where a text stops being the start of a valid document.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The offset of the first byte that is refused, or the text's length if it ends too early.
    pub offset: usize,
    /// The bytes that would have been taken there.
    pub expected: Vec<u8>,
}

impl Checker {
    /// Compiles the text of a JSON Schema.
    pub fn json_schema(schema: &str, options: impl Into<Options>) -> Result<Self, Error> {
        compile(schema, options.into(), Escapes::new(&ByteSet::ALL), true).map(Self)
    }

    /// The keywords and formats that assert nothing, because the schema's draft does not define them.
    pub fn notes(&self) -> &[Note] {
        self.0.schema.notes()
    }

    /// Checks that `text` is a whole document of the language.
    pub fn check(&self, text: &[u8]) -> Result<(), Mismatch> {
        let (mut stack, mut cursor) = self.0.start();
        let mut machine = Machine { grammar: &self.0, stack: &mut stack };
        let offset =
            text.iter().take_while(|&&byte| machine.after(&cursor, byte).map(|next| cursor = next).is_some()).count();
        if offset == text.len() && machine.may_end(&cursor) {
            return Ok(());
        }
        Err(Mismatch {
            offset,
            expected: ByteSet::ALL.filter(|&byte| machine.after(&cursor, byte).is_some()).collect(),
        })
    }
}
