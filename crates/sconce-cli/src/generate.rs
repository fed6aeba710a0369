//! `sconce generate`.

use crate::{
    batch,
    failure::{Failure, notice},
    model,
    schema::{self, read_text},
    stats::Stats,
};
use sconce::{Constraint, Language, Options};
use sconce_candle::{Finish, Job, Model, Request, Sampling};
use std::{
    io::{self, IsTerminal, Write},
    ops::ControlFlow,
    process::ExitCode,
    time::Instant,
};

/// Far more than any model's context holds.
const PROMPT_BYTES: usize = 16 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to ask. Piped standard input is added to it
    prompt: Option<String>,
    #[command(flatten)]
    schema: schema::Arguments,
    /// Read JSON Lines of {"prompt", "id"?, "schema"?} from a file, or from standard input with -, and write a line for each
    #[arg(long, value_name = "FILE")]
    batch: Option<String>,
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
    pub stats: bool,
    #[command(flatten)]
    pub model: model::Arguments,
}

/// What all the prompts of a run share.
pub struct Task {
    pub model: Model,
    /// The prompt on the command line, which leads each text.
    lead: Option<String>,
    system: Option<String>,
    /// For a prompt without a schema of its own: the constraint, the schema that is shown, and the system message.
    shared: Option<(Constraint, Option<String>, Option<String>)>,
    options: Options,
    max_tokens: Option<usize>,
    sampling: Sampling,
}

/// A referenced document, as the model is shown it: by its name, without the folders of this machine.
fn referred((uri, text): &(String, String)) -> String {
    let compact =
        serde_json::from_str::<serde_json::Value>(text).map_or_else(|_| text.clone(), |value| value.to_string());
    format!("The schema refers to {}:\n{compact}", uri.rsplit('/').next().unwrap_or_default())
}

impl Task {
    pub fn new(arguments: &Arguments) -> Result<Self, Failure> {
        let &Arguments { temperature, top_k, top_p, min_p, seed, max_tokens, language, .. } = arguments;
        let sampling = Sampling { temperature, top_k, top_p, min_p, seed };
        sampling.check()?;
        let is_needed = arguments.batch.is_none() || arguments.schema.is_given();
        let schema = is_needed.then(|| arguments.schema.load(language)).transpose()?;
        let model = arguments.model.open()?;
        let shared = schema.map(|schema| {
            let system =
                Vec::from_iter(arguments.system.iter().cloned().chain(schema.options.documents.iter().map(referred)));
            let constraint = Constraint::json_schema_with(model.vocabulary(), &schema.text, schema.options)?;
            let shown = (!arguments.schema.is_any_object()).then_some(schema.text);
            Ok::<_, sconce::Error>((constraint, shown, Some(system.join("\n\n"))))
        });
        let (shared, options) = (shared.transpose().map_err(Failure::usage)?, arguments.schema.options(language));
        Ok(Self {
            model,
            lead: arguments.prompt.clone(),
            system: arguments.system.clone(),
            shared,
            options,
            max_tokens,
            sampling,
        })
    }

    /// Each `index` has its own seed, so that equal prompts give different samples.
    pub fn prepare(&self, text: &str, schema: Option<&str>, index: u64) -> Result<Job, Failure> {
        let (constraint, schema, system) = match (schema, &self.shared) {
            (Some(schema), _) => {
                let compiled = Constraint::json_schema_with(self.model.vocabulary(), schema, self.options.clone());
                (compiled.map_err(Failure::usage)?, Some(schema), &self.system)
            }
            (None, Some((constraint, shown, system))) => (constraint.clone(), shown.as_deref(), system),
            (None, None) => return Err(Failure::usage("it has no `schema`, and the command gives no constraint")),
        };
        let parts =
            Vec::from_iter(self.lead.as_deref().into_iter().chain([text]).filter(|part| !part.trim().is_empty()));
        let sampling = Sampling { seed: self.sampling.seed.map(|seed| seed.wrapping_add(index)), ..self.sampling };
        let (prompt, system) = (&parts.join("\n\n"), system.as_deref().filter(|text| !text.is_empty()));
        Ok(self
            .model
            .prepare(&constraint, &Request { prompt, system, schema, max_tokens: self.max_tokens, sampling })?)
    }
}

fn piped() -> Result<String, Failure> {
    if io::stdin().is_terminal() {
        return Ok(String::new());
    }
    Ok(read_text(Ok(io::stdin()), "standard input", PROMPT_BYTES)?.replace("\r\n", "\n").trim_matches('\n').to_owned())
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let started = Instant::now();
    if let Some(name) = &arguments.batch {
        return batch::run(arguments, name, started);
    }
    let (task, text) = (Task::new(arguments)?, piped()?);
    if arguments.prompt.is_none() && text.trim().is_empty() {
        return Err(Failure::usage("there is no prompt: give one as an argument, or pipe it in"));
    }
    let (job, generator) = (task.prepare(&text, None, 0)?, arguments.model.load(&task.model)?);
    let (mut stats, mut out, mut written) = (Stats::new(started), io::stdout().lock(), Ok(()));
    let output = generator.run(job, |piece| {
        written = out.write_all(piece.as_bytes()).and_then(|()| out.flush());
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written.and_then(|()| writeln!(out))?;
    if arguments.stats {
        stats.add(&output);
        stats.print(&generator, Some(&output));
    }
    if output.finish == Finish::Budget {
        notice("note: the document is valid, but the token budget closed it before the model would have");
        return Ok(3.into());
    }
    Ok(ExitCode::SUCCESS)
}
