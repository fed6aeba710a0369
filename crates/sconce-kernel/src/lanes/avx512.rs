//! AVX-512 with VNNI.
//!
//! Every `unsafe` block calls intrinsics that take no pointer, and is sound because an `Avx512` exists only where they do.

#![allow(unsafe_code, reason = "vector intrinsics")]

use super::{LANES, Lanes, avx2::Avx2};
use crate::block::{BLOCK, Input, Quads};
use bytemuck::cast;
use half::f16;
use std::arch::x86_64::*;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(Avx2);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let is_present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        Avx2::detect().filter(|_| is_present).map(Self)
    }

    #[inline(always)]
    fn add_quad<const M: usize>(self, sums: &mut [__m512i; M], weights: __m512i, inputs: [&Input; M], quad: usize) {
        for (sum, input) in sums.iter_mut().zip(inputs) {
            *sum = unsafe { _mm512_dpbusd_epi32(*sum, weights, _mm512_set1_epi32(input.quads[quad])) };
        }
    }

    #[inline(always)]
    fn floats<const M: usize>(self, sums: [__m512i; M]) -> [__m512; M] {
        let mut floats = [self.splat(0.0); M];
        for (float, sum) in floats.iter_mut().zip(sums) {
            *float = unsafe { _mm512_cvtepi32_ps(sum) };
        }
        floats
    }
}

impl Lanes for Avx512 {
    type Floats = __m512;

    const ROWS: usize = 8;

    #[inline(always)]
    fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        fn entered<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        unsafe { entered(work) }
    }

    #[inline(always)]
    fn load(self, values: &[f32; LANES]) -> __m512 {
        cast(*values)
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16; LANES]) -> __m512 {
        unsafe { _mm512_cvtph_ps(cast(*values)) }
    }

    #[inline(always)]
    fn store(self, values: __m512) -> [f32; LANES] {
        cast(values)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m512 {
        unsafe { _mm512_set1_ps(value) }
    }

    #[inline(always)]
    fn mul(self, a: __m512, b: __m512) -> __m512 {
        unsafe { _mm512_mul_ps(a, b) }
    }

    #[inline(always)]
    fn mul_add(self, a: __m512, b: __m512, sum: __m512) -> __m512 {
        unsafe { _mm512_fmadd_ps(a, b, sum) }
    }

    #[inline(always)]
    fn round(self, values: [__m512; 2]) -> [i8; BLOCK] {
        self.0.round(cast(values))
    }

    #[inline(always)]
    fn dot_bytes<const M: usize>(self, weights: &[Quads; 8], inputs: [&Input; M]) -> [__m512; M] {
        let mut sums = [cast([0; LANES]); M];
        for (sum, input) in sums.iter_mut().zip(inputs) {
            *sum = unsafe { _mm512_set1_epi32(input.correction) };
        }
        for (quad, weights) in weights.iter().enumerate() {
            self.add_quad(&mut sums, cast(*weights), inputs, quad);
        }
        self.floats(sums)
    }

    #[inline(always)]
    fn dot_nibbles<const M: usize>(self, weights: &[Quads; 4], inputs: [&Input; M]) -> [__m512; M] {
        let mut sums = [cast([0; LANES]); M];
        for (quad, weights) in weights.iter().enumerate() {
            let (bytes, low) = (cast(*weights), unsafe { _mm512_set1_epi8(15) });
            self.add_quad(&mut sums, unsafe { _mm512_and_si512(bytes, low) }, inputs, quad);
            self.add_quad(&mut sums, unsafe { _mm512_and_si512(_mm512_srli_epi16(bytes, 4), low) }, inputs, 4 + quad);
        }
        self.floats(sums)
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        self.0.prefetch(address);
    }
}
