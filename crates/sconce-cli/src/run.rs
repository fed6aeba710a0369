//! `sconce run`.

use crate::{
    constraint,
    failure::{Failure, notice},
    generate::piped,
    interrupt, model,
    schema::{Schema, read_text},
    toolbox,
};
use sconce::Options;
use sconce_tools::{
    Format, Protocol, ToolChoice,
    run::{Cap, Replay, Run, Trace},
};
use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

const TRACE_BYTES: usize = 256 << 20;
const TRACE_START: &[u8] = br#"{"version":1,"type":"start""#;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to ask. Piped standard input is added to it
    prompt: Option<String>,
    /// Instructions
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// The answer's JSON Schema: a file, the schema itself, its short form, or with --schemas its NAME@VERSION
    #[arg(long, value_name = "S")]
    schema: Option<String>,
    /// A folder of versioned schemas
    #[arg(long, value_name = "DIR")]
    schemas: Option<PathBuf>,
    /// For the first reply: auto, required, none, or a tool's name [default: auto]
    #[arg(long, value_name = "C")]
    tool_choice: Option<ToolChoice>,
    /// Write each reply and each call to a file of JSON Lines
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Give the model a trace's task again, with the recorded results and without running any tool
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "system", "schema", "tool_choice", "commands", "mcp"])]
    replay: Option<PathBuf>,
    #[command(flatten)]
    tools: toolbox::Arguments,
    #[command(flatten)]
    model: model::Arguments,
}

impl Arguments {
    fn task(&self) -> Result<Run, Failure> {
        let schema = self
            .schema
            .as_deref()
            .map(|given| Schema::load(given, self.schemas.as_deref(), Options::default()))
            .transpose()?;
        schema.iter().for_each(|schema| constraint::print_notes(&schema.checker, constraint::FEW_NOTES));
        let text = piped()?;
        let mut run = Run::new(
            Vec::from_iter(self.prompt.as_deref().into_iter().chain([&*text]).filter(|part| !part.trim().is_empty()))
                .join("\n\n"),
        );
        if run.prompt.is_empty() || !self.tools.has_tools() {
            return Err(Failure::usage("give a prompt, and tools with --commands or --mcp"));
        }
        run.schema_version = self.schema.clone().filter(|_| schema.as_ref().is_some_and(|schema| schema.is_stored));
        run.schema = schema.map(|schema| (schema.text, schema.options));
        (run.system, run.choice) =
            (self.system.clone().unwrap_or_default(), self.tool_choice.clone().unwrap_or_default());
        Ok(run)
    }

    fn trace(&self) -> Result<Trace, Failure> {
        let Some(path) = &self.trace else { return Ok(Trace::default()) };
        if self.replay.as_ref().is_some_and(|replay| replay.canonicalize().ok() == path.canonicalize().ok()) {
            return Err(Failure::usage("--trace would write over the trace that is replayed"));
        }
        create_trace(path)
            .map(Trace::new)
            .map_err(|cause| Failure::usage(format!("cannot write {}: {cause}", path.display())))
    }
}

/// A slip in the name must not cost another file.
fn create_trace(path: &Path) -> io::Result<File> {
    let mut start = Vec::new();
    if path.is_file()
        && File::open(path)?.take(TRACE_START.len() as u64).read_to_end(&mut start)? > 0
        && start != TRACE_START
    {
        return Err(io::Error::other("the file is there already, and is not a trace"));
    }
    let file = File::create(path)?;
    // It holds whatever the tools gave.
    #[cfg(unix)]
    if file.metadata()?.is_file() {
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    }
    Ok(file)
}

fn read_replay(path: &Path) -> Result<Replay, Failure> {
    Ok(Replay::new(&read_text(File::open(path), &path.display().to_string(), TRACE_BYTES)?)?)
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let (replay, runtime) = (arguments.replay.as_deref().map(read_replay).transpose()?, interrupt::runtime()?);
    let (mut run, _entered) =
        (replay.as_ref().map_or_else(|| arguments.task(), |replay| Ok(replay.run.clone()))?, runtime.enter());
    let (model, own) = (arguments.model.open()?, runtime.block_on(arguments.tools.router(&run.cancel))?);
    let router = replay.as_ref().map_or(&own, |replay| &replay.router);
    Protocol::new(Format::of_model("", 0), router.registry().tools(), run.choice.clone())?;
    let (generator, mut trace) = (arguments.model.load(&model)?, arguments.trace()?);
    run.caps = arguments.tools.caps(run.caps);
    interrupt::watch(&runtime, &run.cancel);
    let ending = runtime.block_on(run.start(&mut arguments.tools.model(&generator)?, router, &mut trace))?;
    if ending.cap == Some(Cap::Cancelled) {
        return Err(Failure::interrupted("the model and its tools are stopped"));
    }
    let Some(answer) = &ending.answer else {
        let cause = if ending.cap == Some(Cap::Time) {
            "--max-seconds stopped the run"
        } else {
            "--max-tokens left no room for one"
        };
        return Err(Failure::running(format!("there is no answer: {cause}")));
    };
    writeln!(io::stdout(), "{answer}")?;
    ending.cap.into_iter().for_each(|cap| notice(format_args!("note: {cap}")));
    if replay.as_ref().is_some_and(|replay| !replay.is_repeated_by(&ending)) {
        return Err(Failure::running("the model's calls or its answer are not those of the trace"));
    }
    Ok(if ending.cap.is_some() { 3.into() } else { ExitCode::SUCCESS })
}
