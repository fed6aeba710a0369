//! One decoder for every supported architecture.
//!
//! A pass takes any number of tokens from each of any number of sequences, as one list of rows without padding.

mod backend;
mod cache;
mod gather;
mod linear;
mod rotation;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use backend::{Backend, with_floats};
pub(crate) use cache::{Cache, Sequence};
pub(crate) use rotation::Rotation;

use crate::{
    Error, Quantization,
    model::{Config, Weights},
};
use cache::Store;
use candle_core::Tensor;
use linear::{Linear, Loader};
use rayon::prelude::*;
use rotation::Angles;
use sconce::Token;
use sconce_kernel::{Attention, Run, Wanted};
use std::sync::Arc;

pub(crate) struct Decoder {
    pub config: Arc<Config>,
    pub backend: Backend,
    embedding: Linear,
    layers: Vec<Layer>,
    norm: Tensor,
    /// `None` if the embedding serves.
    output: Option<Linear>,
}

struct Layer {
    /// Before the attention, and before the feed-forward layer.
    norms: [Tensor; 2],
    /// After each of them.
    output_norms: Option<[Tensor; 2]>,
    /// Of the queries, and of the keys.
    head_norms: Option<[Tensor; 2]>,
    projection: Linear,
    attention_output: Linear,
    gate_and_up: Linear,
    down: Linear,
}

/// The next tokens of one sequence.
pub(crate) struct Feed<'a> {
    pub sequence: &'a mut Sequence,
    pub tokens: &'a [Token],
}

impl Loader<'_> {
    fn norm(&self, config: &Config, name: &str, size: usize) -> Result<Tensor, Error> {
        // Gemma stores a norm's distance from one, and converting to GGUF adds the one.
        let base = f32::from(config.is_gemma && !self.weights.is_gguf);
        let weights = self.weights.get(&format!("{name}.weight"), [size, 1])?.to_vec()?;
        Ok(Tensor::from_iter(weights.into_iter().map(|weight| weight + base), &self.backend.device)?)
    }

    fn layer(&self, config: &Config, index: usize, quantize: Quantization) -> Result<Layer, Error> {
        let name = |part: &str| format!("blk.{index}.{part}");
        let has = |part| self.weights.find(&format!("{}.weight", name(part))).is_some();
        let norms = |parts: [&str; 2], size| -> Result<_, Error> {
            Ok([self.norm(config, &name(parts[0]), size)?, self.norm(config, &name(parts[1]), size)?])
        };
        let linear = |parts: &[(&str, usize)], columns| {
            self.linear(&Vec::from_iter(parts.iter().map(|&(part, rows)| (name(part), rows))), columns, quantize)
        };
        let Config { hidden, intermediate, dimension, .. } = *config;
        let (queries, keys) = (config.heads * dimension, config.key_heads * dimension);
        // Phi-3 stores as one matrix what the others store apart.
        let (projection, gate_and_up): (&[_], &[_]) = match has("attn_qkv") {
            true => (&[("attn_qkv", queries + 2 * keys)], &[("ffn_up", 2 * intermediate)]),
            false => (
                &[("attn_q", queries), ("attn_k", keys), ("attn_v", keys)],
                &[("ffn_gate", intermediate), ("ffn_up", intermediate)],
            ),
        };
        Ok(Layer {
            norms: norms(["attn_norm", "ffn_norm"], hidden)?,
            output_norms: config
                .is_gemma
                .then(|| norms(["post_attention_norm", "post_ffw_norm"], hidden))
                .transpose()?,
            head_norms: config.has_head_norms.then(|| norms(["attn_q_norm", "attn_k_norm"], dimension)).transpose()?,
            projection: linear(projection, hidden)?,
            attention_output: linear(&[("attn_output", hidden)], queries)?,
            gate_and_up: linear(gate_and_up, hidden)?,
            down: linear(&[("ffn_down", hidden)], intermediate)?,
        })
    }
}

impl Decoder {
    pub fn load(
        config: Arc<Config>,
        weights: &Weights,
        backend: Backend,
        quantize: Quantization,
    ) -> Result<Self, Error> {
        let loader = Loader { weights, backend: &backend, arena: Default::default(), needs_range: config.is_gemma };
        // Rounding hurts most in the embedding and the output layer, so they keep 8 bits.
        let gently = if quantize == Quantization::None { quantize } else { Quantization::Q8_0 };
        let table = |name: &str| loader.linear(&[(name.to_owned(), config.vocabulary)], config.hidden, gently);
        let has_output = !config.is_tied || (weights.is_gguf && weights.find("output.weight").is_some());
        let (embedding, output) = (table("token_embd")?, has_output.then(|| table("output")).transpose()?);
        // A GPU takes its uploads from one thread.
        let together = if backend.device.is_cpu() { 1 } else { usize::MAX };
        let layers = (0..config.windows.len()).into_par_iter().with_min_len(together);
        let layers = layers.map(|index| loader.layer(&config, index, quantize)).collect::<Result<_, _>>()?;
        let norm = loader.norm(&config, "output_norm", config.hidden)?;
        Ok(Self { config, backend, embedding, layers, norm, output })
    }

