//! `sconce-bench`: replays, walks, scores and times sconce on files of cases.

mod cases;
mod compare;
mod figures;
mod generate;
mod oracle;
mod random;
mod replay;
mod scale;
mod score;
mod timing;
mod walk;

use anyhow::Result;
use clap::Parser;
use sconce::{Language, Vocabulary};
use std::{io::Write, path::PathBuf, process::ExitCode};

/// Replay, walk, score and time sconce on files of cases
#[derive(Parser)]
#[command(name = "sconce-bench", version)]
enum Command {
    /// Run each text through the masks, and print one JSON line of verdicts and times for each case
    Replay(Input),
    /// Draw random documents from the masks, and print one JSON line for each case
    Walk(walk::Arguments),
    /// Count the cases in which every text gets its label
    Score(score::Arguments),
    /// Print random schemas with random texts, labelled by the jsonschema crate
    Random(random::Arguments),
    /// Time long documents, large schemas, forks, batches and memory, and print tables
    Scale(scale::Arguments),
    /// Time sconce beside other engines, and print a table
    Compare(compare::Arguments),
    /// Time whole documents from a model beside a llama.cpp server, and print a table
    Generate(generate::Arguments),
}

#[derive(clap::Args)]
struct Input {
    /// JSON Lines of cases (plain or .xz), - for standard input, or a folder of MaskBench's files
    cases: PathBuf,
    /// A tokenizer.json
    #[arg(long, value_name = "FILE")]
    tokenizer: PathBuf,
    /// exact, ordered or default
    #[arg(long, value_name = "PRESET", default_value = "exact")]
    language: Language,
}

impl Input {
    fn open(&self) -> Result<(Vocabulary, impl Iterator<Item = Result<cases::Case>>)> {
        let cases = cases::read(&self.cases)?;
        Ok((Vocabulary::from_file(&self.tokenizer)?, cases))
    }

    fn replay(&self, out: &mut impl Write) -> Result<()> {
        let (vocabulary, mut cases) = self.open()?;
        let mut timer = replay::timer(&vocabulary, self.language);
        cases.try_for_each(|case| {
            Ok(writeln!(out, "{}", serde_json::to_string(&timer.run(&replay::tokenize(&vocabulary, case?)?))?)?)
        })
    }
}

fn main() -> ExitCode {
    let out = &mut std::io::stdout().lock();
    let outcome = match Command::parse() {
        Command::Replay(input) => input.replay(out),
        Command::Walk(arguments) => walk::run(&arguments, out),
        Command::Score(arguments) => score::run(&arguments, out),
        Command::Random(arguments) => random::run(&arguments, out),
        Command::Scale(arguments) => scale::run(&arguments, out),
        Command::Generate(arguments) => generate::run(&arguments, out),
        Command::Compare(arguments) => compare::run(&arguments, out),
    };
    match outcome {
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe) =>
        {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
