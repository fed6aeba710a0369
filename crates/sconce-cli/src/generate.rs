//! `sconce generate`.

use crate::{
    failure::{Failure, notice},
    schema::{self, read_text},
};
use sconce::{Constraint, Language};
use sconce_candle::{DEFAULT_MODEL, Finish, Generator, Model, Request, Sampling};
use std::{
    io::{self, IsTerminal, Write},
    ops::ControlFlow,
    process::ExitCode,
};

/// Far more than any model's context holds.
const PROMPT_BYTES: usize = 16 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to ask. Piped standard input is added to it
    prompt: Option<String>,
    #[command(flatten)]
    schema: schema::Arguments,
    /// A model on the Hugging Face hub, or a folder
    #[arg(long, value_name = "HUB_ID|FOLDER", default_value = DEFAULT_MODEL)]
    model: String,
    /// Instructions, shown to the model before the schema
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Close the document within this many tokens [default: the context that is left]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// Which valid texts are allowed: exact, ordered or default
    #[arg(long, value_name = "PRESET", default_value = "default")]
    language: Language,
    /// Sample at this temperature. Without it or one of the next three, decoding is greedy
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f32>,
    /// Sample among the K likeliest tokens
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Sample among the likeliest tokens that together have this probability
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f32>,
    /// Sample among the tokens that have this share of the likeliest one's probability
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    min_p: Option<f32>,
    /// Make sampling repeatable
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Print token counts and speeds to standard error
    #[arg(long)]
    stats: bool,
}

fn prompt(given: Option<&str>) -> Result<String, Failure> {
    let piped = if io::stdin().is_terminal() {
        String::new()
    } else {
        read_text(Ok(io::stdin()), "standard input", PROMPT_BYTES)?.replace("\r\n", "\n")
    };
    let parts: Vec<_> =
        given.into_iter().chain([piped.trim_matches('\n')]).filter(|part| !part.trim().is_empty()).collect();
    if parts.is_empty() && given.is_none() {
        return Err(Failure::usage("there is no prompt: give one as an argument, or pipe it in"));
    }
    Ok(parts.join("\n\n"))
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let &Arguments { temperature, top_k, top_p, min_p, seed, max_tokens, .. } = arguments;
    let sampling = Sampling { temperature, top_k, top_p, min_p, seed };
    sampling.check()?;
    let schema = arguments.schema.load(arguments.language)?;
    let (prompt, model) = (prompt(arguments.prompt.as_deref())?, Model::open(&arguments.model)?);
    let system: Vec<_> =
        arguments.system.iter().cloned().chain(schema.options.documents.iter().map(referred)).collect();
    let constraint =
        Constraint::json_schema_with(model.vocabulary(), &schema.text, schema.options).map_err(Failure::usage)?;
    let (system, shown) = (
        Some(system.join("\n\n")).filter(|text| !text.is_empty()),
        (!arguments.schema.is_any_object()).then_some(&*schema.text),
    );
    let job = model.prepare(
        &constraint,
        &Request { prompt: &prompt, system: system.as_deref(), schema: shown, max_tokens, sampling },
    )?;
    let (prompt_tokens, mut out, mut written) = (job.prompt().len(), io::stdout().lock(), Ok(()));
    let output = Generator::load(&model)?.run(job, |piece| {
        written = out.write_all(piece.as_bytes()).and_then(|()| out.flush());
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written.and_then(|()| writeln!(out))?;
    if arguments.stats {
        let pace = |tokens: usize, time: std::time::Duration| format!("{tokens} tokens in {:.2} s", time.as_secs_f64());
        let (read, wrote) = (pace(prompt_tokens, output.prompt_time), pace(output.tokens, output.output_time));
        notice(format_args!("prompt: {read}; output: {wrote}, {} of them forced", output.forced_tokens));
    }
    if output.finish == Finish::Budget {
        notice("note: the document is valid, but the token budget closed it before the model would have");
        return Ok(3.into());
    }
    Ok(ExitCode::SUCCESS)
}

/// A referenced document, as the model is shown it: by its name, without the folders of this machine.
fn referred((uri, text): &(String, String)) -> String {
    let compact =
        serde_json::from_str::<serde_json::Value>(text).map_or_else(|_| text.clone(), |value| value.to_string());
    format!("The schema refers to {}:\n{compact}", uri.rsplit('/').next().unwrap_or_default())
}
