//! A trie over the *shapes* of tokens, in which all small letters are one symbol, and so are capitals, digits and most of
//! what is not ASCII. It is about a tenth of the byte trie, and most patterns need no more.
//!
//! The symbols here are those inside a JSON string. Grammars have an [alphabet](super::alphabet) of their own.

use crate::{
    Span, Token,
    automaton::{Decoded, Partial},
    vocabulary::trie::{Forest, NodeId},
};
use sconce_schema::string::CharRange;

/// Symbols below 128 are ASCII characters.
pub(crate) type Symbol = u8;
pub(super) const LOWER: Symbol = 128;
pub(super) const UPPER: Symbol = 129;
pub(super) const DIGIT: Symbol = 130;
/// Characters beyond ASCII, other than those that `.` and `\s` single out.
pub(super) const WIDE: Symbol = 131;
const WIDE_SPACE: Symbol = 132;
const WIDE_LINE_END: Symbol = 133;
/// The first bytes of a character that can only be [`WIDE`], and of one that may be another.
pub(super) const UNFINISHED_WIDE: Symbol = 138;
pub(crate) const UNFINISHED: Symbol = 139;
pub(super) const BACKSLASH: Symbol = 140;
pub(super) const SYMBOLS: usize = 141;

const LINE_ENDS: CharRange = (0x2028, 0x2029);
const SPACES: [CharRange; 7] = [
    (0xA0, 0xA0),
    (0x1680, 0x1680),
    (0x2000, 0x200A),
    (0x202F, 0x202F),
    (0x205F, 0x205F),
    (0x3000, 0x3000),
    (0xFEFF, 0xFEFF),
];

/// From this many tokens on, a whole mask is quicker to apply than a list.
const DENSE: usize = 384;

/// A place in the byte trie that has a certain shape, and the characters that its last step may stand for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    pub node: NodeId,
    pub chars: CharRange,
    /// The index of the member one character before it.
    pub parent: u32,
}

/// Some tokens: always as a list, and as a whole mask too if they are many.
#[derive(Debug, Default)]
pub(super) struct Group {
    pub tokens: Span,
    pub dense: Option<Box<[u32]>>,
}

#[derive(Debug, Default)]
pub(super) struct Shape {
    pub symbol: Symbol,
    pub children: Span,
    /// The symbols of the children, which stand in that order.
    next: Symbols,
    pub members: Span,
    pub own: Group,
    /// Its own tokens and those of all shapes below it, with the symbols that those have and the longest way down.
    pub all: Group,
    pub below: Symbols,
    pub depth: u32,
}

/// A set of symbols. Bit 0 is the space, since no control character is a symbol.
pub(crate) type Symbols = u128;

pub(crate) const fn bit(symbol: Symbol) -> Symbols {
    1 << (symbol - b' ')
}

#[derive(Debug)]
pub(super) struct Shapes {
    /// The root comes first.
    pub nodes: Vec<Shape>,
    pub members: Vec<Member>,
    /// What the groups' spans index.
    pub tokens: Vec<Token>,
    /// The characters of each symbol from [`LOWER`] to [`WIDE_LINE_END`].
    classes: [Vec<CharRange>; 6],
}

fn wide_symbol((first, last): CharRange) -> Symbol {
    let meets = |range: &CharRange| range.0 <= last && first <= range.1;
    if meets(&LINE_ENDS) {
        WIDE_LINE_END
    } else if SPACES.iter().any(meets) {
        WIDE_SPACE
    } else {
        WIDE
    }
}

/// Takes a place, with the symbol and the characters of the step to it.
pub(super) type Found<'a> = &'a mut dyn FnMut(Symbol, NodeId, CharRange);

/// Finds the places one character below a node.
type Successors = fn(&Forest, NodeId, Partial, Found);

