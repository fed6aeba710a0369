//! Threads for work that is worth sharing. A forked process has none of its parent's, so each process starts its own.

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};
use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

/// Waking other threads and waiting for them pays only for more work than this.
const WORTH_SHARING: Duration = Duration::from_micros(150);

/// How many items are done between two looks at the clock.
const STRIDE: usize = 4;

/// The pool is never dropped: in a forked process, that would wait for threads that are not there.
fn pool() -> Option<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);
    let (mut known, process) = (POOL.lock().ok()?, std::process::id());
    if known.is_none_or(|known| known.0 != process) {
        *known = Some((process, Box::leak(ThreadPoolBuilder::new().build().ok()?.into())));
    }
    known.map(|known| known.1)
}

/// Works on each item, and on several threads once the first items show that the rest will take long.
pub fn each<T: Send>(items: &mut [T], work: impl Fn(&mut T) + Sync) {
    if let [only] = items {
        return work(only);
    }
    let (clock, mut done, mut rest) = (Instant::now(), 0, items);
    while rest.len() > 1 {
        let (next, later) = rest.split_at_mut(STRIDE.min(rest.len() / 2));
        next.iter_mut().for_each(&work);
        (done, rest) = (done + next.len(), later);
        if rest.len() > 1
            && clock.elapsed() * rest.len() as u32 > WORTH_SHARING * done as u32
            && let Some(pool) = pool()
        {
            return pool.install(|| rest.par_iter_mut().for_each(&work));
        }
    }
    rest.iter_mut().for_each(work);
}
