//! Sorts a vocabulary by what its tokens mean in JSON.
//!
//! Outside strings, tokens form a small trie of punctuation, digits and letters, with whitespace squeezed out. Each
//! quote in it leads to a [`Part`]: the tokens that stay inside that string, and those that close it and go on.

use super::{
    interior::{Interior, Interiors, Position},
    shapes::{self, Shapes},
    slice::GrammarTables,
};
use crate::{
    ByteSet, Span, Token,
    automaton::{Decoded, Escapes, MAX_GAP, Partial, Spelling, WHITESPACE},
    vocabulary::trie::{Forest, NodeId, Piece},
};
use std::sync::OnceLock;

/// The edges for a run of whitespace, and for one that is too long for a bounded gap.
pub(super) const SPACE: u8 = b' ';
pub(super) const LONG_SPACE: u8 = b'\n';

/// A place outside any string.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outside {
    /// The tokens that end here.
    pub own: Span,
    pub edges: Span,
    /// If the tokens that go on with a digit have only digits: the most that one has, and those tokens.
    pub digits: Option<(u8, Span)>,
    /// Whether there is no other edge.
    pub has_only_digits: bool,
}

/// The tokens that are inside one string at some point.
#[derive(Clone, Debug, Default)]
pub(super) struct Part {
    pub id: u32,
    /// Trie of the tokens that end inside the string.
    pub stays: NodeId,
    /// Those of them that end inside a character.
    pub unfinished: Span,
    /// Trie of the tokens that close the string, by what they hold before the quote. See `Tables::tails`.
    pub closes: NodeId,
    /// What follows the quote, whatever came before it.
    pub any_tail: u32,
    /// Like `closes`, for the tokens that go on to a second whole string, which might repeat the first. They are left out
    /// of `any_tail`.
    pub pairs: NodeId,
    /// The most characters that a token puts into the string.
    pub reach: u32,
    pub has_escapes: bool,
}

pub(crate) struct Tables {
    pub forest: Forest,
    /// Trie of all ordinary tokens.
    pub root: NodeId,
    pub longest_token: usize,
    /// The most arrays, objects and strings that one token opens.
    pub most_opened: usize,
    /// At least as many commas as one token can have outside strings.
    pub most_commas: usize,
    pub escapes: Escapes,
    pub(super) words: usize,
    pub(super) outside: Vec<Outside>,
    /// Each with the place that it leads to, or the part if it is a quote.
    pub(super) edges: Vec<(u8, u32)>,
    /// The first is that of the tokens that start inside a string.
    pub(super) parts: Vec<Part>,
    /// For each node of a `closes` trie, counted from `first_small`, the place after the quote.
    tails: Vec<u32>,
    first_small: usize,
    /// Where a walk starts between values, and where it starts inside a number or a word, which whitespace would end.
    pub(super) between: u32,
    pub(super) within: u32,
    /// The most characters that a token puts into a string after it has closed another.
    pub(super) later_reach: u32,
    /// Tokens that start with whitespace, longest run first, and for each length how many runs are longer.
    pub(super) spaced: (u32, [u32; MAX_GAP as usize + 1]),
    pub(super) shapes: Shapes,
    pub(super) for_grammars: OnceLock<GrammarTables>,
    /// The first part's tokens for a string that takes anything.
    pub(super) free: Interior,
    pub(super) interiors: Interiors,
}

fn leading_space(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| WHITESPACE.contains(byte)).count()
}

/// Two commas with no value between them lie in a string.
fn commas(bytes: &[u8]) -> usize {
    let between = bytes.split(|&byte| byte == b',').skip(1).filter(|part| leading_space(part) < part.len());
    between.count() + usize::from(bytes.contains(&b','))
}

/// The bytes that JSON can have after `byte`, outside strings.
fn followers(byte: u8) -> ByteSet {
    ByteSet::of(match byte {
        b'{' => b" \n\"}",
        b'[' => b" \n\"[{ntf-0123456789]",
        b',' | b':' => b" \n\"[{ntf-0123456789",
        b'"' => b" \n,:]}",
        b']' | b'}' => b" \n,]}",
        b'0'..=b'9' => b" \n0123456789.eE,]}",
        b'.' | b'+' | b'-' => b"0123456789",
        b'e' | b'E' => b" \n0123456789+-,]}",
        b'l' => b" \nls,]}",
        b'n' | b'r' => b"u",
        b'u' => b"le",
        b't' => b"r",
        b'f' => b"a",
        b'a' => b"l",
        b's' => b"e",
        _ => b" \n\"[]{},:0123456789.eE+-nultrfas",
    })
}