pub(super) fn in_string(forest: &Forest, node: NodeId, partial: Partial, found: Found) {
    for (byte, node) in forest.children(node) {
        match partial.feed(byte) {
            Decoded::Char(c, _) => {
                let chars = (c as u32, c as u32);
                let symbol = match c {
                    'a'..='z' => LOWER,
                    'A'..='Z' => UPPER,
                    '0'..='9' => DIGIT,
                    _ if c.is_ascii() => byte,
                    _ => wide_symbol(chars),
                };
                found(symbol, node, chars);
            }
            Decoded::More(partial) if partial.is_utf8() => {
                let chars = partial.utf8_range();
                let symbol = if wide_symbol(chars) == WIDE { UNFINISHED_WIDE } else { UNFINISHED };
                if !forest.node(node).own().is_empty() {
                    found(symbol, node, chars);
                }
                in_string(forest, node, partial, found);
            }
            Decoded::More(_) => found(BACKSLASH, node, (0, 0)),
            Decoded::Quote | Decoded::Invalid => {}
        }
    }
}

impl Shapes {
    pub fn new(forest: &Forest, root: NodeId, words: usize, successors: Successors) -> Self {
        let mut singled = [&SPACES[..], &[LINE_ENDS, (0, 0x7F), (0x11_0000, 0)]].concat();
        singled.sort_unstable();
        let wide = singled.windows(2).map(|pair| (pair[0].1 + 1, pair[1].0 - 1)).collect();
        let classes =
            [vec![(0x61, 0x7A)], vec![(0x41, 0x5A)], vec![(0x30, 0x39)], wide, SPACES.into(), vec![LINE_ENDS]];
        let root = Member { node: root, chars: (0, 0), parent: 0 };
        let mut shapes = Self {
            nodes: vec![Shape { members: Span::new(0, 1), ..Shape::default() }],
            members: vec![root],
            tokens: Vec::new(),
            classes,
        };
        shapes.fill(0, forest, words, successors);
        shapes
    }

    /// Works out a shape from its symbol and its members.
    fn fill(&mut self, id: usize, forest: &Forest, words: usize, successors: Successors) {
        let (Shape { symbol, members, .. }, start, mut found) = (&self.nodes[id], self.tokens.len(), Vec::new());
        for (member, parent) in
            self.members[members.range()].iter().zip(members.start..).filter(|_| *symbol != BACKSLASH)
        {
            self.tokens.extend(&forest.tokens[forest.node(member.node).own().range()]);
            if *symbol < UNFINISHED_WIDE {
                let mut add = |symbol, node, chars| found.push((symbol, Member { node, chars, parent }));
                successors(forest, member.node, Partial::default(), &mut add);
            }
        }
        let group = |all: &[Token]| {
            let dense = (all.len() - start >= DENSE).then(|| super::dense(words, &all[start..]).into());
            Group { tokens: Span::new(start, all.len()), dense }
        };
        let (own, first) = (group(&self.tokens), self.nodes.len());
        found.sort_by_key(|entry| entry.0);
        for alike in found.chunk_by(|a, b| a.0 == b.0) {
            self.members.extend(alike.iter().map(|entry| entry.1));
            let members = Span::new(self.members.len() - alike.len(), self.members.len());
            self.nodes.push(Shape { symbol: alike[0].0, members, ..Shape::default() });
        }
        let (children, mut below, mut depth) = (Span::new(first, self.nodes.len()), 0, 0);
        for child in children.range() {
            self.fill(child, forest, words, successors);
            let child = &self.nodes[child];
            (below, depth) = (below | child.below | bit(child.symbol), depth.max(child.depth + 1));
        }
        let Shape { symbol, members, .. } = self.nodes[id];
        let next = self.nodes[children.range()].iter().fold(0, |next, child| next | bit(child.symbol));
        self.nodes[id] = Shape { symbol, children, next, members, own, all: group(&self.tokens), below, depth };
    }

    /// The children of a shape that have one of these symbols.
    #[inline]
    pub fn children_among(&self, shape: &Shape, symbols: Symbols) -> impl Iterator<Item = &Shape> {
        let (children, next, mut left) = (&self.nodes[shape.children.range()], shape.next, shape.next & symbols);
        std::iter::from_fn(move || {
            let before = left.checked_sub(1)? & !left;
            left &= left - 1;
            children.get((next & before).count_ones() as usize)
        })
    }

    /// The characters of a symbol that stands for several.
    pub fn class(&self, symbol: Symbol) -> &[CharRange] {
        &self.classes[usize::from(symbol - LOWER)]
    }
}
