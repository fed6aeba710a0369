//! Masks on a row of logits, and the best tokens that a mask allows.

use crate::Error;
use candle_core::{CpuStorage, InplaceOp1, Layout, Tensor};
use half::{bf16, f16, slice::HalfFloatSliceExt};
use pulp::{Arch, Simd, WithSimd};
use sconce::Token;

struct MaskRow<'a>(&'a [u32]);

impl InplaceOp1 for MaskRow<'_> {
    fn name(&self) -> &'static str {
        "sconce-mask"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> candle_core::Result<()> {
        let Some((start, end)) = layout.contiguous_offsets() else {
            candle_core::bail!("the logits must be contiguous")
        };
        let half = |bits: &mut [u16], never| sconce::mask_half_logits(&mut bits[start..end], never, self.0);
        match storage {
            CpuStorage::F32(logits) => sconce::mask_logits(&mut logits[start..end], self.0),
            CpuStorage::F16(logits) => half(logits.reinterpret_cast_mut(), f16::NEG_INFINITY.to_bits()),
            CpuStorage::BF16(logits) => half(logits.reinterpret_cast_mut(), bf16::NEG_INFINITY.to_bits()),
            _ => candle_core::bail!("the logits must be f32, f16 or bf16"),
        }
        Ok(())
    }
}

pub(super) fn check_row(logits: &Tensor) -> Result<(), Error> {
    let is_row = logits.dims().last() == Some(&logits.elem_count());
    is_row
        .then_some(())
        .ok_or_else(|| Error::Logits(format!("expected one row of logits, not the shape {:?}", logits.dims())))
}

/// Sets the logits of the tokens that `mask` does not allow to minus infinity, in place. Those beyond the mask too.
///
/// `logits` is one contiguous row of f32, f16 or bf16, on any device. Use this before a sampler of your own.
pub fn apply_mask(logits: &Tensor, mask: &[u32]) -> Result<(), Error> {
    check_row(logits)?;
    if logits.device().is_cpu() {
        return Ok(logits.inplace_op1(&MaskRow(mask))?);
    }
    let row = logits.reshape((1, ()))?;
    Ok(row.slice_set(&super::device::masked(&row, mask)?, 0, 0)?)
}

struct Best<'a> {
    logits: &'a [f32],
    mask: &'a [u32],
    count: usize,
    found: &'a mut Vec<(f32, Token)>,
}

/// Highest first, and the lower token first among equals.
pub(super) fn by_rank(a: &(f32, Token), b: &(f32, Token)) -> std::cmp::Ordering {
    b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))
}

impl WithSimd for Best<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { logits, mask, count, found } = self;
        let cut = |found: &mut Vec<(f32, Token)>| {
            let bar = found.select_nth_unstable_by(count - 1, by_rank).1.0;
            found.truncate(count);
            bar
        };
        let (mut bar, (blocks, rest)) = (f32::NEG_INFINITY, logits.as_chunks::<32>());
        let mut last = [f32::NEG_INFINITY; 32];
        last[..rest.len()].copy_from_slice(rest);
        for (index, &word) in mask.iter().enumerate().take(blocks.len() + 1) {
            let block = blocks.get(index).unwrap_or(&last);
            // One vector comparison passes over a block in which nothing can place.
            if word == 0 || !block.iter().fold(false, |any, &logit| any | (logit > bar)) {
                continue;
            }
            let mut placed =
                word & block.iter().enumerate().fold(0, |bits, (bit, &logit)| bits | u32::from(logit > bar) << bit);
            while placed != 0 {
                found.push((block[placed.trailing_zeros() as usize], 32 * index as Token + placed.trailing_zeros()));
                placed &= placed - 1;
            }
            if found.len() >= count.saturating_mul(2) {
                bar = cut(found);
            }
        }
        if found.len() > count {
            cut(found);
        }
    }
}

/// Finds the `count` allowed tokens with the highest logits, in no order. Those with NaN or minus infinity are left out.
pub(super) fn best(logits: &[f32], mask: &[u32], count: usize, found: &mut Vec<(f32, Token)>) {
    found.clear();
    Arch::new().dispatch(Best { logits, mask, count, found });
}
