//! The syntax of a JSON number, and what a prefix of one says so far.

use super::Decimal;
use dashu_int::IBig;
use std::hash::BuildHasher;

/// Where a number's text has got to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Section {
    /// Nothing is written.
    #[default]
    Start,
    /// After the minus sign.
    Minus,
    /// After a leading zero.
    Zero,
    /// In the digits before the point.
    Integer,
    /// After the point.
    Point,
    /// In the digits after the point.
    Fraction,
    /// After the `e`.
    Mark,
    /// After the exponent's sign.
    ExponentSign,
    /// In the exponent's digits.
    Exponent,
}

impl Section {
    /// The section after `byte`, if JSON's grammar lets the number go on with it.
    #[inline]
    pub fn next(self, byte: u8) -> Option<Self> {
        use Section::*;
        Some(match (self, byte) {
            (Start, b'-') => Minus,
            (Start | Minus, b'0') => Zero,
            (Start | Minus | Integer, b'0'..=b'9') => Integer,
            (Zero | Integer, b'.') => Point,
            (Point | Fraction, b'0'..=b'9') => Fraction,
            (Zero | Integer | Fraction, b'e' | b'E') => Mark,
            (Mark, b'+' | b'-') => ExponentSign,
            (Mark | ExponentSign | Exponent, b'0'..=b'9') => Exponent,
            _ => return None,
        })
    }

    /// Whether a number may end here.
    #[inline]
    pub fn is_complete(self) -> bool {
        matches!(self, Self::Zero | Self::Integer | Self::Fraction | Self::Exponent)
    }

    pub(super) fn is_in_exponent(self) -> bool {
        matches!(self, Self::Mark | Self::ExponentSign | Self::Exponent)
    }

    pub(super) fn has_point(self) -> bool {
        matches!(self, Self::Point | Self::Fraction)
    }
}

/// Exponents saturate here, far beyond every bound that a schema can hold.
pub(super) const HUGE: i64 = 1 << 56;

/// A well-formed prefix of a number, taken apart.
#[derive(Clone, Copy, Default)]
pub(super) struct Numeral<'a> {
    pub section: Section,
    pub negative: bool,
    pub integer: &'a [u8],
    pub fraction: &'a [u8],
    pub exponent_negative: bool,
    pub exponent: &'a [u8],
}

impl<'a> Numeral<'a> {
    pub fn read(mut text: &'a [u8]) -> Self {
        let mut numeral = Self::default();
        while let Some(&byte) = text.first() {
            numeral.section = numeral.section.next(byte).unwrap_or(numeral.section);
            let run = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
            match numeral.section {
                Section::Minus => numeral.negative = true,
                Section::Zero | Section::Integer => numeral.integer = &text[..run],
                Section::Fraction => numeral.fraction = &text[..run],
                Section::ExponentSign => numeral.exponent_negative = byte == b'-',
                Section::Exponent => numeral.exponent = &text[..run],
                Section::Start | Section::Point | Section::Mark => {}
            }
            text = &text[run.max(1)..];
        }
        numeral
    }

    /// The digits before the exponent, from the first that is not zero.
    pub fn significant(&self) -> impl Iterator<Item = u8> + Clone + use<'a> {
        self.integer.iter().chain(self.fraction).copied().skip_while(|&digit| digit == b'0')
    }

    /// Those digits as an integer.
    pub fn digits(&self) -> IBig {
        if self.integer.len() + self.fraction.len() < 20 {
            return self.significant().fold(0u64, |sum, digit| sum * 10 + u64::from(digit - b'0')).into();
        }
        self.significant().map(char::from).collect::<String>().parse().unwrap_or_default()
    }

    /// The size of the exponent, without its sign.
    pub fn exponent_size(&self) -> i64 {
        self.exponent.iter().fold(0, |sum, digit| (sum * 10 + i64::from(digit - b'0')).min(HUGE))
    }

    /// The absolute value before the exponent applies.
    pub fn mantissa(&self) -> Decimal {
        Decimal::new(self.digits(), -(self.fraction.len() as i64))
    }

    /// The absolute value.
    pub fn magnitude(&self) -> Decimal {
        self.mantissa().shifted(if self.exponent_negative { -self.exponent_size() } else { self.exponent_size() })
    }
}

/// A hash of a number's value, which is the same for all its spellings.
pub fn value_hash(text: &[u8], hasher: &impl BuildHasher) -> u64 {
    let numeral = Numeral::read(text);
    let mantissa = numeral.mantissa();
    // The exponent is read in full here, since two values that no bound tells apart still differ.
    let size: IBig = str::from_utf8(numeral.exponent).ok().and_then(|digits| digits.parse().ok()).unwrap_or_default();
    let exponent = if numeral.exponent_negative { -size } else { size } + mantissa.exponent();
    hasher.hash_one((!mantissa.is_zero()).then(|| (numeral.negative, mantissa.shifted(-mantissa.exponent()), exponent)))
}
