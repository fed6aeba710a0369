//! The loop: the model replies, its calls are run, and it sees their results, until it answers or a cap trips.

use super::{CancellationToken, Outcome, Router, Trace, router::CUT_SHORT};
use crate::{Call, Error, Format, Protocol, ToolChoice};
use sconce::Options;
use sconce_candle::{Conversation, Finish, Generator, Sampling};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{
    collections::{HashMap, HashSet},
    fmt,
    ops::ControlFlow,
    sync::Mutex,
    time::{Duration, Instant},
};

/// The tokens that earlier hops leave for the answer, unless that is more than half of all.
const ANSWER_TOKENS: usize = 256;

/// Bounds on one run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caps {
    /// The most replies. The last must be the answer.
    pub hops: usize,
    /// The most tokens of all replies together.
    pub tokens: usize,
    /// The most wall time, in seconds.
    pub seconds: u32,
    /// How often one tool may be called with the same arguments.
    pub repeats: usize,
}

impl Default for Caps {
    fn default() -> Self {
        Self { hops: 8, tokens: 4096, seconds: 600, repeats: 2 }
    }
}

/// The cap that cut a run short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "they are the fields of Caps")]
pub enum Cap {
    Hops,
    Tokens,
    Time,
    Repeats,
    /// The caller stopped it.
    Cancelled,
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hops => "the cap on hops made the model answer",
            Self::Tokens => "the cap on tokens made the model answer",
            Self::Repeats => "the model repeated one call beyond the cap, and was made to answer",
            Self::Time => "the cap on wall time stopped the run",
            Self::Cancelled => "the run was cancelled",
        })
    }
}

/// What a model is asked in one hop.
#[non_exhaustive]
pub struct Turn<'a> {
    /// The language that the reply must be in.
    pub protocol: &'a Protocol,
    /// The messages so far, in OpenAI's form, with the budget of the reply.
    pub conversation: Conversation,
    /// When this is true, the reply is of no use any more.
    pub must_stop: &'a dyn Fn() -> bool,
}

/// A model's reply, in the protocol's language.
#[derive(Clone, Debug)]
pub struct Written {
    /// The reply.
    pub text: String,
    /// Why it ended.
    pub finish: Finish,
    /// Its length.
    pub tokens: usize,
}

/// A model, as the loop sees it.
pub trait Replier {
    /// How it writes calls.
    fn format(&self) -> &'static Format;

    /// Writes one reply. It may block. `None` if the budget is too small for any.
    fn reply(&mut self, turn: Turn) -> Result<Option<Written>, Error>;
}

/// A [`Generator`] as a [`Replier`].
pub struct LocalModel<'a> {
    generator: &'a Generator,
    /// How it writes calls. At first it is the model's own format.
    pub format: &'static Format,
    /// How tokens are picked.
    pub sampling: Sampling,
    /// The most tokens of reasoning before each reply.
    pub think: usize,
}

impl<'a> LocalModel<'a> {
    /// Greedy, and without reasoning.
    pub fn new(generator: &'a Generator) -> Self {
        let format = Format::of_model(generator.model().chat_template(), generator.model().hidden_size());
        Self { generator, format, sampling: Sampling::default(), think: 0 }
    }
}

impl Replier for LocalModel<'_> {
    fn format(&self) -> &'static Format {
        self.format
    }

    fn reply(&mut self, Turn { protocol, mut conversation, must_stop }: Turn) -> Result<Option<Written>, Error> {
        let model = self.generator.model();
        conversation.sampling = self.sampling;
        conversation.think_within_budget(self.think);
        protocol.tell(&mut conversation);
        let job = match model
            .prepare_conversation(&protocol.constraint(model.vocabulary(), &Options::default())?, &conversation)
        {
            Err(sconce_candle::Error::Engine(sconce::Error::BudgetTooSmall { .. })) => return Ok(None),
            job => job.map_err(Box::new)?,
        };
        let output = self.generator.run_until(job, must_stop, |_| ControlFlow::Continue(())).map_err(Box::new)?;
        Ok(Some(Written { text: output.text, finish: output.finish, tokens: output.tokens + output.reasoning_tokens }))
    }
}

/// A task for a model that has tools. Start from [`new`](Self::new), and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// The user's message.
    pub prompt: String,
    /// Instructions.
    pub system: String,
    /// The schema of the answer, with its options. Without one, the answer is text.
    pub schema: Option<(String, Options)>,
    /// What the trace calls that schema, such as `invoice@2`. By default it is a hash.
    pub schema_version: Option<String>,
    /// For the first reply. Later ones are free to call or to answer.
    pub choice: ToolChoice,
    /// Its bounds.
    pub caps: Caps,
    /// Stops the model, and any tool that is running.
    pub cancel: CancellationToken,
}

/// How a run ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Ending {
    /// Text, or JSON of the schema. `None` if the run was stopped before the model answered.
    pub answer: Option<String>,
    /// The first cap that tripped, or the one that left no answer.
    pub cap: Option<Cap>,
    /// Every call, in order.
    pub outcomes: Vec<Outcome>,
}

fn call_message(call: &Call, id: usize) -> Value {
    let arguments = serde_json::from_str::<Value>(&call.arguments).unwrap_or_default();
    json!({"id": format!("call_{id}"), "type": "function", "function": {"name": call.name, "arguments": arguments}})
}

/// The same for calls that differ only in their layout and the order of their keys.
pub(super) fn identity(name: &str, arguments: &str) -> String {
    let mut arguments = serde_json::from_str::<Value>(arguments).unwrap_or_default();
    arguments.sort_all_objects();
    format!("{name} {arguments}")
}

impl Run {
    /// With the default caps.
    pub fn new(prompt: impl Into<String>) -> Self {
        let (system, schema, schema_version, choice, caps, cancel) = Default::default();
        Self { prompt: prompt.into(), system, schema, schema_version, choice, caps, cancel }
    }

