//! A set of numbers with a notation: decides whether a prefix of a number's text can still become a member.

use super::{
    Bound, Decimal, Form, Interval, NumberSet, Section,
    numeral::{HUGE, Numeral},
};
use crate::UNBOUNDED;
use std::{hash::BuildHasher, ops::RangeInclusive};

/// How many digits a narrowed number may have on each side of the point, unless its bounds have more.
const DIGITS: i64 = 20;

/// The most digits in each part of a number. A part with none is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Notation {
    pub integer: u32,
    pub fraction: u32,
    pub exponent: u32,
}

impl Notation {
    const ANY: Self = Self { integer: UNBOUNDED, fraction: UNBOUNDED, exponent: UNBOUNDED };

    /// One digit, not zero, before the point.
    pub fn is_scientific(self) -> bool {
        self.integer == 1
    }
}

/// The spellings of a set of numbers that is not empty.
#[derive(Debug)]
pub struct NumberShape {
    id: u64,
    pub(super) set: NumberSet,
    pub(super) notation: Notation,
    /// The absolute values that may be written without a minus sign, and with one.
    pub(super) sides: [Vec<Interval>; 2],
    /// Every number is a member, so only the notation matters.
    free: bool,
    /// For each side: an exponent can carry any digits into it, because it has no end or is dense down to zero.
    is_wide: [bool; 2],
    size: u64,
    longest_completion: u64,
}

fn longest_completion(set: &NumberSet, notation: Notation) -> u64 {
    let bounds = set.intervals.iter().flat_map(|i| i.low.iter().chain(&i.high)).map(|bound| &bound.value);
    let digits = |value: &Decimal| value.order().max(0) + value.fraction_digits();
    let steps: i64 = set.step.iter().chain(&set.excluded).map(digits).sum();
    // The digits written so far may have to be undone by an exponent.
    (if notation.exponent > 0 { 12 } else { 4 } + bounds.map(digits).max().unwrap_or(0) + steps) as u64
}

impl NumberShape {
    /// Every spelling of `set`.
    pub(crate) fn exact(set: &NumberSet) -> Option<Self> {
        let bare = Notation { fraction: 0, exponent: 0, ..Notation::ANY };
        Self::new(set.clone(), if set.form == Form::Bare { bare } else { Notation::ANY }, true)
    }

    /// The plain spellings of `set`, with a bounded number of digits.
    pub(crate) fn narrow(set: &NumberSet) -> Option<Self> {
        if *set == NumberSet::default() {
            let digits = DIGITS as u32;
            return Self::new(set.clone(), Notation { integer: digits, fraction: digits, exponent: 2 }, true);
        }
        let fitted = set.width.clone().and_then(|width| set.intersect(&NumberSet::within(vec![width])));
        let set = fitted.as_ref().unwrap_or(set);
        let bounds = || set.intervals.iter().flat_map(|i| i.low.iter().chain(&i.high)).map(|bound| &bound.value);
        let values = || bounds().chain(&set.step).chain(&set.excluded);
        let widest = values().map(Decimal::order).max().unwrap_or(0).max(DIGITS - 1) + 1;
        let finest = values().map(Decimal::fraction_digits).max().unwrap_or(0).max(DIGITS - 1) + 1;
        let listed = set.intervals.iter().all(|interval| interval.as_point().is_some());
        if listed {
            return Self::plain(set, widest, bounds().map(Decimal::fraction_digits).max().unwrap_or(0));
        }
        let precision = values().map(Decimal::precision).max().unwrap_or(0).max(DIGITS) + 1;
        Self::plain(set, DIGITS, DIGITS)
            .filter(|shape| shape.completions(b"").nth(1).is_some())
            .or_else(|| Self::scientific(set, precision, widest.max(finest)))
            .or_else(|| Self::plain(set, widest, finest))
    }

