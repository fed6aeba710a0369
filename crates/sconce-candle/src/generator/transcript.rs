//! Turns tokens into text as they come. What might yet change is held back.

use sconce::{Token, Vocabulary};

pub(super) struct Transcript {
    /// Whether whitespace around the whole text is dropped.
    trims: bool,
    /// A marker that ends the text, and is no part of it.
    closer: String,
    has_begun: bool,
    /// Bytes that are not a whole character yet.
    bytes: Vec<u8>,
    held: String,
}

impl Transcript {
    pub fn new(trims: bool, closer: String) -> Self {
        Self { trims, closer, has_begun: false, bytes: Vec::new(), held: String::new() }
    }

    /// A special token stands as its name, unless it is an end token.
    pub fn push(&mut self, vocabulary: &Vocabulary, tokens: &[Token], is_last: bool) -> String {
        for &token in tokens.iter().filter(|token| !vocabulary.end_tokens().contains(token)) {
            self.bytes.extend(vocabulary.spelling(token));
        }
        // Only a grammar that takes any token at all can give bytes that are not UTF-8.
        let open = self.bytes.utf8_chunks().last().filter(|_| !is_last).map_or(0, |chunk| chunk.invalid().len());
        self.held += &String::from_utf8_lossy(self.bytes.drain(..self.bytes.len() - open).as_slice());
        let start = if self.trims && !self.has_begun { self.held.len() - self.held.trim_start().len() } else { 0 };
        let mut sure = if self.trims { self.held[start..].trim_end() } else { &self.held };
        let closing =
            (1..=self.closer.len()).rev().find(|&length| sure.as_bytes().ends_with(&self.closer.as_bytes()[..length]));
        sure = closing.map_or(sure, |length| sure[..sure.len() - length].trim_end());
        let (piece, end) = (sure.to_owned(), start + sure.len());
        self.held.drain(..end);
        self.has_begun |= !piece.is_empty();
        piece
    }
}
