//! A batch that gives its results in the order of its jobs.

use super::{Batch, Event, Output, Ticket};
use crate::{Error, Job};
use std::collections::VecDeque;

/// How many finished jobs may wait behind a slow one before no more are started.
const WINDOW: usize = 1024;

/// A [`Batch`] that gives results in order, each with a label of yours. Its memory does not grow with the number of jobs.
///
/// `E` is the reason why a job could not be made. It keeps that job's place in the order.
pub struct Queue<'a, L, E = Error> {
    batch: Batch<'a>,
    slots: VecDeque<(L, Slot<E>)>,
}

enum Slot<E> {
    Running(Ticket),
    Done(Result<Output, E>),
}

impl<'a, L, E: From<Error>> Queue<'a, L, E> {
    pub(super) fn new(batch: Batch<'a>) -> Self {
        Self { batch, slots: VecDeque::new() }
    }

    /// Adds a job, or the failure that stands in its place.
    pub fn push(&mut self, label: L, job: Result<Job, E>) {
        let slot = job.map_or_else(|failure| Slot::Done(Err(failure)), |job| Slot::Running(self.batch.push(job)));
        self.slots.push_back((label, slot));
    }

    /// Whether one more job could start at once.
    pub fn has_room(&self) -> bool {
        self.batch.has_room() && self.slots.len() < WINDOW + self.batch.len()
    }

    /// Whether every result has been given.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Cancels the jobs that are running, and gives the results that were waiting behind them.
    pub fn into_finished(self) -> impl Iterator<Item = (L, Result<Output, E>)> {
        self.slots.into_iter().filter_map(|(label, slot)| match slot {
            Slot::Done(result) => Some((label, result)),
            Slot::Running(_) => None,
        })
    }

    /// Runs the model once, and gives the results that are now next in order.
    pub fn step(&mut self) -> Vec<(L, Result<Output, E>)> {
        for (ticket, event) in self.batch.step() {
            if let Event::Done(result) = event
                && let Some((_, slot)) =
                    self.slots.iter_mut().find(|slot| matches!(slot.1, Slot::Running(own) if own == ticket))
            {
                *slot = Slot::Done(result.map_err(E::from));
            }
        }
        let mut ready = Vec::new();
        while let Some((label, Slot::Done(result))) = self.slots.pop_front_if(|slot| matches!(slot.1, Slot::Done(_))) {
            ready.push((label, result));
        }
        ready
    }
}
