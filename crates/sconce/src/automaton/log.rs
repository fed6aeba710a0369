//! An append-only list whose older part forks share.

use crate::Span;
use std::sync::Arc;

/// A tail shorter than this is copied by a fork, so that forking at every token does not shred the list.
const SEAL_BYTES: usize = 1024;

/// Entries are never changed, so an index stays good until the list is cut back past it. A span of entries that were
/// pushed together stays in one piece.
#[derive(Clone, Debug)]
pub(crate) struct Log<T> {
    /// Each piece with the index of its first entry. A piece ends where the next one starts.
    sealed: Arc<Vec<(usize, Arc<Vec<T>>)>>,
    base: usize,
    tail: Vec<T>,
}

impl<T: Copy> Log<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { sealed: Arc::default(), base: 0, tail: Vec::with_capacity(capacity) }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.base + self.tail.len()
    }

    #[inline]
    pub fn push(&mut self, entry: T) -> u32 {
        self.tail.push(entry);
        self.len() as u32 - 1
    }

    #[inline]
    pub fn extend(&mut self, entries: &[T]) -> Span {
        self.tail.extend_from_slice(entries);
        self.since(self.len() - entries.len())
    }

    #[inline]
    pub fn since(&self, start: usize) -> Span {
        Span::new(start, self.len())
    }

    #[inline]
    pub fn get(&self, index: usize) -> T {
        match self.tail.get(index.wrapping_sub(self.base)) {
            Some(&entry) => entry,
            None => self.sealed_from(index)[0],
        }
    }

    #[inline]
    pub fn slice(&self, span: Span) -> &[T] {
        match (span.start as usize).checked_sub(self.base) {
            _ if span.is_empty() => &[],
            Some(start) => &self.tail[start..][..span.len()],
            None => &self.sealed_from(span.start as usize)[..span.len()],
        }
    }

    #[cold]
    fn sealed_from(&self, index: usize) -> &[T] {
        let (start, piece) = &self.sealed[self.sealed.partition_point(|piece| piece.0 <= index) - 1];
        &piece[index - start..]
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.tail.truncate(len.saturating_sub(self.base));
        if len < self.base {
            self.base = len;
            if self.sealed.last().is_some_and(|piece| piece.0 >= len) {
                Arc::make_mut(&mut self.sealed).retain(|piece| piece.0 < len);
            }
        }
    }

    /// Makes `span`, which ends the list, part of the tail, so that it can grow in one piece.
    #[inline]
    pub fn reopen(&mut self, span: Span) {
        if (span.start as usize) < self.base {
            let entries = self.slice(span).to_vec();
            self.truncate(span.start as usize);
            self.tail.extend(entries);
        }
        self.truncate(span.end as usize);
    }

    pub fn fork(&mut self) -> Self {
        if size_of_val(&self.tail[..]) >= SEAL_BYTES {
            let piece = Arc::new(std::mem::take(&mut self.tail));
            let start = self.base;
            self.base += piece.len();
            Arc::make_mut(&mut self.sealed).push((start, piece));
        }
        self.clone()
    }
}
