//! Strings as shapes.
//!
//! No automaton holds some formats exactly, so a shape has two sets: the strings that surely belong to it, and those that
//! possibly do. Only the first are ever written. The second decide what is disjoint and what a negation leaves, so the
//! strings in between are blocked both by a format and by its negation.

use super::{
    Algebra, Atom, Shape, Union,
    expand::{Memo, Memos},
    kind,
};
use crate::{
    error::Outcome,
    options::Meter,
    string::{Literals, StringSet},
};
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Strings {
    pub sure: Option<StringSet>,
    /// `None` if it is the same as `sure`.
    wider: Option<StringSet>,
}

impl Default for Strings {
    fn default() -> Self {
        StringSet::default().into()
    }
}

impl From<StringSet> for Strings {
    fn from(set: StringSet) -> Self {
        Self { sure: Some(set), wider: None }
    }
}

impl Strings {
    pub fn between(sure: Option<StringSet>, possible: StringSet) -> Self {
        Self { wider: Some(possible).filter(|possible| sure.as_ref() != Some(possible)), sure }
    }

    pub fn is_exact(&self) -> bool {
        self.wider.is_none()
    }

    fn as_list(&self) -> Option<&Literals> {
        match self {
            Self { sure: Some(StringSet::Listed(literals)), wider: None } => Some(literals),
            _ => None,
        }
    }

    fn possible(&self) -> &Option<StringSet> {
        if self.is_exact() { &self.sure } else { &self.wider }
    }
}

fn both(a: &Option<StringSet>, b: &Option<StringSet>, meter: &mut Meter) -> Outcome<Option<StringSet>> {
    a.as_ref().zip(b.as_ref()).map_or(Ok(None), |(a, b)| a.intersect(b, meter))
}

fn outside(set: &Option<StringSet>, meter: &mut Meter) -> Outcome<Vec<StringSet>> {
    set.as_ref().map_or(Ok(vec![StringSet::default()]), |set| set.negate(meter))
}

impl Shape for Strings {
    const KIND: u8 = kind::STRING;

    fn of(atom: &Atom) -> &Option<Rc<Self>> {
        &atom.string
    }

    fn memo(memos: &mut Memos) -> &mut Memo<Self> {
        &mut memos.strings
    }

    fn intersect(&self, other: &Self, algebra: &mut Algebra) -> Outcome<Option<Self>> {
        let Some(possible) = both(self.possible(), other.possible(), &mut algebra.meter)? else { return Ok(None) };
        if self.is_exact() && other.is_exact() {
            return Ok(Some(possible.into()));
        }
        Ok(Some(Self::between(both(&self.sure, &other.sure, &mut algebra.meter)?, possible)))
    }

    fn negate(&self, algebra: &mut Algebra) -> Outcome<Vec<Self>> {
        let mut shapes: Vec<_> = outside(self.possible(), &mut algebra.meter)?.into_iter().map(Self::from).collect();
        if !self.is_exact() {
            shapes.extend(outside(&self.sure, &mut algebra.meter)?.into_iter().map(|set| Self::between(None, set)));
        }
        Ok(shapes)
    }

    fn list_length(&self) -> Option<usize> {
        self.as_list().map(|literals| literals.entries().len())
    }

    fn join_lists(union: &mut Union<Self>) {
        let entries = |strings: &Self| strings.as_list().map(|literals| literals.entries().to_vec());
        super::scalar::join(union, entries, |all| StringSet::Listed(Literals::new(all)).into());
    }
}

impl Algebra {
    /// Disjoint sets whose union is the sure strings of `union`.
    pub(super) fn separate(&mut self, union: &Union<Strings>) -> Outcome<Vec<StringSet>> {
        let sets: Vec<_> = union.iter().filter_map(|alternative| alternative.shape.sure.as_ref()).collect();
        let mut disjoint = Vec::new();
        for (index, &set) in sets.iter().enumerate() {
            let mut parts = vec![set.clone()];
            for earlier in &sets[..index] {
                parts = parts
                    .iter()
                    .map(|part| part.minus(earlier, &mut self.meter))
                    .collect::<Outcome<Vec<_>>>()?
                    .concat();
            }
            disjoint.extend(parts);
        }
        Ok(disjoint)
    }
}
