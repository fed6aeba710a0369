//! What `/metrics` shows.

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

pub(crate) struct Metrics {
    pub registry: Registry,
    /// By route and status.
    pub requests: Family<[(&'static str, String); 2], Counter>,
    pub seconds: Histogram,
    pub jobs: Gauge,
    pub cancelled: Counter,
    pub prompt_tokens: Counter,
    pub output_tokens: Counter,
    pub compiles: Counter,
    pub cache_hits: Counter,
}

fn listed<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("sconce");
        let mut counter = |name, help| listed(&mut registry, name, help, Counter::default());
        Self {
            cancelled: counter("cancelled", "Jobs whose client left, or that met a stop text"),
            prompt_tokens: counter("prompt_tokens", "Tokens of prompts"),
            output_tokens: counter("output_tokens", "Tokens that were generated"),
            compiles: counter("constraint_compiles", "Constraints that were compiled"),
            cache_hits: counter("constraint_cache_hits", "Constraints that were found in the cache"),
            requests: listed(&mut registry, "requests", "Requests, by route and status", Family::default()),
            seconds: listed(
                &mut registry,
                "reply_seconds",
                "The time of a whole reply",
                Histogram::new(exponential_buckets(0.02, 2.0, 14)),
            ),
            jobs: listed(&mut registry, "jobs", "Jobs that are running or waiting", Gauge::default()),
            registry,
        }
    }
}
