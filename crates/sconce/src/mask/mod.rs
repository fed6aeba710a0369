//! Token masks. The heavy work is done once for a vocabulary, because JSON's lexical states are the same in every schema.
//!
//! A mask is a slice of `u32` words in which token `i` is bit `i % 32` of word `i / 32`.

mod allowance;
pub(crate) mod alphabet;
mod interior;
mod logits;
mod memo;
mod recipe;
mod shapes;
mod slice;
mod sweep;
mod tables;
mod walk;

pub(crate) use allowance::Allowance;
pub use logits::{mask_half_logits, mask_logits};
pub(crate) use recipe::{Op, Recipes, apply};
pub(crate) use sweep::{Allowed, Sweep, Sweeps};
pub(crate) use tables::Tables;
pub(crate) use walk::Walk;

use crate::Token;
use pulp::{Arch, Simd, WithSimd};

/// Whether `mask` allows `token`.
#[inline]
pub fn allows(mask: &[u32], token: Token) -> bool {
    mask.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
}

/// The tokens that `mask` allows, in order.
pub fn allowed(mask: &[u32]) -> impl Iterator<Item = Token> {
    mask.iter().zip((0..).step_by(32)).filter(|entry| *entry.0 != 0).flat_map(|(&word, base): (_, Token)| {
        std::iter::successors(Some(word), |&rest| Some(rest & (rest - 1)).filter(|&rest| rest != 0))
            .map(move |rest| base + rest.trailing_zeros())
    })
}

#[inline]
pub(crate) fn set(mask: &mut [u32], tokens: &[Token]) {
    tokens.iter().for_each(|&token| mask[token as usize / 32] |= 1 << (token % 32));
}

fn dense(words: usize, tokens: &[Token]) -> Vec<u32> {
    let mut mask = vec![0; words];
    set(&mut mask, tokens);
    mask
}

#[inline]
pub(crate) fn clear(mask: &mut [u32], tokens: &[Token]) {
    tokens.iter().for_each(|&token| mask[token as usize / 32] &= !(1 << (token % 32)));
}

/// Writes `source` over `mask`, or into it.
struct Blend<'a, const KEEPS: bool>(&'a mut [u32], &'a [u32]);

impl<const KEEPS: bool> WithSimd for Blend<'_, KEEPS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let ((mask, mask_rest), (source, source_rest)) = (S::as_mut_simd_u32s(self.0), S::as_simd_u32s(self.1));
        // A zero that the compiler cannot see keeps it from calling memcpy, which is ten times slower on some
        // processors whenever the two addresses are nearly a multiple of 4096 apart.
        let zero = simd.splat_u32s(std::hint::black_box(0));
        for (words, &source) in mask.iter_mut().zip(source) {
            *words = simd.or_u32s(if KEEPS { *words } else { zero }, source);
        }
        mask_rest.iter_mut().zip(source_rest).for_each(|(word, source)| *word = source | if KEEPS { *word } else { 0 });
    }
}

#[inline]
pub(crate) fn or(mask: &mut [u32], source: &[u32]) {
    if !source.is_empty() {
        Arch::new().dispatch(Blend::<true>(mask, source));
    }
}

#[inline]
fn copy(mask: &mut [u32], source: &[u32]) {
    Arch::new().dispatch(Blend::<false>(mask, source));
}