    fn plain(set: &NumberSet, integer: i64, fraction: i64) -> Option<Self> {
        let fraction = set.step.as_ref().map_or(fraction, |step| step.fraction_digits().min(fraction));
        let fraction = fraction.max((set.form == Form::Marked).into());
        let top = Decimal::ten_to(integer);
        let range = Interval { low: Bound::open(top.negated()), high: Bound::open(top) };
        let writable = NumberSet { intervals: vec![range], ..NumberSet::multiples(Decimal::ten_to(-fraction)) };
        let notation = Notation { integer: UNBOUNDED, fraction: fraction as u32, exponent: 0 };
        // No completion has to go out to the limits of the notation.
        Some(Self {
            longest_completion: longest_completion(set, notation),
            ..Self::new(set.intersect(&writable)?, notation, false)?
        })
    }

    /// For ranges without a step that lie far from 1.
    fn scientific(set: &NumberSet, precision: i64, order: i64) -> Option<Self> {
        let dense = set.step.is_none() && set.excluded.is_empty();
        let sizes =
            Interval { low: Bound::closed(Decimal::ten_to(-order - 1)), high: Bound::open(Decimal::ten_to(order)) };
        let notation = Notation { integer: 1, fraction: precision as u32, exponent: UNBOUNDED };
        let writable = NumberSet::within(vec![sizes.mirrored(), sizes]);
        Self::new(set.intersect(&writable).filter(|_| dense)?, notation, false)
    }

    fn new(set: NumberSet, notation: Notation, minus_zero: bool) -> Option<Self> {
        let side = |intervals: &[Interval], closed| -> Vec<Interval> {
            let magnitudes = Interval { low: Some(Bound { value: Decimal::ZERO, closed }), high: None };
            magnitudes.clip(intervals).filter(|interval| set.has_member_in(interval)).collect()
        };
        let mirrored: Vec<_> = set.intervals.iter().rev().map(Interval::mirrored).collect();
        let sides = [side(&set.intervals, true), side(&mirrored, minus_zero)];
        let free = set.intervals == [Interval::default()] && set.step.is_none() && set.excluded.is_empty();
        let id = foldhash::quality::FixedState::default().hash_one((&set, notation, minus_zero));
        let longest_completion = longest_completion(&set, notation);
        let mut shape = Self { id, set, notation, sides, free, is_wide: [false; 2], size: 0, longest_completion };
        shape.is_wide = shape.sides.each_ref().map(|side| {
            notation == Notation::ANY
                && (side.last().is_some_and(|last| last.high.is_none()) || shape.least(side).is_none())
        });
        let size = shape.completions(b"").next()?.len();
        shape.size = size as u64;
        Some(shape)
    }

    /// The bytes of a short member.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether there are members of any size.
    pub fn is_endless(&self) -> bool {
        self.sides.iter().any(|side| side.last().is_some_and(|last| last.high.is_none()))
    }

    /// Enough bytes for the first completion of any viable prefix.
    pub fn longest_completion(&self) -> u64 {
        self.longest_completion
    }

    /// The same for equal shapes, in any schema.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether every text in JSON's grammar is a member, so that no digit need be read.
    #[inline]
    pub fn is_any(&self) -> bool {
        self.free && self.notation == Notation::ANY && self.set.form == Form::Any
    }

    /// Whether the complete number `text` is a member. Each of its prefixes must have been viable.
    pub fn accepts(&self, text: &[u8]) -> bool {
        let numeral = Numeral::read(text);
        let is_bare = matches!(numeral.section, Section::Zero | Section::Integer);
        !(is_bare && self.set.form == Form::Marked) && (self.free || self.holds(numeral.negative, &numeral.magnitude()))
    }

    fn holds(&self, negative: bool, magnitude: &Decimal) -> bool {
        let side = &self.sides[usize::from(negative)];
        let at = side.partition_point(|interval| !interval.reaches_up_to(magnitude));
        side.get(at).is_some_and(|interval| interval.reaches_down_to(magnitude)) && self.set.is_on_grid(magnitude)
    }

    fn fits_notation(&self, numeral: &Numeral) -> bool {
        let Notation { integer, fraction, exponent } = self.notation;
        let padded = numeral.integer == b"0" || numeral.exponent.first() == Some(&b'0');
        numeral.integer.len() <= integer as usize
            && numeral.fraction.len().max((numeral.section == Section::Point).into()) <= fraction as usize
            && numeral.exponent.len().max(numeral.section.is_in_exponent().into()) <= exponent as usize
            && !(self.notation.is_scientific() && padded)
    }

