//! Random documents that a person can read: each choice of the language comes up, and free text is short and plain.

use super::Checker;
use crate::{Token, allowed};

/// After so many random bytes, a document is closed in a short way.
const RANDOM_BYTES: usize = 2_000;

/// The longest such way.
const CLOSING_BYTES: usize = 16 << 20;

/// After so many bytes of free text or digits in a row, it heads for the end.
const RUN_BYTES: usize = 16;

/// From so many visible bytes on, text is free.
const FREE: usize = 40;

/// The weight of one alternative, and of ending a text that may end.
const ONE: u64 = 1_000;

/// The weight of each of the allowed bytes. None is zero.
fn weights(bytes: &[u8], last: Option<&u8>) -> Vec<u64> {
    let count = |test: fn(&u8) -> bool| bytes.iter().filter(|byte| test(byte)).count();
    let (digits, foreign) = (count(u8::is_ascii_digit) as u64, count(|byte| !byte.is_ascii()));
    let is_free = count(u8::is_ascii_graphic) >= FREE;
    let is_any_blank = b" \t\n\r".iter().all(|blank| bytes.contains(blank));
    let weight = |byte: &u8| match byte {
        b'\\' | ..=8 | 11..=31 | 127 | b'\t' => 1,
        b'a'..=b'z' if is_free => ONE / 4,
        b'"' if is_free => ONE,
        b' ' | b'\n' | b'\'' | b',' | b'.' | b'@' if is_free => ONE / 5,
        128.. if is_free || foreign > 8 => 1,
        _ if is_free => ONE / 50,
        b' ' | b'\n' if is_any_blank => 1,
        b'0'..=b'9' => ONE.min(2 * ONE / digits),
        b'e' | b'E' if last.is_some_and(u8::is_ascii_digit) => ONE / 30,
        _ => ONE,
    };
    bytes.iter().map(weight).collect()
}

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
        let (mut matcher, mut mask, mut text, mut run) = (self.constraint.matcher(), [0; 8], Vec::new(), 0);
        // A completion is kept while it is followed, since finding it takes as long as writing it.
        let mut closing: Option<std::vec::IntoIter<Token>> = None;
        while text.len() < RANDOM_BYTES && !matcher.is_complete() {
            matcher.fill_mask(&mut mask);
            let bytes = Vec::from_iter(allowed(&mask).map(|token| token as u8));
            let is_running = bytes.len() >= FREE || text.last().is_some_and(u8::is_ascii_digit);
            run = if is_running { run + 1 } else { 0 };
            let find = || matcher.completion(RANDOM_BYTES).unwrap_or_default().into_iter();
            closing = (run > RUN_BYTES).then(|| closing.unwrap_or_else(find));
            let weights = weights(&bytes, text.last());
            let mut left = random() % (weights.iter().sum::<u64>() + ONE * u64::from(matcher.may_end())).max(1);
            let drawn = weights.iter().position(|&weight| left.checked_sub(weight).map(|rest| left = rest).is_none());
            let next = closing.as_mut().map_or(drawn.map(|index| bytes[index].into()), Iterator::next);
            let Some(token) = next else { break };
            matcher.accept(token).ok()?;
            text.push(token as u8);
        }
        text.extend(matcher.completion(CLOSING_BYTES)?.into_iter().map(|token| token as u8));
        Some(String::from_utf8_lossy(&text).into_owned())
    }
}
