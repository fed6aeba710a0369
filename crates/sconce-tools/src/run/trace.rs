//! A run as JSON Lines, written as it goes, and its replay.

use super::{Caps, Ending, Failure, Outcome, Policy, Registry, Router, Run, Written, calls::identity};
use crate::{Error, Tool, ToolChoice};
use sconce::Options;
use sconce_candle::Finish;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{
    collections::{HashMap, VecDeque},
    io::Write,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

/// Every line has it. A reader must go on reading each earlier version.
const VERSION: u64 = 1;

/// Where a run's events go. The default is nowhere.
#[derive(Default)]
pub struct Trace(Option<Box<dyn Write + Send>>);

/// FNV-1a, which unlike the standard library's hash is the same in every release.
fn fingerprint(text: &str) -> String {
    format!(
        "{:016x}",
        text.bytes()
            .fold(0xCBF2_9CE4_8422_2325u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3))
    )
}

impl Trace {
    /// Writes and flushes one line for each event.
    pub fn new(out: impl Write + Send + 'static) -> Self {
        Self(Some(Box::new(out)))
    }

    fn write(&mut self, kind: &str, fields: &Value) -> Result<(), Error> {
        let line = format!("{{\"version\":{VERSION},\"type\":\"{kind}\",{}\n", &fields.to_string()[1..]);
        self.0
            .iter_mut()
            .try_for_each(|out| out.write_all(line.as_bytes()).and_then(|()| out.flush()))
            .map_err(Error::Trace)
    }

    pub(super) fn start(&mut self, run: &Run, tools: &[Tool]) -> Result<(), Error> {
        let (schema, options) = run.schema.as_ref().map(|(schema, options)| (schema, options)).unzip();
        let fields = json!({
            "prompt": run.prompt, "system": run.system, "tool_choice": run.choice.to_string(), "caps": run.caps,
            "schema": schema, "schema_version": run.schema_version.clone().or(schema.map(|schema| fingerprint(schema))),
            "base_uri": options.and_then(|options| options.base_uri.as_ref()), "documents": options.map(|options| &options.documents),
            "tools": Value::from_iter(tools.iter().map(Tool::to_value)),
        });
        self.write("start", &fields)
    }

    pub(super) fn reply(&mut self, hop: usize, written: &Written, latency: Duration) -> Result<(), Error> {
        let reason = if written.finish == Finish::Budget { "length" } else { "stop" };
        self.write("reply", &json!({"hop": hop, "text": written.text, "tokens": written.tokens, "finish_reason": reason, "latency_ms": latency.as_millis()}))
    }

    pub(super) fn call(
        &mut self,
        hop: usize,
        Outcome { call, result, attempts, latency }: &Outcome,
        registry: &Registry,
    ) -> Result<(), Error> {
        let tool = registry.0.iter().find(|entry| entry.tool.name() == call.name);
        let mut fields = json!({
            "hop": hop, "tool": call.name, "schema_version": tool.map(|entry| fingerprint(&entry.tool.parameters().to_string())),
            "arguments": serde_json::from_str::<Value>(&call.arguments).unwrap_or_default(), "attempts": attempts, "latency_ms": latency.as_millis(),
        });
        match result {
            Ok(result) => fields["result"] = result.clone(),
            Err(error) => fields["error"] = error.as_str().into(),
        }
        self.write("call", &fields)
    }

    pub(super) fn end(&mut self, ending: &Ending) -> Result<(), Error> {
        self.write("end", &json!({"answer": ending.answer, "cap": ending.cap, "finish_reason": if ending.cap.is_some() { "cap" } else { "stop" }}))
    }
}

#[derive(Deserialize)]
struct Start {
    prompt: String,
    system: String,
    tool_choice: String,
    caps: Caps,
    schema: Option<String>,
    schema_version: Option<String>,
    base_uri: Option<String>,
    documents: Option<Vec<(String, String)>>,
    tools: Vec<Value>,
}

/// A recorded run. Its router runs no tool: it answers each call with the result that was recorded for it.
#[non_exhaustive]
pub struct Replay {
    /// The task, as it was.
    pub run: Run,
    /// Stands in for the tools.
    pub router: Router,
    calls: Vec<String>,
    answer: Option<Value>,
}

impl Replay {
    /// Reads a trace, which may lack its end.
    pub fn new(trace: &str) -> Result<Self, Error> {
        let fault =
            |line: usize, cause: &dyn std::fmt::Display| Error::List(format!("line {line} of the trace: {cause}"));
        let (mut start, mut answer, mut calls, mut results) =
            (None, None, Vec::new(), HashMap::<_, VecDeque<_>>::new());
        for (text, number) in
            trace.trim_start_matches('\u{feff}').lines().zip(1..).filter(|line| !line.0.trim().is_empty())
        {
            let line = match serde_json::from_str::<Value>(text) {
                // A run that was killed can leave half a line.
                Err(cause) if cause.is_eof() && start.is_some() && trace.ends_with(text) => break,
                line => line
                    .map_err(|cause| fault(number, &cause.to_string().replace(" at line 1 column ", " at column ")))?,
            };
            match line["type"].as_str() {
                _ if line["version"] != VERSION => {
                    return Err(fault(
                        number,
                        &format_args!("its version is {}, and this sconce reads {VERSION}", line["version"]),
                    ));
                }
                Some("start") => {
                    start = Some(serde_json::from_str::<Start>(text).map_err(|cause| fault(number, &cause))?)
                }
                Some("call") => {
                    calls.push(identity(line["tool"].as_str().unwrap_or_default(), &line["arguments"].to_string()));
                    let result = line["error"]
                        .as_str()
                        .map_or_else(|| Ok(line["result"].clone()), |error| Err(Failure::new(error)));
                    results.entry(calls[calls.len() - 1].clone()).or_default().push_back(result);
                }
                Some("end") => answer = Some(line["answer"].clone()),
                _ => {}
            }
        }
        let start = start.ok_or_else(|| fault(1, &"it has no `start`"))?;
        let (results, mut registry) = (Arc::new(Mutex::new(results)), Registry::default());
        for tool in &start.tools {
            let (tool, results) = (Tool::from_value(tool)?, results.clone());
            let (name, policy) = (
                tool.name().to_owned(),
                Policy { result_bytes: usize::MAX, calls_per_minute: usize::MAX, ..Policy::read_only() },
            );
            registry.add(tool, policy, move |arguments, _| {
                let recorded = results
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .get_mut(&identity(&name, &arguments.to_string()))
                    .and_then(VecDeque::pop_front);
                std::future::ready(
                    recorded.unwrap_or_else(|| Err(Failure::new("the trace has no result for this call"))),
                )
            })?;
        }
        let options =
            Options { base_uri: start.base_uri, documents: start.documents.unwrap_or_default(), ..Options::default() };
        let Ok(choice) = start.tool_choice.parse::<ToolChoice>();
        let schema = start.schema.map(|schema| (schema, options));
        let run = Run {
            system: start.system,
            schema,
            schema_version: start.schema_version,
            choice,
            caps: start.caps,
            ..Run::new(start.prompt)
        };
        Ok(Self { run, router: Router::new(registry), calls, answer })
    }

    /// Whether a new run made the recorded calls, and gave the recorded answer.
    pub fn is_repeated_by(&self, ending: &Ending) -> bool {
        let calls = ending.outcomes.iter().map(|outcome| identity(&outcome.call.name, &outcome.call.arguments));
        calls.eq(self.calls.iter().cloned())
            && self.answer.as_ref().is_none_or(|answer| answer.as_str() == ending.answer.as_deref())
    }
}
