//! Continuous batching: documents join and leave between any two passes, and each has its own constraint.

use super::{
    Finish, Generator, Output, Step,
    draft::Drafter,
    prefixes::{Place, Prefixes, common_length},
    row::Row,
};
use crate::{
    Error, Job,
    decoder::{Cache, Feed},
    pick_greedy,
};
use sconce_kernel::PAGE;
use std::collections::VecDeque;

/// What a device's passes cost.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub rows: usize,
    /// No job starts if the cache of those that are running would then be larger, unless it is alone.
    pub cache_bytes: usize,
    /// The most tokens in a pass. More gain nothing, and hold up the documents that are being written.
    pub pass_tokens: usize,
    /// What a pass costs before its first token, in units of what each token adds.
    pub pass_cost: f32,
    pub draft_tokens: usize,
}

/// What a generator keeps from one batch to the next.
pub(super) struct Memory {
    pub cache: Cache,
    pub prefixes: Prefixes,
    pub drafter: Drafter,
}

/// Names a job in a [`Batch`]. Later jobs have greater tickets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// What happened to a job in a step.
#[derive(Debug)]
pub enum Event {
    /// It has written so many more tokens. Their text follows, as far as it is certain.
    Tokens(usize),
    /// The next piece of its reasoning.
    Reasoning(String),
    /// The next piece of its document.
    Text(String),
    /// How the constraint bore on one token, if the job is [explained](Job::explained).
    Step(Step),
    /// It has left the batch. This is its last event.
    Done(Result<Output, Error>),
}

/// Documents that are written together. Jobs can be added and cancelled between steps.
///
/// ```no_run
/// # use sconce_candle::{Event, Generator, Job};
/// # fn run(generator: &Generator, jobs: Vec<Job>) -> Result<(), sconce_candle::Error> {
/// let mut batch = generator.batch();
/// jobs.into_iter().for_each(|job| _ = batch.push(job));
/// while !batch.is_empty() {
///     for (ticket, event) in batch.step() {
///         match event {
///             Event::Text(piece) => println!("{ticket:?} wrote {piece}"),
///             Event::Done(output) => println!("{ticket:?} is {}", output?.text),
///             _ => {}
///         }
///     }
/// }
/// # Ok(()) }
/// ```
pub struct Batch<'a> {
    generator: &'a Generator,
    /// It is taken out during a step, and for good when the batch is dropped.
    memory: Option<Memory>,
    waiting: VecDeque<(Ticket, Job)>,
    rows: Vec<(Ticket, Row)>,
    tickets: u64,
}

impl Memory {
    /// Looks for a prefix to reuse. False if the row had better wait for one that an earlier row is about to compute.
    fn start(&mut self, row: &mut Row, earlier: &[(Ticket, Row)], reuses: bool) -> bool {
        if !reuses {
            row.place = Some(Place::root(&row.sequence));
            return true;
        }
        // The last token goes through the model in any case, for its logits.
        let known = &row.tokens[..row.tokens.len() - 1];
        let is_coming = |(_, other): &(Ticket, Row)| {
            let shared = common_length(known, &other.tokens[..other.prompt_len]);
            other.sequence.is_long == row.sequence.is_long && shared / PAGE > other.sequence.len() / PAGE
        };
        if !earlier.iter().any(is_coming) {
            row.place = Some(self.prefixes.reuse(&mut self.cache, &mut row.sequence, known));
            row.output.reused_tokens = row.sequence.len().min(row.prompt_len);
        }
        row.place.is_some()
    }

    fn retire(&mut self, mut row: Row) -> Output {
        self.cache.cut(&mut row.sequence, 0);
        self.prefixes.trim(&mut self.cache, row.tokens.len());
        row.texts.take().into_iter().for_each(|texts| self.drafter.remember(texts.own));
        row.into_output()
    }
}

impl<'a> Batch<'a> {
    pub(super) fn new(generator: &'a Generator, memory: Memory) -> Self {
        Self { generator, memory: Some(memory), waiting: VecDeque::new(), rows: Vec::new(), tickets: 0 }
    }

    /// Adds a job. It waits if the batch is full.
    pub fn push(&mut self, job: Job) -> Ticket {
        self.tickets += 1;
        self.waiting.push_back((Ticket(self.tickets), job));
        Ticket(self.tickets)
    }

    /// Whether one more job could start at once.
    pub fn has_room(&self) -> bool {
        self.len() < self.generator.pace.rows
    }

    /// The number of jobs that are running or waiting.
    pub fn len(&self) -> usize {
        self.rows.len() + self.waiting.len()
    }

    /// Whether every job has left.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes a job out, and gives what it has written. `None` if it has left already.
    pub fn cancel(&mut self, ticket: Ticket) -> Option<Output> {
        let row = match self.rows.iter().position(|row| row.0 == ticket) {
            Some(index) => self.rows.remove(index).1,
            None => Row::new(self.waiting.remove(self.waiting.iter().position(|job| job.0 == ticket)?)?.1, false),
        };
        Some(Output { finish: Finish::Cancelled, ..self.memory.as_mut()?.retire(row) })
    }

    fn admit(&mut self) {
        let (Pace { rows, cache_bytes, .. }, config) = (self.generator.pace, &self.generator.decoder.config);
        let most_tokens = cache_bytes / (4 * config.windows.len() * config.key_heads * config.dimension);
        while self.rows.len() < rows {
            let room = most_tokens.saturating_sub(self.rows.iter().map(|row| row.1.tokens.len()).sum());
            let fits = |(_, job): &mut (Ticket, Job)| self.rows.is_empty() || job.prompt.len() <= room;
            let Some((ticket, job)) = self.waiting.pop_front_if(fits) else { break };
            self.rows.push((ticket, Row::new(job, self.generator.options.drafts)));
        }
    }

