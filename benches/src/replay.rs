//! sconce as an engine of the timed loop, and what counts as passing a case.

use crate::{
    cases::Case,
    timing::{Engine, Grammar, Outcome, Refused, Test, Timer, Tokenized},
};
use anyhow::Result;
use sconce::{Constraint, Error, GrammarErrorKind, Language, Matcher, Piece, SchemaErrorKind, Token, Vocabulary};

pub struct Sconce(pub Vocabulary, pub Language);

pub fn timer(vocabulary: &Vocabulary, language: Language) -> Timer<Sconce> {
    Timer::new(Sconce(vocabulary.clone(), language), vocabulary.width())
}

impl Engine for Sconce {
    type Compiled = Constraint;
    type State<'a> = Matcher;

    fn compile(&self, schema: &str) -> Result<Constraint, Refused> {
        Constraint::json_schema_with(&self.0, schema, self.1).map_err(|error| Refused {
            unsatisfiable: matches!(&error, Error::Schema(error) if *error.kind() == SchemaErrorKind::Unsatisfiable),
            message: error.to_string(),
        })
    }

    fn compile_grammar(&self, grammar: &Grammar) -> Result<Constraint, Refused> {
        let piece = match grammar {
            Grammar { regex: Some(text), .. } => Piece::regex(text),
            Grammar { gbnf: Some(text), .. } => Piece::gbnf(text),
            Grammar { lark: Some(text), .. } => Piece::lark(text),
            _ => return Err("the case has no schema, regex, gbnf or lark".to_owned().into()),
        };
        piece.and_then(|piece| Constraint::new_with(&self.0, &piece, self.1)).map_err(|error| Refused {
            unsatisfiable: matches!(&error, Error::Grammar(error) if error.kind() == GrammarErrorKind::Empty),
            message: error.to_string(),
        })
    }

    fn start(compiled: &Constraint) -> Matcher {
        compiled.matcher()
    }

    fn fill(state: &mut Matcher, mask: &mut [u32]) -> bool {
        state.fill_mask(mask);
        true
    }

    fn commit(state: &mut Matcher, token: Token) -> bool {
        state.accept(token).is_ok()
    }

    fn is_accepting(state: &mut Matcher) -> bool {
        state.may_end()
    }
}

pub fn tokenize(vocabulary: &Vocabulary, case: Case) -> Result<Tokenized> {
    let mut tests = Vec::new();
    for test in &case.tests {
        let (mut tokens, text) = (vocabulary.encode(&test.text)?, test.text.as_bytes());
        // A tokenizer may drop bytes that it lacks, or normalise. The text that is judged must be the case's own.
        let spelled = vocabulary.decode(&tokens);
        if spelled != text && spelled.strip_prefix(b" ") != Some(text) {
            tokens = vocabulary.encode_shortest(text).unwrap_or_default();
        }
        tests.push(Test { valid: test.valid, tokens });
    }
    Ok(Tokenized { schema: case.schema().to_owned(), grammar: case.grammar(), name: case.name, tests })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Refused,
    BlocksValid,
    AcceptsInvalid,
}

pub fn verdict(case: &Tokenized, outcome: &Outcome) -> Verdict {
    let has = |valid, accepted| {
        case.tests.iter().zip(&outcome.accepted).any(|(test, &was)| (test.valid, was) == (valid, accepted))
    };
    match &outcome.refused {
        Some(_) if outcome.unsatisfiable && !case.tests.iter().any(|test| test.valid) => Verdict::Pass,
        Some(_) if outcome.unsatisfiable => Verdict::BlocksValid,
        Some(_) => Verdict::Refused,
        None if has(false, true) => Verdict::AcceptsInvalid,
        None if has(true, false) => Verdict::BlocksValid,
        None => Verdict::Pass,
    }
}
