//! The check of a whole text, which needs no model.

use crate::{
    ByteSet, Error, Note, Options, Piece, Vocabulary,
    automaton::{Escapes, Grammar, Machine},
    constraint::{Rules, compile},
    matcher::{Parser, Recognizer},
};
use std::{fmt, sync::Arc};

/// How many bytes a parser is fed at a time. It keeps a record for each feed.
const CHUNK: usize = 4096;

/// A schema or a grammar compiled without a vocabulary, to check it or whole texts.
///
/// ```
/// use sconce::{Checker, Language};
///
/// let checker = Checker::json_schema(r#"{"items": {"maximum": 9}}"#, Language::Default)?;
/// assert!(checker.check(b"[1, 2]").is_ok());
/// assert_eq!(checker.check(b"[1, 20]").unwrap_err().offset, 5);
/// # Ok::<(), sconce::Error>(())
/// ```
pub struct Checker(Kind);

enum Kind {
    Json(Box<Grammar>),
    /// With the notes on all its schemas.
    Rules(Arc<Rules>, Vec<Note>),
}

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
        compile(schema, options.into(), Escapes::new(&ByteSet::ALL), true)
            .map(|grammar| Self(Kind::Json(grammar.into())))
    }

    /// Compiles a regex or a grammar. In a text, a special token stands as its name.
    pub fn new(piece: &Piece) -> Result<Self, Error> {
        Self::new_with(piece, Options::default())
    }

    /// Like [`new`](Self::new), with options for the schemas in it.
    pub fn new_with(piece: &Piece, options: impl Into<Options>) -> Result<Self, Error> {
        let bytes = Vocabulary::from_tokens((0..=255).map(|byte| vec![byte]), &[])?;
        let rules = Rules::new(&bytes, piece, &options.into(), true)?;
        let notes = rules.network.values.iter().flat_map(|value| value.json.grammar.schema.notes()).cloned().collect();
        Ok(Self(Kind::Rules(Arc::new(rules), notes)))
    }

    /// The keywords and formats that assert nothing, because the schema's draft does not define them.
    pub fn notes(&self) -> &[Note] {
        match &self.0 {
            Kind::Json(grammar) => grammar.schema.notes(),
            Kind::Rules(_, notes) => notes,
        }
    }

    /// Checks that `text` is a whole document of the language.
    pub fn check(&self, text: &[u8]) -> Result<(), Mismatch> {
        match &self.0 {
            Kind::Json(grammar) => check_json(grammar, text),
            Kind::Rules(rules, _) => check_rules(rules, text),
        }
    }
}

fn check_json(grammar: &Grammar, text: &[u8]) -> Result<(), Mismatch> {
    let (mut stack, mut cursor) = grammar.start();
    let mut machine = Machine { grammar, stack: &mut stack };
    let offset =
        text.iter().take_while(|&&byte| machine.after(&cursor, byte).map(|next| cursor = next).is_some()).count();
    if offset == text.len() && machine.may_end(&cursor) {
        return Ok(());
    }
    Err(Mismatch { offset, expected: ByteSet::ALL.filter(|&byte| machine.after(&cursor, byte).is_some()).collect() })
}

fn check_rules(rules: &Arc<Rules>, text: &[u8]) -> Result<(), Mismatch> {
    let ((mut parser, mut place), mut offset) = (Parser::start(rules), 0);
    for size in [CHUNK, 1] {
        let taken = text[offset..]
            .chunks(size)
            .take_while(|bytes| parser.feed(&place, bytes).map(|next| place = next).is_some());
        offset += taken.map(<[u8]>::len).sum::<usize>();
    }
    if offset == text.len() && parser.may_end(&place) {
        return Ok(());
    }
    Err(Mismatch { offset, expected: ByteSet::ALL.filter(|&byte| parser.feed(&place, &[byte]).is_some()).collect() })
}

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checker").finish_non_exhaustive()
    }
}
