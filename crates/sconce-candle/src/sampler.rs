//! Picks tokens from logits, under a matcher.

use crate::{Error, logits};
use candle_core::Tensor;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use sconce::{Matcher, Token};

/// How to pick among the allowed tokens. The default is greedy. The filters apply in the order of the fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampling {
    /// Divides the logits. 0 is greedy; without it, it is 1 if any filter is set and 0 otherwise.
    pub temperature: Option<f32>,
    /// Keep this many of the likeliest tokens.
    pub top_k: Option<usize>,
    /// Keep the likeliest tokens that together have this share of the probability.
    pub top_p: Option<f32>,
    /// Keep the tokens that have at least this share of the likeliest one's probability.
    pub min_p: Option<f32>,
    /// Makes the draws repeatable.
    pub seed: Option<u64>,
}

/// A token that was picked and accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The token.
    pub token: Token,
    /// Whether the budget removed the token that would have been picked.
    pub is_forced_by_budget: bool,
}

/// Picks the tokens of one sequence. It works with any model: all it needs is a row of logits.
#[derive(Clone, Debug)]
pub struct Sampler {
    sampling: Sampling,
    random: Xoshiro256PlusPlus,
    mask: Vec<u32>,
    candidates: Vec<(f32, Token)>,
}

impl Sampling {
    /// Checks that each parameter is in its range.
    pub fn check(&self) -> Result<(), Error> {
        let faults = [
            (self.temperature.is_some_and(|t| !(0.0..f32::INFINITY).contains(&t)), "the temperature must be 0 or more"),
            (self.top_k == Some(0), "top-k must be 1 or more"),
            (self.top_p.is_some_and(|p| !(p > 0.0 && p <= 1.0)), "top-p must be above 0 and at most 1"),
            (self.min_p.is_some_and(|p| !(0.0..=1.0).contains(&p)), "min-p must be from 0 to 1"),
        ];
        faults.iter().find(|fault| fault.0).map_or(Ok(()), |fault| Err(Error::Sampling(fault.1)))
    }
}

impl Sampler {
    /// Fails if a parameter is out of range.
    pub fn new(sampling: Sampling) -> Result<Self, Error> {
        sampling.check()?;
        let random = Xoshiro256PlusPlus::seed_from_u64(sampling.seed.unwrap_or_else(rand::random));
        Ok(Self { sampling, random, mask: Vec::new(), candidates: Vec::new() })
    }

    /// Picks a token that `matcher` allows, and has it accept that token. `logits` is one row, of any float type.
    pub fn sample(&mut self, logits: &Tensor, matcher: &mut Matcher) -> Result<Choice, Error> {
        let mut mask = std::mem::take(&mut self.mask);
        mask.resize(matcher.vocabulary().mask_words(), 0);
        let choice = logits::with_row(logits, |logits| {
            matcher.fill_mask_without_budget(&mut mask);
            let token = self.draw(logits, &mask)?;
            if matcher.accept(token).is_ok() {
                return Ok(Choice { token, is_forced_by_budget: false });
            }
            matcher.fill_mask(&mut mask);
            // The mask judges some tokens by an estimate, and `accept` has the last word.
            loop {
                let token = self.draw(logits, &mask)?;
                if matcher.accept(token).is_ok() {
                    return Ok(Choice { token, is_forced_by_budget: true });
                }
                mask[token as usize / 32] &= !(1 << (token % 32));
            }
        });
        self.mask = mask;
        choice
    }

    /// Picks a token that `mask` allows.
    pub fn pick(&mut self, logits: &Tensor, mask: &[u32]) -> Result<Token, Error> {
        logits::with_row(logits, |logits| self.draw(logits, mask))
    }

    fn draw(&mut self, logits: &[f32], mask: &[u32]) -> Result<Token, Error> {
        let Sampling { temperature, top_k, top_p, min_p, .. } = self.sampling;
        let temperature =
            temperature.unwrap_or(if top_k.is_some() || top_p.is_some() || min_p.is_some() { 1.0 } else { 0.0 });
        let candidates = &mut self.candidates;
        logits::best(logits, mask, if temperature == 0.0 { 1 } else { top_k.unwrap_or(usize::MAX) }, candidates);
        let Some((highest, first)) = candidates.iter().copied().min_by(logits::by_rank) else {
            return Err(Error::Logits("no allowed token has a logit above minus infinity".into()));
        };
        if candidates.len() == 1 || highest == f32::INFINITY {
            return Ok(first);
        }
        candidates.iter_mut().for_each(|candidate| candidate.0 = ((candidate.0 - highest) / temperature).exp());
        let total =
            |candidates: &[(f32, Token)]| candidates.iter().map(|candidate| f64::from(candidate.0)).sum::<f64>();
        // The index at which the weights reach `mass`.
        let reach = |candidates: &[(f32, Token)], mut mass: f64| {
            candidates.iter().position(|candidate| {
                mass -= f64::from(candidate.0);
                mass <= 0.0 && candidate.0 > 0.0
            })
        };
        if let Some(share) = top_p.filter(|&share| share < 1.0) {
            let (all, share) = (total(candidates), f64::from(share));
            // Tokens this light cannot make up the share that is cut off, so they need no sorting.
            let light = ((1.0 - share) * all / candidates.len() as f64) as f32;
            candidates.retain(|candidate| candidate.0 >= light.min(1.0));
            candidates.sort_unstable_by(logits::by_rank);
            candidates.truncate(reach(candidates, share * all).map_or(usize::MAX, |last| last + 1));
        }
        if let Some(least) = min_p {
            candidates.retain(|candidate| candidate.0 >= least);
        }
        Ok(reach(candidates, self.random.random::<f64>() * total(candidates))
            .map_or(first, |index| candidates[index].1))
    }
}
