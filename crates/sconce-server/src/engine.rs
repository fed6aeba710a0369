//! The thread that owns the generator. It ends when the server has gone and its batch is empty.

use crate::metrics::Metrics;
use sconce_candle::{Event, Generator, Job, Output};
use std::{
    collections::HashMap,
    io,
    sync::{Arc, mpsc},
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// The budget bounds a job's events, and the queue bounds the jobs, so neither channel needs a bound of its own.
pub(crate) struct Engine(mpsc::Sender<(Job, UnboundedSender<Event>)>, std::thread::JoinHandle<()>);

impl Engine {
    pub fn start(generator: Generator, metrics: Arc<Metrics>) -> io::Result<Self> {
        let (engine, jobs) = mpsc::channel::<(Job, UnboundedSender<Event>)>();
        let count = |metrics: &Metrics, output: &Output| {
            metrics.prompt_tokens.inc_by(output.prompt_tokens as u64);
            metrics.output_tokens.inc_by((output.tokens + output.reasoning_tokens) as u64);
        };
        let run = move || {
            let (mut batch, mut clients) = (generator.batch(), HashMap::new());
            loop {
                metrics.jobs.set(batch.len() as i64);
                let first = if batch.is_empty() { jobs.recv().ok() } else { None };
                if first.is_none() && batch.is_empty() {
                    return;
                }
                clients.extend(first.into_iter().chain(jobs.try_iter()).map(|(job, client)| (batch.push(job), client)));
                for (ticket, _) in clients.extract_if(|_, client| client.is_closed()) {
                    metrics.cancelled.inc();
                    batch.cancel(ticket).iter().for_each(|output| count(&metrics, output));
                }
                metrics.jobs.set(batch.len() as i64);
                for (ticket, event) in batch.step() {
                    let is_last = matches!(event, Event::Done(_));
                    if let Event::Done(Ok(output)) = &event {
                        count(&metrics, output);
                    }
                    clients.get(&ticket).map(|client| client.send(event).is_ok());
                    if is_last {
                        clients.remove(&ticket);
                    }
                }
            }
        };
        std::thread::Builder::new().name("sconce-engine".into()).spawn(run).map(|thread| Self(engine, thread))
    }

    /// Dropping the receiver frees the job's place. If the thread has died, the receiver is closed.
    pub fn submit(&self, job: Job) -> UnboundedReceiver<Event> {
        let (client, events) = unbounded_channel();
        self.0.send((job, client)).ok();
        events
    }

    pub fn is_alive(&self) -> bool {
        !self.1.is_finished()
    }
}
