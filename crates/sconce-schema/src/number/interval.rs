//! Intervals of decimals, with open, closed or missing ends.

use super::Decimal;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bound {
    pub value: Decimal,
    pub closed: bool,
}

impl Bound {
    pub fn closed(value: Decimal) -> Option<Self> {
        Some(Self { value, closed: true })
    }

    pub fn open(value: Decimal) -> Option<Self> {
        Some(Self { value, closed: false })
    }

    /// The same place, seen from the other side.
    pub fn flipped(&self) -> Self {
        Self { value: self.value.clone(), closed: !self.closed }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Interval {
    pub low: Option<Bound>,
    pub high: Option<Bound>,
}

fn leaves_room(low: &Option<Bound>, high: &Option<Bound>) -> bool {
    match (low, high) {
        (Some(low), Some(high)) if low.closed && high.closed => low.value <= high.value,
        (Some(low), Some(high)) => low.value < high.value,
        _ => true,
    }
}

impl Interval {
    pub fn point(value: Decimal) -> Self {
        Self { low: Bound::closed(value.clone()), high: Bound::closed(value) }
    }

    /// The value, if the interval holds only one.
    pub fn as_point(&self) -> Option<&Decimal> {
        self.low.as_ref().filter(|_| self.low == self.high).map(|bound| &bound.value)
    }

    pub fn lies_below(&self, other: &Self) -> bool {
        !leaves_room(&other.low, &self.high)
    }

    pub fn reaches_down_to(&self, value: &Decimal) -> bool {
        self.low.as_ref().is_none_or(|low| if low.closed { low.value <= *value } else { low.value < *value })
    }

    pub fn reaches_up_to(&self, value: &Decimal) -> bool {
        self.high.as_ref().is_none_or(|high| if high.closed { *value <= high.value } else { *value < high.value })
    }

    pub fn intersect(&self, other: &Self) -> Option<Self> {
        let low = self.low.iter().chain(&other.low).max_by_key(|bound| (&bound.value, !bound.closed)).cloned();
        let high = self.high.iter().chain(&other.high).min_by_key(|bound| (&bound.value, bound.closed)).cloned();
        leaves_room(&low, &high).then_some(Self { low, high })
    }

    pub fn mirrored(&self) -> Self {
        let mirror = |bound: &Bound| Bound { value: bound.value.negated(), closed: bound.closed };
        Self { low: self.high.as_ref().map(mirror), high: self.low.as_ref().map(mirror) }
    }

    /// The parts of the sorted, disjoint `intervals` that lie in this one.
    pub fn clip<'a>(&'a self, intervals: &'a [Self]) -> impl Iterator<Item = Self> + 'a {
        let first = intervals.partition_point(|interval| interval.lies_below(self));
        intervals[first..].iter().map_while(|interval| interval.intersect(self))
    }
}
