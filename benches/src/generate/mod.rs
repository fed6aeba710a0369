//! `sconce-bench generate`: documents per second, accuracy and memory, beside a llama.cpp server.

mod engines;

use anyhow::{Context, Result, ensure};
use engines::Engine;
use serde_json::Value;
use std::{io::Write, path::PathBuf, time::Instant};

#[derive(clap::Args)]
pub struct Arguments {
    /// JSON Lines of {"prompt", "schema", "expected"}
    tasks: PathBuf,
    /// The GGUF file that both run
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// llama.cpp's server, as benches/peers/build-llama-cpp builds it. Without it, sconce runs alone
    #[arg(long, value_name = "FILE")]
    llama_server: Option<PathBuf>,
    /// The sconce command [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    sconce: Option<PathBuf>,
    /// The threads of both
    #[arg(long, value_name = "N", default_value_t = rayon::current_num_threads())]
    threads: usize,
    /// The slot counts to try for llama.cpp's batch
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "1,4,12")]
    slots: Vec<usize>,
    /// The ways of asking to time
    #[arg(long, value_delimiter = ',', default_value = "batch,single,cold")]
    modes: Vec<Mode>,
    /// Also time sconce's default model, as it loads with no flags
    #[arg(long)]
    default_model: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Mode {
    /// All tasks at once, start-up included
    Batch,
    /// One task at a time, to a process that has answered one empty task
    Single,
    /// A new process for each task, start-up included
    Cold,
}

#[derive(serde::Deserialize)]
struct Task {
    prompt: String,
    schema: Value,
    expected: Value,
}

struct Run {
    rate: f64,
    documents: Vec<Option<Value>>,
    memory: Option<f64>,
}

fn time(mode: Mode, tasks: &[Task], start: &dyn Fn() -> Result<Engine>) -> Result<Run> {
    let (mut documents, mut memory, mut clock) = (Vec::new(), None::<f64>, Instant::now());
    for tasks in tasks.chunks(if mode == Mode::Cold { 1 } else { tasks.len() }) {
        let mut engine = start()?;
        if mode == Mode::Single {
            engine.ask(&[Task {
                prompt: "Yes?".into(),
                schema: serde_json::json!({"type": "boolean"}),
                expected: Value::Null,
            }])?;
            clock = Instant::now();
        }
        for tasks in tasks.chunks(if mode == Mode::Single { 1 } else { tasks.len() }) {
            documents.extend(engine.ask(tasks)?);
        }
        memory = engine.peak_memory().map(|peak| peak.max(memory.unwrap_or_default()));
    }
    Ok(Run { rate: tasks.len() as f64 / clock.elapsed().as_secs_f64(), documents, memory })
}

/// How many of the expected scalars are in their place in `found`, and how many there are.
fn fields(expected: &Value, found: &Value) -> (usize, usize) {
    let add = |a: (usize, usize), b: (usize, usize)| (a.0 + b.0, a.1 + b.1);
    match expected {
        Value::Object(entries) => entries.iter().map(|(key, value)| fields(value, &found[key])).fold((0, 0), add),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| fields(item, &found[index])).fold((0, 0), add)
        }
        Value::Number(number) => (usize::from(number.as_f64() == found.as_f64()), 1),
        _ => (usize::from(expected == found), 1),
    }
}

fn print(name: &str, run: &Run, peer: Option<&Run>, tasks: &[Task], out: &mut impl Write) -> Result<()> {
    let (mut valid, mut right, mut all) = (0, 0, 0);
    for (task, document) in tasks.iter().zip(&run.documents) {
        let validator = jsonschema::options().should_validate_formats(true).build(&task.schema)?;
        valid += usize::from(document.as_ref().is_some_and(|document| validator.is_valid(document)));
        let counts = fields(&task.expected, document.as_ref().unwrap_or(&Value::Null));
        (right, all) = (right + counts.0, all + counts.1);
    }
    let ratio = |ours: Option<f64>, theirs: Option<f64>| {
        ours.zip(theirs).map_or(String::new(), |(a, b)| format!(" ({:.2}x)", a / b))
    };
    let memory = run.memory.map_or("unknown".to_owned(), |memory| format!("{memory:.0}"));
    let (faster, larger) =
        (ratio(Some(run.rate), peer.map(|peer| peer.rate)), ratio(run.memory, peer.and_then(|peer| peer.memory)));
    Ok(writeln!(
        out,
        "| {name} | {:.2}{faster} | {valid} of {} | {right} of {all} | {memory}{larger} |",
        run.rate,
        tasks.len()
    )?)
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let Arguments { model, threads, .. } = arguments;
    let name = arguments.tasks.display();
    let text = std::fs::read_to_string(&arguments.tasks).with_context(|| format!("cannot read {name}"))?;
    let tasks = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    let tasks = &tasks.collect::<Result<Vec<Task>, _>>().with_context(|| format!("cannot read {name}"))?;
    ensure!(!tasks.is_empty(), "{name} has no tasks");
    let beside = std::env::current_exe()?.with_file_name(format!("sconce{}", std::env::consts::EXE_SUFFIX));
    let sconce = arguments.sconce.as_ref().unwrap_or(&beside);
    writeln!(out, "| | documents/s | valid | fields right | peak MiB |\n|---|---|---|---|---|")?;
    for &mode in &arguments.modes {
        let (kind, mut best) = (format!("{mode:?}").to_lowercase(), None::<Run>);
        let slots = if mode == Mode::Batch { &arguments.slots[..] } else { &[1] };
        for (server, &slots) in
            arguments.llama_server.iter().flat_map(|server| slots.iter().map(move |slots| (server, slots)))
        {
            let run = time(mode, tasks, &|| Engine::llama_cpp(server, model, *threads, slots))?;
            print(&format!("{kind}: llama.cpp, slots: {slots}"), &run, None, tasks, out)?;
            best = best.filter(|best| best.rate > run.rate).or(Some(run));
        }
        let models = [("sconce", Some(model.as_path())), ("sconce, default model", None)];
        for (name, model) in &models[..1 + usize::from(arguments.default_model)] {
            let run = time(mode, tasks, &|| Engine::sconce(sconce, *model, *threads))?;
            print(&format!("{kind}: {name}"), &run, best.as_ref(), tasks, out)?;
        }
    }
    Ok(())
}
