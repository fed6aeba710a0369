//! Turns a job's events into the items of a reply.
//!
//! Calls are held back until the reply has ended by itself. If the budget closed it, no client ever sees them.

use crate::{ask::Ask, fault::Fault, metrics::Metrics};
use sconce_candle::{Event, Finish, Output};
use sconce_tools::{Call, Delta, Parser};
use std::{collections::VecDeque, sync::Arc, time::Instant};
use tokio::sync::{OwnedSemaphorePermit, mpsc::UnboundedReceiver};

pub(crate) enum Reason {
    Stop,
    Length,
    Calls,
    /// This stop text was written.
    Sequence(String),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub prompt: usize,
    pub reused: usize,
    /// With the reasoning.
    pub output: usize,
    pub reasoning: usize,
}

pub(crate) enum Item {
    Reasoning(String),
    Content(String),
    Call(Call),
    End(Reason, Usage),
}

pub(crate) struct Reply {
    events: UnboundedReceiver<Event>,
    parser: Option<Parser>,
    stops: Vec<String>,
    /// Content that may be the start of a stop text.
    held: String,
    /// Whether whitespace is still dropped, as at the start of free text.
    is_trimming: bool,
    pub usage: Usage,
    ready: VecDeque<Item>,
    has_ended: bool,
    timing: (Instant, Arc<Metrics>),
    _place: OwnedSemaphorePermit,
}

impl Reply {
    pub fn new(
        ask: Ask,
        prompt: usize,
        parser: Option<Parser>,
        events: UnboundedReceiver<Event>,
        place: OwnedSemaphorePermit,
        timing: (Instant, Arc<Metrics>),
    ) -> Self {
        let (is_trimming, usage) = (ask.shape == crate::ask::Shape::Text, Usage { prompt, ..Usage::default() });
        Self {
            events,
            parser,
            stops: ask.stops,
            held: String::new(),
            is_trimming,
            usage,
            ready: VecDeque::new(),
            has_ended: false,
            timing,
            _place: place,
        }
    }

    fn end(&mut self, reason: Reason) {
        self.events.close();
        self.has_ended = true;
        self.timing.1.seconds.observe(self.timing.0.elapsed().as_secs_f64());
        self.ready.push_back(Item::End(reason, self.usage));
    }

    fn content(&mut self, text: &str, is_last: bool) {
        if self.has_ended {
            return;
        }
        self.held += if self.is_trimming { text.trim_start() } else { text };
        self.is_trimming &= self.held.is_empty();
        let found = self.stops.iter().filter_map(|stop| Some((self.held.find(stop)?, stop.clone()))).min();
        let may_start = |at: &usize| !is_last && self.stops.iter().any(|stop| stop.starts_with(&self.held[*at..]));
        let sure = found.as_ref().map(|found| found.0).or(self.held.char_indices().map(|(at, _)| at).find(may_start));
        let piece: String = self.held.drain(..sure.unwrap_or(self.held.len())).collect();
        self.ready.extend((!piece.is_empty()).then_some(Item::Content(piece)));
        found.into_iter().for_each(|(_, stop)| self.end(Reason::Sequence(stop)));
    }

    fn deltas(&mut self, deltas: Vec<Delta>) {
        deltas.iter().for_each(|delta| {
            if let Delta::Content(text) = delta {
                self.content(text, false)
            }
        });
    }

    fn finish(&mut self, output: &Output) {
        let Output { prompt_tokens: prompt, reused_tokens: reused, reasoning_tokens: reasoning, tokens, .. } = *output;
        self.usage = Usage { prompt, reused, output: tokens + reasoning, reasoning };
        let (deltas, reply) = self.parser.take().map(Parser::finish).unwrap_or_default();
        self.deltas(deltas);
        self.content("", true);
        match output.finish {
            _ if self.has_ended => {}
            Finish::Stop if reply.calls.is_empty() => self.end(Reason::Stop),
            Finish::Stop => {
                self.ready.extend(reply.calls.into_iter().map(Item::Call));
                self.end(Reason::Calls);
            }
            Finish::Budget | Finish::Cancelled => self.end(Reason::Length),
        }
    }

    /// `None` after the end, or after a failure.
    pub async fn next(&mut self) -> Option<Result<Item, Fault>> {
        while self.ready.is_empty() && !self.has_ended {
            match self.events.recv().await {
                Some(Event::Tokens(count)) => self.usage.output += count,
                Some(Event::Step(_)) => {}
                Some(Event::Reasoning(text)) => self.ready.push_back(Item::Reasoning(text)),
                Some(Event::Text(text)) => {
                    let deltas = self
                        .parser
                        .as_mut()
                        .map_or_else(|| vec![Delta::Content(text.clone())], |parser| parser.push(&text));
                    self.deltas(deltas);
                }
                Some(Event::Done(Ok(output))) => self.finish(&output),
                failed => {
                    self.has_ended = true;
                    return Some(Err(if let Some(Event::Done(Err(cause))) = failed {
                        Fault::internal(cause)
                    } else {
                        Fault::internal("the generator has stopped")
                    }));
                }
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

/// Letters and digits that no other id has.
pub(crate) fn new_id(prefix: &str) -> String {
    format!("{prefix}{:024x}", rand::random::<u128>() >> 32)
}
