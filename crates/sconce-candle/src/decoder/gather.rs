//! Paged attention from candle's own operations, for a GPU.
//!
//! Runs of similar size are padded to one shape and attend together, so the number of launches does not grow with the batch.

use super::Backend;
use candle_core::{DType, Result, Tensor};
use sconce_kernel::{Attention, PAGE, Run};
use std::collections::BTreeMap;

/// For each layer, its keys and its values as `[slots, heads * dimension]` in f16.
pub(super) struct Pool {
    layers: Vec<[Tensor; 2]>,
    depth: usize,
    heads: usize,
    dimension: usize,
    backend: Backend,
}

/// The indices of one pass, which all its layers use.
pub(super) struct Plan {
    /// Each token's slot, repeated across the pool's width.
    slots: Tensor,
    groups: Vec<Group>,
    /// Where each token is among the groups' padded outputs.
    order: Tensor,
}

struct Group {
    /// `[runs * tokens]` indices of queries, and `[runs * positions]` slots.
    queries: Tensor,
    slots: Tensor,
    /// `[runs, 1, 1, tokens, positions]`: how far each position lies before each token.
    distances: Tensor,
}

fn slot(run: &Run, position: usize) -> u32 {
    run.pages[position / PAGE] * PAGE as u32 + (position % PAGE) as u32
}

impl Pool {
    pub fn new(depth: usize, heads: usize, dimension: usize, backend: Backend) -> Self {
        Self { layers: Vec::new(), depth, heads, dimension, backend }
    }

    pub fn reserve(&mut self, pages: usize) -> Result<()> {
        let shape = ((pages * PAGE).next_power_of_two(), self.heads * self.dimension);
        let empty = || Tensor::zeros(shape, DType::F16, &self.backend.device);
        while self.layers.len() < self.depth {
            self.layers.push([empty()?, empty()?]);
        }
        for tensor in self.layers.iter_mut().flatten().filter(|tensor| tensor.dims()[0] < shape.0) {
            let grown = empty()?;
            grown.slice_set(tensor, 0, 0)?;
            *tensor = grown;
        }
        Ok(())
    }

    pub fn copy(&mut self, from: u32, to: u32) -> Result<()> {
        self.layers.iter().flatten().try_for_each(|tensor| {
            tensor.slice_set(&tensor.narrow(0, from as usize * PAGE, PAGE)?.force_contiguous()?, 0, to as usize * PAGE)
        })
    }

    pub fn plan(&self, runs: &[Run]) -> Result<Plan> {
        let (device, mut slots, mut by_size) = (&self.backend.device, Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for run in runs {
            let size = (run.len.next_power_of_two().ilog2() / 2, (run.start + run.len).max(256).ilog2());
            by_size.entry(size).or_default().push((run, slots.len()));
            slots.extend((run.start..run.start + run.len).map(|position| slot(run, position)));
        }
        let (mut order, mut groups, mut padded) = (vec![0; slots.len()], Vec::new(), 0);
        for members in by_size.values() {
            let most = |size: fn(&Run) -> usize| members.iter().map(|member| size(member.0)).max().unwrap_or(0);
            let (tokens, positions) = (most(|run| run.len), most(|run| run.start + run.len));
            let (mut queries, mut places, mut slots) = (Vec::new(), Vec::new(), Vec::new());
            for &(run, first) in members {
                // Padding repeats the last token and the last position, so it reads nothing that was never written.
                for token in (0..tokens).map(|token| token.min(run.len - 1)) {
                    order[first + token] = padded;
                    padded += 1;
                    queries.push((first + token) as u32);
                    places.push((run.start + token) as f32);
                }
                slots.extend((0..positions).map(|position| slot(run, position.min(run.start + run.len - 1))));
            }
            let places = Tensor::from_vec(places, (members.len(), 1, 1, tokens, 1), device)?;
            let distances = places.broadcast_sub(&Tensor::arange(0f32, positions as f32, device)?)?;
            let (queries, slots) = (Tensor::new(queries, device)?, Tensor::new(slots, device)?);
            groups.push(Group { queries, slots, distances });
        }
        let shape = (slots.len(), self.heads * self.dimension);
        let slots = Tensor::new(slots, device)?.unsqueeze(1)?.broadcast_as(shape)?.contiguous()?;
        Ok(Plan { slots, groups, order: Tensor::new::<Vec<u32>>(order, device)? })
    }

    /// Stores the keys and values, and attends. Each is `[tokens, heads, dimension]`.
    pub fn attend(&self, plan: &Plan, attention: &Attention, [queries, keys, values]: [&Tensor; 3]) -> Result<Tensor> {
        let (layer, heads, dimension) = (&self.layers[attention.layer], self.heads, self.dimension);
        for (pool, new) in layer.iter().zip([keys, values]) {
            pool.scatter_set(&plan.slots, &new.flatten_from(1)?.clamp(-65504f32, 65504f32)?.to_dtype(DType::F16)?, 0)?;
        }
        let shared = attention.heads / heads;
        let outputs = plan.groups.iter().map(|group| {
            let (runs, _, _, tokens, positions) = group.distances.dims5()?;
            let [keys, values] = layer.each_ref().map(|pool| {
                let gathered = pool.index_select(&group.slots, 0)?.reshape((runs, positions, heads, dimension))?;
                gathered.transpose(1, 2)?.to_dtype(DType::F32)?.contiguous()
            });
            let queries = queries.index_select(&group.queries, 0)?.reshape((runs, tokens, heads, shared, dimension))?;
            let queries = queries.permute((0, 2, 3, 1, 4))?.reshape((runs, heads, shared * tokens, dimension))?;
            let scores =
                self.backend.cap((queries.matmul(&keys?.t()?)? * f64::from(attention.scale))?, attention.cap)?;
            // A distance that the clamp changes is out of sight, and costs the score more than any could have.
            let seen = group.distances.clamp(0f32, attention.window.map_or(positions, |window| window - 1) as f32)?;
            let penalty = ((seen - &group.distances)?.abs()? * 1e20)?;
            let scores = scores.reshape((runs, heads, shared, tokens, positions))?.broadcast_sub(&penalty)?;
            let weights =
                candle_nn::ops::softmax_last_dim(&scores)?.reshape((runs, heads, shared * tokens, positions))?;
            let means = weights.matmul(&values?)?.reshape((runs, attention.heads, tokens, dimension))?;
            means.transpose(1, 2)?.reshape((runs * tokens, attention.heads * dimension))
        });
        Tensor::cat(&outputs.collect::<Result<Vec<_>>>()?, 0)?.index_select(&plan.order, 0)
    }
}
