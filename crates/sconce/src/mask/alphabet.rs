//! The symbols in which the shapes of tokens are written for grammars. Unlike those for a JSON string, they know no
//! escapes, and cover every character.

use super::shapes::{DIGIT, Found, LOWER, UPPER};
pub(crate) use super::shapes::{Symbol, Symbols, UNFINISHED, bit};
use crate::{
    ByteSet,
    automaton::{Decoded, Partial},
    vocabulary::trie::{Forest, NodeId},
};
use regex_syntax::hir::{Class, HirKind};
use sconce_schema::string::CharRange;
use std::sync::LazyLock;

/// The symbols beyond ASCII, each without the characters of those before it. `\w`, `\d`, `\s`, `\p{L}` and the usual
/// ranges for Chinese keep them whole.
const WIDE: [&str; 7] = [r"\s", r"\x{4E00}-\x{9FA5}", r"\pL", r"\pM", r"\d", r"\w", r"\p{Any}"];
const FIRST_WIDE: Symbol = 131;

/// Few tokens have one of these: the control characters other than tab and line breaks.
pub(super) const RARE: Symbols = ascii_signs(0xFFFF_D9FF | 1 << 0x7F);

/// Letters and digits are no symbols of their own, which frees their numbers for the control characters.
const CONTROLS: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz012345";

const ASCII_CLASSES: [(Symbol, u128); 3] =
    [(LOWER, 0x3FF_FFFF << b'a'), (UPPER, 0x3FF_FFFF << b'A'), (DIGIT, 0x3FF << b'0')];

static WIDE_RANGES: LazyLock<[Vec<CharRange>; WIDE.len()]> = LazyLock::new(|| {
    std::array::from_fn(|index| {
        let pattern = format!("[[{}]--[[:ascii:]{}]]", WIDE[index], WIDE[..index].concat());
        let hir = regex_syntax::parse(&pattern).map(|hir| hir.into_kind());
        let Ok(HirKind::Class(Class::Unicode(class))) = hir else { unreachable!("`{pattern}` is a class") };
        let halves = |(first, last): CharRange| [(first, last.min(0xD7FF)), (first.max(0xE000), last)];
        class
            .iter()
            .flat_map(|range| halves((range.start().into(), range.end().into())))
            .filter(|range| range.0 <= range.1)
            .collect()
    })
});

/// The first character of sorted `ranges` that is within `range`.
#[inline]
pub(crate) fn first_within(ranges: &[CharRange], (first, last): CharRange) -> Option<u32> {
    ranges.get(ranges.partition_point(|own| own.1 < first)).map(|own| own.0.max(first)).filter(|&found| found <= last)
}

/// The characters that two lists of sorted ranges share.
pub(crate) fn shared<'a>(a: &'a [CharRange], b: &'a [CharRange]) -> impl Iterator<Item = CharRange> + 'a {
    b.iter().flat_map(|&(first, last)| {
        let near = a[a.partition_point(|own| own.1 < first)..].iter().take_while(move |own| own.0 <= last);
        near.map(move |own| (own.0.max(first), own.1.min(last)))
    })
}

/// The same characters, as sorted ranges that do not touch.
pub(crate) fn merged(mut ranges: Vec<CharRange>) -> Vec<CharRange> {
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| (next.0 <= kept.1 + 1).then(|| kept.1 = kept.1.max(next.1)).is_some());
    ranges
}

/// The character of a symbol below 128.
#[inline]
pub(crate) fn byte_of(symbol: Symbol) -> u8 {
    match symbol {
        b'a'..=b'z' => symbol - b'a',
        b'0'..=b'9' => symbol - b'0' + 26,
        _ => symbol,
    }
}

/// The characters of a symbol for letters or digits.
pub(super) fn ascii_members(symbol: Symbol) -> Option<ByteSet> {
    ASCII_CLASSES
        .iter()
        .find(|class| class.0 == symbol)
        .map(|class| ByteSet([class.1 as u64, (class.1 >> 64) as u64, 0, 0]))
}

fn symbol_of(c: char) -> Symbol {
    match c {
        'a'..='z' => LOWER,
        'A'..='Z' => UPPER,
        '0'..='9' => DIGIT,
        '\0'..' ' => CONTROLS[c as usize],
        ' '..='\x7F' => c as u8,
        _ => {
            let lacks = |ranges: &&Vec<_>| first_within(ranges, (c.into(), c.into())).is_none();
            FIRST_WIDE + WIDE_RANGES.iter().take_while(lacks).count() as Symbol
        }
    }
}

/// The symbols of the ASCII characters that are neither letters nor digits.
const fn ascii_signs(ascii: u128) -> Symbols {
    let signs = (ascii & !(ASCII_CLASSES[0].1 | ASCII_CLASSES[1].1 | ASCII_CLASSES[2].1)) >> 32;
    signs | (ascii & 0x3FF_FFFF) << (b'a' - 32) | (ascii >> 26 & 0x3F) << (b'0' - 32)
}

/// Whether any first bytes of a character can be finished to one of these. A last byte chooses among 64 neighbours.
fn finishes_all(ranges: &[CharRange]) -> bool {
    let ends = [0].into_iter().chain(ranges.iter().map(|range| range.1 + 1));
    let mut gaps = ends.zip(ranges.iter().map(|range| range.0).chain([0x11_0000]));
    gaps.all(|(first, end)| match first.max(128).next_multiple_of(64) {
        0xD800..0xE000 => end < 0xE000 + 64,
        block => end < block + 64,
    })
}

/// The symbols of whose characters a class has all, and those of which it has any. `ascii` is its part below 128.
pub(crate) fn symbols(ascii: u128, ranges: &[CharRange]) -> (Symbols, Symbols) {
    let (mut all, mut any) = (ascii_signs(ascii), ascii_signs(ascii));
    let mut note = |symbol, has_all: bool, has_any: bool| {
        all |= if has_all { bit(symbol) } else { 0 };
        any |= if has_any { bit(symbol) } else { 0 };
    };
    ASCII_CLASSES.iter().for_each(|&(symbol, members)| note(symbol, members & !ascii == 0, members & ascii != 0));
    if ranges.last().is_some_and(|range| range.1 >= 128) {
        let covers = |range: &CharRange| {
            ranges
                .get(ranges.partition_point(|own| own.1 < range.0))
                .is_some_and(|own| own.0 <= range.0 && range.1 <= own.1)
        };
        let has_every = [(128, 0xD7FF), (0xE000, char::MAX.into())].iter().all(covers);
        note(UNFINISHED, finishes_all(ranges), true);
        for (symbol, members) in (FIRST_WIDE..).zip(&*WIDE_RANGES) {
            note(
                symbol,
                has_every || members.iter().all(covers),
                has_every || ranges.iter().any(|&range| first_within(members, range).is_some()),
            );
        }
    }
    (all, any)
}

/// Finds the places one character below `node`.
pub(super) fn successors(forest: &Forest, node: NodeId, partial: Partial, found: Found) {
    for (byte, node) in forest.children(node) {
        match if byte < 128 && partial.is_none() { Ok(char::from(byte)) } else { Err(partial.feed(byte)) } {
            Ok(c) | Err(Decoded::Char(c, _)) => found(symbol_of(c), node, (c.into(), c.into())),
            Err(Decoded::More(partial)) => {
                if !forest.node(node).own().is_empty() {
                    found(UNFINISHED, node, partial.utf8_range());
                }
                successors(forest, node, partial, found);
            }
            Err(_) => {}
        }
    }
}
