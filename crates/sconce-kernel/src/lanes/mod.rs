//! Sixteen floats at a time. Each instruction set supplies these few operations, and the kernels are written once on them.
//!
//! Code gets the instructions only if it is inlined into [`Lanes::enter`], hence the many `inline(always)`.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

use crate::block::{BLOCK, Input, Quads, ROUNDER};
use half::{bf16, f16};

pub(crate) const LANES: usize = 16;

/// A value of such a type proves that the processor has the instructions.
pub(crate) trait Lanes: Copy + Send + Sync {
    type Floats: Copy;

    /// How many input rows' sums fit in the registers.
    const ROWS: usize;

    fn enter<T>(self, work: impl FnOnce() -> T) -> T;
    fn load(self, values: &[f32; LANES]) -> Self::Floats;
    fn load_f16(self, values: &[f16; LANES]) -> Self::Floats;
    fn store(self, values: Self::Floats) -> [f32; LANES];
    fn splat(self, value: f32) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats;

    /// Rounds values from -127 to 127 to the nearest integer, and ties to the even one.
    #[inline(always)]
    fn round(self, values: [Self::Floats; 2]) -> [i8; BLOCK] {
        let (values, mut rounded) = ([self.store(values[0]), self.store(values[1])], [0; BLOCK]);
        for (rounded, value) in rounded.iter_mut().zip(values.as_flattened()) {
            *rounded = (value + ROUNDER).to_bits() as i8;
        }
        rounded
    }

    /// The dot product of each of a tile's rows with each input, without the scales.
    fn dot_bytes<const M: usize>(self, weights: &[Quads; 8], inputs: [&Input; M]) -> [Self::Floats; M];
    fn dot_nibbles<const M: usize>(self, weights: &[Quads; 4], inputs: [&Input; M]) -> [Self::Floats; M];

    /// Asks for the cache line at an address, which need not be valid.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}
}

/// A type in which weights can be stored unquantised.
pub(crate) trait Float: bytemuck::Pod + Sync {
    fn load<L: Lanes>(lanes: L, values: &[Self; LANES]) -> L::Floats;
}

impl Float for f32 {
    #[inline(always)]
    fn load<L: Lanes>(lanes: L, values: &[Self; LANES]) -> L::Floats {
        lanes.load(values)
    }
}

impl Float for f16 {
    #[inline(always)]
    fn load<L: Lanes>(lanes: L, values: &[Self; LANES]) -> L::Floats {
        lanes.load_f16(values)
    }
}

impl Float for bf16 {
    #[inline(always)]
    fn load<L: Lanes>(lanes: L, values: &[Self; LANES]) -> L::Floats {
        let mut wide = [0.0; LANES];
        for (wide, value) in wide.iter_mut().zip(values) {
            *wide = f32::from_bits(u32::from(value.to_bits()) << 16);
        }
        lanes.load(&wide)
    }
}

/// Adds `inputs[m][k] * weights[k]` to `sums[m]`, for each `k` in order. Meanwhile it asks for the weights that
/// start at `ahead`.
#[inline(always)]
pub(crate) fn accumulate<L: Lanes, F: Float, const M: usize>(
    lanes: L,
    sums: &mut [L::Floats; M],
    weights: &[[F; LANES]],
    mut inputs: [&[f32]; M],
    ahead: *const [F; LANES],
) {
    for input in &mut inputs {
        *input = &input[..weights.len()];
    }
    for (k, weights) in weights.iter().enumerate() {
        lanes.prefetch(ahead.wrapping_add(k).cast());
        let weights = F::load(lanes, weights);
        for (sum, input) in sums.iter_mut().zip(inputs) {
            *sum = lanes.mul_add(weights, lanes.splat(input[k]), *sum);
        }
    }
}

/// Work on some rows at once.
pub(crate) trait Group<L> {
    fn rows<const M: usize>(&mut self, lanes: L, first: usize);
}

/// Goes through `count` rows, in groups of nearly equal size that fit the registers.
pub(crate) fn in_groups<L: Lanes>(lanes: L, count: usize, work: &mut impl Group<L>) {
    #[inline(never)]
    fn group<L: Lanes, const M: usize>(lanes: L, first: usize, work: &mut impl Group<L>) {
        if M <= L::ROWS {
            lanes.enter(
                #[inline(always)]
                || work.rows::<M>(lanes, first),
            );
        }
    }
    let mut first = 0;
    for groups_left in (1..=count.div_ceil(L::ROWS)).rev() {
        let size = (count - first).div_ceil(groups_left);
        match size {
            1 => group::<L, 1>(lanes, first, work),
            2 => group::<L, 2>(lanes, first, work),
            3 => group::<L, 3>(lanes, first, work),
            4 => group::<L, 4>(lanes, first, work),
            5 => group::<L, 5>(lanes, first, work),
            6 => group::<L, 6>(lanes, first, work),
            7 => group::<L, 7>(lanes, first, work),
            _ => group::<L, 8>(lanes, first, work),
        }
        first += size;
    }
}

/// The kernels, for one instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(pub(crate) Set);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    Portable(portable::Portable),
}

/// Evaluates an expression with `$lanes` bound to the kernel's instruction set.
macro_rules! with_lanes {
    ($kernel:expr, $lanes:ident => $work:expr) => {
        match $kernel.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::lanes::Set::Avx512($lanes) => $work,
            #[cfg(target_arch = "x86_64")]
            $crate::lanes::Set::Avx2($lanes) => $work,
            #[cfg(target_arch = "aarch64")]
            $crate::lanes::Set::Neon($lanes) => $work,
            $crate::lanes::Set::Portable($lanes) => $work,
        }
    };
}
pub(crate) use with_lanes;

impl Kernel {
    /// Every one that this processor can run, the fastest first.
    pub fn all() -> impl Iterator<Item = Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Set::Avx512),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Set::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Set::Neon),
            Some(Set::Portable(portable::Portable)),
        ];
        sets.into_iter().flatten().map(Self)
    }

    /// The fastest one.
    pub fn best() -> Self {
        Self::all().next().unwrap_or(Self(Set::Portable(portable::Portable)))
    }

    /// The name of its instruction set.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Set::Neon(_) => "NEON",
            Set::Portable(_) => "portable",
        }
    }

    /// Runs plain code that the compiler can vectorise by itself. `work` must be `inline(always)`.
    #[inline(always)]
    pub(crate) fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        with_lanes!(self, lanes => lanes.enter(work))
    }
}
