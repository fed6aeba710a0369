//! Rows of inputs times matrices. A tile is read from memory once, and meets every input while it is in the cache.

use crate::{
    Kernel, Matrix,
    block::{BLOCK, Bytes, Input, Nibbles},
    lanes::{Float, Group, LANES, Lanes, accumulate, in_groups, with_lanes},
    matrix::Format,
};
use bytemuck::{Zeroable, cast_slice};
use half::{bf16, f16};
use rayon::prelude::*;
use std::array::from_fn;

/// Enough that no thread waits long for the last one.
const TASKS_PER_THREAD: usize = 8;

/// How far ahead of the arithmetic a lone group of rows asks for weights.
const AHEAD_BYTES: usize = 4096;

/// For each input row, the outputs that will be read: output `i` is bit `i % 32` of word `i / 32`.
pub type Wanted<'a> = &'a [&'a [u32]];

/// One tile, and the inputs that want it.
struct Tile<'a, 'b> {
    format: Format,
    weights: &'a [u8],
    columns: usize,
    floats: &'a [f32],
    blocks: &'a [Input],
    rows: &'a [usize],
    outputs: &'a mut [&'b mut [f32]],
    /// The tile's first column in `outputs`.
    column: usize,
    /// The next weights to ask for, and how many bytes to ask for with each block.
    ahead: (*const u8, usize),
}

/// A block of a tile.
trait Weights: bytemuck::Pod {
    fn add<L: Lanes, const M: usize>(&self, lanes: L, sums: &mut [L::Floats; M], inputs: [&Input; M]);
}

impl Weights for Bytes {
    #[inline(always)]
    fn add<L: Lanes, const M: usize>(&self, lanes: L, sums: &mut [L::Floats; M], inputs: [&Input; M]) {
        let dots = lanes.dot_bytes(&self.quads, inputs);
        let scales = lanes.load_f16(&self.scales);
        for row in 0..M {
            sums[row] = lanes.mul_add(dots[row], lanes.mul(scales, lanes.splat(inputs[row].scale)), sums[row]);
        }
    }
}

impl Weights for Nibbles {
    #[inline(always)]
    fn add<L: Lanes, const M: usize>(&self, lanes: L, sums: &mut [L::Floats; M], inputs: [&Input; M]) {
        let dots = lanes.dot_nibbles(&self.quads, inputs);
        let (scales, offsets) = (lanes.load_f16(&self.scales), lanes.load_f16(&self.offsets));
        for row in 0..M {
            let sum = lanes.mul_add(offsets, lanes.splat(inputs[row].sum), sums[row]);
            sums[row] = lanes.mul_add(dots[row], lanes.mul(scales, lanes.splat(inputs[row].scale)), sum);
        }
    }
}

impl Tile<'_, '_> {
    #[inline(always)]
    fn quantized<L: Lanes, W: Weights, const M: usize>(&mut self, lanes: L, rows: [usize; M]) -> [L::Floats; M] {
        let (weights, mut sums): (&[W], _) = (cast_slice(self.weights), [lanes.splat(0.0); M]);
        let (mut inputs, (mut ahead, stride)) = ([self.blocks; M], self.ahead);
        for (input, row) in inputs.iter_mut().zip(rows) {
            *input = &input[row * weights.len()..][..weights.len()];
        }
        for (index, block) in weights.iter().enumerate() {
            for line in 0..stride.div_ceil(64) {
                lanes.prefetch(ahead.wrapping_add(64 * line));
            }
            ahead = ahead.wrapping_add(stride);
            block.add(lanes, &mut sums, from_fn(|row| &inputs[row][index]));
        }
        self.ahead.0 = ahead;
        sums
    }

    #[inline(always)]
    fn plain<L: Lanes, F: Float, const M: usize>(&self, lanes: L, rows: [usize; M]) -> [L::Floats; M] {
        let (mut sums, inputs) = ([lanes.splat(0.0); M], rows.map(|row| &self.floats[row * self.columns..]));
        accumulate::<L, F, M>(
            lanes,
            &mut sums,
            cast_slice(self.weights),
            inputs,
            self.weights.as_ptr().wrapping_add(AHEAD_BYTES).cast(),
        );
        sums
    }
}

