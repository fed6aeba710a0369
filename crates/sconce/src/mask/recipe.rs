//! A mask, remembered as a short list of changes to an empty one.

use super::{
    Tables, clear,
    interior::{Interior, Key},
    memo::{Memo, Weight},
    set,
};
use crate::Span;
use smallvec::SmallVec;
use std::{hash::BuildHasher, sync::Arc};

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Set(Span),
    Clear(Span),
    /// Sets the tokens that stay inside a string that takes anything.
    Free,
    /// Sets the tokens that stay inside a string.
    Stay(Arc<Interior>),
    /// Clears the tokens that close it too early or too late.
    Reject(Arc<Interior>),
}

impl Op {
    pub(super) fn as_set(&self) -> Option<Span> {
        if let Self::Set(tokens) = self { Some(*tokens) } else { None }
    }
}

/// From this many tokens on, a span is worth having in a ready-made base mask.
const BULKY: usize = 96;

/// Puts a base mask in place of the large spans of a recipe that has none. The same few recur in every schema:
/// whitespace, the starts of strings, digits.
#[inline]
pub(super) fn rebase(ops: &mut Vec<Op>, tables: &Tables) {
    if matches!(ops.first(), Some(Op::Free)) || matches!(ops.first(), Some(Op::Stay(first)) if !first.dense.is_empty())
    {
        return;
    }
    // A span that comes after a clearing may have to undo it.
    let movable = ops.iter().position(|op| matches!(op, Op::Clear(_) | Op::Reject(_))).unwrap_or(ops.len());
    let is_bulky = |op: &Op| op.as_set().is_some_and(|tokens| tokens.len() >= BULKY);
    let spans: SmallVec<[Span; 4]> = ops[..movable].iter().filter(|op| is_bulky(op)).filter_map(Op::as_set).collect();
    if spans.iter().map(|span| span.len()).sum::<usize>() > tables.words / 16 {
        let base = tables.shared(Key::Union(foldhash::quality::FixedState::default().hash_one(&spans)), || {
            let mut dense = vec![0; tables.words];
            spans.iter().for_each(|&span| set(&mut dense, tables.tokens(span)));
            Interior { dense, ..Interior::default() }
        });
        ops.extract_if(..movable, |op| is_bulky(op)).for_each(drop);
        ops.insert(0, Op::Stay(base));
    }
}

/// `mask` must be as wide as the vocabulary.
#[inline]
pub(crate) fn apply(ops: &[Op], tables: &Tables, mask: &mut [u32]) {
    let base = match ops.first() {
        Some(Op::Free) => &tables.free.dense[..],
        Some(Op::Stay(interior)) => &interior.dense,
        _ => &[],
    };
    if base.is_empty() {
        mask.fill(0);
    } else {
        super::copy(mask, base);
    }
    for op in &ops[usize::from(!base.is_empty())..] {
        match op {
            Op::Set(tokens) => set(mask, tables.tokens(*tokens)),
            Op::Clear(tokens) => clear(mask, tables.tokens(*tokens)),
            Op::Free => tables.free.add_to(mask),
            Op::Stay(interior) => interior.add_to(mask),
            Op::Reject(interior) => clear(mask, &interior.rejected),
        }
    }
}

impl Weight for [Op] {
    fn bytes(&self) -> u64 {
        // A recipe keeps its base mask alive, even after the vocabulary's cache has dropped it.
        let base = if let Some(Op::Stay(interior)) = self.first() { size_of_val(&interior.dense[..]) / 4 } else { 0 };
        (96 + size_of_val(self) + base) as u64
    }
}

pub(crate) type Recipes = Memo<[Op]>;