    fn protocol(&self, format: &'static Format, router: &Router, choice: ToolChoice) -> Result<Protocol, Error> {
        let protocol = Protocol::new(format, router.registry().tools(), choice)?;
        Ok(self
            .schema
            .iter()
            .fold(protocol, |protocol, (schema, options)| protocol.with_answer(schema, options.clone())))
    }

    /// Runs the loop. The model's replies block the thread.
    pub async fn start(&self, model: &mut impl Replier, router: &Router, trace: &mut Trace) -> Result<Ending, Error> {
        trace.start(self, &router.registry().tools())?;
        let ending = self.hops(model, router, trace).await?;
        trace.end(&ending).map(|()| ending)
    }

    async fn hops(&self, model: &mut impl Replier, router: &Router, trace: &mut Trace) -> Result<Ending, Error> {
        let (caps, deadline) = (self.caps, Instant::now() + Duration::from_secs(self.caps.seconds.into()));
        let stopped = || {
            self.cancel.is_cancelled().then_some(Cap::Cancelled).or((Instant::now() >= deadline).then_some(Cap::Time))
        };
        let (mut conversation, mut ending, mut counts) =
            (Conversation::new(&self.prompt), Ending::default(), HashMap::new());
        let (mut hop, mut left, reserve) = (1, caps.tokens, ANSWER_TOKENS.min(caps.tokens / 2));
        let (mut is_answer_due, changes) = (false, Mutex::new(HashSet::new()));
        conversation.instruct(&self.system);
        loop {
            ending.cap = ending.cap.or((hop >= caps.hops && !is_answer_due).then_some(Cap::Hops));
            let choice = match hop {
                _ if ending.cap.is_some() || is_answer_due => ToolChoice::None,
                1 => self.choice.clone(),
                _ => ToolChoice::Auto,
            };
            conversation.max_tokens = Some(left.saturating_sub(if choice == ToolChoice::None { 0 } else { reserve }));
            let (protocol, clock) = (&self.protocol(model.format(), router, choice)?, Instant::now());
            let written = model.reply(Turn {
                protocol,
                conversation: conversation.clone(),
                must_stop: &|| stopped().is_some(),
            })?;
            let written = match (written, ending.cap) {
                (Some(written), _) if written.finish != Finish::Cancelled => written,
                (None, None) => {
                    ending.cap = Some(Cap::Tokens);
                    continue;
                }
                _ => return Ok(Ending { cap: stopped().or(Some(Cap::Tokens)), ..ending }),
            };
            trace.reply(hop, &written, clock.elapsed())?;
            let (reply, is_closed) = (protocol.parse(&written.text), written.finish == Finish::Budget);
            (left, ending.cap) = (left.saturating_sub(written.tokens), ending.cap.or(is_closed.then_some(Cap::Tokens)));
            if reply.calls.is_empty() {
                // A model that says only that it needs no tool still owes its answer.
                if reply.content.is_none() && protocol.choice != ToolChoice::None {
                    (hop, is_answer_due) = (hop + 1, true);
                    continue;
                }
                return Ok(Ending { answer: Some(reply.content.unwrap_or_default()), ..ending });
            }
            let is_repeated = |call: &Call| {
                *counts.entry(identity(&call.name, &call.arguments)).and_modify(|count| *count += 1).or_insert(1)
                    > caps.repeats
            };
            let (first, (fresh, repeated)) = (
                ending.outcomes.len(),
                reply.calls.split_at(reply.calls.iter().position(is_repeated).unwrap_or(reply.calls.len())),
            );
            let mut traced = Ok(());
            // A model may ask again for what it has been given. Whoever permitted a change meant it once.
            let objection = |call: &Call| {
                let is_done =
                    changes.lock().is_ok_and(|changes| changes.contains(&identity(&call.name, &call.arguments)));
                is_closed
                    .then_some(CUT_SHORT)
                    .or(is_done.then_some("this call has succeeded already, and is not run again"))
            };
            let mut note = |outcome: Outcome| {
                if outcome.result.is_ok()
                    && !router.is_read_only(&outcome.call)
                    && let Ok(mut changes) = changes.lock()
                {
                    changes.insert(identity(&outcome.call.name, &outcome.call.arguments));
                }
                traced = std::mem::replace(&mut traced, Ok(())).and(trace.call(hop, &outcome, router.registry()));
                ending.outcomes.push(outcome);
            };
            tokio::select! {
                biased;
                () = self.cancel.cancelled() => {}
                () = tokio::time::sleep_until(deadline.into()) => {}
                () = router.dispatch_unless(fresh, objection, &mut note) => {}
            }
            repeated.iter().for_each(|call| {
                note(Outcome::refused(call, "a call was repeated too often; answer with what you know"))
            });
            traced?;
            if let Some(cap) = stopped() {
                return Ok(Ending { cap: Some(cap), ..ending });
            }
            ending.cap = ending.cap.or((!repeated.is_empty()).then_some(Cap::Repeats));
            // The answer is better without a reply that only repeats itself.
            if fresh.is_empty() {
                hop += 1;
                continue;
            }
            let calls = Value::from_iter(reply.calls.iter().zip(first..).map(|(call, id)| call_message(call, id)));
            conversation
                .messages
                .push(json!({"role": "assistant", "content": reply.content.unwrap_or_default(), "tool_calls": calls}));
            let result = |(outcome, id): (&Outcome, usize)| json!({"role": "tool", "tool_call_id": format!("call_{id}"), "name": outcome.call.name, "content": outcome.to_text()});
            conversation.messages.extend(ending.outcomes[first..].iter().zip(first..).map(result));
            hop += 1;
        }
    }
}