    /// Whether some member's text starts with `text`, a well-formed prefix of a number that has reached `section`.
    pub fn is_viable(&self, text: &[u8], section: Section) -> bool {
        if !section.is_in_exponent() && self.is_wide[usize::from(text.first() == Some(&b'-'))] {
            return true;
        }
        let numeral = Numeral::read(text);
        if self.free || !self.fits_notation(&numeral) {
            return self.fits_notation(&numeral);
        }
        if numeral.section.is_in_exponent() {
            return self.exponents(&numeral).next().is_some();
        }
        let side = &self.sides[usize::from(numeral.negative)];
        self.cells(&numeral).any(|cell| cell.clip(side).any(|part| self.set.has_member_in(&part)))
    }

    /// A positive number that no positive member of `side` is below, if there is one.
    fn least<'a>(&'a self, side: &'a [Interval]) -> Option<&'a Decimal> {
        let positive = side.iter().find(|interval| !interval.as_point().is_some_and(Decimal::is_zero));
        static ZERO: Decimal = Decimal::ZERO;
        let Some(first) = positive else { return Some(&ZERO) };
        first.low.iter().map(|low| &low.value).filter(|low| !low.is_zero()).chain(&self.set.step).max()
    }

    /// Whether the viable `text` stays viable with any `count` more digits. It may say no when unsure.
    pub fn takes_any_digits(&self, text: &[u8], count: usize) -> bool {
        let numeral = Numeral::read(text);
        let (written, most) = match numeral.section {
            Section::Integer => (numeral.integer.len(), self.notation.integer),
            Section::Point | Section::Fraction => (numeral.fraction.len(), self.notation.fraction),
            Section::Mark | Section::ExponentSign | Section::Exponent => {
                (numeral.exponent.len(), self.notation.exponent)
            }
            Section::Start | Section::Minus | Section::Zero => return false,
        };
        if written + count > most as usize || self.notation.is_scientific() {
            return false;
        }
        if numeral.section.is_in_exponent() {
            return self.free
                || self
                    .exponents(&numeral)
                    .any(|(sign, sizes)| sign == numeral.exponent_negative && *sizes.end() == HUGE);
        }
        let side = &self.sides[usize::from(numeral.negative)];
        // A cell that lies within the set, and whose smallest part is still a step wide, has a member in every part.
        let is_full = |cell: Interval| {
            let (Some(low), Some(high)) = (&cell.low, &cell.high) else { return false };
            let part = high.value.plus(&low.value.negated()).shifted(-(count as i64));
            // Without an exponent, further digits before the point cannot stand for a fraction.
            let is_reached = self.notation.exponent > 0 || numeral.section.has_point() || part.order() > 0;
            is_reached
                && self.set.step.as_ref().is_none_or(|step| *step <= part)
                && cell.clip(side).next().as_ref() == Some(&cell)
        };
        self.free
            || self.is_wide[usize::from(numeral.negative)]
            || (self.set.excluded.is_empty() && self.cells(&numeral).take(64).any(is_full))
    }

    /// The disjoint ranges of magnitudes that a number can still reach before its exponent, the nearest first.
    pub(super) fn cells(&self, numeral: &Numeral) -> impl Iterator<Item = Interval> + use<> {
        let side = &self.sides[usize::from(numeral.negative)];
        let (digits, written) = (numeral.digits(), -(numeral.fraction.len() as i64));
        let movable = self.notation.exponent > 0;
        let zeros = digits.is_zero().then(|| {
            let fixed = !movable && !numeral.integer.is_empty();
            let high = Bound::open(Decimal::ten_to(written)).filter(|_| fixed);
            Interval { low: Bound::closed(Decimal::ZERO), high }
        });
        let precision = numeral.significant().count() as i64;
        let mut highest = side.last().map_or(-HUGE, |i| i.high.as_ref().map_or(HUGE, |b| b.value.order() - precision));
        let mut lowest = self.least(side).map_or(-HUGE, |least| least.order() - precision);
        if let Some(step) = &self.set.step {
            // The last digit that is not zero cannot lie below the step's.
            let zeros =
                numeral.integer.iter().chain(numeral.fraction).rev().take_while(|&&digit| digit == b'0').count();
            lowest = lowest.max(step.exponent() - zeros as i64);
        }
        if !movable {
            lowest = lowest.max(written);
            highest = if numeral.section.has_point() { highest.min(written) } else { highest };
        }
        let nearest = written.min(highest).max(lowest);
        let places =
            (nearest..=highest).chain((lowest..nearest).rev()).take(if zeros.is_some() { 0 } else { usize::MAX });
        let is_full = self.notation.is_scientific() && numeral.fraction.len() == self.notation.fraction as usize;
        zeros.into_iter().chain(places.map(move |place| {
            let low = Decimal::new(digits.clone(), place);
            let high =
                if is_full { Bound::closed(low.clone()) } else { Bound::open(Decimal::new(&digits + 1u8, place)) };
            Interval { low: Bound::closed(low), high }
        }))
    }

