//! What the fuzz targets share.

use sconce::{Checker, Error, Piece};
use std::hash::{DefaultHasher, Hash, Hasher};

/// Random bits that depend only on the input, so that a finding repeats.
pub fn random(input: impl Hash) -> impl FnMut() -> u64 {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    move || {
        hasher.write_u8(0);
        hasher.finish()
    }
}

/// A grammar is refused with a message, or a random walk through its masks gives a text that it accepts.
pub fn try_grammar(text: &str, read: fn(&str) -> Result<Piece, Error>) {
    match read(text).and_then(|piece| Checker::new(&piece)) {
        Ok(checker) => {
            // A grammar that takes any token can give bytes that are not UTF-8.
            for sample in checker.sample(random(text)).iter().filter(|sample| !sample.contains('\u{FFFD}')) {
                assert_eq!(checker.check(sample.as_bytes()), Ok(()), "{sample:?}");
            }
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}
