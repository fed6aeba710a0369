//! The `sconce` command: arguments and printing.

mod batch;
mod check;
mod constraint;
mod failure;
mod generate;
mod model;
mod schema;
mod stats;

use clap::Parser;
use std::process::ExitCode;

/// Make a local language model write only what your JSON Schema, regex, grammar or tools allow
#[derive(Parser)]
#[command(
    name = "sconce",
    version,
    after_help = "Example:\n  sconce generate --schema person.schema.json \"Ada, 36, lives in London\"\n\n\
                  Exit status: 0 done; 1 failed while running; 2 bad usage or a bad constraint; 3 valid, but closed by the budget"
)]
enum Command {
    /// Generate a document from a prompt, or one for each line of a file
    #[command(
        after_help = "Example:\n  cat invoice.txt | sconce generate --schema invoice.schema.json \"Extract the invoice\""
    )]
    Generate(Box<generate::Arguments>),
    /// Check that a constraint compiles, or that a text satisfies it. Needs no model
    #[command(after_help = "Example:\n  sconce check --schema invoice.schema.json --text invoice.json")]
    Check(Box<check::Arguments>),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Generate(arguments) => generate::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
    };
    outcome.unwrap_or_else(failure::Failure::report)
}
