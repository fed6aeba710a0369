//! Random documents that a person can read: mostly letters and digits, with short strings and lists.

use super::Checker;
use crate::{Token, allowed};

/// After so many random bytes, a document is closed in a short way.
const RANDOM_BYTES: usize = 2_000;

/// The longest such way.
const CLOSING_BYTES: usize = 16 << 20;

/// Some bytes, and their weight.
type Class = (fn(&u8) -> bool, u64);

/// A class is drawn among those that have an allowed byte, and then one of its bytes.
const CLASSES: [Class; 9] = [
    (u8::is_ascii_lowercase, 4_000),
    (u8::is_ascii_digit, 600),
    (|byte| *byte == b'"', 600),
    (|byte| b"',;.:@".contains(byte), 250),
    (|byte| b")]}".contains(byte), 20),
    (u8::is_ascii_uppercase, 100),
    (|byte| byte.is_ascii_graphic() && *byte != b'\\', 100),
    (|byte| b" \n".contains(byte), 200),
    (|_| true, 0),
];

/// The same between the strings of JSON, where values should end soon, and whitespace is noise.
const JSON_CLASSES: [Class; 6] = [
    (|byte| b"\"{[".contains(byte), 600),
    (u8::is_ascii_digit, 300),
    (|byte| b",:".contains(byte), 300),
    (|byte| b"]}".contains(byte), 150),
    (u8::is_ascii_graphic, 40),
    (|_| true, 0),
];

/// The weight of ending a text that may end.
const END: u64 = 400;

impl Checker {
    /// A random valid document. `random` gives uniform bits. `None` if even a short one is longer than 16 MiB.
    ///
    /// ```
    /// let checker = sconce::Checker::new(&sconce::Piece::regex("[a-f]{3}")?)?;
    /// let text = checker.sample(rand::random).unwrap();
    /// assert!(checker.check(text.as_bytes()).is_ok());
    /// # Ok::<(), sconce::Error>(())
    /// ```
    pub fn sample(&self, mut random: impl FnMut() -> u64) -> Option<String> {
        let (mut matcher, mut mask, mut text) = (self.constraint.matcher(), [0; 8], Vec::new());
        let (mut is_in_string, mut is_escaped) = (false, false);
        while text.len() < RANDOM_BYTES && !matcher.is_complete() {
            matcher.fill_mask(&mut mask);
            let bytes = Vec::from_iter(allowed(&mask).map(|token| token as u8));
            let is_between = self.constraint.is_json() && !is_in_string;
            let classes = if is_between { &JSON_CLASSES[..] } else { &CLASSES };
            let open = || classes.iter().filter(|class| bytes.iter().any(class.0));
            let total = open().map(|class| class.1).sum::<u64>() + if matcher.may_end() { END } else { 0 };
            let mut left = random() % total.max(1);
            let drawn = open().find(|class| left.checked_sub(class.1).map(|rest| left = rest).is_none());
            let Some(class) = drawn.or(open().next_back().filter(|_| total == 0)) else { break };
            let bytes = Vec::from_iter(bytes.iter().copied().filter(class.0));
            let byte = bytes[random() as usize % bytes.len()];
            matcher.accept(byte.into()).ok()?;
            text.push(byte);
            (is_in_string, is_escaped) = (is_in_string != (byte == b'"' && !is_escaped), byte == b'\\' && !is_escaped);
        }
        text.extend(matcher.completion(CLOSING_BYTES)?.into_iter().map(|token: Token| token as u8));
        Some(String::from_utf8_lossy(&text).into_owned())
    }
}
