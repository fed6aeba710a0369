//! What grammars need of a vocabulary, beyond JSON's tables. It is made for the first mask of a grammar.
//!
//! A *slice* serves a state that repeats a broad class, as inside a string or a comment. Most tokens stay in the loop,
//! and are one ready mask. The others matter only from their first character outside it, where many of them are alike.

use super::{
    alphabet::{self, Symbols},
    interior::Interior,
    shapes::{Shape, Shapes, bit},
};
use crate::{
    Span, Token, Vocabulary,
    vocabulary::trie::{Forest, NodeId, Piece},
};
use quick_cache::sync::Cache;
use std::sync::Arc;

/// How many slices are kept. Each takes a few hundred kilobytes at most.
const SLICES: usize = 128;

pub(super) struct GrammarTables {
    pub shapes: Shapes,
    /// The tokens that can end a JSON value and go on: after a bracket, after a quote, and after a quote and a bracket.
    pub crossing: Forest,
    pub roots: [NodeId; 3],
    /// For each number, the tokens of at most so many characters.
    pub at_most: Vec<Vec<u32>>,
    /// By a shape's children, and by the symbols.
    slices: Cache<(Span, Symbols), Arc<Slice>>,
}

/// The tokens that go on from a shape with a character of some symbols.
pub(super) struct Slice {
    /// Those that have no other character.
    pub staying: Interior,
    /// The others, from their first other character on: one trie of all, and one for each number of characters before.
    pub leaving: Forest,
    pub all: NodeId,
    pub by_depth: Vec<(usize, NodeId)>,
}

/// The length of so many characters.
#[inline]
pub(super) fn length_of(bytes: &[u8], characters: usize) -> usize {
    (0..characters).fold(0, |at, _| at + (bytes[at].leading_ones() as usize).max(1))
}

impl GrammarTables {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        let (tables, mut crossing) = (vocabulary.tables(), Forest::default());
        let roots = [&[&b"]}"[..]][..], &[b"\""], &[b"\"", b"]}"]].map(|signs| {
            let pieces = (0..vocabulary.width() as Token).map(|token| Piece {
                bytes: vocabulary.bytes(token),
                rest: &[],
                token,
            });
            let goes_on = |piece: &Piece| {
                let mut bytes = piece.bytes.iter();
                signs.iter().all(|sign| bytes.any(|byte| sign.contains(byte))) && bytes.next().is_some()
            };
            crossing.add(&mut Vec::from_iter(pieces.filter(goes_on)))
        });
        let shapes = Shapes::new(&tables.forest, tables.root, tables.words, alphabet::successors);
        let (mut at_most, mut level) = (Vec::<Vec<u32>>::new(), vec![&shapes.nodes[0]]);
        while !level.is_empty() {
            let mut mask = at_most.last().cloned().unwrap_or(vec![0; tables.words]);
            level.iter().for_each(|shape| super::set(&mut mask, &shapes.tokens[shape.own.tokens.range()]));
            at_most.push(mask);
            level = level.iter().flat_map(|shape| &shapes.nodes[shape.children.range()]).collect();
        }
        let own = Self { shapes, crossing, roots, at_most, slices: Cache::new(SLICES) };
        // Most grammars have one of these: the inside of a JSON string, and the rest of a line.
        const IN_NO_STRING: u128 = 0xFFFF_FFFF | 1 << b'"' | 1 << b'\\';
        let broad = |left_out: u128| alphabet::symbols(!left_out, &[(128, char::MAX.into())]).0;
        for left_out in [IN_NO_STRING, 1 << b'\n'] {
            own.slice(vocabulary, &own.shapes.nodes[0], 0, broad(left_out));
        }
        for opener in [&b"\""[..], b" \""] {
            let child = |shape: &Shape, sign: &u8| {
                own.shapes.nodes[shape.children.range()].iter().find(|child| child.symbol == *sign)
            };
            let shape = opener.iter().try_fold(&own.shapes.nodes[0], child);
            shape.into_iter().for_each(|shape| _ = own.slice(vocabulary, shape, opener.len(), broad(IN_NO_STRING)));
        }
        own
    }

    /// `depth` is the number of characters of the shape.
    pub fn slice(&self, vocabulary: &Vocabulary, shape: &Shape, depth: usize, symbols: Symbols) -> Arc<Slice> {
        self.slices.get(&(shape.children, symbols)).unwrap_or_else(|| {
            let (mut staying, mut pieces, mut leaving) = (Interior::default(), Vec::new(), Forest::default());
            self.split(shape, symbols, 0, &mut staying, &mut |token, more| {
                let depth = depth + more;
                let bytes = vocabulary.bytes(token);
                pieces.push((depth, Piece { bytes: &bytes[length_of(bytes, depth)..], rest: &[], token }));
            });
            staying.settle(vocabulary.mask_words());
            pieces.sort_by_key(|entry| entry.0);
            let mut add =
                |pieces: &[(usize, Piece)]| leaving.add(&mut Vec::from_iter(pieces.iter().map(|entry| entry.1)));
            let (all, by_depth) =
                (add(&pieces), pieces.chunk_by(|a, b| a.0 == b.0).map(|alike| (alike[0].0, add(alike))).collect());
            let slice = Arc::new(Slice { staying, leaving, all, by_depth });
            self.slices.insert((shape.children, symbols), slice.clone());
            slice
        })
    }

    fn split(
        &self,
        shape: &Shape,
        symbols: Symbols,
        depth: usize,
        staying: &mut Interior,
        leaves: &mut impl FnMut(Token, usize),
    ) {
        for child in &self.shapes.nodes[shape.children.range()] {
            if (child.below | bit(child.symbol)) & !symbols == 0 {
                staying.add_group(&self.shapes, &child.all);
            } else if bit(child.symbol) & symbols != 0 {
                staying.add_group(&self.shapes, &child.own);
                self.split(child, symbols, depth + 1, staying, leaves);
            } else if depth > 0 {
                self.shapes.tokens[child.all.tokens.range()].iter().for_each(|&token| leaves(token, depth));
            }
        }
    }
}
