//! Masks and picks on a GPU, from candle's own operations. The mask goes up packed, and the logits stay there.
//!
//! A greedy pick brings back one id. To sample, the device sums up each block of logits, and only the blocks that the
//! pick can come from are brought back.

use super::{Sampling, logits::by_rank, reach};
use crate::Error;
use candle_core::{D, DType, Result, Tensor};
use sconce::Token;

const BLOCK: usize = 128;

/// `[rows, width]` logits, with minus infinity where their rows of `masks` have no bit.
pub(super) fn masked(logits: &Tensor, masks: &[u32]) -> Result<Tensor> {
    let (device, (rows, width)) = (logits.device(), logits.dims2()?);
    let mut bytes = Vec::with_capacity(rows * width.div_ceil(8));
    for mask in (0..rows).map(|row| &masks[row * (masks.len() / rows)..][..masks.len() / rows]) {
        let start = bytes.len();
        mask.iter().for_each(|word| bytes.extend(word.to_le_bytes()));
        bytes.resize(start + width.div_ceil(8), 0);
    }
    let bits = Vec::from_iter((0..=255u8).flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1)));
    // As an index, the largest value of its type means "no row" to candle, so the bytes are widened first.
    let indices = Tensor::new(bytes, device)?.to_dtype(DType::U32)?;
    let allowed = Tensor::from_vec(bits, (256, 8), device)?.index_select(&indices, 0)?.reshape((rows, ()))?;
    let never = Tensor::new(f32::NEG_INFINITY, device)?.to_dtype(logits.dtype())?.broadcast_as((rows, width))?;
    // NaN is not greater than anything, so it goes too.
    allowed.narrow(1, 0, width)?.where_cond(&logits.gt(&never)?.where_cond(logits, &never)?, &never)
}

/// The allowed token with the highest logit in each row of `[rows, width]`, found on the logits' own device.
///
/// `masks` holds one mask after the other, as [`sconce::fill_masks`] writes them.
pub fn pick_greedy(logits: &Tensor, masks: &[u32]) -> std::result::Result<Vec<Token>, Error> {
    let rows = logits.dims2()?.0;
    if rows == 0 || masks.is_empty() || !masks.len().is_multiple_of(rows) {
        return Err(Error::Logits(format!("{} words are not the masks of {rows} rows", masks.len())));
    }
    Ok(masked(logits, masks)?.argmax(D::Minus1)?.to_vec1()?)
}

/// Finds allowed tokens of one row among which the filters' own pick lies, and gives the weight of those left out, if
/// top-p needs it. Without a filter, `draw` picks one block by its weight.
pub(super) fn shortlist(
    logits: &Tensor,
    mask: &[u32],
    sampling: &Sampling,
    draw: impl FnOnce() -> f64,
    found: &mut Vec<(f32, Token)>,
) -> Result<f64> {
    let (width, temperature) = (logits.elem_count(), sampling.effective_temperature());
    let padded = logits.to_dtype(DType::F32)?.reshape((1, width))?.pad_with_zeros(
        1,
        0,
        width.next_multiple_of(BLOCK) - width,
    )?;
    let mut mask = mask[..mask.len().min(width.div_ceil(32))].to_vec();
    mask.get_mut(width / 32).into_iter().for_each(|last| *last &= (1 << (width % 32)) - 1);
    let blocks = masked(&padded, &mask)?.reshape(((), BLOCK))?;
    let peaks = blocks.max_keepdim(1)?;
    let weights =
        (blocks.broadcast_sub(&peaks.max_keepdim(0)?)? / f64::from(temperature.max(f32::MIN_POSITIVE)))?.exp()?;
    let summary = Tensor::cat(&[peaks, weights.sum_keepdim(1)?], 1)?.flatten_all()?.to_vec1::<f32>()?;
    let sum_of = |block: Token| f64::from(summary[2 * block as usize + 1]);
    let mut peaks =
        Vec::from_iter(summary.iter().copied().step_by(2).zip(0..).filter(|peak| peak.0 > f32::NEG_INFINITY));
    peaks.sort_unstable_by(by_rank);
    found.clear();
    let Some(&(highest, _)) = peaks.first() else { return Ok(0.0) };
    let weight = |peak: &(f32, Token)| f64::from(((peak.0 - highest) / temperature).exp());
    let (total, mut left_out) = (peaks.iter().map(|peak| sum_of(peak.1)).sum::<f64>(), 0.0);
    let chosen = match (sampling.kept(), sampling.top_p.filter(|&share| share < 1.0), sampling.min_p) {
        _ if highest == f32::INFINITY => 0..1,
        (Some(count), ..) => 0..count.min(peaks.len()),
        (None, Some(share), _) => {
            // Once the peaks alone have the share, no token below the last of them is kept. Nor is one so light that
            // all of that weight together could not make up what is cut off.
            let light = (1.0 - f64::from(share)) * total / width as f64;
            let enough = reach(peaks.iter().map(weight), f64::from(share) * total).map_or(peaks.len(), |last| last + 1);
            let count = enough.min(peaks.partition_point(|peak| weight(peak) >= light.min(1.0)));
            left_out = peaks[count..].iter().map(|peak| sum_of(peak.1)).sum();
            0..count
        }
        (None, None, Some(least)) => 0..peaks.partition_point(|peak| weight(peak) >= f64::from(least)),
        (None, None, None) => {
            let block = reach(peaks.iter().map(|peak| sum_of(peak.1)), draw() * total).unwrap_or(0);
            block..block + 1
        }
    };
    let chosen = Vec::from_iter(peaks[chosen].iter().map(|peak| peak.1));
    let values =
        blocks.index_select(&Tensor::new(&chosen[..], blocks.device())?, 0)?.flatten_all()?.to_vec1::<f32>()?;
    let tokens = chosen.iter().flat_map(|block| (block * BLOCK as Token..).take(BLOCK));
    found.extend(values.into_iter().zip(tokens).filter(|entry| entry.0 > f32::NEG_INFINITY));
    if let Some(count) = sampling.kept().filter(|&count| count < found.len()) {
        found.select_nth_unstable_by(count - 1, by_rank);
        found.truncate(count);
    }
    Ok(left_out)
}