    pub fn cache(&self) -> Cache {
        Cache::new(&self.config, &self.backend)
    }

    /// The most tokens of a sequence that is not [long](Sequence::is_long).
    pub fn short_limit(&self) -> usize {
        self.config.rotations[0].short_limit()
    }

    fn norm(&self, rows: &Tensor, weight: &Tensor) -> candle_core::Result<Tensor> {
        self.backend.norm(rows, weight, self.config.epsilon)
    }

    /// Queries, keys and values, each as `[tokens, heads, dimension]`.
    fn project(&self, layer: &Layer, states: &Tensor, angles: &Angles) -> candle_core::Result<[Tensor; 3]> {
        let Config { heads, key_heads, dimension, .. } = *self.config;
        let all = layer.projection.apply(&self.backend, &self.norm(states, &layer.norms[0])?, None)?;
        let all = all.reshape(((), heads + 2 * key_heads, dimension))?;
        let turned = |which: usize, part: Tensor| match &layer.head_norms {
            Some(norms) => angles.turn(&self.norm(&part, &norms[which])?),
            None => angles.turn(&part),
        };
        let (queries, keys) = (all.narrow(1, 0, heads)?, all.narrow(1, heads, key_heads)?);
        Ok([turned(0, queries)?, turned(1, keys)?, all.narrow(1, heads + key_heads, key_heads)?.contiguous()?])
    }

    /// The rest of a layer, after its attention.
    fn mix(&self, layer: &Layer, states: &Tensor, attended: &Tensor) -> candle_core::Result<Tensor> {
        let backend = &self.backend;
        let add = |states: &Tensor, which: usize, output: Tensor| match &layer.output_norms {
            Some(norms) => backend.add(states, &self.norm(&output, &norms[which])?),
            None => backend.add(states, &output),
        };
        let states = add(states, 0, layer.attention_output.apply(backend, attended, None)?)?;
        let gated = layer.gate_and_up.apply(backend, &self.norm(&states, &layer.norms[1])?, None)?;
        add(&states, 1, layer.down.apply(backend, &backend.gate(self.config.activation, &gated)?, None)?)
    }

    /// Reads the tokens into their sequences. Gives the logits after those that are `asked`, by their index among all
    /// the tokens of the pass, or `None` if none is. Logits that are not `wanted` may have any value.
    pub fn pass(
        &self,
        cache: &mut Cache,
        feeds: &mut [Feed],
        asked: &[u32],
        wanted: Option<Wanted>,
    ) -> Result<Option<Tensor>, Error> {
        let (config, device, mut places) = (&*self.config, &self.backend.device, Vec::new());
        for Feed { sequence, tokens } in feeds.iter_mut() {
            places.extend((sequence.len()..).take(tokens.len()).map(|position| (position, sequence.is_long)));
            cache.extend(sequence, tokens.len())?;
        }
        let runs = Vec::from_iter(feeds.iter().map(|Feed { sequence, tokens }| Run {
            pages: sequence.pages(),
            start: sequence.len() - tokens.len(),
            len: tokens.len(),
        }));
        let mut states =
            self.embedding.embed(&Vec::from_iter(feeds.iter().flat_map(|feed| feed.tokens).copied()), device)?;
        if config.is_gemma {
            states = (states * (config.hidden as f64).sqrt())?;
        }
        let (mut angles, mut plan) = ([None, None], None);
        for (index, (layer, &window)) in self.layers.iter().zip(&config.windows).enumerate() {
            let angles = match &mut angles[usize::from(window.is_some())] {
                Some(angles) => angles,
                none => none.insert(config.rotations[usize::from(window.is_some())].angles(&places, device)?),
            };
            let [queries, keys, values] = self.project(layer, &states, angles)?;
            let attention = Attention {
                layer: index,
                heads: config.heads,
                scale: config.score_scale,
                cap: config.score_cap,
                window,
            };
            let mut attended = match &mut cache.store {
                Store::Pages(kernel, pages) => {
                    with_floats(&keys, |keys| with_floats(&values, |values| pages.store(index, &runs, keys, values)))??;
                    backend::rows_like(
                        &states,
                        with_floats(&queries, |queries| kernel.attend(pages, &attention, &runs, queries))?,
                    )?
                }
                Store::Pool(pool) => {
                    let plan = match &mut plan {
                        Some(plan) => plan,
                        none => none.insert(pool.plan(&runs)?),
                    };
                    pool.attend(plan, &attention, [&queries, &keys, &values])?
                }
            };
            // No later layer needs the other tokens.
            if index + 1 == self.layers.len() {
                if asked.is_empty() {
                    return Ok(None);
                }
                let asked = Tensor::new(asked, device)?;
                (states, attended) = (states.index_select(&asked, 0)?, attended.index_select(&asked, 0)?);
            }
            states = self.mix(layer, &states, &attended)?;
        }
        let output = self.output.as_ref().unwrap_or(&self.embedding);
        let logits = output.apply(&self.backend, &self.norm(&states, &self.norm)?, wanted)?;
        Ok(Some(self.backend.cap(logits, config.logit_cap)?))
    }
}