    /// The exponents that can still be written and give a member, as ranges of sizes with their sign.
    pub(super) fn exponents(&self, numeral: &Numeral) -> impl Iterator<Item = (bool, RangeInclusive<i64>)> + use<> {
        let mantissa = numeral.mantissa();
        let ranges: Vec<_> = if mantissa.is_zero() {
            self.holds(numeral.negative, &mantissa).then_some((-HUGE, HUGE)).into_iter().collect()
        } else {
            self.sides[usize::from(numeral.negative)].iter().filter_map(|i| self.shifts_into(i, &mantissa)).collect()
        };
        let (signed, negative) = (numeral.section != Section::Mark, numeral.exponent_negative);
        let (written, room) = (numeral.exponent_size(), self.notation.exponent as usize - numeral.exponent.len());
        // Zero cannot be written in scientific notation, where such a number has no exponent.
        let least = i64::from(self.notation.is_scientific());
        let signs = [false, true].into_iter().filter(move |&sign| !signed || sign == negative);
        let sizes = signs.flat_map(move |sign| {
            let size = move |(low, high): (i64, i64)| if sign { (sign, -high, -low) } else { (sign, low, high) };
            ranges.clone().into_iter().map(size)
        });
        sizes.flat_map(move |(sign, low, high)| {
            let widen =
                |&(low, high): &(i64, i64)| (high < HUGE).then(|| ((low * 10).min(HUGE), (high * 10 + 9).min(HUGE)));
            let reach = std::iter::successors(Some((written, written)), widen).take(room.saturating_add(1));
            // After zeros alone each range holds the ones before it, so only the widest counts.
            let count = if written == 0 { reach.clone().count() - 1 } else { 0 };
            reach
                .skip(count)
                .map(move |(from, to)| (sign, from.max(low).max(least)..=to.min(high)))
                .filter(|(_, r)| !r.is_empty())
        })
    }

    /// The range of `e` for which `mantissa * 10^e` is a member within `interval`.
    fn shifts_into(&self, interval: &Interval, mantissa: &Decimal) -> Option<(i64, i64)> {
        // Multiplying by ten keeps a number a multiple, so each step has one threshold.
        let threshold = |step: &Decimal| {
            let first = step.exponent() - mantissa.exponent();
            (first..=first + 4 * step.precision()).find(|&e| mantissa.shifted(e).is_multiple_of(step))
        };
        let (mut low, mut high) = (-HUGE, HUGE);
        if let Some(bound) = interval.low.as_ref().filter(|bound| !bound.value.is_zero()) {
            let level = bound.value.order() - mantissa.order();
            low = level + i64::from(!interval.reaches_down_to(&mantissa.shifted(level)));
        }
        if let Some(bound) = &interval.high {
            let level = Some(&bound.value).filter(|value| !value.is_zero())?.order() - mantissa.order();
            high = level - i64::from(!interval.reaches_up_to(&mantissa.shifted(level)));
        }
        if let Some(step) = &self.set.step {
            low = low.max(threshold(step)?);
        }
        high = self.set.excluded.iter().filter_map(threshold).fold(high, |high, first| high.min(first - 1));
        (low <= high).then_some((low, high))
    }
}
