//! The keys and values of every sequence, in counted pages. A page that is shared is copied before it is written to.

use super::{Backend, gather::Pool};
use crate::model::Config;
use candle_core::Result;
use sconce_kernel::{Kernel, PAGE, Pages};

pub(crate) struct Cache {
    pub(super) store: Store,
    /// For each page, how many hold it, and when one last let go.
    holders: Vec<(u32, u64)>,
    free: Vec<u32>,
    clock: u64,
}

pub(super) enum Store {
    Pages(Kernel, Pages),
    Pool(Pool),
}

/// The tokens of one sequence that the model has read. Its pages are given back by cutting it to nothing.
#[derive(Default)]
pub(crate) struct Sequence {
    pages: Vec<u32>,
    len: usize,
    /// Whether it uses the model's rotation for long sequences. It may change only while the sequence is empty.
    pub is_long: bool,
}

impl Sequence {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn pages(&self) -> &[u32] {
        &self.pages
    }
}

impl Cache {
    pub(super) fn new(config: &Config, backend: &Backend) -> Self {
        let (layers, heads, dimension) = (config.windows.len(), config.key_heads, config.dimension);
        let store = match backend.kernel {
            Some(kernel) => Store::Pages(kernel, Pages::new(layers, heads, dimension)),
            None => Store::Pool(Pool::new(layers, heads, dimension, backend.clone())),
        };
        Self { store, holders: Vec::new(), free: Vec::new(), clock: 0 }
    }

    pub fn hold(&mut self, page: u32) {
        self.holders[page as usize].0 += 1;
    }

    pub fn release(&mut self, page: u32) {
        self.clock += 1;
        let holders = &mut self.holders[page as usize];
        *holders = (holders.0 - 1, self.clock);
        if holders.0 == 0 {
            self.free.push(page);
        }
    }

    /// If the page has only one holder, a number that grows with the time at which the last other one left.
    pub fn alone_since(&self, page: u32) -> Option<u64> {
        Some(self.holders[page as usize]).filter(|holders| holders.0 == 1).map(|holders| holders.1)
    }

    /// Starts an empty sequence, or goes on with one that ends at a page's end, with the first tokens of a page.
    pub fn adopt(&mut self, sequence: &mut Sequence, page: u32, tokens: usize) {
        self.hold(page);
        sequence.pages.push(page);
        sequence.len += tokens;
    }

    /// Forgets the tokens after the first `len`. The last pages are let go first.
    pub fn cut(&mut self, sequence: &mut Sequence, len: usize) {
        sequence.len = sequence.len.min(len);
        sequence.pages.drain(sequence.len.div_ceil(PAGE)..).rev().for_each(|page| self.release(page));
    }

    fn take(&mut self) -> Result<u32> {
        let page = self.free.pop().unwrap_or(self.holders.len() as u32);
        if page as usize == self.holders.len() {
            match &mut self.store {
                Store::Pages(_, pages) => pages.reserve(page as usize + 1),
                Store::Pool(pool) => pool.reserve(page as usize + 1)?,
            }
            self.holders.push((0, 0));
        }
        self.hold(page);
        Ok(page)
    }

    /// Makes room for more tokens, and counts them as read.
    pub(super) fn extend(&mut self, sequence: &mut Sequence, count: usize) -> Result<()> {
        if let Some(last) =
            sequence.pages.get_mut(sequence.len / PAGE).filter(|last| self.alone_since(**last).is_none())
        {
            let shared = std::mem::replace(last, self.take()?);
            self.release(shared);
            match &mut self.store {
                Store::Pages(_, pages) => pages.copy(shared, *last),
                Store::Pool(pool) => pool.copy(shared, *last)?,
            }
        }
        while sequence.pages.len() * PAGE < sequence.len + count {
            sequence.pages.push(self.take()?);
        }
        sequence.len += count;
        Ok(())
    }

    #[cfg(test)]
    pub fn pages_in_use(&self) -> usize {
        self.holders.len() - self.free.len()
    }
}
