//! A mask, remembered as a short list of changes to an empty one.

use super::{Tables, clear, interior::Interior, or, set};
use crate::Span;
use foldhash::fast::FixedState;
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};
use std::sync::Arc;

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
        mask.copy_from_slice(base);
    }
    let stay = |mask: &mut [u32], interior: &Interior| {
        or(mask, &interior.dense);
        set(mask, &interior.listed);
    };
    for op in &ops[usize::from(!base.is_empty())..] {
        match op {
            Op::Set(tokens) => set(mask, tables.tokens(*tokens)),
            Op::Clear(tokens) => clear(mask, tables.tokens(*tokens)),
            Op::Free => stay(mask, &tables.free),
            Op::Stay(interior) => stay(mask, interior),
            Op::Reject(interior) => clear(mask, &interior.rejected),
        }
    }
}

#[derive(Clone)]
struct Bytes;

impl Weighter<u64, Arc<[Op]>> for Bytes {
    fn weight(&self, _: &u64, ops: &Arc<[Op]>) -> u64 {
        // A recipe keeps its base mask alive, even after the vocabulary's cache has dropped it.
        let base = if let Some(Op::Stay(interior)) = ops.first() { size_of_val(&interior.dense[..]) / 4 } else { 0 };
        (96 + size_of_val(&ops[..]) + base) as u64
    }
}

/// A constraint's finished masks, by the signature of their state.
pub(crate) struct Recipes(Cache<u64, Arc<[Op]>, Bytes, FixedState>);

impl Recipes {
    pub fn new(bytes: u64) -> Self {
        let options = OptionsBuilder::new().shards(2).estimated_items_capacity(256).weight_capacity(bytes).build();
        Self(Cache::with_options(
            options.expect("both capacities are set"),
            Bytes,
            FixedState::default(),
            Default::default(),
        ))
    }

    #[inline]
    pub fn get_or(&self, signature: u64, make: impl FnOnce() -> Arc<[Op]>) -> Arc<[Op]> {
        self.0.get(&signature).unwrap_or_else(|| {
            let ops = make();
            self.0.insert(signature, ops.clone());
            ops
        })
    }
}
