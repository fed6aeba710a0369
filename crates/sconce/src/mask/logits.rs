//! Masks on logits. The loop is compiled for each vector instruction set, and the best is chosen at run time.

use super::allows;
use crate::Token;
use pulp::{Arch, Simd, WithSimd, bytemuck::cast_slice_mut};

/// Logits as their bits, so that one loop serves both kinds of half-precision float.
struct Mask<'a, T> {
    logits: &'a mut [T],
    never: T,
    mask: &'a [u32],
}

macro_rules! mask_lanes {
    ($lane:ty, $lanes:ident, $split:ident, $splat:ident, $and:ident, $xor:ident, $min:ident, $sub:ident) => {
        impl WithSimd for Mask<'_, $lane> {
            type Output = ();

            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) {
                let Self { logits, never, mask } = self;
                // Each lane picks its own bit from a copy of the mask's word, so it must be wide enough to hold them all.
                let vectorised =
                    if S::$lanes <= <$lane>::BITS as usize { logits.len() / S::$lanes * S::$lanes } else { 0 };
                let (vectors, rest) = logits.split_at_mut(vectorised);
                let mut bits = [simd.$splat(0)];
                cast_slice_mut::<_, $lane>(&mut bits)
                    .iter_mut()
                    .zip(0..<$lane>::BITS)
                    .for_each(|(lane, bit)| *lane = 1 << bit);
                let (one, nevers) = (simd.$splat(1), simd.$splat(never));
                for (index, vector) in S::$split(vectors).0.iter_mut().enumerate() {
                    let word = mask.get(index * S::$lanes / 32).unwrap_or(&0) >> (index * S::$lanes % 32);
                    let blocked = simd.$sub(simd.$min(simd.$and(simd.$splat(word as $lane), bits[0]), one), one);
                    *vector = simd.$xor(*vector, simd.$and(simd.$xor(*vector, nevers), blocked));
                }
                let blocked = rest.iter_mut().zip(vectorised as Token..).filter(|entry| !allows(mask, entry.1));
                blocked.for_each(|entry| *entry.0 = never);
            }
        }
    };
}

mask_lanes!(u32, U32_LANES, as_mut_simd_u32s, splat_u32s, and_u32s, xor_u32s, min_u32s, sub_u32s);
mask_lanes!(u16, U16_LANES, as_mut_simd_u16s, splat_u16s, and_u16s, xor_u16s, min_u16s, sub_u16s);

/// Sets the logits of the tokens that `mask` does not allow to minus infinity. Those beyond the mask too.
///
/// ```
/// let mut logits = [0.5, 1.5, 2.5];
/// sconce::mask_logits(&mut logits, &[0b101]);
/// assert_eq!(logits, [0.5, f32::NEG_INFINITY, 2.5]);
/// ```
pub fn mask_logits(logits: &mut [f32], mask: &[u32]) {
    Arch::new().dispatch(Mask::<u32> { logits: cast_slice_mut(logits), never: f32::NEG_INFINITY.to_bits(), mask });
}

/// Like [`mask_logits`], for the bits of f16 or bf16 logits. `never` is the bits of their minus infinity.
pub fn mask_half_logits(logits: &mut [u16], never: u16, mask: &[u32]) {
    Arch::new().dispatch(Mask { logits, never, mask });
}
