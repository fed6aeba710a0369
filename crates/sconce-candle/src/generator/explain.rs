//! What a constraint did to the model at each token.

use crate::{Error, decoder::with_floats};
use candle_core::{DType, Tensor};
use sconce::Token;

/// One token of a job that is [explained](crate::Job::explained). Probabilities are the model's own, at temperature 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// The token that was written.
    pub token: Token,
    /// Whether it spells text that had to come next, so that the model had no say.
    pub is_forced: bool,
    /// Whether the budget removed the token that would have been picked.
    pub is_forced_by_budget: bool,
    /// How many tokens the constraint allowed.
    pub allowed: usize,
    /// The probability of all the others.
    pub removed: f32,
    /// The model's likeliest token, with its probability, if the constraint did not allow it.
    pub wanted: Option<(Token, f32)>,
}

impl Step {
    /// For a token that the model chose freely.
    pub(super) fn new(token: Token, logits: &Tensor, mask: &[u32]) -> Result<Self, Error> {
        let measure = |logits: &[f32]| {
            let (best, top) = logits.iter().copied().zip(0..).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            let mut sums = [0.0, 0.0];
            for (logit, token) in logits.iter().zip(0..) {
                sums[usize::from(sconce::allows(mask, token))] += f64::from(logit - best).exp();
            }
            let all = sums[0] + sums[1];
            ((sums[0] / all) as f32, (!sconce::allows(mask, top)).then_some((top, all.recip() as f32)))
        };
        let (removed, wanted) =
            with_floats(&logits.to_dtype(DType::F32)?.to_device(&candle_core::Device::Cpu)?, measure)?;
        let allowed = sconce::allowed(mask).count();
        Ok(Self { token, is_forced: false, is_forced_by_budget: false, allowed, removed, wanted })
    }
}
