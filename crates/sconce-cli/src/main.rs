//! The `sconce` command: arguments and printing.

mod batch;
mod check;
mod constraint;
mod eval;
mod explain;
mod failure;
mod generate;
mod interrupt;
mod model;
mod notation;
mod run;
mod schema;
mod serve;
mod stats;
mod toolbox;

use clap::{CommandFactory, Parser};
use std::{
    io::{self, Write},
    process::ExitCode,
};

/// Make a local language model write only what your JSON Schema, regex, grammar or tools allow
#[derive(Parser)]
#[command(
    name = "sconce",
    version,
    after_help = "Example:\n  sconce generate --schema \"name, age int\" \"Ada, 36, lives in London\"\n\n\
                  Exit status: 0 done; 1 failed while running; 2 bad usage or a bad constraint; 3 valid, but closed by the budget"
)]
enum Command {
    /// Generate a document from a prompt, or one for each line of a file
    #[command(
        after_help = "Example:\n  cat invoice.txt | sconce generate --schema invoice.schema.json \"Extract the invoice\""
    )]
    Generate(Box<generate::Arguments>),
    /// Check that a constraint compiles or that a text satisfies it, or print samples of it. Needs no model
    #[command(after_help = "Example:\n  sconce check --schema invoice.schema.json --text invoice.json")]
    Check(Box<check::Arguments>),
    /// Serve the OpenAI and Anthropic APIs
    #[command(after_help = "Example:\n  sconce serve --model smollm2-1.7b --port 8000")]
    Serve(Box<serve::Arguments>),
    /// Let the model call tools until it can answer
    #[command(
        after_help = "Example:\n  sconce run --model smollm2-1.7b --commands tools.toml \"How many lamps are in stock?\""
    )]
    Run(Box<run::Arguments>),
    /// Score a model's use of tools on a file of tasks
    #[command(after_help = "Example:\n  sconce eval tasks.jsonl --model smollm2-1.7b")]
    Eval(Box<eval::Arguments>),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Example:\n  sconce completions bash > ~/.local/share/bash-completion/completions/sconce")]
    Completions { shell: clap_complete::Shell },
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode, failure::Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "sconce", &mut script);
    Ok(io::stdout().write_all(&script).map(|()| ExitCode::SUCCESS)?)
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Generate(arguments) => generate::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Eval(arguments) => eval::run(&arguments),
        Command::Completions { shell } => completions(shell),
    };
    outcome.unwrap_or_else(failure::Failure::report)
}
