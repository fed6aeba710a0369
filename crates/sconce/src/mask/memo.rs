//! A constraint's finished masks, by a hash of their state. It is bounded in bytes, and evicts piecemeal.

use foldhash::fast::FixedState;
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};
use std::sync::Arc;

pub(crate) trait Weight {
    fn bytes(&self) -> u64;
}

#[derive(Clone)]
struct Bytes;

impl<T: Weight + ?Sized> Weighter<u64, Arc<T>> for Bytes {
    fn weight(&self, _: &u64, value: &Arc<T>) -> u64 {
        value.bytes()
    }
}

pub(crate) struct Memo<T: ?Sized>(Cache<u64, Arc<T>, Bytes, FixedState>);

impl<T: Weight + ?Sized> Memo<T> {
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
    pub fn get_or<V: Into<Arc<T>>>(&self, hash: u64, make: impl FnOnce() -> V) -> Arc<T> {
        self.0.get(&hash).unwrap_or_else(|| {
            let value = make().into();
            self.0.insert(hash, value.clone());
            value
        })
    }
}
