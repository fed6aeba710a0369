//! The one way from a model's call to a tool. Whatever is in doubt runs nothing, and every failure is data.

use super::{Context, Failure, Registry, registry::Entry};
use crate::Call;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Value, json};
use std::{
    panic::AssertUnwindSafe,
    sync::PoisonError,
    time::{Duration, Instant},
};

/// The most read-only calls that run at once.
const PARALLEL: usize = 8;

/// The wait before the first retry. It doubles each time, up to the second.
const BACKOFF: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(2)];

pub(super) const CUT_SHORT: &str = "the token budget cut the call short, so it was not run";

type Confirm = Box<dyn Fn(&Call) -> bool + Send + Sync>;
type Hook = Box<dyn Fn(&str, &Value) -> Result<(), String> + Send + Sync>;

/// What came of one call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The call.
    pub call: Call,
    /// Its result, within the size limit, or why there is none.
    pub result: Result<Value, String>,
    /// How often the tool was run: never, if the call was refused.
    pub attempts: u32,
    /// How long that took.
    pub latency: Duration,
}

impl Outcome {
    pub(super) fn refused(call: &Call, cause: impl Into<String>) -> Self {
        Self { call: call.clone(), result: Err(cause.into()), attempts: 0, latency: Duration::ZERO }
    }

    /// What the model is shown.
    pub fn to_text(&self) -> String {
        match &self.result {
            Ok(Value::String(text)) => text.clone(),
            Ok(value) => value.to_string(),
            Err(message) => json!({"error": message}).to_string(),
        }
    }
}

/// Checks calls and runs them. As it is made, it has no scopes and denies every mutating call.
pub struct Router {
    registry: Registry,
    scopes: Vec<String>,
    confirm: Confirm,
    hooks: Vec<Hook>,
}

fn capped(mut text: String, bytes: usize) -> String {
    if text.len() > bytes {
        let whole = text.len();
        text.truncate(text.floor_char_boundary(bytes));
        text += &format!("... [cut off after {bytes} of {whole} bytes]");
    }
    text
}

impl Entry {
    fn is_within_rate(&self) -> bool {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|began| began.elapsed() < Duration::from_secs(60));
        let has_room = recent.len() < self.policy.calls_per_minute;
        recent.extend(has_room.then(Instant::now));
        has_room
    }

    async fn attempt(&self, arguments: Value, context: Context) -> Result<Value, Failure> {
        let running = AssertUnwindSafe(async { (self.handler)(arguments, context).await }).catch_unwind();
        let late =
            |_| Failure::retryable(format!("the tool did not finish within {} s", self.policy.timeout.as_secs_f64()));
        let result = tokio::time::timeout(self.policy.timeout, running)
            .await
            .map_err(late)?
            .map_err(|_| Failure::new("the tool panicked"))??;
        match self.output.as_ref().map(|schema| schema.check(result.to_string().as_bytes())) {
            Some(Err(mismatch)) => {
                Err(Failure::new(format!("the tool ran, but its result breaks its output schema: {mismatch}")))
            }
            _ => Ok(result),
        }
    }

    async fn run(&self, call: &Call, arguments: Value) -> Outcome {
        let (policy, clock, mut attempts) = (&self.policy, Instant::now(), 1);
        let context = Context { idempotency_key: format!("{:032x}", rand::random::<u128>()) };
        let retries = if policy.is_mutating && !policy.is_idempotent { 0 } else { policy.retries };
        let result = loop {
            match self.attempt(arguments.clone(), context.clone()).await {
                Err(failure) if failure.is_retryable && attempts <= retries => {
                    tokio::time::sleep(BACKOFF[1].min(BACKOFF[0] * (1 << (attempts - 1).min(8)))).await
                }
                result => break result,
            }
            attempts += 1;
        };
        let result = match result {
            Ok(Value::String(text)) => Ok(capped(text, policy.result_bytes).into()),
            Ok(value) => Ok(Some(value.to_string())
                .filter(|text| text.len() > policy.result_bytes)
                .map_or(value, |text| capped(text, policy.result_bytes).into())),
            Err(failure) => Err(capped(failure.to_string(), policy.result_bytes)),
        };
        Outcome { call: call.clone(), result, attempts, latency: clock.elapsed() }
    }
}

impl Router {
    /// A router for these tools.
    pub fn new(registry: Registry) -> Self {
        Self { registry, scopes: Vec::new(), confirm: Box::new(|_| false), hooks: Vec::new() }
    }

    /// Grants scopes.
    pub fn grant(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Sets who is asked, just before each mutating call, whether it may run.
    pub fn confirm(self, confirm: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Self {
        Self { confirm: Box::new(confirm), ..self }
    }

    /// Adds a rule of your own. It sees a tool's name and valid arguments, and its refusal goes to the model.
    pub fn hook(mut self, hook: impl Fn(&str, &Value) -> Result<(), String> + Send + Sync + 'static) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }

    /// Its tools.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    fn entry(&self, call: &Call) -> Option<&Entry> {
        self.registry.0.iter().find(|entry| entry.tool.name() == call.name)
    }

    fn admit(&self, call: &Call) -> Result<(&Entry, Value), String> {
        let entry = self.entry(call).ok_or_else(|| format!("there is no tool `{}`", call.name))?;
        if let Some(scope) = entry.policy.scopes.iter().find(|scope| !self.scopes.contains(scope)) {
            return Err(format!("the tool needs the scope `{scope}`, which was not granted"));
        }
        entry
            .arguments
            .check(call.arguments.as_bytes())
            .map_err(|mismatch| format!("the arguments break the tool's schema: {mismatch}"))?;
        let arguments =
            serde_json::from_str(&call.arguments).map_err(|cause| format!("the arguments cannot be read: {cause}"))?;
        self.hooks.iter().try_for_each(|hook| hook(&call.name, &arguments))?;
        if entry.policy.is_mutating && !(self.confirm)(call) {
            return Err("the call may change something, and was not permitted".into());
        }
        if !entry.is_within_rate() {
            return Err(format!("the tool may be called only {} times a minute", entry.policy.calls_per_minute));
        }
        Ok((entry, arguments))
    }

    /// Runs the calls of one reply, and gives `on_outcome` what came of each, in their order.
    ///
    /// Neighbouring read-only calls run at once. A mutating one runs alone. If the budget closed the reply, none runs.
    pub async fn dispatch(&self, calls: &[Call], is_closed_by_budget: bool, on_outcome: impl FnMut(Outcome)) {
        self.dispatch_unless(calls, |_| is_closed_by_budget.then_some(CUT_SHORT), on_outcome).await
    }

    pub(super) fn is_read_only(&self, call: &Call) -> bool {
        self.entry(call).is_none_or(|entry| !entry.policy.is_mutating)
    }

    /// `objection` is asked just before each call, and gives the reason not to run it.
    pub(super) async fn dispatch_unless(
        &self,
        calls: &[Call],
        objection: impl Fn(&Call) -> Option<&'static str>,
        mut on_outcome: impl FnMut(Outcome),
    ) {
        let run = async |call: &Call| match objection(call).map_or_else(|| self.admit(call), |cause| Err(cause.into()))
        {
            Ok((entry, arguments)) => entry.run(call, arguments).await,
            Err(cause) => Outcome::refused(call, cause),
        };
        for together in calls.chunk_by(|a, b| self.is_read_only(a) && self.is_read_only(b)) {
            let mut outcomes = stream::iter(Vec::from_iter(together.iter().map(&run))).buffered(PARALLEL);
            while let Some(outcome) = outcomes.next().await {
                on_outcome(outcome);
            }
        }
    }
}
