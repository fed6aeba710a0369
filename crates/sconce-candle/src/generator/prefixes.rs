//! Remembers which tokens the cache's pages hold, so that a prompt can start from pages that another one computed.
//!
//! The pages form a tree: a page is valid only after the very pages that came before it.

use crate::decoder::{Cache, Sequence};
use sconce::Token;
use sconce_kernel::PAGE;
use std::collections::HashMap;

/// How many tokens are kept that no sequence is using, beyond the length of the last sequence that ended: of pages that
/// only one sequence ever used, and of those that were reused.
const IDLE_TOKENS: [usize; 2] = [1024, 8192];

#[derive(Default)]
pub(super) struct Prefixes {
    /// By the id of the node before them.
    nodes: HashMap<u64, Vec<Node>>,
    last_id: u64,
}

struct Node {
    /// Never used twice, unlike a page's number.
    id: u64,
    tokens: [Token; PAGE],
    page: u32,
    was_reused: bool,
}

/// How far a sequence's own pages are in the tree.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    id: u64,
    pages: usize,
}

pub(super) fn common_length(a: &[Token], b: &[Token]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl Place {
    pub fn root(sequence: &Sequence) -> Self {
        Self { id: u64::MAX - u64::from(sequence.is_long), pages: 0 }
    }
}

impl Prefixes {
    /// Gives an empty sequence the longest start of `tokens` that is known.
    pub fn reuse(&mut self, cache: &mut Cache, sequence: &mut Sequence, tokens: &[Token]) -> Place {
        let mut place = Place::root(sequence);
        for wanted in tokens.chunks(PAGE) {
            let children = self.nodes.get_mut(&place.id).into_iter().flatten();
            let best =
                children.map(|node| (common_length(&node.tokens, wanted), node)).min_by_key(|best| PAGE - best.0);
            let Some((length @ 1.., node)) = best else { break };
            cache.adopt(sequence, node.page, length);
            if length < PAGE {
                break;
            }
            (node.was_reused, place) = (true, Place { id: node.id, pages: place.pages + 1 });
        }
        place
    }

    /// Adds the pages that a sequence has filled. They must not be cut back afterwards, except to nothing.
    pub fn record(&mut self, cache: &mut Cache, sequence: &Sequence, tokens: &[Token], place: &mut Place) {
        for (&tokens, &page) in tokens[..sequence.len()].as_chunks().0.iter().zip(sequence.pages()).skip(place.pages) {
            let siblings = self.nodes.entry(place.id).or_default();
            // A twin holds the same keys and values, so what follows may as well follow it.
            let id = siblings.iter().find(|node| node.tokens == tokens).map(|twin| twin.id).unwrap_or_else(|| {
                self.last_id += 1;
                cache.hold(page);
                siblings.push(Node { id: self.last_id, tokens, page, was_reused: false });
                self.last_id
            });
            *place = Place { id, pages: place.pages + 1 };
        }
    }

    /// Drops the pages that have been idle longest, after a sequence of `length` tokens has ended.
    pub fn trim(&mut self, cache: &mut Cache, length: usize) {
        let oldest_kept = [false, true].map(|was_reused| {
            let kind = self.nodes.values().flatten().filter(|node| node.was_reused == was_reused);
            let mut idle: Vec<_> = kind.filter_map(|node| cache.alone_since(node.page)).collect();
            let excess = idle.len().saturating_sub((IDLE_TOKENS[usize::from(was_reused)] + length) / PAGE);
            if excess == 0 { 0 } else { *idle.select_nth_unstable(excess).1 }
        });
        self.nodes.retain(|_, siblings| {
            siblings.retain(|node| {
                let stays =
                    cache.alone_since(node.page).is_none_or(|since| since >= oldest_kept[usize::from(node.was_reused)]);
                if !stays {
                    cache.release(node.page);
                }
                stays
            });
            !siblings.is_empty()
        });
    }
}
