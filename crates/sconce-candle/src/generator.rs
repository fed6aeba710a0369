//! The generation loop.

use crate::{Error, Job, Model};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Llama};
use sconce::Token;
use std::{
    ops::ControlFlow,
    path::PathBuf,
    time::{Duration, Instant},
};

/// Attention's memory grows with the square of a pass, so a long prompt goes through in pieces.
const PASS_TOKENS: usize = 512;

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
    /// Why generation stopped.
    pub finish: Finish,
    /// Its tokens, without the end token.
    pub tokens: usize,
    /// How many of them the constraint gave without asking the model.
    pub forced_tokens: usize,
    /// The time spent reading the prompt.
    pub prompt_time: Duration,
    /// The time spent writing the document.
    pub output_time: Duration,
}

/// A model with its weights loaded, on the CPU in f32.
pub struct Generator {
    llama: Llama,
    empty: Cache,
}

#[allow(unsafe_code, reason = "mapping the weights halves the peak memory of loading them")]
fn map(paths: &[PathBuf]) -> candle_core::Result<VarBuilder<'static>> {
    // SAFETY: the maps are only read, and only while the model loads. Nothing in this process writes to the files.
    unsafe { VarBuilder::from_mmaped_safetensors(paths, DType::F32, &Device::Cpu) }
}

impl Generator {
    /// Downloads the model's weights if need be, and loads them.
    pub fn load(model: &Model) -> Result<Self, Error> {
        let paths = model.source.weights()?;
        let llama = map(&paths).and_then(|weights| Llama::load(weights, &model.config));
        let llama = llama.map_err(|cause| Error::bad_file(paths.first().cloned().unwrap_or_default(), cause))?;
        Ok(Self { llama, empty: Cache::new(true, DType::F32, &model.config, &Device::Cpu)? })
    }

    /// The logits after `tokens`, which start at `position`.
    fn forward(&self, tokens: &[Token], position: usize, cache: &mut Cache) -> Result<Tensor, Error> {
        let mut logits = Err(Error::Template("it gave an empty prompt".into()));
        for (piece, position) in tokens.chunks(PASS_TOKENS).zip((position..).step_by(PASS_TOKENS)) {
            logits = Ok(self.llama.forward(&Tensor::new(piece, &Device::Cpu)?.unsqueeze(0)?, position, cache)?);
        }
        logits
    }

    /// Generates one document. `on_text` gets each piece as it is written, and can break off.
    pub fn run(&self, job: Job, mut on_text: impl FnMut(&str) -> ControlFlow<()>) -> Result<Output, Error> {
        let Job { prompt: mut unread, mut matcher, mut sampler } = job;
        let (vocabulary, clock, mut cache) = (matcher.vocabulary().clone(), Instant::now(), self.empty.clone());
        let (mut position, mut pending, mut prompt_time) = (0, Vec::new(), None);
        let (mut text, mut finish, mut tokens, mut forced_tokens) = (String::new(), Finish::Stop, 0, 0);
        while finish != Finish::Cancelled && !matcher.is_complete() {
            let mut next = matcher.forced_tokens();
            next.retain(|&token| matcher.accept(token).is_ok());
            forced_tokens += next.len();
            if next.is_empty() {
                let logits = self.forward(&unread, position, &mut cache)?;
                position += std::mem::take(&mut unread).len();
                prompt_time.get_or_insert_with(|| clock.elapsed());
                let choice = sampler.sample(&logits, &mut matcher)?;
                finish = if choice.is_forced_by_budget { Finish::Budget } else { finish };
                if vocabulary.end_tokens().contains(&choice.token) {
                    break;
                }
                next.push(choice.token);
            }
            // A token may end inside a character, and the rest of that has to wait.
            pending.extend(vocabulary.decode(&next));
            let whole = pending.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            let piece = if text.is_empty() { whole.trim_start() } else { whole };
            let piece = if matcher.is_complete() { piece.trim_end() } else { piece };
            text.push_str(piece);
            if !piece.is_empty() && on_text(piece).is_break() {
                finish = Finish::Cancelled;
            }
            pending.drain(..whole.len());
            tokens += next.len();
            unread.extend(next);
        }
        let prompt_time = prompt_time.unwrap_or_default();
        Ok(Output { text, finish, tokens, forced_tokens, prompt_time, output_time: clock.elapsed() - prompt_time })
    }
}
