//! `sconce check`.

use crate::{
    constraint::{self, Loaded},
    failure::Failure,
    schema::read_text,
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use sconce::{Language, Mismatch};
use std::{
    fs::File,
    io::{self, Write},
    process::ExitCode,
};

/// The longest text that is checked.
const TEXT_BYTES: usize = 256 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    constraint: constraint::Arguments,
    /// Which of a schema's valid texts are allowed: exact, ordered or default [default: exact, and with --sample default]
    #[arg(long, value_name = "PRESET")]
    language: Option<Language>,
    /// A document to check, or - for standard input. The exit status is 1 if it is not valid
    #[arg(long, value_name = "FILE")]
    text: Option<String>,
    /// Print so many random valid documents
    #[arg(long, value_name = "N", conflicts_with = "text")]
    sample: Option<usize>,
    /// Make the samples repeatable
    #[arg(long, value_name = "N", requires = "sample")]
    seed: Option<u64>,
}

fn sample(loaded: &Loaded, count: usize, seed: Option<u64>) -> Result<(), Failure> {
    let (mut random, mut out) =
        (Xoshiro256PlusPlus::seed_from_u64(seed.unwrap_or_else(rand::random)), io::stdout().lock());
    for _ in 0..count {
        let text = loaded.checker().sample(|| random.random());
        let text =
            text.ok_or_else(|| Failure::usage("even a short document of this constraint is too long to print"))?;
        let text = text.strip_suffix('\n').unwrap_or(&text);
        writeln!(out, "{text}{}", if text.contains('\n') { "\n" } else { "" })?;
    }
    Ok(())
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let usual = if arguments.sample.is_some() { Language::Default } else { Language::Exact };
    let loaded = arguments.constraint.load(arguments.language.unwrap_or(usual))?;
    let checker = loaded.checker();
    constraint::print_notes(checker, usize::MAX);
    if let Some(count) = arguments.sample {
        return sample(&loaded, count, arguments.seed).map(|()| ExitCode::SUCCESS);
    }
    if let Some(name) = &arguments.text {
        let whole = if name == "-" {
            read_text(Ok(io::stdin()), "standard input", TEXT_BYTES)
        } else {
            read_text(File::open(name), name, TEXT_BYTES)
        }?;
        // A file's last line break is no part of the document, and its line ends may be Windows', unless a grammar says so.
        let (is_json, unix) = (loaded.is_json(), whole.replace("\r\n", "\n"));
        let readings = [&*whole, &*unix].map(|text| [text, text.strip_suffix('\n').unwrap_or(text)]).concat();
        let reach = |text: &&str| checker.check(text.as_bytes()).err().map_or(usize::MAX, |mismatch| mismatch.offset);
        let text = match is_json {
            true => whole.trim_end_matches([' ', '\t', '\r', '\n']),
            false if reach(&&*whole) == usize::MAX => &whole,
            false => readings.into_iter().max_by_key(reach).unwrap_or_default(),
        };
        let pointing = |fault: Mismatch| Failure::running(&fault).pointing(name, text, fault.offset..fault.offset + 1);
        checker.check(text.as_bytes()).map_err(pointing)?;
    }
    writeln!(io::stdout(), "ok")?;
    Ok(ExitCode::SUCCESS)
}
