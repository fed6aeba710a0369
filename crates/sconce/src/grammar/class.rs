//! A set of characters, with what it makes of the symbols that the vocabulary's shapes are written in.

use crate::{
    ByteSet,
    mask::alphabet::{self, Symbols},
};
use sconce_schema::string::CharRange;

#[derive(Debug)]
pub(crate) struct Class {
    pub ranges: Box<[CharRange]>,
    pub ascii: u128,
    /// The symbols of whose characters it has all, and those of which it has any.
    pub all: Symbols,
    pub any: Symbols,
    /// A short member that the vocabulary can write byte by byte. Without one, the class could be a dead end.
    pub sample: Option<char>,
}

impl Class {
    /// `singles` are the bytes that have a token of their own.
    pub fn new(ranges: Box<[CharRange]>, singles: &ByteSet) -> Self {
        let below = |end: u32| if end >= 128 { u128::MAX } else { (1 << end) - 1 };
        let ascii = ranges
            .iter()
            .take_while(|range| range.0 < 128)
            .fold(0, |set, range| set | below(range.1 + 1) & !below(range.0));
        let (all, any) = alphabet::symbols(ascii, &ranges);
        let is_writable = |c: &char| c.encode_utf8(&mut [0; 4]).bytes().all(|byte| singles.contains(byte));
        // Closing a document with a control character would be valid, but of no use to anyone.
        let plain = "a0A _".chars().chain('!'..='~').chain("\n\t".chars()).filter(|&c| ascii >> c as u32 & 1 == 1);
        // Only the first byte of a character can be missing where the others are not, so a stride of 64 misses none.
        let others = ranges.iter().flat_map(|&(first, last)| (first..=last.min(127)).chain((first..=last).step_by(64)));
        let sample = plain.chain(others.filter_map(char::from_u32)).find(is_writable);
        Self { ranges, ascii, all, any, sample }
    }

    /// Whether it has a character, and the longest run around that character of which the same holds.
    #[inline]
    pub fn run_at(&self, code: u32) -> (bool, CharRange) {
        let (before, rest) = self.ranges.split_at(self.ranges.partition_point(|own| own.1 < code));
        match rest.first() {
            Some(&own) if own.0 <= code => (true, own),
            next => (false, (before.last().map_or(0, |own| own.1 + 1), next.map_or(u32::MAX, |own| own.0 - 1))),
        }
    }

    /// Its first member within a range.
    #[inline]
    pub fn first_within(&self, range: CharRange) -> Option<u32> {
        alphabet::first_within(&self.ranges, range)
    }
}