impl<L: Lanes> Group<L> for Tile<'_, '_> {
    #[inline(always)]
    fn rows<const M: usize>(&mut self, lanes: L, first: usize) {
        let rows = from_fn(|row| self.rows[first + row]);
        let sums = match self.format {
            Format::Bytes => self.quantized::<L, Bytes, M>(lanes, rows),
            Format::Nibbles => self.quantized::<L, Nibbles, M>(lanes, rows),
            Format::F32 => self.plain::<L, f32, M>(lanes, rows),
            Format::F16 => self.plain::<L, f16, M>(lanes, rows),
            Format::Bf16 => self.plain::<L, bf16, M>(lanes, rows),
        };
        for (row, sums) in rows.into_iter().zip(sums) {
            let (output, sums) = (&mut self.outputs[row][self.column..], lanes.store(sums));
            match output.first_chunk_mut() {
                Some(output) => *output = sums,
                None => output.copy_from_slice(&sums[..output.len()]),
            }
        }
    }
}

impl Tile<'_, '_> {
    /// Memory and arithmetic overlap only if the next tile arrives evenly, while all the groups work on this one.
    fn run<L: Lanes>(&mut self, lanes: L) {
        let (groups, block) = (self.rows.len().div_ceil(L::ROWS), self.weights.len() / self.columns.div_ceil(BLOCK));
        let distance = if groups > 1 { self.weights.len() } else { AHEAD_BYTES };
        self.ahead = (self.weights.as_ptr().wrapping_add(distance), block.div_ceil(groups.max(1)));
        in_groups(lanes, self.rows.len(), self);
    }
}

impl Kernel {
    fn quantize_rows(self, inputs: &[f32]) -> Vec<Input> {
        const BLOCKS_PER_TASK: usize = 512;
        let mut blocks = vec![Input::zeroed(); inputs.len() / BLOCK];
        let tasks = blocks.par_chunks_mut(BLOCKS_PER_TASK).zip(inputs.as_chunks().0.par_chunks(BLOCKS_PER_TASK));
        tasks.for_each(|(blocks, inputs)| {
            with_lanes!(self, lanes => lanes.enter(#[inline(always)] || {
                for (block, values) in blocks.iter_mut().zip(inputs) {
                    *block = Input::new(lanes, values);
                }
            }));
        });
        blocks
    }

    /// Multiplies each row of `inputs` by the matrices, which are equally wide. Their outputs stand side by side.
    ///
    /// Outputs that are not `wanted` may be left at zero, and cost nothing then.
    pub fn multiply(self, matrices: &[Matrix], inputs: &[f32], wanted: Option<Wanted>) -> Vec<f32> {
        let (columns, width) = (matrices[0].columns, matrices.iter().map(Matrix::rows).sum::<usize>());
        let (count, is_quantized) = (
            inputs.len() / columns,
            matrices.iter().any(|part| matches!(part.format, Format::Bytes | Format::Nibbles)),
        );
        let blocks = if is_quantized { self.quantize_rows(inputs) } else { Vec::new() };
        let mut outputs = vec![0.0; count * width];
        // A task has some tiles of one matrix, and their columns in every row of the outputs.
        let task_width = width.div_ceil(TASKS_PER_THREAD * rayon::current_num_threads()).next_multiple_of(LANES);
        let (mut rests, mut tasks, mut pieces) = (Vec::from_iter(outputs.chunks_mut(width)), Vec::new(), Vec::new());
        for matrix in matrices {
            for first in (0..matrix.rows).step_by(task_width) {
                tasks.push((matrix, first));
                let length = task_width.min(matrix.rows - first);
                pieces.extend(rests.iter_mut().filter_map(|rest| rest.split_off_mut(..length)));
            }
        }
        let tasks = pieces.par_chunks_mut(count.max(1)).zip(tasks).with_max_len(1);
        tasks.for_each(|(outputs, (matrix, first))| {
            let mut rows = Vec::from_iter(0..count);
            for column in (0..outputs[0].len()).step_by(LANES) {
                let index = (first + column) / LANES;
                if let Some(wanted) = wanted {
                    rows.clear();
                    rows.extend((0..count).filter(|&row| (wanted[row][index / 2] >> (index % 2 * LANES)) as u16 != 0));
                }
                let (format, weights, ahead) = (matrix.format, matrix.tile(index), (std::ptr::null(), 0));
                let (floats, blocks, rows) = (inputs, &blocks[..], &rows[..]);
                let mut tile = Tile { format, weights, columns, floats, blocks, rows, outputs, column, ahead };
                with_lanes!(self, lanes => tile.run(lanes));
            }
        });
        outputs
    }
}
