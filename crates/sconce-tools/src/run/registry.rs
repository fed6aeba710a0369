//! The tools that can be run, each with the policy that bounds it.

use crate::{Error, Tool};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use sconce::{Checker, Language};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

/// What a tool may do. Start from the default or from [`read_only`](Self::read_only), and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// A tool that may change something runs alone, and only when that is confirmed. That is the default.
    pub is_mutating: bool,
    /// Whether it does a call only once however often it gets that call's [key](Context::idempotency_key).
    pub is_idempotent: bool,
    /// For each attempt. The default is 30 seconds.
    pub timeout: Duration,
    /// The most calls in any 60 seconds. The default is 120.
    pub calls_per_minute: usize,
    /// The router must have been granted all of these.
    pub scopes: Vec<String>,
    /// How often a retryable failure is tried again. The default is 2.
    pub retries: u32,
    /// A JSON Schema that each result must satisfy.
    pub output_schema: Option<Value>,
    /// A longer result is cut off before the model sees it. The default is 8 KiB.
    pub result_bytes: usize,
}

impl Default for Policy {
    fn default() -> Self {
        let (timeout, scopes) = (Duration::from_secs(30), Vec::new());
        Self {
            is_mutating: true,
            is_idempotent: false,
            timeout,
            calls_per_minute: 120,
            scopes,
            retries: 2,
            output_schema: None,
            result_bytes: 8 << 10,
        }
    }
}

impl Policy {
    /// For a tool that changes nothing.
    pub fn read_only() -> Self {
        Self { is_mutating: false, ..Self::default() }
    }
}

/// What a tool is told about a call, beside its arguments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Context {
    /// The same for each attempt at one call, and for no other.
    pub idempotency_key: String,
}

/// Why a call gave no result. The model is shown the message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    message: String,
    pub(super) is_retryable: bool,
}

impl Failure {
    /// One that another attempt would not cure.
    pub fn new(message: impl ToString) -> Self {
        Self { message: message.to_string(), is_retryable: false }
    }

    /// One that may pass.
    pub fn retryable(message: impl ToString) -> Self {
        Self { is_retryable: true, ..Self::new(message) }
    }
}

type Handler = Box<dyn Fn(Value, Context) -> BoxFuture<'static, Result<Value, Failure>> + Send + Sync>;

pub(super) struct Entry {
    pub tool: Tool,
    pub policy: Policy,
    pub handler: Handler,
    pub arguments: Checker,
    pub output: Option<Checker>,
    /// When the calls of the last minute began.
    pub recent: Mutex<VecDeque<Instant>>,
}

/// Tools by name: Rust functions, [commands](Self::commands), and those of [MCP servers](Self::mcp).
#[derive(Default)]
pub struct Registry(pub(super) Vec<Entry>);

fn checker(tool: &Tool, schema: &Value) -> Result<Checker, Error> {
    Checker::json_schema(&schema.to_string(), Language::Exact)
        .map_err(|cause| Error::Parameters { name: tool.name().to_owned(), cause: cause.into() })
}

impl Registry {
    /// Adds a tool that takes and gives JSON.
    pub fn add<F>(
        &mut self,
        tool: Tool,
        policy: Policy,
        handler: impl Fn(Value, Context) -> F + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        F: Future<Output = Result<Value, Failure>> + Send + 'static,
    {
        if self.0.iter().any(|entry| entry.tool.name() == tool.name()) {
            return Err(Error::List(format!("two tools have the name `{}`", tool.name())));
        }
        let (name, arguments) = (tool.name().to_owned(), checker(&tool, tool.parameters())?);
        let handler: Handler = Box::new(move |arguments, context| Box::pin(handler(arguments, context)));
        self.0.push(Entry {
            tool,
            policy: Policy::default(),
            handler,
            arguments,
            output: None,
            recent: Mutex::default(),
        });
        self.change(&name, |own| *own = policy).inspect_err(|_| _ = self.0.pop())
    }

    /// Adds a Rust function. The schema of its arguments comes from their type.
    pub fn function<A, R, F>(
        &mut self,
        name: &str,
        description: &str,
        policy: Policy,
        function: impl Fn(A, Context) -> F + Send + Sync + 'static,
    ) -> Result<(), Error>
    where
        A: JsonSchema + DeserializeOwned,
        R: Serialize,
        F: Future<Output = Result<R, Failure>> + Send + 'static,
    {
        let mut schema = schemars::schema_for!(A);
        schema.remove("$schema");
        self.add(Tool::new(name, description, schema.to_value())?, policy, move |arguments, context| {
            let started = serde_json::from_value(arguments).map(|arguments| function(arguments, context));
            async move { serde_json::to_value(started.map_err(Failure::new)?.await?).map_err(Failure::new) }
        })
    }

    /// Changes a tool's policy.
    pub fn change(&mut self, name: &str, change: impl FnOnce(&mut Policy)) -> Result<(), Error> {
        let entry = self
            .0
            .iter_mut()
            .find(|entry| entry.tool.name() == name)
            .ok_or_else(|| Error::List(format!("there is no tool `{name}`")))?;
        let mut policy = entry.policy.clone();
        change(&mut policy);
        (entry.output, entry.policy) =
            (policy.output_schema.as_ref().map(|schema| checker(&entry.tool, schema)).transpose()?, policy);
        Ok(())
    }

    /// The tools, in the order in which they were added.
    pub fn tools(&self) -> Arc<[Tool]> {
        self.0.iter().map(|entry| entry.tool.clone()).collect()
    }
}
