//! NEON with the dot product extension.
//!
//! Every `unsafe` block runs instructions that touch no memory, and is sound because a `Neon` exists only where they do.

#![allow(unsafe_code, reason = "vector intrinsics")]

use super::{LANES, Lanes};
use crate::block::{Input, Quads};
use bytemuck::cast;
use half::f16;
use std::{
    arch::{aarch64::*, asm, is_aarch64_feature_detected},
    array::from_fn,
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon(());

/// The intrinsic for this instruction is not stable.
#[inline]
#[target_feature(enable = "dotprod")]
fn add_dot(mut sum: int32x4_t, a: int8x16_t, b: int8x16_t) -> int32x4_t {
    unsafe {
        asm!("sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sum, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
    }
    sum
}

impl Neon {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    /// `weights` gives each quad of the block as signed bytes.
    #[inline(always)]
    fn dot<const M: usize>(
        self,
        weights: impl Fn(usize) -> [int8x16_t; 4],
        inputs: [&Input; M],
    ) -> [[float32x4_t; 4]; M] {
        let mut sums: [[int32x4_t; 4]; M] = [cast([0; LANES]); M];
        for quad in 0..8 {
            let weights = weights(quad);
            for (sums, input) in sums.iter_mut().zip(inputs) {
                for (sum, weights) in sums.iter_mut().zip(weights) {
                    *sum = unsafe { add_dot(*sum, weights, cast([input.quads[quad]; 4])) };
                }
            }
        }
        from_fn(|row| from_fn(|part| unsafe { vcvtq_f32_s32(sums[row][part]) }))
    }
}

impl Lanes for Neon {
    type Floats = [float32x4_t; 4];

    const ROWS: usize = 4;

    #[inline(always)]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "dotprod")]
        fn entered<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        unsafe { entered(work) }
    }

    #[inline(always)]
    fn load(self, values: &[f32; LANES]) -> Self::Floats {
        cast(*values)
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16; LANES]) -> Self::Floats {
        let halves: [uint16x4_t; 4] = cast(*values);
        from_fn(|part| unsafe { vcvt_f32_f16(vreinterpret_f16_u16(halves[part])) })
    }

    #[inline(always)]
    fn store(self, values: Self::Floats) -> [f32; LANES] {
        cast(values)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Floats {
        cast([value; LANES])
    }

    #[inline(always)]
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        from_fn(|part| unsafe { vmulq_f32(a[part], b[part]) })
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        from_fn(|part| unsafe { vfmaq_f32(sum[part], a[part], b[part]) })
    }

    #[inline(always)]
    fn dot_bytes<const M: usize>(self, weights: &[Quads; 8], inputs: [&Input; M]) -> [Self::Floats; M] {
        let signed = |quad: usize| {
            let bytes: [int8x16_t; 4] = cast(weights[quad]);
            from_fn(|part| unsafe { veorq_s8(bytes[part], vdupq_n_s8(i8::MIN)) })
        };
        self.dot(signed, inputs)
    }

    #[inline(always)]
    fn dot_nibbles<const M: usize>(self, weights: &[Quads; 4], inputs: [&Input; M]) -> [Self::Floats; M] {
        let nibbles = |quad: usize| {
            let bytes: [uint8x16_t; 4] = cast(weights[quad % 4]);
            from_fn(|part| unsafe {
                cast(if quad < 4 { vandq_u8(bytes[part], vdupq_n_u8(15)) } else { vshrq_n_u8(bytes[part], 4) })
            })
        };
        self.dot(nibbles, inputs)
    }
}
