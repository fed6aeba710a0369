//! The generation loop, and the ways to call it.

mod batch;
mod draft;
mod explain;
mod prefixes;
mod queue;
mod row;
#[cfg(test)]
mod tests;
mod transcript;
mod workers;

pub use batch::{Batch, Event, Ticket};
pub use explain::Step;
pub use queue::Queue;

use crate::{
    Error, GeneratorOptions, Job, Model, Quantization, Request,
    decoder::{Backend, Decoder},
};
use batch::{Memory, Pace};
use schemars::JsonSchema;
use sconce::Constraint;
use serde::de::DeserializeOwned;
use std::{
    ops::ControlFlow,
    sync::{Mutex, PoisonError},
    time::Duration,
};
use workers::Workers;

const CPU: Pace = Pace { rows: 16, cache_bytes: 1 << 30, pass_tokens: 240, pass_cost: 4.0, draft_tokens: 24 };
const GPU: Pace = Pace { rows: 128, cache_bytes: 4 << 30, pass_tokens: 1024, pass_cost: 200.0, draft_tokens: 32 };

/// Why generation stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// The model finished the document.
    Stop,
    /// The document is valid, but the budget made the model close it sooner than it would have.
    Budget,
    /// The caller broke off, so the text is not a whole document.
    Cancelled,
}

/// A generated document.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The document.
    pub text: String,
    /// What the model thought first, without the markers.
    pub reasoning: String,
    /// The tokens of the reasoning, with those that close it.
    pub reasoning_tokens: usize,
    /// Why generation stopped.
    pub finish: Finish,
    /// Its tokens, without the end token.
    pub tokens: usize,
    /// How many of them the constraint gave without asking the model.
    pub forced_tokens: usize,
    /// How many of them were guessed rightly, and so needed no pass of their own.
    pub drafted_tokens: usize,
    /// The passes of the model that gave its tokens.
    pub passes: usize,
    /// The tokens of the whole prompt.
    pub prompt_tokens: usize,
    /// How many of them had been computed for another prompt.
    pub reused_tokens: usize,
    /// The time spent reading the prompt.
    pub prompt_time: Duration,
    /// The time spent writing the document.
    pub output_time: Duration,
}

/// A model with its weights loaded.
///
/// Threads may share one, and then their passes take turns. Jobs in one [`Batch`] share their passes, which is faster.
pub struct Generator {
    model: Model,
    decoder: Decoder,
    options: GeneratorOptions,
    pace: Pace,
    workers: Workers,
    /// What the last batch left.
    memory: Mutex<Option<Memory>>,
}

impl Generator {
    /// Downloads the model's weights if need be, and loads them.
    pub fn load(model: &Model) -> Result<Self, Error> {
        Self::load_with(model, GeneratorOptions::default())
    }

    /// Like [`load`](Self::load), with a choice of device, threads and quantisation.
    pub fn load_with(model: &Model, options: GeneratorOptions) -> Result<Self, Error> {
        Self::load_on(model, options, Backend::new(options.device.open()?))
    }

    fn load_on(model: &Model, options: GeneratorOptions, backend: Backend) -> Result<Self, Error> {
        let (workers, weights, is_cpu) = (Workers::new(options.threads)?, model.weights()?, backend.device.is_cpu());
        let preset = model.preset.filter(|_| is_cpu).and_then(|preset| preset.quantize_on_cpu.parse().ok());
        let quantize = options.quantize.or(preset).unwrap_or(Quantization::None);
        let decoder = workers.run(|| Decoder::load(model.config.clone(), &weights, backend, quantize))?;
        let usual = if is_cpu { CPU } else { GPU };
        let pace = Pace { rows: options.batch_size.map_or(usual.rows, usize::from), ..usual };
        Ok(Self { model: model.clone(), decoder, options, pace, workers, memory: Mutex::new(None) })
    }

    /// The model, to compile constraints and prepare jobs with.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The device that it runs on, such as `cuda` or `cpu (AVX2)`.
    pub fn device_name(&self) -> String {
        self.decoder.backend.name()
    }

    /// An empty batch. It starts with the prefixes that the last one computed.
    pub fn batch(&self) -> Batch<'_> {
        let left = self.memory.lock().unwrap_or_else(PoisonError::into_inner).take();
        let new = || Memory { cache: self.decoder.cache(), prefixes: Default::default(), drafter: Default::default() };
        Batch::new(self, left.unwrap_or_else(new))
    }

    fn give_back(&self, memory: Memory) {
        *self.memory.lock().unwrap_or_else(PoisonError::into_inner) = Some(memory);
    }

    /// An empty batch that gives its results in order.
    pub fn queue<L, E: From<Error>>(&self) -> Queue<'_, L, E> {
        Queue::new(self.batch())
    }

    /// Generates one document. `on_text` gets each piece as it is written, and can break off.
    pub fn run(&self, job: Job, on_text: impl FnMut(&str) -> ControlFlow<()>) -> Result<Output, Error> {
        self.run_until(job, || false, on_text)
    }

    /// Like [`run`](Self::run). It also asks `must_stop` after each pass, even while it reads the prompt or reasons.
    pub fn run_until(
        &self,
        job: Job,
        must_stop: impl Fn() -> bool,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Output, Error> {
        let mut batch = self.batch();
        let (ticket, mut is_cancelled) = (batch.push(job), false);
        loop {
            for (_, event) in batch.step() {
                match event {
                    Event::Tokens(_) | Event::Reasoning(_) | Event::Step(_) => {}
                    Event::Text(piece) => is_cancelled = on_text(&piece).is_break(),
                    Event::Done(Ok(output)) if is_cancelled => {
                        return Ok(Output { finish: Finish::Cancelled, ..output });
                    }
                    Event::Done(result) => return result,
                }
            }
            if (is_cancelled || must_stop())
                && let Some(output) = batch.cancel(ticket)
            {
                return Ok(output);
            }
        }
    }

    /// Generates a document for each job, several at once, and gives them in order. Jobs are taken as there is room.
    pub fn run_all(&self, jobs: impl IntoIterator<Item = Job>) -> impl Iterator<Item = Result<Output, Error>> {
        let (mut queue, mut jobs) = (self.queue(), jobs.into_iter().fuse());
        let steps = std::iter::from_fn(move || {
            while queue.has_room()
                && let Some(job) = jobs.next()
            {
                queue.push((), Ok(job));
            }
            (!queue.is_empty()).then(|| queue.step())
        });
        steps.flatten().map(|((), result)| result)
    }

    /// Generates a value of a Rust type, whose schema and doc comments the model is shown.
    ///
    /// `request` is a prompt, or a [`Request`], whose `schema` is not used. A document that the budget closed is an
    /// [error](Error::ClosedByBudget) that carries its text.
    pub fn generate_as<'a, T: JsonSchema + DeserializeOwned>(
        &self,
        request: impl Into<Request<'a>>,
    ) -> Result<T, Error> {
        let mut schema = schemars::schema_for!(T);
        schema.remove("$schema");
        let schema = schema.as_value().to_string();
        let constraint = Constraint::json_schema(self.model.vocabulary(), &schema)?;
        let job = self.model.prepare(&constraint, &Request { schema: Some(&schema), ..request.into() })?;
        let Output { text, finish, .. } = self.run(job, |_| ControlFlow::Continue(()))?;
        if finish == Finish::Budget {
            return Err(Error::ClosedByBudget { text });
        }
        serde_json::from_str(&text).map_err(|cause| Error::Deserialize { text, cause })
    }
}
