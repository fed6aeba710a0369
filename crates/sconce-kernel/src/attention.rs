//! Causal attention over keys and values that lie in pages, so that sequences can share them.
//!
//! In a page, one head's keys are a tile of 16 positions, and its values are tiles of 16 dimensions. Both products of
//! attention are then the loop that multiplies a matrix of floats.

use crate::{
    Kernel,
    lanes::{Group, LANES, Lanes, accumulate, in_groups, with_lanes},
    math::{exp, tanh},
};
use half::{f16, slice::HalfFloatSliceExt};
use rayon::prelude::*;
use std::array::from_fn;

/// The positions in a page.
pub const PAGE: usize = LANES;

const TOKENS_PER_TASK: usize = 20;

/// The keys and values of every layer, in 16-bit floats.
pub struct Pages {
    layers: usize,
    heads: usize,
    dimension: usize,
    pages: Vec<Box<[[f16; LANES]]>>,
}

/// Consecutive tokens of one sequence.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    /// The sequence's pages, in order.
    pub pages: &'a [u32],
    /// The position of the first token.
    pub start: usize,
    /// The number of tokens.
    pub len: usize,
}

/// How one layer attends.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    /// The layer's index.
    pub layer: usize,
    /// The number of query heads.
    pub heads: usize,
    /// Multiplies the scores.
    pub scale: f32,
    /// Scores are squeezed by tanh to stay below this.
    pub cap: Option<f32>,
    /// How many positions a token sees, its own included.
    pub window: Option<usize>,
}

impl Attention {
    /// The first position that a token sees.
    pub fn horizon(&self, position: usize) -> usize {
        self.window.map_or(0, |window| (position + 1).saturating_sub(window))
    }
}

impl Pages {
    /// No pages yet, for a model with this many layers, and key heads of this dimension.
    pub fn new(layers: usize, heads: usize, dimension: usize) -> Self {
        Self { layers, heads, dimension, pages: Vec::new() }
    }

    fn head_len(&self) -> usize {
        self.dimension + self.dimension.next_multiple_of(LANES)
    }

    /// Sees to it that there are at least this many pages.
    pub fn reserve(&mut self, count: usize) {
        let length = self.layers * self.heads * self.head_len();
        self.pages.resize_with(count.max(self.pages.len()), || vec![[f16::ZERO; LANES]; length].into());
    }

    /// Copies one page over another.
    pub fn copy(&mut self, from: u32, to: u32) {
        if let Ok([from, to]) = self.pages.get_disjoint_mut([from as usize, to as usize]) {
            to.copy_from_slice(from);
        }
    }

    /// One head's keys and values in a page.
    #[inline(always)]
    fn head(&self, page: u32, layer: usize, head: usize) -> (&[[f16; LANES]], &[[f16; LANES]]) {
        self.pages[page as usize][(layer * self.heads + head) * self.head_len()..].split_at(self.dimension)
    }

    /// Stores a row of keys and a row of values for each token of the runs.
    pub fn store(&mut self, layer: usize, runs: &[Run], keys: &[f32], values: &[f32]) {
        let (dimension, head_len, width) = (self.dimension, self.head_len(), self.heads * self.dimension);
        let places =
            runs.iter().flat_map(|run| (run.start..run.start + run.len).map(|at| (run.pages[at / PAGE], at % PAGE)));
        let (mut finite, mut halves) = (Vec::new(), vec![f16::ZERO; 2 * width]);
        for ((page, slot), (keys, values)) in places.zip(keys.chunks(width).zip(values.chunks(width))) {
            // A slot that is not attended to is still multiplied by zero, so nothing in it may be infinite or NaN.
            #[allow(clippy::manual_clamp, reason = "clamp keeps NaN")]
            let bound = |value: &f32| value.max(-65504.0).min(65504.0);
            finite.clear();
            finite.extend(keys.iter().map(bound));
            finite.extend(values.iter().map(bound));
            halves.convert_from_f32_slice(&finite);
            let heads = self.pages[page as usize][layer * self.heads * head_len..].chunks_mut(head_len);
            for (head, (keys, values)) in heads.zip(halves.chunks(dimension).zip(halves[width..].chunks(dimension))) {
                head.iter_mut().zip(keys).for_each(|(positions, key)| positions[slot] = *key);
                for (tile, values) in head[dimension..].chunks_mut(PAGE).zip(values.chunks(LANES)) {
                    tile[slot][..values.len()].copy_from_slice(values);
                }
            }
        }
    }
}

/// Some tokens of a run, with the query heads that share one key head. A row is one head of one token.
struct Task<'a> {
    pages: &'a Pages,
    attention: &'a Attention,
    run: Run<'a>,
    head: usize,
    /// The index of the first token in the whole pass.
    token: usize,
    queries: &'a [f32],
    scores: Vec<[f32; LANES]>,
    outputs: Vec<f32>,
}

impl Task<'_> {
    fn group(&self) -> usize {
        self.attention.heads / self.pages.heads
    }

    /// Where a row starts, among the queries and among the outputs of the pass.
    fn offset(&self, row: usize) -> usize {
        let (token, head) = (self.token + row / self.group(), self.head * self.group() + row % self.group());
        (token * self.attention.heads + head) * self.pages.dimension
    }
}

