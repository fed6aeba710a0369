//! Quantised values, in blocks of 32 that share a scale.
//!
//! Weights lie in *tiles* of 16 rows. A tile's block holds four neighbouring values of each row in turn, so that one
//! instruction multiplies them by four inputs for many rows at once, and no sum across a vector is ever needed.

use crate::lanes::{LANES, Lanes};
use bytemuck::{Pod, Zeroable};
use half::f16;

pub(crate) const BLOCK: usize = 32;

/// Four values for each row of a tile.
pub(crate) type Quads = [[u8; 4]; LANES];

/// 8-bit weights, each `scale * (byte - 128)`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Bytes {
    pub scales: [f16; LANES],
    pub quads: [Quads; 8],
}

/// 4-bit weights, each `scale * nibble + offset`. The low nibbles hold the block's first half.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Nibbles {
    pub scales: [f16; LANES],
    pub offsets: [f16; LANES],
    pub quads: [Quads; 4],
}

/// A block of one input row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Input {
    /// Four signed bytes in each.
    pub quads: [i32; 8],
    /// The sum of the values times -128, which undoes making the weights unsigned.
    pub correction: i32,
    pub scale: f32,
    /// The sum of the values, scaled.
    pub sum: f32,
}

/// Adding this to a small float leaves it, rounded, in the low bits.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

/// Magnitudes order as their bits do, and a maximum of integers vectorises.
#[inline(always)]
pub(crate) fn largest(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |largest, value| largest.max(value.abs().to_bits())))
}

/// A scale that takes `limit` to 127, and the values under it.
#[inline(always)]
pub(crate) fn quantize(lanes: impl Lanes, values: &[f32; BLOCK], limit: f32) -> (f32, [i8; BLOCK]) {
    let [low, high] = bytemuck::cast_ref::<_, [[f32; LANES]; 2]>(values);
    let inverse = lanes.splat(127.0 / limit.max(1e-30));
    (limit / 127.0, lanes.round([lanes.mul(lanes.load(low), inverse), lanes.mul(lanes.load(high), inverse)]))
}

impl Input {
    /// AVX2 adds the products of two neighbours in 16 bits. They cannot overflow if the neighbours' sum is within the
    /// limit as well, which costs a third of a bit on normally distributed values and nothing beside an outlier.
    #[inline(always)]
    pub fn new(lanes: impl Lanes, values: &[f32; BLOCK]) -> Self {
        let mut pairs = [0.0; BLOCK / 2];
        for (pair, [a, b]) in pairs.iter_mut().zip(values.as_chunks().0) {
            *pair = a + b;
        }
        let (scale, bytes) = quantize(lanes, values, largest(&[largest(values), largest(&pairs)]));
        let sum: i32 = bytes.iter().map(|&byte| i32::from(byte)).sum();
        Self { quads: bytemuck::cast(bytes), correction: -128 * sum, scale, sum: scale * sum as f32 }
    }
}
