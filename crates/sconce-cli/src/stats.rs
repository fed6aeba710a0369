//! What `--stats` prints.

use crate::failure::notice;
use sconce_candle::{Generator, Output};
use std::time::{Duration, Instant};

/// Sums over the documents of one run.
pub struct Stats {
    started: Instant,
    loaded: Duration,
    documents: usize,
    /// Prompt tokens, those reused; output tokens, those forced, those drafted.
    tokens: [usize; 5],
}

impl Stats {
    /// Takes the time at which the run began. The model has just been loaded.
    pub fn new(started: Instant) -> Self {
        Self { started, loaded: started.elapsed(), documents: 0, tokens: [0; 5] }
    }

    pub fn add(&mut self, output: &Output) {
        let counts =
            [output.prompt_tokens, output.reused_tokens, output.tokens, output.forced_tokens, output.drafted_tokens];
        self.tokens.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        self.documents += 1;
    }

    /// `only` is the document of a run that is not a batch.
    pub fn print(&self, generator: &Generator, only: Option<&Output>) {
        let [prompt, reused, output, forced, drafted] = self.tokens;
        let (loaded, total) = (self.loaded.as_secs_f64(), self.started.elapsed().as_secs_f64());
        notice(format_args!("model: loaded in {loaded:.2} s on {}", generator.device_name()));
        if let Some(only) = only {
            if only.reasoning_tokens > 0 {
                notice(format_args!("reasoning, {} tokens: {}", only.reasoning_tokens, only.reasoning));
            }
            let (read, wrote) = (only.prompt_time.as_secs_f64(), only.output_time.as_secs_f64());
            return notice(format_args!(
                "prompt: {prompt} tokens in {read:.2} s; output: {output} tokens in {wrote:.2} s, {forced} of them \
                 forced and {drafted} drafted, in {} passes",
                only.passes
            ));
        }
        notice(format_args!(
            "prompts: {prompt} tokens, {reused} of them reused; output: {output} tokens, {forced} of them forced and \
             {drafted} drafted\nbatch: {} documents in {total:.2} s, {:.2} a second",
            self.documents,
            self.documents as f64 / total
        ));
    }
}
