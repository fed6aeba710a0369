//! What a matcher needs of a language. Budgets, forced text, history and end tokens are written once, on top of this.

use crate::{ByteSet, Token, Vocabulary};

pub(crate) trait Recognizer: Clone {
    /// The state after some text. It points into logs that only grow, so going back to it is a copy.
    type Place: Copy;

    fn vocabulary(&self) -> &Vocabulary;

    /// Forgets all places that came after this one.
    fn restore(&mut self, place: &Self::Place);

    /// The place after some bytes. It stays good only until `from` is used again.
    fn feed(&mut self, from: &Self::Place, bytes: &[u8]) -> Option<Self::Place>;

    /// Like `feed`. An end token is taken only if the language itself names it.
    fn take(&mut self, from: &Self::Place, token: Token) -> Option<Self::Place>;

    /// A superset of the bytes that may come next.
    fn next_bytes(&mut self, place: &Self::Place) -> ByteSet;

    /// Up to two of the tokens that may come next for their own sake, and not for their bytes.
    fn named_tokens(&mut self, _place: &Self::Place) -> Vec<Token> {
        Vec::new()
    }

    fn may_end(&mut self, place: &Self::Place) -> bool;

    /// Whether what can still follow means nothing, as whitespace after JSON does.
    fn is_done(&self, _place: &Self::Place) -> bool {
        false
    }

    /// Writes the mask, without the end tokens. It is as wide as the vocabulary.
    fn fill(&mut self, place: &Self::Place, mask: &mut [u32]);

    /// Like `fill`, for the tokens after which a completion of at most `tokens` exists. True if that may be fewer.
    fn fill_within(&mut self, place: &Self::Place, mask: &mut [u32], tokens: usize) -> bool;

    /// False if any one token is sure to leave room for a completion, with `tokens` left before it.
    fn is_tight(&self, place: &Self::Place, tokens: usize) -> bool;

    /// Whether `completion` would find one.
    fn fits(&mut self, place: &Self::Place, tokens: usize) -> bool;

    /// A short way to close the document, unless it takes more than `tokens`.
    fn completion(&mut self, place: &Self::Place, tokens: usize) -> Option<Vec<Token>>;

    /// A copy that shares the logs.
    fn fork(&mut self, place: &Self::Place) -> Self;
}
