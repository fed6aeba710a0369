//! The check of a whole text, which needs no model.

mod mismatch;
mod sample;

pub use mismatch::Mismatch;

use crate::{
    ByteSet, Constraint, Error, Note, Options, Piece, Vocabulary,
    automaton::{Grammar, Machine, Room},
    constraint::{Compiled, Json, Rules},
    matcher::{Parser, Recognizer},
};
use std::{
    fmt,
    sync::{Arc, LazyLock},
};

/// How many bytes a parser is fed at a time. It keeps a record for each feed.
const CHUNK: usize = 4096;

/// Each byte is the token of its own number.
static BYTES: LazyLock<Vocabulary> = LazyLock::new(|| {
    Vocabulary::from_tokens((0..=255).map(|byte| vec![byte]), &[]).expect("256 bytes are within every limit")
});

/// A schema or a grammar compiled without a vocabulary, to check it or whole texts.
///
/// ```
/// use sconce::{Checker, Language};
///
/// let checker = Checker::json_schema(r#"{"items": {"maximum": 9}}"#, Language::Default)?;
/// assert!(checker.check(b"[1, 2]").is_ok());
/// let mismatch = checker.check(b"[1, 20]").unwrap_err();
/// assert_eq!((mismatch.offset, mismatch.pointer.as_deref()), (5, Some("/1")));
/// # Ok::<(), sconce::Error>(())
/// ```
pub struct Checker {
    /// For the vocabulary of bytes.
    constraint: Constraint,
    notes: Vec<Note>,
}

impl Checker {
    /// Compiles the text of a JSON Schema.
    pub fn json_schema(schema: &str, options: impl Into<Options>) -> Result<Self, Error> {
        let json = Json::new(&BYTES, schema, options.into(), None, true)?;
        Ok(Self { notes: json.grammar.schema.notes().to_vec(), constraint: Constraint(Compiled::Json(json.into())) })
    }

    /// Compiles a regex or a grammar. In a text, a special token stands as its name.
    pub fn new(piece: &Piece) -> Result<Self, Error> {
        Self::new_with(piece, Options::default())
    }

    /// Like [`new`](Self::new), with options for the schemas in it.
    pub fn new_with(piece: &Piece, options: impl Into<Options>) -> Result<Self, Error> {
        let rules = Rules::new(&BYTES, piece, &options.into(), true)?;
        let notes = rules.network.values.iter().flat_map(|value| value.json.grammar.schema.notes()).cloned().collect();
        Ok(Self { notes, constraint: Constraint(Compiled::Rules(rules.into())) })
    }

    /// The keywords and formats that assert nothing, because the schema's draft does not define them.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Checks that `text` is a whole document of the language.
    pub fn check(&self, text: &[u8]) -> Result<(), Mismatch> {
        match &self.constraint.0 {
            Compiled::Json(json) => check_json(&json.grammar, text),
            Compiled::Rules(rules) => check_rules(rules, text),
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
    let expected = ByteSet::ALL.filter(|&byte| machine.after(&cursor, byte).is_some());
    let mismatch = Mismatch::new(text, offset, expected.collect());
    Err(mismatch.in_json(text, machine.completion(&cursor, Room { bytes: CHUNK, commas: CHUNK })))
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
    Err(Mismatch::new(text, offset, ByteSet::ALL.filter(|&byte| parser.feed(&place, &[byte]).is_some()).collect()))
}

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checker").finish_non_exhaustive()
    }
}
