//! `null`, booleans and numbers as shapes.

use super::{
    Algebra, Alternative, Atom, Shape, Union,
    expand::{Memo, Memos},
    kind,
};
use crate::{error::Outcome, number::NumberSet};
use std::rc::Rc;

/// A set of the words `null`, `true` and `false`, as bits in that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Words(pub u8);

impl Words {
    pub const NULL: Self = Self(1);
    pub const TRUE: Self = Self(2);
    pub const FALSE: Self = Self(4);
    pub const ALL: Self = Self(7);

    pub fn some(bits: u8) -> Option<Self> {
        (bits != 0).then_some(Self(bits))
    }
}

impl Shape for Words {
    const KIND: u8 = kind::WORD;

    fn of(atom: &Atom) -> &Option<Rc<Self>> {
        &atom.words
    }

    fn memo(memos: &mut Memos) -> &mut Memo<Self> {
        &mut memos.words
    }

    fn intersect(&self, other: &Self, _: &mut Algebra) -> Outcome<Option<Self>> {
        Ok(Self::some(self.0 & other.0))
    }

    fn negate(&self, _: &mut Algebra) -> Outcome<Vec<Self>> {
        Ok(Vec::from_iter(Self::some(Self::ALL.0 & !self.0)))
    }
}

/// Replaces the alternatives for which `items` gives a list with one that `join` makes of them all.
pub(super) fn join<S, T>(union: &mut Union<S>, items: impl Fn(&S) -> Option<Vec<T>>, join: impl Fn(Vec<T>) -> S) {
    let mut all = Vec::new();
    union.retain(|alternative| {
        let Some(list) = items(&alternative.shape) else { return true };
        all.extend(list);
        false
    });
    if !all.is_empty() {
        union.push(Alternative::from(join(all)));
    }
}

impl Shape for NumberSet {
    const KIND: u8 = kind::NUMBER;

    fn of(atom: &Atom) -> &Option<Rc<Self>> {
        &atom.number
    }

    fn memo(memos: &mut Memos) -> &mut Memo<Self> {
        &mut memos.numbers
    }

    fn intersect(&self, other: &Self, algebra: &mut Algebra) -> Outcome<Option<Self>> {
        algebra.meter.spend(10 * (self.intervals.len() + other.intervals.len()) * (1 + self.excluded.len()))?;
        let both = NumberSet::intersect(self, other);
        if both
            .as_ref()
            .and_then(|set| set.step.as_ref())
            .is_some_and(|step| step.precision() as usize > algebra.meter.limits.number_digits)
        {
            return Err(crate::error::Fault::limit(
                "number_digits",
                "the common multiple of these `multipleOf` has too many digits",
            ));
        }
        Ok(both)
    }

    fn negate(&self, _: &mut Algebra) -> Outcome<Vec<Self>> {
        Ok(NumberSet::negate(self))
    }

    fn list_length(&self) -> Option<usize> {
        self.as_points().map(|points| points.len())
    }

    fn join_lists(union: &mut Union<Self>) {
        join(union, |set| Some(set.as_points()?.into_iter().cloned().collect()), Self::points);
    }
}