/// Turns the scores within `seen` into weights, and the others into zeros. Gives the weights' sum.
#[inline(always)]
fn weigh(attention: &Attention, scores: &mut [[f32; LANES]], seen: std::ops::Range<usize>) -> f32 {
    let flat = scores.as_flattened_mut();
    match attention.cap {
        Some(cap) => flat.iter_mut().for_each(
            #[inline(always)]
            |score| *score = cap * tanh(*score * (attention.scale / cap)),
        ),
        None => flat.iter_mut().for_each(|score| *score *= attention.scale),
    }
    flat[..seen.start].fill(f32::NEG_INFINITY);
    flat[seen.end..].fill(f32::NEG_INFINITY);
    let (mut highest, mut sums) = ([f32::NEG_INFINITY; LANES], [0.0; LANES]);
    for scores in &*scores {
        for (highest, &score) in highest.iter_mut().zip(scores) {
            *highest = if score > *highest { score } else { *highest };
        }
    }
    let highest = highest.into_iter().fold(f32::NEG_INFINITY, f32::max);
    for score in scores.as_flattened_mut() {
        *score = exp(*score - highest);
    }
    for scores in &*scores {
        sums.iter_mut().zip(scores).for_each(|(sum, score)| *sum += score);
    }
    sums.iter().sum()
}

impl<L: Lanes> Group<L> for Task<'_> {
    #[inline(always)]
    fn rows<const M: usize>(&mut self, lanes: L, first: usize) {
        let (attention, dimension) = (self.attention, self.pages.dimension);
        let positions: [usize; M] = from_fn(|row| self.run.start + (first + row) / self.group());
        let queries: [&[f32]; M] = from_fn(|row| &self.queries[self.offset(first + row)..][..dimension]);
        let skipped = attention.horizon(positions[0]) / PAGE;
        let pages = &self.run.pages[skipped..=positions[M - 1] / PAGE];
        self.scores.resize(M * pages.len(), [0.0; LANES]);
        // Pages lie far apart, so the processor cannot foresee the next one.
        let head = |index: usize| self.pages.head(pages[index.min(pages.len() - 1)], attention.layer, self.head);
        for index in 0..pages.len() {
            let mut sums = [lanes.splat(0.0); M];
            accumulate(lanes, &mut sums, head(index).0, queries, head(index + 1).0.as_ptr());
            for (row, sums) in sums.into_iter().enumerate() {
                self.scores[row * pages.len() + index] = lanes.store(sums);
            }
        }
        let mut totals = [0.0; M];
        for ((total, scores), position) in totals.iter_mut().zip(self.scores.chunks_mut(pages.len())).zip(positions) {
            *total =
                weigh(attention, scores, attention.horizon(position) - skipped * PAGE..position + 1 - skipped * PAGE);
        }
        for column in (0..dimension).step_by(LANES) {
            let mut sums = [lanes.splat(0.0); M];
            for index in 0..pages.len() {
                let weights = from_fn(|row| &self.scores[row * pages.len() + index][..]);
                accumulate(
                    lanes,
                    &mut sums,
                    &head(index).1[column..][..PAGE],
                    weights,
                    head(index + 3).1[column..].as_ptr(),
                );
            }
            for (row, sums) in sums.into_iter().enumerate() {
                let (means, width) = (lanes.mul(sums, lanes.splat(1.0 / totals[row])), LANES.min(dimension - column));
                self.outputs[(first + row) * dimension + column..][..width]
                    .copy_from_slice(&lanes.store(means)[..width]);
            }
        }
    }
}

impl Kernel {
    /// Attends with a row of queries for each token of the runs, whose keys and values are stored already.
    pub fn attend(self, pages: &Pages, attention: &Attention, runs: &[Run], queries: &[f32]) -> Vec<f32> {
        let (mut tasks, mut token) = (Vec::new(), 0);
        for whole in runs {
            for (head, done) in
                (0..pages.heads).flat_map(|head| (0..whole.len).step_by(TOKENS_PER_TASK).map(move |done| (head, done)))
            {
                let run = Run { start: whole.start + done, len: TOKENS_PER_TASK.min(whole.len - done), ..*whole };
                let (token, scores, outputs) = (token + done, Vec::new(), Vec::new());
                tasks.push(Task { pages, attention, run, head, token, queries, scores, outputs });
            }
            token += whole.len;
        }
        tasks.par_iter_mut().with_max_len(1).for_each(|task| {
            let rows = task.run.len * task.group();
            task.outputs.resize(rows * pages.dimension, 0.0);
            with_lanes!(self, lanes => in_groups(lanes, rows, task));
            task.scores = Vec::new();
        });
        let mut outputs = vec![0.0; queries.len()];
        for task in &tasks {
            for (row, values) in task.outputs.chunks(pages.dimension).enumerate() {
                outputs[task.offset(row)..][..values.len()].copy_from_slice(values);
            }
        }
        outputs
    }
}
