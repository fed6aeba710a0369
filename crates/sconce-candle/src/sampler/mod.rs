//! Picks tokens from logits, under a matcher.

mod device;
mod logits;
#[cfg(test)]
mod tests;

pub use device::pick_greedy;
pub use logits::apply_mask;

use crate::{Error, decoder::with_floats};
use candle_core::{DType, Tensor};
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

/// The index at which the weights reach `mass`.
fn reach(mut weights: impl Iterator<Item = f64>, mut mass: f64) -> Option<usize> {
    weights.position(|weight| {
        mass -= weight;
        mass <= 0.0 && weight > 0.0
    })
}

fn weights(candidates: &[(f32, Token)]) -> impl Iterator<Item = f64> {
    candidates.iter().map(|candidate| f64::from(candidate.0))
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

    fn effective_temperature(&self) -> f32 {
        let has_filter = self.top_k.is_some() || self.top_p.is_some() || self.min_p.is_some();
        self.temperature.unwrap_or(f32::from(has_filter))
    }

    /// How many of the likeliest tokens are kept, if not all.
    fn kept(&self) -> Option<usize> {
        if self.effective_temperature() == 0.0 { Some(1) } else { self.top_k }
    }
}

impl Sampler {
    /// Fails if a parameter is out of range.
    pub fn new(sampling: Sampling) -> Result<Self, Error> {
        sampling.check()?;
        let random = Xoshiro256PlusPlus::seed_from_u64(sampling.seed.unwrap_or_else(rand::random));
        Ok(Self { sampling, random, mask: Vec::new(), candidates: Vec::new() })
    }

    pub(crate) fn is_greedy(&self) -> bool {
        self.sampling.kept() == Some(1)
    }

    /// Picks a token that `matcher` allows, and has it accept that token. `logits` is one row, of any float type, on any
    /// device.
    pub fn sample(&mut self, logits: &Tensor, matcher: &mut Matcher) -> Result<Choice, Error> {
        self.sample_knowing(logits, matcher, None)
    }

    /// `first` is the pick from the mask without the budget, if that is known.
    pub(crate) fn sample_knowing(
        &mut self,
        logits: &Tensor,
        matcher: &mut Matcher,
        first: Option<Token>,
    ) -> Result<Choice, Error> {
        let mut mask = std::mem::take(&mut self.mask);
        mask.resize(matcher.vocabulary().mask_words(), 0);
        let mut token = first.map(Ok).unwrap_or_else(|| {
            matcher.fill_mask_without_budget(&mut mask);
            self.pick(logits, &mask)
        })?;
        let is_forced_by_budget = matcher.accept(token).is_err();
        if is_forced_by_budget {
            matcher.fill_mask(&mut mask);
            // The mask judges some tokens by an estimate, and `accept` has the last word.
            loop {
                token = self.pick(logits, &mask)?;
                if matcher.accept(token).is_ok() {
                    break;
                }
                mask[token as usize / 32] &= !(1 << (token % 32));
            }
        }
        self.mask = mask;
        Ok(Choice { token, is_forced_by_budget })
    }

    /// Picks a token that `mask` allows.
    pub fn pick(&mut self, logits: &Tensor, mask: &[u32]) -> Result<Token, Error> {
        logits::check_row(logits)?;
        if !logits.device().is_cpu() {
            return self.pick_on_device(logits, mask);
        }
        let count = self.sampling.kept().unwrap_or(usize::MAX);
        with_floats(&logits.to_dtype(DType::F32)?, |logits| logits::best(logits, mask, count, &mut self.candidates))?;
        self.draw(0.0)
    }

    fn pick_on_device(&mut self, logits: &Tensor, mask: &[u32]) -> Result<Token, Error> {
        let left_out = device::shortlist(logits, mask, &self.sampling, || self.random.random(), &mut self.candidates)?;
        self.draw(left_out)
    }

    /// Picks among the candidates. The allowed tokens that are not among them weigh `left_out`, where the best weighs 1.
    fn draw(&mut self, left_out: f64) -> Result<Token, Error> {
        let (candidates, temperature) = (&mut self.candidates, self.sampling.effective_temperature());
        let Some((highest, first)) = candidates.iter().copied().min_by(logits::by_rank) else {
            return Err(Error::Logits("no allowed token has a logit above minus infinity".into()));
        };
        if candidates.len() == 1 || highest == f32::INFINITY {
            return Ok(first);
        }
        candidates.iter_mut().for_each(|candidate| candidate.0 = ((candidate.0 - highest) / temperature).exp());
        if let Some(share) = self.sampling.top_p.filter(|&share| share < 1.0) {
            let (all, share) = (weights(candidates).sum::<f64>() + left_out, f64::from(share));
            // Tokens this light cannot make up the share that is cut off, so they need no sorting.
            let light = (((1.0 - share) * all - left_out) / candidates.len() as f64) as f32;
            candidates.retain(|candidate| candidate.0 >= light.min(1.0));
            candidates.sort_unstable_by(logits::by_rank);
            candidates.truncate(reach(weights(candidates), share * all).map_or(usize::MAX, |last| last + 1));
        }
        if let Some(least) = self.sampling.min_p {
            candidates.retain(|candidate| candidate.0 >= least);
        }
        let mass = self.random.random::<f64>() * weights(candidates).sum::<f64>();
        Ok(reach(weights(candidates), mass).map_or(first, |index| candidates[index].1))
    }
}