/// How a token fares from the start of a string's contents.
enum Course {
    Stays { is_whole: bool },
    Closes { quote: usize },
}

impl Tables {
    pub fn new(tokens: &[Vec<u8>], escapes: Escapes) -> Self {
        let ordinary = tokens.iter().zip(0..).filter(|entry| !entry.0.is_empty());
        let mut all: Vec<_> = ordinary.map(|(bytes, token)| Piece { bytes, rest: &[], token }).collect();
        let mut forest = Forest::default();
        let (root, words) = (forest.add(&mut all), tokens.len().div_ceil(32));
        let mut spaced: Vec<_> =
            all.iter().map(|piece| (leading_space(piece.bytes), piece.token)).filter(|entry| entry.0 > 0).collect();
        spaced.sort_by_key(|entry| std::cmp::Reverse(entry.0));
        let longer = std::array::from_fn(|length| spaced.partition_point(|entry| entry.0 > length) as u32);
        let mut tables = Self {
            spaced: (forest.list(spaced.iter().map(|entry| entry.1)).start, longer),
            shapes: Shapes::new(&forest, root, words, shapes::in_string),
            for_grammars: OnceLock::new(),
            first_small: forest.len(),
            longest_token: all.iter().map(|piece| piece.bytes.len()).max().unwrap_or(0),
            most_opened: 0,
            most_commas: all.iter().map(|piece| commas(piece.bytes)).max().unwrap_or(0),
            escapes,
            forest,
            root,
            words,
            outside: Vec::new(),
            edges: Vec::new(),
            parts: Vec::new(),
            tails: Vec::new(),
            between: 0,
            within: 0,
            later_reach: 0,
            free: Interior::default(),
            interiors: Interiors::new(),
        };
        tables.part(&all, 0);
        tables.later_reach = tables.parts[1..].iter().map(|part| part.reach).max().unwrap_or(0);
        tables.between = tables.place(&all, SPACE, 0);
        tables.within = tables.place(&all, 0, 0);
        let anything = Position { language: &Default::default(), state: 0, length: 0, is_plain: false };
        tables.free = tables.explore(&tables.parts[0], anything, true);
        tables
    }

    /// The place of `pieces`, whose bytes come after `previous` and after `opened` brackets and quotes.
    fn place(&mut self, pieces: &[Piece], previous: u8, opened: usize) -> u32 {
        let (allowed, ignores_space) = (followers(previous), b" \"[]{},:".contains(&previous));
        let own = self.forest.list(pieces.iter().filter(|piece| piece.bytes.is_empty()).map(|piece| piece.token));
        let mut onward = Vec::new();
        for &piece in pieces.iter().filter(|piece| !piece.bytes.is_empty()) {
            let (byte, taken) = match leading_space(piece.bytes) {
                run if run > MAX_GAP.into() => (LONG_SPACE, run),
                run if run == 0 || (ignores_space && run < piece.bytes.len()) => (piece.bytes[run], run + 1),
                run => (SPACE, run),
            };
            onward.extend(allowed.contains(byte).then_some((byte, Piece { bytes: &piece.bytes[taken..], ..piece })));
        }
        onward.sort_by_key(|entry| entry.0);
        let (mut edges, mut digits) = (Vec::new(), None::<Span>);
        for group in onward.chunk_by(|a, b| a.0 == b.0) {
            let (byte, pieces, listed) =
                (group[0].0, Vec::from_iter(group.iter().map(|entry| entry.1)), self.forest.tokens.len());
            let opened = opened + usize::from(b"[{\"".contains(&byte));
            let target = if byte == b'"' { self.part(&pieces, opened) } else { self.place(&pieces, byte, opened) };
            if self.forest.tokens.len() > listed {
                self.most_opened = self.most_opened.max(opened);
                edges.push((byte, target));
                if byte.is_ascii_digit() {
                    digits =
                        Some(Span::new(digits.map_or(listed, |span| span.start as usize), self.forest.tokens.len()));
                }
            }
        }
        let depth = |&(_, target): &(u8, u32)| {
            let next = Some(self.outside[target as usize]).filter(|next| next.has_only_digits)?;
            if next.edges.is_empty() { Some(1) } else { next.digits?.0.checked_add(1) }
        };
        let depths = edges.iter().filter(|edge| edge.0.is_ascii_digit()).map(depth).collect::<Option<Vec<_>>>();
        let digits = depths.and_then(|depths| depths.into_iter().max()).zip(digits);
        let has_only_digits = edges.iter().all(|edge| edge.0.is_ascii_digit());
        self.edges.extend(&edges);
        let edges = Span::new(self.edges.len() - edges.len(), self.edges.len());
        self.outside.push(Outside { own, edges, digits, has_only_digits });
        self.outside.len() as u32 - 1
    }

