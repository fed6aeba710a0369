//! AVX2 with FMA and F16C.
//!
//! Every `unsafe` block calls intrinsics that take no pointer, and is sound because an `Avx2` exists only where they do.

#![allow(unsafe_code, reason = "vector intrinsics")]

use super::{LANES, Lanes};
use crate::block::{BLOCK, Input, Quads};
use bytemuck::cast;
use half::f16;
use std::arch::{asm, x86_64::*};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c"))
            .then_some(Self(()))
    }
}

/// Hides a running sum from the compiler, which would otherwise regroup the additions and run out of registers.
#[inline]
#[target_feature(enable = "avx2")]
fn pinned(mut sum: __m256i) -> __m256i {
    // SAFETY: the assembly is empty.
    unsafe { asm!("/* {0} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}

impl Lanes for Avx2 {
    type Floats = [__m256; 2];

    const ROWS: usize = 5;

    #[inline(always)]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,fma,f16c")]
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
        let [low, high]: [__m128i; 2] = cast(*values);
        unsafe { [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)] }
    }

    #[inline(always)]
    fn store(self, values: Self::Floats) -> [f32; LANES] {
        cast(values)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Floats {
        unsafe { [_mm256_set1_ps(value); 2] }
    }

    #[inline(always)]
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        unsafe { [_mm256_mul_ps(a[0], b[0]), _mm256_mul_ps(a[1], b[1])] }
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats {
        unsafe { [_mm256_fmadd_ps(a[0], b[0], sum[0]), _mm256_fmadd_ps(a[1], b[1], sum[1])] }
    }

    #[inline(always)]
    fn round(self, [[a, b], [c, d]]: [Self::Floats; 2]) -> [i8; BLOCK] {
        unsafe {
            let low = _mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b));
            let high = _mm256_packs_epi32(_mm256_cvtps_epi32(c), _mm256_cvtps_epi32(d));
            // Packing works within each half of a vector.
            cast(_mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), cast([0, 4, 1, 5, 2, 6, 3, 7])))
        }
    }

    #[inline(always)]
    fn dot_bytes<const M: usize>(self, weights: &[Quads; 8], inputs: [&Input; M]) -> [Self::Floats; M] {
        unsafe {
            let (mut sums, ones) = ([[_mm256_setzero_si256(); 2]; M], _mm256_set1_epi16(1));
            for (sums, input) in sums.iter_mut().zip(inputs) {
                *sums = [_mm256_set1_epi32(input.correction); 2];
            }
            for (quad, weights) in weights.iter().enumerate() {
                let weights: [__m256i; 2] = cast(*weights);
                for (sums, input) in sums.iter_mut().zip(inputs) {
                    let values = _mm256_set1_epi32(input.quads[quad]);
                    for (sum, weights) in sums.iter_mut().zip(weights) {
                        let products = _mm256_madd_epi16(_mm256_maddubs_epi16(weights, values), ones);
                        *sum = pinned(_mm256_add_epi32(*sum, products));
                    }
                }
            }
            let mut floats = [self.splat(0.0); M];
            for (floats, [a, b]) in floats.iter_mut().zip(sums) {
                *floats = [_mm256_cvtepi32_ps(a), _mm256_cvtepi32_ps(b)];
            }
            floats
        }
    }

    /// Sixteen products of a nibble and a byte fit in 16 bits, so the sums are widened only once.
    #[inline(always)]
    fn dot_nibbles<const M: usize>(self, weights: &[Quads; 4], inputs: [&Input; M]) -> [Self::Floats; M] {
        unsafe {
            let (mut sums, low) = ([[_mm256_setzero_si256(); 2]; M], _mm256_set1_epi8(15));
            for (quad, weights) in weights.iter().enumerate() {
                let [a, b]: [__m256i; 2] = cast(*weights);
                for (half, [a, b]) in [(0, [a, b]), (4, [_mm256_srli_epi16(a, 4), _mm256_srli_epi16(b, 4)])] {
                    let nibbles = [_mm256_and_si256(a, low), _mm256_and_si256(b, low)];
                    for (sums, input) in sums.iter_mut().zip(inputs) {
                        let values = _mm256_set1_epi32(input.quads[half + quad]);
                        for (sum, nibbles) in sums.iter_mut().zip(nibbles) {
                            *sum = pinned(_mm256_add_epi16(*sum, _mm256_maddubs_epi16(nibbles, values)));
                        }
                    }
                }
            }
            let (mut floats, ones) = ([self.splat(0.0); M], _mm256_set1_epi16(1));
            for (floats, [a, b]) in floats.iter_mut().zip(sums) {
                *floats =
                    [_mm256_cvtepi32_ps(_mm256_madd_epi16(a, ones)), _mm256_cvtepi32_ps(_mm256_madd_epi16(b, ones))];
            }
            floats
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults.
        unsafe { _mm_prefetch(address.cast(), _MM_HINT_T1) }
    }
}
