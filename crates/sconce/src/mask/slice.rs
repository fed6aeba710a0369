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
    /// By a shape's children, by the symbols, and by whether the repeat is counted.
    slices: Cache<(Span, Symbols, bool), Arc<Slice>>,
}

/// The tokens that go on from a shape with a character of some symbols.
pub(super) struct Slice {
    /// Those that have no other character.
    pub staying: Interior,
    /// The others, from their first other character on. A counted repeat has a trie for each number of characters before.
    pub leaving: Forest,
    pub roots: Vec<(usize, NodeId)>,
}

/// The length of so many characters.
fn length_of(bytes: &[u8], characters: usize) -> usize {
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
        // Most grammars have one of these: the inside of a string, in three spellings, and the rest of a line, in two.
        let broad = |left_out: &[u8]| {
            let ascii = left_out.iter().fold(u128::MAX, |ascii, byte| ascii & !(1 << byte));
            alphabet::symbols(ascii, &[(128, char::MAX.into())]).0 & !alphabet::RARE
        };
        const IN_NO_STRING: &[u8] = b"\"\\\t\r\n";
        for left_out in [IN_NO_STRING, b"\"\\", b"\"", b"\n", b"\r\n"] {
            for is_counted in [false, true] {
                own.slice(vocabulary, &own.shapes.nodes[0], 0, broad(left_out), is_counted);
            }
        }
        for opener in [&b"\""[..], b" \""] {
            let child = |shape: &Shape, sign: &u8| {
                own.shapes.nodes[shape.children.range()].iter().find(|child| child.symbol == *sign)
            };
            let shape = opener.iter().try_fold(&own.shapes.nodes[0], child);
            shape
                .into_iter()
                .for_each(|shape| _ = own.slice(vocabulary, shape, opener.len(), broad(IN_NO_STRING), false));
        }
        own
    }

    /// `depth` is the number of characters of the shape.
    pub fn slice(
        &self,
        vocabulary: &Vocabulary,
        shape: &Shape,
        depth: usize,
        symbols: Symbols,
        is_counted: bool,
    ) -> Arc<Slice> {
        let key = (shape.children, symbols, is_counted);
        self.slices.get(&key).unwrap_or_else(|| {
            let (mut staying, mut by_count, mut leaving) = (Interior::default(), Vec::new(), Forest::default());
            self.split(shape, symbols, 0, &mut staying, &mut |token, more| {
                let (bytes, count) = (vocabulary.bytes(token), if is_counted { more } else { 1 });
                by_count.resize_with(by_count.len().max(count), Vec::new);
                by_count[count - 1].push(Piece { bytes: &bytes[length_of(bytes, depth + more)..], rest: &[], token });
            });
            staying.settle(vocabulary.mask_words());
            let counted = (1..).zip(&mut by_count).filter(|entry| !entry.1.is_empty());
            let roots = counted.map(|(count, pieces)| (count, leaving.add(pieces))).collect();
            let slice = Arc::new(Slice { staying, leaving, roots });
            self.slices.insert(key, slice.clone());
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
