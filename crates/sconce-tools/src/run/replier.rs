//! A model, as the loop sees it.

use crate::{Error, Format, Protocol};
use sconce::Options;
use sconce_candle::{Conversation, Finish, Generator, Sampling};
use std::ops::ControlFlow;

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
