//! Decodes the inside of a JSON string byte by byte: UTF-8, escapes and surrogate pairs.

use crate::ByteSet;
use sconce_schema::string::{CharRange, spell};
use smallvec::SmallVec;

pub(crate) type Ranges = SmallVec<[CharRange; 4]>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Stage {
    #[default]
    Whole,
    Utf8,
    Backslash,
    Hex,
    /// After a high surrogate, after the backslash that follows it, and in the low surrogate.
    High,
    HighBackslash,
    Low,
}

/// The bytes of a character that is not complete. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Partial {
    stage: Stage,
    /// Bytes or digits to come, and for UTF-8 how many there are in all.
    left: u8,
    length: u8,
    bits: u32,
}

/// How a character was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// As itself, or by the two-letter escape that it needs.
    Plain,
    /// As `\u` or `\/`.
    Escaped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decoded {
    Char(char, Spelling),
    More(Partial),
    Quote,
    Invalid,
}

fn overlap(a: CharRange, b: CharRange) -> Option<CharRange> {
    Some((a.0.max(b.0), a.1.min(b.1))).filter(|range| range.0 <= range.1)
}

fn paired(high: u32, low: u32) -> u32 {
    0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00)
}

impl Partial {
    #[inline]
    pub fn is_none(self) -> bool {
        self.stage == Stage::Whole
    }

    #[inline]
    pub fn is_utf8(self) -> bool {
        self.stage == Stage::Utf8
    }

    /// For UTF-8, how many bytes are written.
    pub fn written(self) -> usize {
        (self.length - self.left).into()
    }

    #[inline]
    pub fn feed(self, byte: u8) -> Decoded {
        match (self.stage, byte) {
            (Stage::Whole, b'"') => Decoded::Quote,
            (Stage::Whole, b'\\') => Decoded::More(Self { stage: Stage::Backslash, ..self }),
            (Stage::Whole, 0x20..0x80) => Decoded::Char(byte.into(), Spelling::Plain),
            (Stage::Whole | Stage::Utf8, _) => self.feed_utf8(byte),
            _ => self.feed_escape(byte),
        }
    }

    fn feed_utf8(self, byte: u8) -> Decoded {
        let next = match (self.stage, byte) {
            (Stage::Whole, 0xC2..=0xF4) => {
                let length = byte.leading_ones() as u8;
                Self { stage: Stage::Utf8, left: length - 1, length, bits: u32::from(byte & 0x7F >> length) }
            }
            (Stage::Utf8, 0x80..0xC0) => {
                Self { left: self.left - 1, bits: self.bits << 6 | u32::from(byte & 0x3F), ..self }
            }
            _ => return Decoded::Invalid,
        };
        match next.utf8_range() {
            (first, last) if first > last => Decoded::Invalid,
            _ if next.left > 0 => Decoded::More(next),
            (only, _) => char::from_u32(only).map_or(Decoded::Invalid, |c| Decoded::Char(c, Spelling::Plain)),
        }
    }

    /// The characters that the first bytes of UTF-8 can still become.
    #[inline]
    pub fn utf8_range(self) -> CharRange {
        let (shift, least) = (6 * self.left, [0x80, 0x800, 0x10000][self.length as usize - 2]);
        let last = match self.bits << shift | ((1 << shift) - 1) {
            0xD800..0xE000 => 0xD7FF,
            last => last.min(char::MAX.into()),
        };
        ((self.bits << shift).max(least), last)
    }

    fn feed_escape(self, byte: u8) -> Decoded {
        let at = |stage, left| Self { stage, left, ..self };
        let next = match (self.stage, byte) {
            (Stage::Backslash, b'u') => at(Stage::Hex, 4),
            (Stage::Backslash, b'/') => return Decoded::Char('/', Spelling::Escaped),
            (Stage::Backslash, _) => {
                let short = b"\"\\bfnrt".iter().position(|&letter| letter == byte);
                return short.map_or(Decoded::Invalid, |index| {
                    Decoded::Char(b"\"\\\x08\x0C\n\r\t"[index].into(), Spelling::Plain)
                });
            }
            (Stage::High, b'\\') => at(Stage::HighBackslash, 4),
            (Stage::HighBackslash, b'u') => at(Stage::Low, 4),
            (Stage::Hex | Stage::Low, _) => match char::from(byte).to_digit(16) {
                Some(digit) if self.stage == Stage::Hex && self.left == 1 && (0xD80..0xDC0).contains(&self.bits) => {
                    Self { bits: self.bits << 4 | digit, ..at(Stage::High, 4) }
                }
                Some(digit) => Self { left: self.left - 1, bits: self.bits << 4 | digit, ..self },
                None => return Decoded::Invalid,
            },
            _ => return Decoded::Invalid,
        };
        match next.ranges().first() {
            None => Decoded::Invalid,
            Some(_) if next.left > 0 => Decoded::More(next),
            Some(only) => char::from_u32(only.0).map_or(Decoded::Invalid, |c| Decoded::Char(c, Spelling::Escaped)),
        }
    }

