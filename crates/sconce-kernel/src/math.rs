//! The steps between the products. They are plain loops, free of branches and calls so that they vectorise.

use crate::{Activation, Kernel, block::ROUNDER};
use rayon::prelude::*;
use std::f32::consts::LOG2_E;

/// Within 3e-7 of the true value, relatively. Results below 1e-26 are zero, which keeps slow subnormals out of sums.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // The logarithm of two in two parts, of which the first has few enough bits to be multiplied exactly.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let bounded = x.clamp(-60.0, 88.0);
    let shifted = bounded * LOG2_E + ROUNDER;
    let doublings = shifted - ROUNDER;
    let r = bounded - doublings * LN_2[0] - doublings * LN_2[1];
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    if x < -60.0 { 0.0 } else { series * power }
}

#[inline(always)]
pub(crate) fn tanh(x: f32) -> f32 {
    1.0 - 2.0 / (exp(2.0 * x) + 1.0)
}

impl Kernel {
    /// Each row holds `width` gates and then `width` values. Gives each value times the activation of its gate.
    pub fn gate(self, activation: Activation, rows: &[f32], width: usize) -> Vec<f32> {
        // Both activations are `x` times the sigmoid of `linear * x + cubic * x³`.
        let (linear, cubic) = match activation {
            Activation::Silu => (1.0, 0.0),
            Activation::Gelu => (1.595_769, 1.595_769 * 0.044_715),
        };
        let mut outputs = vec![0.0; rows.len() / 2];
        outputs.par_chunks_mut(width).zip(rows.par_chunks(2 * width)).with_min_len(4).for_each(|(output, row)| {
            self.enter(
                #[inline(always)]
                || {
                    for (output, (&x, value)) in output.iter_mut().zip(row.iter().zip(&row[width..])) {
                        *output = value * x / (1.0 + exp(-x * (linear + cubic * x * x)));
                    }
                },
            );
        });
        outputs
    }

    /// Divides each row by its root mean square, and multiplies it by `weight`.
    pub fn norm(self, rows: &[f32], weight: &[f32], epsilon: f32) -> Vec<f32> {
        let mut outputs = Vec::with_capacity(rows.len());
        self.enter(
            #[inline(always)]
            || {
                for row in rows.chunks(weight.len()) {
                    let (mut sums, (blocks, rest)) = ([0.0; 32], row.as_chunks::<32>());
                    for block in blocks {
                        sums.iter_mut().zip(block).for_each(|(sum, x)| *sum += x * x);
                    }
                    let squares = sums.iter().sum::<f32>() + rest.iter().map(|x| x * x).sum::<f32>();
                    let scale = (squares / row.len() as f32 + epsilon).sqrt().recip();
                    outputs.extend(row.iter().zip(weight).map(|(x, weight)| x * scale * weight));
                }
            },
        );
        outputs
    }

    /// Squeezes values by tanh to stay below `cap`.
    pub fn cap(self, values: &[f32], cap: f32) -> Vec<f32> {
        let mut outputs = values.to_vec();
        self.enter(
            #[inline(always)]
            || {
                for value in &mut outputs {
                    *value = cap * tanh(*value / cap);
                }
            },
        );
        outputs
    }
}
