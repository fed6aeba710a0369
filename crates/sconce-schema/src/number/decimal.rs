//! Exact decimals. A value has one representation, so derived equality and hashing go by value.

use super::numeral::Numeral;
use dashu_int::{
    IBig, UBig,
    ops::{DivEuclid, Gcd, UnsignedAbs},
};
use std::cmp::Ordering;

/// `digits * 10^exponent`, where `digits` does not end in zero. Zero has the exponent 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Decimal {
    digits: IBig,
    exponent: i64,
}

const POWERS: [i64; 19] = {
    let (mut powers, mut index) = ([1; 19], 1);
    while index < powers.len() {
        powers[index] = 10 * powers[index - 1];
        index += 1;
    }
    powers
};

fn power(exponent: i64) -> IBig {
    POWERS.get(exponent as usize).map_or_else(|| IBig::from(10u8).pow(exponent as usize), |&power| power.into())
}

impl Decimal {
    pub const ZERO: Self = Self { digits: IBig::ZERO, exponent: 0 };

    pub fn new(digits: impl Into<IBig>, mut exponent: i64) -> Self {
        let digits: IBig = digits.into();
        if digits.is_zero() {
            return Self::ZERO;
        }
        if let Ok(mut small) = i64::try_from(&digits) {
            while small % 10 == 0 {
                (small, exponent) = (small / 10, exponent + 1);
            }
            return Self { digits: small.into(), exponent };
        }
        let (sign, mut size) = digits.into_parts();
        let zeros = size.remove(&UBig::from(10u8)).unwrap_or(0);
        Self { digits: IBig::from_parts(sign, size), exponent: exponent + zeros as i64 }
    }

    pub fn ten_to(exponent: i64) -> Self {
        Self { digits: IBig::ONE, exponent }
    }

    /// Reads a JSON number, unless it would have more than `most` digits without an exponent.
    pub fn parse(text: &str, most: usize) -> Option<Self> {
        if text.len() > most.saturating_add(24) {
            return None;
        }
        let numeral = Numeral::read(text.as_bytes());
        let value = if numeral.negative { numeral.magnitude().negated() } else { numeral.magnitude() };
        (value.order().max(0) + value.fraction_digits() <= most as i64).then_some(value)
    }

    pub fn is_zero(&self) -> bool {
        self.digits.is_zero()
    }

    pub fn is_negative(&self) -> bool {
        self.digits < IBig::ZERO
    }

    pub fn negated(&self) -> Self {
        Self { digits: -&self.digits, exponent: self.exponent }
    }

    pub fn shifted(&self, places: i64) -> Self {
        if self.is_zero() { Self::ZERO } else { Self { digits: self.digits.clone(), exponent: self.exponent + places } }
    }

    /// The place of the last digit that is not zero.
    pub fn exponent(&self) -> i64 {
        self.exponent
    }

    pub fn fraction_digits(&self) -> i64 {
        (-self.exponent).max(0)
    }

    /// How many significant digits there are.
    pub fn precision(&self) -> i64 {
        match i64::try_from(&self.digits) {
            Ok(small) => small.unsigned_abs().checked_ilog10().map_or(0, |log| i64::from(log) + 1),
            Err(_) => (&self.digits).unsigned_abs().ilog(&UBig::from(10u8)) as i64 + 1,
        }
    }

    /// The `n` with `10^(n-1) <= |self| < 10^n`.
    pub fn order(&self) -> i64 {
        self.precision() + self.exponent
    }

    pub fn significant_digits(&self) -> String {
        (&self.digits).unsigned_abs().to_string()
    }

    /// Like [`aligned`](Self::aligned), where machine integers are enough.
    #[inline]
    fn aligned_small(&self, other: &Self) -> Option<(i64, i64, i64)> {
        let unit = self.exponent.min(other.exponent);
        let scale = |value: &Self| {
            i64::try_from(&value.digits).ok()?.checked_mul(*POWERS.get((value.exponent - unit) as usize)?)
        };
        Some((scale(self)?, scale(other)?, unit))
    }

    /// Both values as integers of one unit, and that unit's exponent.
    fn aligned(&self, other: &Self) -> (IBig, IBig, i64) {
        let unit = self.exponent.min(other.exponent);
        (&self.digits * power(self.exponent - unit), &other.digits * power(other.exponent - unit), unit)
    }

    pub fn plus(&self, other: &Self) -> Self {
        let (a, b, unit) = self.aligned(other);
        Self::new(a + b, unit)
    }

    pub fn is_multiple_of(&self, step: &Self) -> bool {
        if self.is_zero() || self.exponent < step.exponent {
            return self.is_zero();
        }
        // Further zeros add only factors of 2 and 5, and the step has fewer of those than it has bits.
        let zeros = || (self.exponent - step.exponent).min(4 * step.precision());
        step.digits.is_one() || (&self.digits * power(zeros()) % &step.digits).is_zero()
    }

    /// The least multiple of `step` that is above `self`, or equal to it if `closed`.
    pub fn round_up(&self, step: &Self, closed: bool) -> Self {
        if closed && self.is_multiple_of(step) {
            return self.clone();
        }
        let (value, size, unit) = self.aligned(step);
        Self::new((value.div_euclid(&size) + 1u8) * size, unit)
    }

    /// The least common multiple of two positive values.
    pub fn lcm(&self, other: &Self) -> Self {
        let (a, b, unit) = self.aligned(other);
        let divisor = (&a).gcd(&b);
        Self::new(a / divisor * b, unit)
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        if let Some((a, b, _)) = self.aligned_small(other) {
            return a.cmp(&b);
        }
        if self.exponent == other.exponent || self.is_zero() || other.is_zero() {
            return self.digits.cmp(&other.digits);
        }
        if self.is_negative() != other.is_negative() {
            return other.is_negative().cmp(&self.is_negative());
        }
        // Comparing orders first keeps a huge exponent from being multiplied out.
        match self.order().cmp(&other.order()) {
            Ordering::Equal => {
                let (a, b, _) = self.aligned(other);
                a.cmp(&b)
            }
            unequal if self.is_negative() => unequal.reverse(),
            unequal => unequal,
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
