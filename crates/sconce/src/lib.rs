//! Grammar-constrained decoding: a JSON Schema, a regex or a grammar becomes a mask over a model's tokens at every step.
//!
//! A [`Vocabulary`] is prepared once for a model, a [`Constraint`] once for a schema, and a [`Matcher`] follows one
//! sequence.
//!
//! ```
//! use sconce::{Constraint, Vocabulary};
//!
//! // One token for each byte, and an end token. For a real model, use `Vocabulary::from_file("tokenizer.json")`.
//! let vocabulary = Vocabulary::from_tokens((0..=255u8).map(|byte| vec![byte]), &[256])?;
//! let constraint = Constraint::json_schema(&vocabulary, r#"{"enum": ["yes", "no"]}"#)?;
//! let mut matcher = constraint.matcher();
//! let mut mask = vec![0; vocabulary.mask_words()];
//! for token in br#""no""#.map(u32::from) {
//!     matcher.fill_mask(&mut mask);
//!     assert!(sconce::allows(&mask, token));
//!     matcher.accept(token)?;
//! }
//! assert!(matcher.must_end());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod automaton;
mod checker;
mod constraint;
mod error;
mod grammar;
mod mask;
mod matcher;
mod vocabulary;

pub use checker::{Checker, Mismatch};
pub use constraint::{Constraint, Language, Options};
pub use error::{Error, Refusal};
pub use grammar::{GrammarError, GrammarErrorKind, Piece};
pub use mask::{allowed, allows, mask_half_logits, mask_logits};
pub use matcher::{Matcher, fill_masks};
pub use sconce_schema::{Error as SchemaError, ErrorKind as SchemaErrorKind, Limits, Note};
pub use vocabulary::{Vocabulary, VocabularyOptions};

/// A token's id.
pub type Token = u32;

/// A range of indices into a flat table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// A set of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct ByteSet([u64; 4]);

impl ByteSet {
    const ALL: Self = Self([u64::MAX; 4]);

    const fn of(bytes: &[u8]) -> Self {
        let (mut set, mut index) = (Self([0; 4]), 0);
        while index < bytes.len() {
            set.insert(bytes[index]);
            index += 1;
        }
        set
    }

    #[inline]
    const fn insert(&mut self, byte: u8) {
        self.0[byte as usize / 64] |= 1 << (byte % 64);
    }

    #[inline]
    fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own |= other);
    }

    #[inline]
    fn contains(&self, byte: u8) -> bool {
        self.0[byte as usize / 64] >> (byte % 64) & 1 == 1
    }

    #[inline]
    fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }
}

impl Iterator for ByteSet {
    type Item = u8;

    #[inline]
    fn next(&mut self) -> Option<u8> {
        let word = self.0.iter().position(|&word| word != 0)?;
        let bit = self.0[word].trailing_zeros();
        self.0[word] &= self.0[word] - 1;
        Some(word as u8 * 64 + bit as u8)
    }
}