    /// The characters that this can still become.
    pub fn ranges(self) -> Ranges {
        let shift = 4 * self.left;
        let (first, last) = (self.bits << shift, self.bits << shift | ((1 << shift) - 1));
        let real = |range: CharRange| {
            [overlap(range, (0, 0xD7FF)), overlap(range, (0xE000, char::MAX as u32))].into_iter().flatten()
        };
        match self.stage {
            Stage::Whole | Stage::Backslash => real((0, u32::MAX)).collect(),
            Stage::Utf8 => smallvec::smallvec![self.utf8_range()],
            Stage::Hex => {
                let pairs = overlap((first, last), (0xD800, 0xDBFF))
                    .map(|high| (paired(high.0, 0xDC00), paired(high.1, 0xDFFF)));
                real((first, last)).chain(pairs).collect()
            }
            Stage::High | Stage::HighBackslash | Stage::Low => {
                let low = overlap((first & 0xFFFF, last & 0xFFFF), (0xDC00, 0xDFFF));
                low.map(|low| (paired(first >> 16, low.0), paired(first >> 16, low.1))).into_iter().collect()
            }
        }
    }
}

/// Which characters need `\u`: most controls, and those whose bytes a vocabulary cannot write one by one.
#[derive(Clone, Debug)]
pub(crate) struct Escapes {
    needed: Vec<CharRange>,
}

impl Escapes {
    /// `singles` are the bytes that have a token of their own.
    pub fn new(singles: &ByteSet) -> Self {
        let mut needed = vec![(0, 7), (0xB, 0xB), (0xE, 0x1F)];
        let can_continue = (0x80..0xC0).all(|byte| singles.contains(byte));
        for byte in (0x20..=0xFF).filter(|&byte| !singles.contains(byte) || (byte >= 0x80 && !can_continue)) {
            match Partial::default().feed(byte) {
                Decoded::Char(c, _) => needed.push((c as u32, c as u32)),
                Decoded::More(partial) if partial.is_utf8() => needed.extend(partial.ranges()),
                _ => {}
            }
        }
        Self { needed }
    }

    /// Whether printable text can take more bytes than its UTF-8.
    pub fn affects_common_text(&self) -> bool {
        self.needed.iter().any(|range| (0x20..0x10000).contains(&range.0) && range.0 != 0x7F)
    }

    fn is_needed(&self, c: char) -> bool {
        self.needed.iter().any(|range| (range.0..=range.1).contains(&(c as u32)))
    }

    /// Whether `c` may be spelled so. If `plain`, an escape is allowed only where it is needed.
    #[inline]
    pub fn permits(&self, c: char, spelling: Spelling, plain: bool) -> bool {
        spelling == Spelling::Plain || !plain || self.is_needed(c)
    }

    /// The characters that `partial` may still become.
    pub fn ranges(&self, partial: Partial, plain: bool) -> Ranges {
        let all = partial.ranges();
        if !plain || partial.is_utf8() {
            return all;
        }
        let short = [(8, 0xA), (0xC, 0xD), (0x22, 0x22), (0x5C, 0x5C)];
        let allowed = self.needed.iter().chain(if partial.stage == Stage::Backslash { &short[..] } else { &[] });
        allowed.flat_map(|&allowed| all.iter().filter_map(move |&range| overlap(range, allowed))).collect()
    }

    /// Appends bytes that complete `partial` to `c`, which must be among its [`ranges`](Self::ranges).
    pub fn finish(&self, partial: Partial, c: char, out: &mut Vec<u8>) {
        let is_hex = match partial.stage {
            Stage::Whole => self.is_needed(c),
            Stage::Utf8 => false,
            Stage::Backslash => spell(c)[0] != b'\\',
            _ => true,
        };
        let whole = if is_hex {
            c.encode_utf16(&mut [0; 2]).iter().flat_map(|unit| format!("\\u{unit:04x}").into_bytes()).collect()
        } else {
            spell(c)
        };
        let written = match partial.stage {
            Stage::Whole => 0,
            Stage::Utf8 => partial.written(),
            Stage::Backslash => 1,
            Stage::Hex => 6 - usize::from(partial.left),
            Stage::High => 6,
            Stage::HighBackslash => 7,
            Stage::Low => 12 - usize::from(partial.left),
        };
        out.extend_from_slice(&whole[written..]);
    }
}
