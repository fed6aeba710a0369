//! `sconce eval`.

use crate::{failure::Failure, interrupt, model, schema::read_text, toolbox};
use sconce_tools::run::{CancellationToken, Cap, Case, Registry, Router, Trace};
use serde_json::{Value, json};
use std::{
    fs::File,
    io::{self, Write},
    process::ExitCode,
};

const FILE_BYTES: usize = 256 << 20;

const MEASURES: [&str; 4] = ["selection", "arguments", "trajectory", "outcome"];

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON Lines of {"prompt", "id"?, "system"?, "schema"?, "tools"?, "calls"?, "expected"?}
    cases: String,
    #[command(flatten)]
    tools: toolbox::Arguments,
    #[command(flatten)]
    model: model::Arguments,
}

/// Every line is checked before the model loads.
fn read(name: &str, shared: &Registry) -> Result<Vec<Case>, Failure> {
    let text = read_text(File::open(name), name, FILE_BYTES)?;
    let cases = text.lines().zip(1u64..).filter(|line| !line.0.trim().is_empty()).map(|(line, number)| {
        let fault = |cause: String| {
            Failure::usage(format!("line {number} of {name}: {}", cause.replace(" at line 1 column ", " at column ")))
        };
        let mut case: Case = serde_json::from_str(line).map_err(|cause| fault(cause.to_string()))?;
        case.registry()
            .and_then(|own| case.check(own.as_ref().unwrap_or(shared)))
            .map_err(|cause| fault(cause.to_string()))?;
        case.id = if case.id.is_null() { number.into() } else { case.id };
        Ok::<_, Failure>(case)
    });
    Some(cases.collect::<Result<Vec<_>, _>>()?)
        .filter(|cases| !cases.is_empty())
        .ok_or_else(|| Failure::usage(format!("{name} has no task")))
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let (runtime, cancel) = (interrupt::runtime()?, CancellationToken::new());
    let (_entered, shared) = (runtime.enter(), runtime.block_on(arguments.tools.router(&cancel))?);
    let (cases, model) = (read(&arguments.cases, shared.registry())?, arguments.model.open()?);
    let (generator, mut counts, mut failed) = (arguments.model.load(&model)?, [[0; 2]; 4], 0);
    interrupt::watch(&runtime, &cancel);
    for case in &cases {
        let (mut run, own) = (case.run(), case.registry()?.map(Router::new));
        (run.caps, run.cancel) = (arguments.tools.caps(run.caps), cancel.clone());
        let ended = runtime.block_on(run.start(
            &mut arguments.tools.model(&generator)?,
            own.as_ref().unwrap_or(&shared),
            &mut Trace::default(),
        ));
        let ending = ended.as_ref().cloned().unwrap_or_default();
        if ending.cap == Some(Cap::Cancelled) {
            return Err(Failure::interrupted("the scores so far are written"));
        }
        let (scores, error) = (json!(case.score(&ending)), ended.err().map(|error| error.to_string()));
        for (count, score) in
            counts.iter_mut().zip(MEASURES).filter_map(|(count, measure)| Some((count, scores[measure].as_bool()?)))
        {
            *count = [count[0] + usize::from(score), count[1] + 1];
        }
        failed += usize::from(error.is_some());
        let calls = ending.outcomes.iter().map(|outcome| json!({"name": outcome.call.name, "arguments": serde_json::from_str::<Value>(&outcome.call.arguments).ok()}));
        writeln!(
            io::stdout(),
            "{}",
            json!({"id": case.id, "scores": scores, "calls": Value::from_iter(calls), "answer": ending.answer, "cap": ending.cap, "error": error})
        )?;
    }
    let totals =
        MEASURES.iter().zip(counts).map(|(measure, [right, of])| (*measure, json!({"right": right, "of": of})));
    writeln!(io::stdout(), "{}", json!({"totals": Value::from_iter(totals)}))?;
    if failed > 0 {
        Err(Failure::running(format!("{failed} of {} cases could not be run", cases.len())))
    } else {
        Ok(ExitCode::SUCCESS)
    }
}
