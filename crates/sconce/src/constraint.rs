//! A compiled constraint, and the choices in compiling one.

use crate::{
    Error, Limits, Matcher, Piece, Vocabulary,
    automaton::{Escapes, Grammar},
    grammar::Network,
    mask::{Recipes, Sweeps},
    matcher::Costs,
};
use foldhash::quality::RandomState;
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
    Ok(Grammar { schema, is_tidy, is_embedded: false, escapes, hasher: Default::default() })
}

/// A language of documents, compiled for one vocabulary. Clones share it and its cache of masks, across threads too.
#[derive(Clone)]
pub struct Constraint(pub(crate) Compiled);

#[derive(Clone)]
pub(crate) enum Compiled {
    Json(Arc<Json>),
    Rules(Arc<Rules>),
}

/// A schema, alone or as a piece of a grammar.
pub(crate) struct Json {
    pub vocabulary: Vocabulary,
    pub grammar: Grammar,
    /// The schemas of one grammar share these. Their signatures have different seeds.
    pub caches: Arc<(Recipes, Costs)>,
}

/// Any other language.
pub(crate) struct Rules {
    pub vocabulary: Vocabulary,
    pub network: Arc<Network>,
    pub hasher: RandomState,
    pub sweeps: Sweeps,
}

impl Json {
    pub fn new(
        vocabulary: &Vocabulary,
        schema: &str,
        options: Options,
        sibling: Option<&Self>,
        notes: bool,
    ) -> Result<Self, Error> {
        let caches = sibling.map_or_else(
            || Arc::new((Recipes::new(options.cache_bytes), Costs::default())),
            |json| json.caches.clone(),
        );
        Ok(Self {
            vocabulary: vocabulary.clone(),
            grammar: compile(schema, options, vocabulary.escapes()?, notes)?,
            caches,
        })
    }

    pub fn embedded(
        vocabulary: &Vocabulary,
        schema: &str,
        options: &Options,
        sibling: Option<&Self>,
        notes: bool,
    ) -> Result<Self, Error> {
        let mut json = Self::new(vocabulary, schema, options.clone(), sibling, notes)?;
        json.grammar.is_embedded = true;
        Ok(json)
    }
}

impl Rules {
    pub fn new(vocabulary: &Vocabulary, piece: &Piece, options: &Options, is_for_text: bool) -> Result<Self, Error> {
        let network = Arc::new(Network::compile(piece, vocabulary, options, is_for_text)?);
        Ok(Self {
            vocabulary: vocabulary.clone(),
            network,
            hasher: RandomState::default(),
            sweeps: Sweeps::new(options.cache_bytes),
        })
    }
}

impl Constraint {
    /// Compiles the text of a JSON Schema, in the [default language](Language::Default).
    pub fn json_schema(vocabulary: &Vocabulary, schema: &str) -> Result<Self, Error> {
        Self::json_schema_with(vocabulary, schema, Options::default())
    }

    /// Compiles the text of a JSON Schema, with [`Options`] or just a [`Language`].
    pub fn json_schema_with(vocabulary: &Vocabulary, schema: &str, options: impl Into<Options>) -> Result<Self, Error> {
        Ok(Self(Compiled::Json(Arc::new(Json::new(vocabulary, schema, options.into(), None, false)?))))
    }

    /// Compiles a regex, a grammar, or anything else that is composed of [pieces](Piece).
    pub fn new(vocabulary: &Vocabulary, piece: &Piece) -> Result<Self, Error> {
        Self::new_with(vocabulary, piece, Options::default())
    }

    /// Like [`new`](Self::new), with options for its cache and for the schemas in it.
    pub fn new_with(vocabulary: &Vocabulary, piece: &Piece, options: impl Into<Options>) -> Result<Self, Error> {
        Ok(Self(Compiled::Rules(Arc::new(Rules::new(vocabulary, piece, &options.into(), false)?))))
    }

    /// The texts that a [regex](Piece::regex) matches as a whole.
    pub fn regex(vocabulary: &Vocabulary, pattern: &str) -> Result<Self, Error> {
        Self::new(vocabulary, &Piece::regex(pattern)?)
    }

    /// Exactly one of some texts.
    pub fn choice(vocabulary: &Vocabulary, texts: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        Self::new(vocabulary, &Piece::choice(texts.into_iter().map(Piece::literal)))
    }

    /// Whether it was compiled from a JSON Schema, so that whitespace around a document means nothing.
    pub fn is_json(&self) -> bool {
        matches!(self.0, Compiled::Json(_))
    }

    /// Any JSON object.
    pub fn json_object(vocabulary: &Vocabulary) -> Result<Self, Error> {
        Self::json_schema(vocabulary, r#"{"type": "object"}"#)
    }

    /// The vocabulary that it was compiled for.
    pub fn vocabulary(&self) -> &Vocabulary {
        match &self.0 {
            Compiled::Json(json) => &json.vocabulary,
            Compiled::Rules(rules) => &rules.vocabulary,
        }
    }

    /// A matcher at the start of a document.
    pub fn matcher(&self) -> Matcher {
        Matcher::new(&self.0)
    }

    /// A matcher whose masks see to it that the document is closed within `budget` tokens, not counting the end token.
    pub fn matcher_with_budget(&self, budget: usize) -> Result<Matcher, Error> {
        self.matcher().with_budget(budget)
    }
}

impl fmt::Debug for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Constraint").field("vocabulary", self.vocabulary()).finish_non_exhaustive()
    }
}