    fn part(&mut self, pieces: &[Piece], opened: usize) -> u32 {
        let mut part = Part { id: self.parts.len() as u32, ..Part::default() };
        self.parts.push(Part::default());
        let (mut stays, mut unfinished, mut closes) = (Vec::new(), Vec::new(), Vec::new());
        for &piece in pieces {
            match part.follow(piece.bytes) {
                Some(Course::Stays { is_whole }) => {
                    stays.push(piece);
                    unfinished.extend((!is_whole).then_some(piece.token));
                }
                Some(Course::Closes { quote }) => {
                    let (bytes, rest) = (&piece.bytes[..quote], &piece.bytes[quote + 1..]);
                    let goes_on = rest.get(leading_space(rest)).is_none_or(|&byte| followers(b'"').contains(byte));
                    closes.extend(goes_on.then_some(Piece { bytes, rest, ..piece }));
                }
                None => {}
            }
        }
        let is_pair = |piece: &Piece| {
            piece.rest.iter().skip_while(|&&byte| byte != b',').filter(|&&byte| byte == b'"').count() > 1
        };
        let (mut pairs, single): (Vec<_>, Vec<_>) = closes.iter().copied().partition(is_pair);
        part.stays = if part.id == 0 { self.root } else { self.forest.add(&mut stays) };
        part.unfinished = self.forest.list(unfinished);
        part.any_tail = self.tail(&single, opened);
        (part.closes, part.pairs) = (self.closers(&mut closes, opened), self.closers(&mut pairs, opened));
        let id = part.id;
        self.parts[id as usize] = part;
        id
    }

    fn tail(&mut self, pieces: &[Piece], opened: usize) -> u32 {
        self.place(&Vec::from_iter(pieces.iter().map(|&piece| Piece { bytes: piece.rest, ..piece })), b'"', opened)
    }

    fn closers(&mut self, pieces: &mut [Piece], opened: usize) -> NodeId {
        let root = self.forest.add(pieces);
        let (first, end) = (self.forest.node(root).tokens.start as usize, self.forest.len());
        self.tails.resize(end - self.first_small, 0);
        for node in root as usize..end {
            let own = self.forest.node(node as NodeId).own().range();
            if !own.is_empty() {
                self.tails[node - self.first_small] = self.tail(&pieces[own.start - first..own.end - first], opened);
            }
        }
        root
    }

    /// The place after the quote, for the tokens that end at `node` of a `closes` trie.
    #[inline]
    pub(super) fn tail_of(&self, node: NodeId) -> u32 {
        self.tails[node as usize - self.first_small]
    }

    #[inline]
    pub(super) fn tokens(&self, span: Span) -> &[Token] {
        &self.forest.tokens[span.range()]
    }

    /// The most characters that one token puts into a string.
    #[inline]
    pub fn reach(&self) -> u32 {
        self.longest_token as u32
    }
}

impl Part {
    /// `None` if the bytes cannot be in a string. Notes their length and their escapes.
    fn follow(&mut self, bytes: &[u8]) -> Option<Course> {
        let (mut partial, mut chars) = (Partial::default(), 0);
        let mut course = None;
        for (at, &byte) in bytes.iter().enumerate() {
            chars += u32::from(partial.is_none() && byte != b'"');
            self.has_escapes |= !partial.is_none() && !partial.is_utf8() && byte == b'u';
            partial = match partial.feed(byte) {
                Decoded::Char(_, spelling) => {
                    self.has_escapes |= spelling == Spelling::Escaped;
                    Partial::default()
                }
                Decoded::More(partial) => partial,
                Decoded::Quote => {
                    course = Some(Course::Closes { quote: at });
                    break;
                }
                Decoded::Invalid => return None,
            };
        }
        self.reach = self.reach.max(chars);
        course.or(Some(Course::Stays { is_whole: partial.is_none() }))
    }
}
