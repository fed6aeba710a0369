//! Sorted lists of strings. The entries that share a prefix are neighbours, so the list serves as its own trie.

use std::{ops::Range, sync::Arc};

/// A sorted list of distinct strings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Literals(Arc<[Arc<str>]>);

/// The entries of a list that start with some text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Prefix {
    /// The first such entry.
    pub start: u32,
    /// One past the last.
    pub end: u32,
}

impl Prefix {
    /// The entries' indices.
    #[inline]
    pub fn indices(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Literals {
    pub(crate) fn new(mut texts: Vec<Arc<str>>) -> Self {
        texts.sort_unstable();
        texts.dedup();
        Self(texts.into())
    }

    /// `texts` must be sorted and distinct.
    pub(crate) fn sorted(texts: impl Iterator<Item = Arc<str>>) -> Self {
        Self(texts.collect())
    }

    pub(crate) fn entries(&self) -> &[Arc<str>] {
        &self.0
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|text| &**text)
    }

    /// The entry at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> &str {
        &self.0[index]
    }

    /// Whether `text` is an entry.
    pub fn contains(&self, text: &str) -> bool {
        self.0.binary_search_by(|entry| (**entry).cmp(text)).is_ok()
    }

    /// Every entry.
    #[inline]
    pub fn all(&self) -> Prefix {
        Prefix { start: 0, end: self.0.len() as u32 }
    }

    /// Of the entries that share a prefix of `bytes` bytes, those that go on with `c`.
    #[inline]
    pub fn narrow(&self, mut prefix: Prefix, bytes: usize, c: char) -> Option<Prefix> {
        for (at, byte) in (bytes..).zip(c.encode_utf8(&mut [0; 4]).bytes()) {
            let entries = &self.0[prefix.indices()];
            let byte_of = |entry: &Arc<str>| entry.as_bytes().get(at).copied();
            if let [only] = entries {
                byte_of(only).filter(|&next| next == byte)?;
                continue;
            }
            let before = entries.partition_point(|entry| byte_of(entry) < Some(byte));
            let count = entries[before..].partition_point(|entry| byte_of(entry) == Some(byte));
            prefix.start += before as u32;
            prefix.end = prefix.start + count as u32;
        }
        (prefix.start < prefix.end).then_some(prefix)
    }

    /// The entry that is the prefix itself.
    #[inline]
    pub fn complete(&self, prefix: Prefix, bytes: usize) -> Option<usize> {
        prefix.indices().next().filter(|&first| self.0[first].len() == bytes)
    }

    /// Calls `visit` with each byte that can follow the prefix, perhaps more than once.
    #[inline]
    pub fn next_bytes(&self, prefix: Prefix, bytes: usize, mut visit: impl FnMut(u8)) {
        let mut entries = &self.0[prefix.indices()];
        while let [first, rest @ ..] = entries {
            let byte = first.as_bytes().get(bytes);
            byte.copied().map(&mut visit);
            let alike =
                if rest.len() > 64 { rest.partition_point(|entry| entry.as_bytes().get(bytes) == byte) } else { 0 };
            entries = &rest[alike..];
        }
    }

    /// Of the entries that share a prefix of `bytes` bytes, those that go on with a character in `range`.
    pub fn narrow_to(&self, prefix: Prefix, bytes: usize, range: super::CharRange) -> Option<Prefix> {
        let below = |code: u32| {
            let is_below = |entry: &Arc<str>| entry[bytes..].chars().next().is_none_or(|c| (c as u32) < code);
            prefix.start + self.0[prefix.indices()].partition_point(is_below) as u32
        };
        Some(Prefix { start: below(range.0), end: below(range.1 + 1) }).filter(|part| part.start < part.end)
    }
}

/// The plain spelling of `c` inside a JSON string.
#[inline]
pub fn spell(c: char) -> smallvec::SmallVec<[u8; 8]> {
    let short = |letter| smallvec::smallvec![b'\\', letter];
    match c {
        '"' | '\\' => short(c as u8),
        '\n' => short(b'n'),
        '\r' => short(b'r'),
        '\t' => short(b't'),
        '\u{8}' => short(b'b'),
        '\u{c}' => short(b'f'),
        '\0'..' ' => format!("\\u{:04x}", c as u32).as_bytes().into(),
        _ => c.encode_utf8(&mut [0; 4]).as_bytes().into(),
    }
}
