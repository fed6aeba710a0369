//! Sets of numbers, closed under intersection and, as unions, under negation.

use super::{Bound, Decimal, Interval};

/// Draft 4 tells integers by their spelling, so a set must be able to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    #[default]
    Any,
    /// With neither a fraction nor an exponent.
    Bare,
    /// With a fraction or an exponent.
    Marked,
}

/// The numbers in `intervals` that are multiples of `step` and of none of `excluded`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NumberSet {
    /// Sorted and disjoint.
    pub intervals: Vec<Interval>,
    pub step: Option<Decimal>,
    pub excluded: Vec<Decimal>,
    pub form: Form,
    /// The range of a format such as `int32`. It asserts nothing, and only narrowing reads it.
    pub width: Option<Interval>,
}

impl Default for NumberSet {
    fn default() -> Self {
        Self::within(vec![Interval::default()])
    }
}

impl NumberSet {
    pub fn within(intervals: Vec<Interval>) -> Self {
        Self { intervals, step: None, excluded: Vec::new(), form: Form::Any, width: None }
    }

    pub fn multiples(step: Decimal) -> Self {
        Self { step: Some(step), ..Self::default() }
    }

    pub fn points(mut values: Vec<Decimal>) -> Self {
        values.sort_unstable();
        values.dedup();
        Self::within(values.into_iter().map(Interval::point).collect())
    }

    /// The members, if the set is a plain list of them.
    pub fn as_points(&self) -> Option<Vec<&Decimal>> {
        let plain = self.step.is_none() && self.excluded.is_empty() && self.form == Form::Any;
        self.intervals.iter().map(|interval| interval.as_point().filter(|_| plain)).collect()
    }

    /// The intersection, unless it is empty.
    pub fn intersect(&self, other: &Self) -> Option<Self> {
        let form = match (self.form, other.form) {
            (Form::Any, form) | (form, Form::Any) => form,
            (a, b) if a == b => a,
            _ => return None,
        };
        let step = match (&self.step, &other.step) {
            (Some(a), Some(b)) => Some(a.lcm(b)),
            (a, b) => a.as_ref().or(b.as_ref()).cloned(),
        };
        let mut excluded = [self.excluded.as_slice(), &other.excluded].concat();
        excluded.sort_unstable();
        excluded.dedup();
        let width = match (&self.width, &other.width) {
            (Some(a), Some(b)) => a.intersect(b),
            (a, b) => a.as_ref().or(b.as_ref()).cloned(),
        };
        let mut set = Self { intervals: Vec::new(), step, excluded, form, width };
        let overlaps = self.intervals.iter().flat_map(|interval| interval.clip(&other.intervals));
        set.intervals = overlaps.filter(|interval| set.has_member_in(interval)).collect();
        (!set.intervals.is_empty()).then_some(set)
    }

    /// Sets whose union is the complement.
    pub fn negate(&self) -> Vec<Self> {
        let lows = [None].into_iter().chain(self.intervals.iter().map(|interval| Some(&interval.high)));
        let highs = self.intervals.iter().map(|interval| Some(&interval.low)).chain([None]);
        let edge = |bound: Option<&Option<Bound>>| bound.map_or(Some(None), |b| b.as_ref().map(|b| Some(b.flipped())));
        let gaps: Vec<_> =
            lows.zip(highs).filter_map(|(low, high)| Some(Interval { low: edge(low)?, high: edge(high)? })).collect();
        let mut sets = Vec::from_iter((!gaps.is_empty()).then(|| Self::within(gaps)));
        sets.extend(self.step.iter().map(|step| Self { excluded: vec![step.clone()], ..Self::default() }));
        sets.extend(self.excluded.iter().cloned().map(Self::multiples));
        match self.form {
            Form::Any => {}
            Form::Bare => sets.push(Self { form: Form::Marked, ..Self::default() }),
            Form::Marked => sets.push(Self { form: Form::Bare, ..Self::multiples(Decimal::ten_to(0)) }),
        }
        sets
    }

    fn is_excluded(&self, value: &Decimal) -> bool {
        self.excluded.iter().any(|step| value.is_multiple_of(step))
    }

    /// Whether the steps admit `value`, wherever it lies.
    pub fn is_on_grid(&self, value: &Decimal) -> bool {
        self.step.as_ref().is_none_or(|step| value.is_multiple_of(step)) && !self.is_excluded(value)
    }

    /// Whether the steps admit some number in `interval`.
    pub fn has_member_in(&self, interval: &Interval) -> bool {
        match (interval.as_point(), &self.step) {
            (Some(point), _) => self.is_on_grid(point),
            (None, None) => true,
            (None, Some(step)) if interval.low.is_none() || interval.high.is_none() => !self.is_excluded(step),
            (None, Some(step)) => self.multiples_in(interval.clone(), step.clone()).next().is_some(),
        }
    }

    /// The multiples of `grid` in `interval` that no excluded step divides, upwards from its lower end.
    pub fn multiples_in(&self, interval: Interval, grid: Decimal) -> impl Iterator<Item = Decimal> {
        let low = interval.low.as_ref().filter(|_| !self.is_excluded(&grid));
        let first = low.map(|low| low.value.round_up(&grid, low.closed));
        std::iter::successors(first, move |value| Some(value.plus(&grid)))
            .take_while(move |value| interval.reaches_up_to(value))
            .filter(|value| !self.is_excluded(value))
    }

    /// The members of an interval of magnitudes, each once, those with fewer digits first.
    pub fn members_in(&self, interval: Interval) -> Box<dyn Iterator<Item = Decimal> + '_> {
        if let Some(point) = interval.as_point() {
            return Box::new(self.is_on_grid(point).then(|| point.clone()).into_iter());
        }
        let order = |bound: &Option<Bound>| bound.as_ref().map_or(0, |bound| bound.value.order());
        let finest = self.step.as_ref().map_or(i64::MIN, Decimal::exponent);
        // Count in ones, unless the numbers are too large or too small for that to give short ones. No unit need be
        // wider than the interval.
        let width =
            interval.low.as_ref().zip(interval.high.as_ref()).map(|(low, high)| high.value.plus(&low.value.negated()));
        let natural = if order(&interval.low) > 20 { order(&interval.low) } else { 0 };
        let coarsest = width.map_or(natural, |width| natural.min(width.order())).max(finest);
        Box::new((finest..=coarsest).rev().flat_map(move |place| {
            let unit = Decimal::ten_to(place);
            let grid = self.step.as_ref().map_or(unit.clone(), |step| step.lcm(&unit));
            let is_new = move |value: &Decimal| place == coarsest || (!value.is_zero() && value.exponent() == place);
            let has_new = is_new(&grid);
            self.multiples_in(interval.clone(), grid).take_while(move |_| has_new).filter(is_new)
        }))
    }
}
