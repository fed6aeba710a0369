//! The loop: the model replies, its calls are run, and it sees their results, until it answers or a cap trips.

use super::{CancellationToken, Outcome, Replier, Router, Trace, Turn, calls::Calls};
use crate::{Error, Format, Protocol, ToolChoice};
use sconce::Options;
use sconce_candle::{Conversation, Finish};
use serde::{Deserialize, Serialize};
use std::{
    fmt,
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
        let (mut conversation, mut ending) = (Conversation::new(&self.prompt), Ending::default());
        let (mut hop, mut left, reserve) = (1, caps.tokens, ANSWER_TOKENS.min(caps.tokens / 2));
        let (mut is_answer_due, mut calls) = (false, Calls::new(router, caps.repeats));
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
            let (first, mut traced) = (ending.outcomes.len(), Ok(()));
            let note = |outcome: Outcome| {
                traced = std::mem::replace(&mut traced, Ok(())).and(trace.call(hop, &outcome, router.registry()));
                ending.outcomes.push(outcome);
            };
            let fresh = tokio::select! {
                biased;
                () = self.cancel.cancelled() => 0,
                () = tokio::time::sleep_until(deadline.into()) => 0,
                fresh = calls.run(&reply.calls, is_closed, note) => fresh,
            };
            traced?;
            if let Some(cap) = stopped() {
                return Ok(Ending { cap: Some(cap), ..ending });
            }
            ending.cap = ending.cap.or((fresh < reply.calls.len()).then_some(Cap::Repeats));
            // The answer is better without a reply that only repeats itself.
            if fresh > 0 {
                conversation.messages.extend(super::calls::messages(reply.content, &ending.outcomes[first..], first));
            }
            hop += 1;
        }
    }
}
