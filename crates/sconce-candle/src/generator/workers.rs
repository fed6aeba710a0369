//! The threads of a generator.

use crate::Error;
use rayon::{ThreadPool, ThreadPoolBuilder, Yield};
use std::{
    num::NonZeroUsize,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

/// More than any machine's cores. Far more threads than this fail to start, or take minutes to.
const MOST_THREADS: usize = 1024;

pub(super) struct Workers(Mutex<ThreadPool>);

/// Tells the other threads to stop, also if the work panics.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Release);
    }
}

impl Workers {
    pub fn new(threads: Option<NonZeroUsize>) -> Result<Self, Error> {
        // candle counts physical cores, and the standard library knows a container's quota.
        let cores =
            || std::thread::available_parallelism().map_or(1, usize::from).min(candle_core::utils::get_num_threads());
        let threads = threads.map_or_else(cores, usize::from);
        if threads > MOST_THREADS {
            return Err(Error::Device(format!("{threads} threads are more than the limit of {MOST_THREADS}")));
        }
        let pool = ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("sconce-{index}")).build();
        Ok(Self(Mutex::new(pool.map_err(|cause| Error::Device(cause.to_string()))?)))
    }

    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).install(work)
    }

    /// A pass has hundreds of parallel steps, each shorter than it takes to wake a thread, so none may fall asleep.
    pub fn run_awake<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let (is_done, awake) = (AtomicBool::new(false), AtomicUsize::new(1));
        self.run(|| {
            let leader = rayon::current_thread_index();
            rayon::in_place_scope(|scope| {
                let (done, is_done, awake) = (Done(&is_done), &is_done, &awake);
                scope.spawn_broadcast(move |_, thread| {
                    awake.fetch_add(usize::from(Some(thread.index()) != leader), Ordering::Relaxed);
                    while Some(thread.index()) != leader && !is_done.load(Ordering::Acquire) {
                        if rayon::yield_now() != Some(Yield::Executed) {
                            std::thread::yield_now();
                        }
                    }
                });
                // A thread that began to spin on top of a piece of the work would never finish that piece.
                while awake.load(Ordering::Relaxed) < rayon::current_num_threads() {
                    std::thread::yield_now();
                }
                let result = work();
                drop(done);
                result
            })
        })
    }
}
