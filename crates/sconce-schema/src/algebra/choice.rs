//! Unions of objects that speak only of named keys. They stay inside a shape, and are not multiplied out.
//!
//! Choices that share a key are joined while that keeps them small. Otherwise they stay *tied* until the shape is
//! lowered, and the shape is then [split](super::untie) on what they share.

use super::{Algebra, Alternative, Object, Union};
use crate::{error::Outcome, string::Literals};
use foldhash::HashSet;
use std::rc::Rc;

/// A join that multiplies the cases may give this many.
pub(super) const FEW_CASES: usize = 128;

/// Holds if one of its cases does. The shape names all their keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Choice {
    pub names: Literals,
    pub cases: Vec<Rc<Object>>,
}

impl Choice {
    pub(super) fn new(cases: &Union<Object>) -> Self {
        let names = HashSet::from_iter(cases.iter().flat_map(|case| &case.shape.keys).map(|key| &key.name));
        Self {
            names: Literals::new(names.into_iter().cloned().collect()),
            cases: cases.iter().map(|case| case.shape.clone()).collect(),
        }
    }

    pub fn union(&self) -> Union<Object> {
        self.cases.iter().map(|case| Alternative { shape: case.clone(), is_stray: false }).collect()
    }

    pub(super) fn meets(&self, other: &Self) -> bool {
        self.names.iter().any(|name| other.names.contains(name))
    }
}

/// The intersection of some cases with each choice, unless it multiplies them to more than `most`.
fn join(
    cases: &Union<Object>,
    others: &[Rc<Choice>],
    most: usize,
    algebra: &mut Algebra,
) -> Outcome<Option<Union<Object>>> {
    let mut joined = cases.clone();
    for (index, other) in others.iter().enumerate() {
        // If two of them are tied to each other, that join has been tried.
        let was_tried = most == FEW_CASES && others[index + 1..].iter().any(|later| later.meets(other));
        if was_tried || joined.len() * other.cases.len() / 32 > most {
            return Ok(None);
        }
        let sum = joined.len() + other.cases.len();
        joined = algebra.multiply(&other.union(), &joined)?;
        if joined.len() > most.max(sum) {
            return Ok(None);
        }
    }
    Ok(Some(joined))
}

impl Object {
    /// Adds a choice without the cases that the shape rules out. False if none is left.
    pub(super) fn attach(&mut self, choice: &Rc<Choice>, most: usize, algebra: &mut Algebra) -> Outcome<bool> {
        algebra.meter.spend(2 * self.choices.len() * choice.names.entries().len())?;
        let mut cases = Union::new();
        for case in choice.union() {
            cases.extend((!self.conflicts(&case.shape, algebra)?).then_some(case));
        }
        let tied: Vec<_> = self.choices.extract_if(.., |other| choice.meets(other)).collect();
        let mut is_same = cases.len() == choice.cases.len();
        match join(&cases, &tied, most, algebra)? {
            Some(joined) => (cases, is_same) = (joined, is_same && tied.is_empty()),
            None => self.choices.extend(tied),
        }
        self.choices.push(if is_same { choice.clone() } else { Rc::new(Choice::new(&cases)) });
        Ok(!cases.is_empty())
    }

    /// Like [`attach`](Self::attach), and a last case becomes part of the shape.
    pub(super) fn choose(mut self, choice: &Rc<Choice>, algebra: &mut Algebra) -> Outcome<Option<Self>> {
        if !self.attach(choice, FEW_CASES, algebra)? {
            return Ok(None);
        }
        let Some(last) = self.choices.pop_if(|last| last.cases.len() == 1) else { return Ok(Some(self)) };
        let choices = std::mem::take(&mut self.choices);
        Ok(self.merge(&last.cases[0], algebra)?.map(|object| Self { choices, ..object }))
    }
}
