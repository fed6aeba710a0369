//! The timed loop. sconce and every Rust peer run this same file, so their figures mean the same.

use serde::{Deserialize, Serialize};
use std::time::Instant;

/// Why an engine did not compile a schema.
pub struct Refused {
    pub message: String,
    pub unsatisfiable: bool,
}

impl From<String> for Refused {
    fn from(message: String) -> Self {
        Self { message, unsatisfiable: false }
    }
}

pub trait Engine {
    type Compiled;
    type State<'a>;
    fn compile(&self, schema: &str) -> Result<Self::Compiled, Refused>;
    fn compile_grammar(&self, _grammar: &Grammar) -> Result<Self::Compiled, Refused> {
        Err("it takes only schemas".to_owned().into())
    }
    fn start<'a>(compiled: &'a Self::Compiled) -> Self::State<'a>;
    fn fill(state: &mut Self::State<'_>, mask: &mut [u32]) -> bool;
    fn commit(state: &mut Self::State<'_>, token: u32) -> bool;
    fn is_accepting(state: &mut Self::State<'_>) -> bool;
}

/// A language other than a schema's. With both grammars, each engine reads the one that it prefers.
#[derive(Serialize, Deserialize, Clone, Default, PartialEq)]
pub struct Grammar {
    pub regex: Option<String>,
    pub gbnf: Option<String>,
    pub lark: Option<String>,
}

/// A case whose texts are tokenized.
#[derive(Serialize, Deserialize)]
pub struct Tokenized {
    pub name: String,
    /// Empty if it has a grammar.
    pub schema: String,
    pub grammar: Grammar,
    pub tests: Vec<Test>,
}

#[derive(Serialize, Deserialize)]
pub struct Test {
    pub valid: bool,
    pub tokens: Vec<u32>,
}

#[derive(Serialize, Deserialize, Default)]
pub struct Outcome {
    pub name: String,
    pub refused: Option<String>,
    pub unsatisfiable: bool,
    pub accepted: Vec<bool>,
    pub first_mask_us: f64,
    pub cold_us: Vec<f64>,
    pub warm_us: Vec<f64>,
}

pub fn micros(since: Instant) -> f64 {
    since.elapsed().as_nanos() as f64 / 1e3
}

pub struct Timer<E> {
    engine: E,
    mask: Vec<u32>,
}

impl<E: Engine> Timer<E> {
    pub fn new(engine: E, width: usize) -> Self {
        let mut timer = Self { engine, mask: vec![0; width.div_ceil(32)] };
        // Work that is done once for a vocabulary is not charged to the first schema.
        let schema = r#"{"properties": {"a": {"type": "string"}}}"#.to_owned();
        timer.run(&Tokenized { name: String::new(), schema, grammar: Grammar::default(), tests: Vec::new() });
        let grammar = Grammar { regex: Some("é".into()), ..Grammar::default() };
        timer.run(&Tokenized { name: String::new(), schema: String::new(), grammar, tests: Vec::new() });
        timer
    }

    pub fn run(&mut self, case: &Tokenized) -> Outcome {
        let mut outcome = Outcome { name: case.name.clone(), ..Outcome::default() };
        let clock = Instant::now();
        let compiled = if case.schema.is_empty() {
            self.engine.compile_grammar(&case.grammar)
        } else {
            self.engine.compile(&case.schema)
        };
        match compiled {
            Err(refused) => (outcome.refused, outcome.unsatisfiable) = (Some(refused.message), refused.unsatisfiable),
            Ok(compiled) => {
                E::fill(&mut E::start(&compiled), &mut self.mask);
                outcome.first_mask_us = micros(clock);
                for test in &case.tests {
                    let times = if test.valid { &mut outcome.cold_us } else { &mut Vec::new() };
                    outcome.accepted.push(self.replay(&compiled, &test.tokens, times));
                }
                for test in case.tests.iter().filter(|test| test.valid) {
                    self.replay(&compiled, &test.tokens, &mut outcome.warm_us);
                }
            }
        }
        outcome
    }

    fn replay(&mut self, compiled: &E::Compiled, tokens: &[u32], times: &mut Vec<f64>) -> bool {
        let mut state = E::start(compiled);
        times.reserve(tokens.len());
        for &token in tokens {
            let clock = Instant::now();
            let is_set = |mask: &[u32]| mask.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1);
            if !(E::fill(&mut state, &mut self.mask) && is_set(&self.mask) && E::commit(&mut state, token)) {
                return false;
            }
            times.push(micros(clock));
        }
        E::is_accepting(&mut state)
    }
}
