//! The check of a whole text, which needs no model.

mod mismatch;
mod sample;

pub use mismatch::Mismatch;

use crate::{
    ByteSet, Constraint, Error, Note, Options, Piece, Vocabulary,
    constraint::{Compiled, Json, Rules},
    matcher::{Follower, Parser, Recognizer},
};
use std::{fmt, sync::LazyLock};

/// How many bytes are fed at a time. Each feed costs a copy of the state.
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
            Compiled::Json(json) => {
                follow(Follower::start(json), text).map_err(|(mismatch, rest)| mismatch.in_json(text, rest))
            }
            Compiled::Rules(rules) => follow(Parser::start(rules), text).map_err(|fault| fault.0),
        }
    }
}

/// With a mismatch come the bytes that would finish the document from there, if they are few.
fn follow<R: Recognizer>(
    (mut recognizer, mut place): (R, R::Place),
    text: &[u8],
) -> Result<(), (Mismatch, Option<Vec<u8>>)> {
    let mut feed = |place: &R::Place, bytes: &[u8]| {
        recognizer.restore(place);
        recognizer.feed(place, bytes)
    };
    let mut offset = 0;
    for size in [CHUNK, 1] {
        let taken =
            text[offset..].chunks(size).take_while(|bytes| feed(&place, bytes).map(|next| place = next).is_some());
        offset += taken.map(<[u8]>::len).sum::<usize>();
    }
    recognizer.restore(&place);
    if offset == text.len() && recognizer.may_end(&place) {
        return Ok(());
    }
    let is_taken = |&byte: &u8| {
        let is_taken = recognizer.feed(&place, &[byte]).is_some();
        recognizer.restore(&place);
        is_taken
    };
    let mismatch = Mismatch::new(text, offset, ByteSet::ALL.filter(is_taken).collect());
    Err((mismatch, recognizer.completion(&place, CHUNK).map(|tokens| BYTES.decode(&tokens))))
}

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checker").finish_non_exhaustive()
    }
}
