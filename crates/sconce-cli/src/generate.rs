//! `sconce generate`.

use crate::{
    batch,
    constraint::{self, Compiled, Form},
    failure::{Failure, notice},
    model,
    schema::read_text,
    stats::Stats,
};
use sconce::{Language, Options};
use sconce_candle::{Conversation, Event, Finish, Job, Model, Sampling};
use std::{
    io::{self, IsTerminal, Write},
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
    constraint: constraint::Arguments,
    /// Read JSON Lines of {"prompt", "id"?, "schema"?} from a file, or from standard input with -, and write a line for each
    #[arg(long, value_name = "FILE")]
    batch: Option<String>,
    /// Instructions, shown to the model before the schema
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Close the document within this many tokens [default: the context that is left]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// Let the model reason freely for up to this many tokens first. The reasoning is not printed, unless with --stats
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    think: usize,
    /// Which of a schema's valid texts are allowed: exact, ordered or default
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
    /// Print to standard error, for each token, what was forced, how many were allowed, and the probability that the mask
    /// removed
    #[arg(long, conflicts_with = "batch")]
    explain: bool,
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
    system: String,
    /// For a prompt without a schema of its own.
    shared: Option<Compiled>,
    options: Options,
    think: usize,
    max_tokens: Option<usize>,
    sampling: Sampling,
}

impl Task {
    pub fn new(arguments: &Arguments) -> Result<Self, Failure> {
        let &Arguments { temperature, top_k, top_p, min_p, seed, think, max_tokens, language, .. } = arguments;
        let sampling = Sampling { temperature, top_k, top_p, min_p, seed };
        sampling.check()?;
        let is_needed = arguments.batch.is_none() || arguments.constraint.is_given();
        let loaded = is_needed.then(|| arguments.constraint.load(language)).transpose()?;
        loaded.iter().for_each(|loaded| constraint::print_notes(loaded.checker(), constraint::FEW_NOTES));
        let model = arguments.model.open()?;
        let shared = loaded.map(|loaded| loaded.compile(&model)).transpose()?;
        if let Some((shared, budget)) = shared.as_ref().zip(max_tokens) {
            shared.constraint.matcher_with_budget(budget).map_err(sconce_candle::Error::from)?;
        }
        let (lead, system) = (arguments.prompt.clone(), arguments.system.clone().unwrap_or_default());
        Ok(Self {
            model,
            lead,
            system,
            shared,
            options: arguments.constraint.options(language),
            think,
            max_tokens,
            sampling,
        })
    }

    /// Each `index` has its own seed, so that equal prompts give different samples.
    pub fn prepare(&self, text: &str, schema: Option<&str>, index: u64) -> Result<(Job, Form), Failure> {
        let own = schema.map(|schema| Compiled::schema(&self.model, schema, self.options.clone())).transpose()?;
        let missing = || Failure::usage("it has no `schema`, and the command gives no constraint");
        let compiled = own.as_ref().or(self.shared.as_ref()).ok_or_else(missing)?;
        let parts =
            Vec::from_iter(self.lead.as_deref().into_iter().chain([text]).filter(|part| !part.trim().is_empty()));
        let mut conversation = Conversation::new(&parts.join("\n\n"));
        conversation.instruct(&self.system);
        compiled.tell(&mut conversation);
        conversation.sampling =
            Sampling { seed: self.sampling.seed.map(|seed| seed.wrapping_add(index)), ..self.sampling };
        (conversation.think, conversation.max_tokens) = (self.think, self.max_tokens);
        Ok((self.model.prepare_conversation(&compiled.constraint, &conversation)?, compiled.form.clone()))
    }
}

pub fn piped() -> Result<String, Failure> {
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
    let ((job, form), generator) = (task.prepare(&text, None, 0)?, arguments.model.load(&task.model)?);
    let (mut stats, mut out, mut batch) = (Stats::new(started), io::stdout().lock(), generator.batch());
    batch.push(if arguments.explain { job.explained() } else { job });
    let mut steps = Vec::new();
    let output = 'done: loop {
        for (_, event) in batch.step() {
            match event {
                Event::Text(piece) if !matches!(form, Form::Tools(_)) => {
                    out.write_all(piece.as_bytes()).and_then(|()| out.flush())?
                }
                Event::Step(step) => steps.push(step),
                Event::Done(output) => break 'done output?,
                _ => {}
            }
        }
    };
    match form {
        Form::Tools(_) => writeln!(out, "{}", form.json_line(&output.text))?,
        Form::Text if output.text.ends_with('\n') => {}
        _ => writeln!(out)?,
    }
    if arguments.explain {
        crate::explain::print(task.model.vocabulary(), &steps);
    }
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