    /// Decides how many tokens each row sends through the next pass.
    fn plan(&mut self, memory: &mut Memory) -> Vec<usize> {
        let (Generator { decoder, options, pace, .. }, rows) = (self.generator, &mut self.rows);
        // A pass that is saved is saved for all rows together.
        let (gain, mut room) = (pace.pass_cost / rows.len() as f32, pace.pass_tokens);
        let indices = 0..rows.len();
        let plan_row = |index: usize| {
            let (earlier, rest) = rows.split_at_mut(index);
            let row = &mut rest[0].1;
            if row.tokens.len() > decoder.short_limit() && !row.sequence.is_long {
                memory.cache.cut(&mut row.sequence, 0);
                (row.sequence.is_long, row.place) = (true, None);
            }
            if row.is_done || (row.place.is_none() && (room == 0 || !memory.start(row, earlier, options.prefix_reuse)))
            {
                return 0;
            }
            // A row that has only its last few tokens to read never waits behind a prompt.
            let unread = row.tokens.len() - row.sequence.len();
            if unread > room.max(PAGE) {
                return std::mem::take(&mut room);
            }
            let limit = if row.sequence.is_long { usize::MAX } else { decoder.short_limit() };
            row.draft(&memory.drafter, gain, limit.min(row.tokens.len() + pace.draft_tokens));
            let count = row.tokens.len() - row.sequence.len();
            room = room.saturating_sub(count);
            count
        };
        indices.map(plan_row).collect()
    }

    /// Runs one pass. Gives each row's failure, if it has one.
    fn pass(&mut self, memory: &mut Memory) -> Vec<Option<Error>> {
        let (counts, generator) = (self.plan(memory), self.generator);
        let (mut feeds, mut asked, mut masks, mut fed) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let is_sparse = generator.options.sparse_output && !self.rows.iter().any(|row| row.1.is_explained());
        let is_any_greedy = self.rows.iter().any(|row| row.1.is_greedy());
        for ((_, row), &count) in self.rows.iter_mut().zip(&counts).filter(|entry| *entry.1 > 0) {
            let read = row.sequence.len();
            asked.extend(row.asks.iter().map(|ask| (fed + ask.len - 1 - read) as u32));
            masks.extend(row.asks.iter().map(|ask| &ask.mask[..]));
            feeds.push(Feed { sequence: &mut row.sequence, tokens: &row.tokens[read..][..count] });
            fed += count;
        }
        let wanted = is_sparse.then_some(&masks[..]);
        let mut run = || {
            let logits =
                if fed == 0 { None } else { generator.decoder.pass(&mut memory.cache, &mut feeds, &asked, wanted)? };
            // On a GPU, one launch picks for all rows.
            let batched = logits.as_ref().filter(|_| generator.decoder.backend.kernel.is_none() && is_any_greedy);
            let best = batched.map(|logits| pick_greedy(logits, &masks.concat())).transpose()?;
            Ok::<_, Error>((logits, best.unwrap_or_default()))
        };
        let outcome = if generator.decoder.backend.kernel.is_some() { generator.workers.run_awake(run) } else { run() };
        let mut first = 0;
        let settle = |((_, row), count): (&mut (Ticket, Row), usize)| {
            let (logits, best) = match &outcome {
                Err(cause) if count > 0 => return Err(Error::Pass(cause.to_string())),
                Ok(outcome) if count > 0 => outcome,
                _ => return Ok(()),
            };
            if let Some(logits) = logits.as_ref().filter(|_| !row.asks.is_empty()) {
                let own = first..first + row.asks.len();
                first = own.end;
                let best = best.get(own.clone()).filter(|_| row.is_greedy()).unwrap_or_default();
                let standing = row.verify(&mut memory.drafter, &logits.narrow(0, own.start, own.len())?, best)?;
                memory.cache.cut(&mut row.sequence, standing);
            }
            if let Some(place) = row.place.as_mut().filter(|_| generator.options.prefix_reuse) {
                memory.prefixes.record(&mut memory.cache, &row.sequence, &row.tokens, place);
            }
            Ok(())
        };
        self.rows.iter_mut().zip(counts).map(settle).map(Result::err).collect()
    }

    /// Runs the model once for all the jobs, and tells what came of it.
    pub fn step(&mut self) -> Vec<(Ticket, Event)> {
        let (Some(mut memory), mut events) = (self.memory.take(), Vec::new()) else { return Vec::new() };
        self.admit();
        let failures = self.pass(&mut memory);
        for ((ticket, mut row), failure) in std::mem::take(&mut self.rows).into_iter().zip(failures) {
            if let Some(failure) = failure {
                memory.retire(row);
                events.push((ticket, Event::Done(Err(failure))));
                continue;
            }
            events.extend(row.take_events().map(|event| (ticket, event)));
            if row.is_done {
                events.push((ticket, Event::Done(Ok(memory.retire(row)))));
            } else {
                self.rows.push((ticket, row));
            }
        }
        self.memory = Some(memory);
        events
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        if let Some(mut memory) = self.memory.take() {
            self.rows.drain(..).for_each(|(_, row)| _ = memory.retire(row));
            self.generator.give_back(memory);
        }
    }
}
