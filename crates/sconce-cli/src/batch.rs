//! `sconce generate --batch`: JSON Lines in, and one line out for each, in order.

use crate::{
    constraint::Form,
    failure::Failure,
    generate::{Arguments, Task},
    interrupt,
    stats::Stats,
};
use indicatif::{ProgressBar, ProgressStyle};
use sconce_candle::{Finish, Job, Output};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    process::ExitCode,
    sync::mpsc::{self, RecvTimeoutError, SyncSender},
    time::{Duration, Instant},
};

/// Far more than a prompt and a schema that fit any model's context.
const LINE_BYTES: u64 = 64 << 20;

/// How many jobs are prepared ahead of the model.
const AHEAD: usize = 64;

/// How long it waits for input before it looks for an interrupt.
const IDLE: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(default)]
    prompt: Value,
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
}

struct Label {
    /// As JSON. It is null if the line cannot be read: its number might be the id of another.
    id: String,
    line: u64,
    form: Form,
    /// How much of the input has been read.
    offset: u64,
}

type Prepared = (Label, Result<Job, Failure>);

/// Sets the label's id as soon as it is known, so that a failure has it too.
fn prepare(task: &Task, bytes: &[u8], label: &mut Label) -> Result<Job, Failure> {
    let text = std::str::from_utf8(bytes).map_err(|_| Failure::usage("it is not UTF-8; save the file as UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}').trim_end();
    if text.trim_start().starts_with('[') {
        return Err(Failure::usage("it starts an array; a batch is JSON Lines, with one object on each line"));
    }
    if !text.trim_start().starts_with('{') {
        return Err(Failure::usage("it is not a JSON object with a `prompt`"));
    }
    let line: Line = serde_json::from_str(text).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        Failure::usage(format!("it is not one JSON object: {cause}"))
    })?;
    label.id = line.id.map_or_else(|| label.line.to_string(), |id| id.get().to_owned());
    let prompt = line.prompt.as_str().ok_or_else(|| Failure::usage("it needs a `prompt` that is a string"))?;
    let job;
    (job, label.form) = task.prepare(prompt, line.schema.map(RawValue::get), label.line - 1)?;
    Ok(job)
}

/// Ends early if nobody takes the jobs any more.
fn read(task: &Task, mut input: impl BufRead, jobs: &SyncSender<Prepared>) -> io::Result<()> {
    let (mut bytes, mut offset) = (Vec::new(), 0);
    for line in 1.. {
        bytes.clear();
        let length = input.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes)? as u64;
        offset += length;
        let mut label = Label { id: "null".into(), line, form: Form::Json, offset };
        let job = match length {
            0 => break,
            LINE_BYTES if !bytes.ends_with(b"\n") => {
                offset += input.skip_until(b'\n')? as u64;
                Err(Failure::usage(format!("it is longer than {LINE_BYTES} bytes")))
            }
            _ if bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii().is_empty() => continue,
            _ => prepare(task, &bytes, &mut label),
        };
        if jobs.send((label, job)).is_err() {
            break;
        }
    }
    Ok(())
}

fn result_line(label: &Label, result: &Result<Output, Failure>) -> String {
    let id = &label.id;
    match result {
        Ok(output) => {
            let document = label.form.json_line(&output.text);
            let reason = if output.finish == Finish::Budget { "length" } else { "stop" };
            format!("{{\"id\":{id},\"output\":{document},\"finish_reason\":\"{reason}\"}}\n")
        }
        Err(failure) => {
            format!("{{\"id\":{id},\"error\":{}}}\n", Value::from(format!("line {}: {failure}", label.line)))
        }
    }
}

/// The input, and its size if it is a file.
fn open(name: &str) -> io::Result<(Box<dyn Read + Send>, Option<u64>)> {
    if name == "-" {
        return Ok((Box::new(io::stdin()), None));
    }
    let file = File::open(name)?;
    match file.metadata()? {
        metadata if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        metadata => Ok((Box::new(file), metadata.is_file().then_some(metadata.len()))),
    }
}

/// Draws on standard error, and only if that is a terminal.
fn progress_bar(size: Option<u64>) -> ProgressBar {
    let template = if size.is_some() { "{msg} {wide_bar} {percent}% {eta}" } else { "{spinner} {msg}" };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(size.unwrap_or(u64::MAX)).with_style(style).with_message("0 done");
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}

pub fn run(arguments: &Arguments, name: &str, started: Instant) -> Result<ExitCode, Failure> {
    let unreadable = |cause: io::Error| format!("cannot read {name}: {cause}");
    let (input, size) = open(name).map_err(|cause| Failure::usage(unreadable(cause)))?;
    let task = Task::new(arguments)?;
    let (model, (sender, jobs)) = (task.model.clone(), mpsc::sync_channel(AHEAD));
    // A thread of its own, so that a slow producer or a slow schema never stalls the documents that are being written.
    let reader = std::thread::spawn(move || read(&task, BufReader::new(input), &sender));
    let generator = arguments.model.load(&model)?;
    let (mut queue, mut stats, bar) = (generator.queue(), Stats::new(started), progress_bar(size));
    let (mut done, mut failed, mut closed) = (0, 0, 0);
    let mut write = |(label, result): (Label, Result<Output, Failure>)| {
        bar.suspend(|| io::stdout().write_all(result_line(&label, &result).as_bytes()))?;
        result.iter().for_each(|output| stats.add(output));
        closed += usize::from(result.as_ref().is_ok_and(|output| output.finish == Finish::Budget));
        (done, failed) = (done + 1, failed + usize::from(result.is_err()));
        bar.set_position(label.offset);
        bar.set_message(format!("{done} done"));
        io::Result::Ok(())
    };
    let (runtime, interrupt) = (interrupt::runtime()?, Default::default());
    interrupt::watch(&runtime, &interrupt);
    while !interrupt.is_cancelled() {
        let wait = if queue.is_empty() { IDLE } else { Duration::ZERO };
        match queue.has_room().then(|| jobs.recv_timeout(wait)) {
            Some(Ok((label, job))) => queue.push(label, job),
            Some(Err(RecvTimeoutError::Disconnected)) if queue.is_empty() => break,
            _ => {
                queue.step().into_iter().try_for_each(&mut write)?;
                bar.tick();
            }
        }
    }
    if interrupt.is_cancelled() {
        queue.into_finished().try_for_each(write)?;
        return Err(Failure::interrupted(format!("the {done} lines that were finished are written")));
    }
    drop(bar);
    if arguments.stats {
        stats.print(&generator, None);
    }
    let outcome = reader.join().map_err(|_| Failure::running("the thread that reads the batch failed"))?;
    outcome.map_err(|cause| Failure::running(unreadable(cause)))?;
    if failed > 0 {
        return Err(Failure::running(format!("{failed} of {done} lines failed; their output lines say why")));
    }
    if closed > 0 {
        crate::failure::notice(format_args!("note: the token budget closed {closed} of {done} documents early"));
        return Ok(3.into());
    }
    Ok(ExitCode::SUCCESS)
}
