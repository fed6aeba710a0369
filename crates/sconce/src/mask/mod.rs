//! Token masks. The heavy work is done once for a vocabulary, because JSON's lexical states are the same in every schema.
//!
//! A mask is a slice of `u32` words in which token `i` is bit `i % 32` of word `i / 32`.

mod interior;
mod recipe;
mod shapes;
mod tables;
mod walk;

pub(crate) use recipe::{Op, Recipes, apply};
pub(crate) use tables::Tables;
pub(crate) use walk::{Allowance, Walk};

use crate::Token;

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

#[inline]
fn clear(mask: &mut [u32], tokens: &[Token]) {
    tokens.iter().for_each(|&token| mask[token as usize / 32] &= !(1 << (token % 32)));
}

#[inline]
fn or(mask: &mut [u32], other: &[u32]) {
    mask.iter_mut().zip(other).for_each(|(word, other)| *word |= other);
}
