//! For any processor, in plain Rust.

use super::{LANES, Lanes};
use crate::block::{Input, Quads};
use half::f16;
use std::array::from_fn;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable;

/// `weight` widens the byte that holds a value of the block's given quad.
#[inline(always)]
fn dot(weights: &[Quads], input: &Input, weight: impl Fn(u8, usize) -> i16) -> [f32; LANES] {
    let mut sums = [[0; 4]; LANES];
    for (quad, values) in input.quads.iter().enumerate() {
        let values = values.to_ne_bytes().map(|value| i16::from(value as i8));
        for (sums, bytes) in sums.iter_mut().zip(&weights[quad % weights.len()]) {
            (0..4).for_each(|at| sums[at] += i32::from(weight(bytes[at], quad) * values[at]));
        }
    }
    sums.map(|sums| sums.iter().sum::<i32>() as f32)
}

impl Lanes for Portable {
    type Floats = [f32; LANES];

    const ROWS: usize = 2;

    #[inline(always)]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn load(self, values: &[f32; LANES]) -> Self::Floats {
        *values
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16; LANES]) -> Self::Floats {
        values.map(f16::to_f32)
    }

    #[inline(always)]
    fn store(self, values: Self::Floats) -> [f32; LANES] {
        values
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Floats {
        [value; LANES]
    }

    #[inline(always)]
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] * b[lane])
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        from_fn(|lane| a[lane] * b[lane] + sum[lane])
    }

    #[inline(always)]
    fn dot_bytes<const M: usize>(self, weights: &[Quads; 8], inputs: [&Input; M]) -> [Self::Floats; M] {
        inputs.map(|input| dot(weights, input, |byte, _| i16::from(byte) - 128))
    }

    #[inline(always)]
    fn dot_nibbles<const M: usize>(self, weights: &[Quads; 4], inputs: [&Input; M]) -> [Self::Floats; M] {
        inputs.map(|input| dot(weights, input, |byte, quad| (byte >> (quad / 4 * 4) & 15).into()))
    }
}
