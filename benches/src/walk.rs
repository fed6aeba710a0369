//! Random walks through the masks, to look for dead ends and for documents that are not valid.

use crate::{Input, oracle::Oracle, replay::Sconce, timing::Engine};
use anyhow::{Context, Result, ensure};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use sconce::{Constraint, Matcher, Token, Vocabulary};
use serde::Serialize;
use std::io::Write;

/// Up to this many allowed tokens are listed. Among more, a random token is soon an allowed one.
const FEW: u32 = 4096;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Documents for each schema
    #[arg(long, default_value_t = 1)]
    walks: usize,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The budget of each document
    #[arg(long, default_value_t = 256)]
    max_tokens: usize,
    /// Check each document with the jsonschema crate, list the others under "invalid", and fail on any or on a dead end
    #[arg(long)]
    validate: bool,
    /// At each step, compare the whole mask with one found by trying every token, and fail if they differ
    #[arg(long)]
    oracle: bool,
}

#[derive(Serialize, Default)]
struct Outcome {
    name: String,
    refused: Option<String>,
    texts: Vec<String>,
    dead_ends: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    invalid: Vec<String>,
}

struct Walker {
    vocabulary: Vocabulary,
    by_first_byte: Vec<Vec<Token>>,
    mask: Vec<u32>,
    random: SmallRng,
}

impl Walker {
    /// A uniform draw would never leave a string. So it draws a first byte, and one time in four one that ends something.
    fn draw(&mut self) -> Option<Token> {
        let (mask, random, vocabulary) = (&self.mask, &mut self.random, &self.vocabulary);
        let closing: &[u8] = if random.random_ratio(1, 4) { b"\",]}" } else { b"" };
        let is_allowed = |token: &Token| sconce::allows(mask, *token);
        let closers: Vec<_> = closing
            .iter()
            .flat_map(|&byte| &self.by_first_byte[usize::from(byte)])
            .copied()
            .filter(is_allowed)
            .collect();
        if closers.is_empty() && mask.iter().map(|word| word.count_ones()).sum::<u32>() > FEW {
            return std::iter::repeat_with(|| self.by_first_byte.choose(random)?.choose(random).copied())
                .flatten()
                .find(is_allowed);
        }
        let mut tokens = if closers.is_empty() { sconce::allowed(mask).collect() } else { closers };
        let first = |token: &Token| vocabulary.bytes(*token).first();
        tokens.retain(|token| first(token).is_some());
        tokens.sort_by_key(first);
        let groups: Vec<_> = tokens.chunk_by(|a, b| first(a) == first(b)).collect();
        groups.choose(random)?.choose(random).copied()
    }

    /// `None` at a dead end.
    fn document(&mut self, matcher: &mut Matcher, mut oracle: Option<Oracle>) -> Result<Option<String>> {
        let mut text = Vec::new();
        matcher.reset();
        while !(matcher.may_end() && self.random.random_ratio(1, 4)) {
            matcher.fill_mask(&mut self.mask);
            if let Some(oracle) = &mut oracle {
                let checked = oracle.check(matcher, &self.mask, &mut self.random);
                checked.with_context(|| format!("after `{}`", text.escape_ascii()))?;
            }
            let Some(token) = self.draw() else { break };
            if matcher.accept(token).is_err() {
                return Ok(None);
            }
            oracle.iter_mut().try_for_each(|oracle| oracle.0.accept(token))?;
            text.extend(self.vocabulary.bytes(token));
        }
        Ok(String::from_utf8(text).ok().filter(|_| matcher.may_end()))
    }
}

/// The texts that an independent validator rejects. A schema that it cannot compile has none.
fn invalid(schema: &str, texts: &[String]) -> Result<Vec<String>> {
    let Ok(validator) = jsonschema::options().should_validate_formats(true).build(&serde_json::from_str(schema)?)
    else {
        return Ok(Vec::new());
    };
    let fault = |text: &String| match serde_json::from_str(text) {
        Ok(value) => validator.validate(&value).err().map(|error| format!("{}: {error}", error.schema_path())),
        Err(error) => Some(error.to_string()),
    };
    Ok(texts.iter().filter_map(fault).collect())
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let (vocabulary, cases) = arguments.input.open()?;
    let mut by_first_byte = vec![Vec::new(); 256];
    for token in 0..vocabulary.width() as Token {
        vocabulary.bytes(token).first().into_iter().for_each(|&byte| by_first_byte[usize::from(byte)].push(token));
    }
    let (mask, random) = (vec![0; vocabulary.mask_words()], SmallRng::seed_from_u64(0));
    let (mut walker, mut faults) = (Walker { vocabulary, by_first_byte, mask, random }, 0);
    for case in cases {
        let case = case?;
        let mut outcome = Outcome { name: case.name.clone(), ..Outcome::default() };
        // A case's walks depend on no other case, so one can be run again alone.
        let seed =
            outcome.name.bytes().fold(arguments.seed, |seed, byte| seed.wrapping_mul(257).wrapping_add(byte.into()));
        walker.random = SmallRng::seed_from_u64(seed);
        let engine = Sconce(walker.vocabulary.clone(), arguments.input.language);
        let constraint = if case.schema().is_empty() {
            engine.compile_grammar(&case.grammar())
        } else {
            engine.compile(case.schema())
        };
        let budgeted = |constraint: Constraint| match constraint.matcher_with_budget(arguments.max_tokens) {
            Ok(matcher) => Ok((matcher, constraint)),
            Err(error) => Err(error.to_string()),
        };
        match constraint.map_err(|refused| refused.message).and_then(budgeted) {
            Err(message) => outcome.refused = Some(message),
            Ok((mut matcher, constraint)) => {
                for _ in 0..arguments.walks {
                    let oracle = arguments.oracle.then(|| Oracle(constraint.matcher()));
                    outcome.texts.extend(walker.document(&mut matcher, oracle).with_context(|| outcome.name.clone())?);
                }
                outcome.dead_ends = arguments.walks - outcome.texts.len();
            }
        }
        if arguments.validate && !outcome.texts.is_empty() && !case.schema().is_empty() {
            outcome.invalid = invalid(case.schema(), &outcome.texts)?;
        }
        faults += outcome.dead_ends + outcome.invalid.len();
        writeln!(out, "{}", serde_json::to_string(&outcome)?)?;
    }
    ensure!(!arguments.validate || faults == 0, "{faults} walks met a dead end or gave an invalid document");
    Ok(())
}
