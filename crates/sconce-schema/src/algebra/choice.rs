//! Unions of objects that speak only of named keys. They stay inside a shape, and are not multiplied out.
//!
//! Choices that share a key must be joined. Many conditions on one key would double the cases each time, so the cases are
//! first made as wide as the union allows, and those within another are dropped.

use super::{ANY, Algebra, Alternative, Key, NEVER, Object, Term, TermId, Union};
use crate::{error::Outcome, string::Literals};
use foldhash::HashSet;
use std::rc::Rc;

/// Comparing each pair of more cases than this costs more than it saves.
const COMPARED: usize = 512;

/// No two choices of a shape share a key, so each is settled alone. The shape names all their keys.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Choice {
    pub names: Literals,
    pub cases: Vec<Rc<Object>>,
}

fn names(cases: &Union<Object>) -> Literals {
    let distinct = HashSet::from_iter(cases.iter().flat_map(|case| &case.shape.keys).map(|key| &key.name));
    Literals::new(distinct.into_iter().cloned().collect())
}

impl Choice {
    pub(super) fn new(cases: &Union<Object>) -> Self {
        Self { names: names(cases), cases: cases.iter().map(|case| case.shape.clone()).collect() }
    }

    pub fn union(&self) -> Union<Object> {
        self.cases.iter().map(|case| Alternative { shape: case.clone(), is_stray: false }).collect()
    }
}

impl Algebra {
    /// Whether one term is plainly within another: it is that one, in conjunction with more.
    fn is_plainly_within(&self, inner: TermId, outer: TermId) -> bool {
        let operands = |term: TermId| match &self.terms[term as usize] {
            Term::And(operands) => &operands[..],
            _ => &[],
        };
        let has = |term: &TermId| inner == *term || operands(inner).contains(term);
        inner == NEVER
            || outer == ANY
            || has(&outer)
            || (!operands(outer).is_empty() && operands(outer).iter().all(has))
    }

    fn is_negation(&self, term: TermId, of: TermId) -> bool {
        matches!(self.terms[self.resolve(term) as usize], Term::Not(inner) if self.resolve(inner) == self.resolve(of))
    }

    /// The same union: "`a` is absent, or `a` and `b` are there" becomes "`a` is absent, or `b` is there". Conditions on
    /// the keys that are `shared` with another choice stay, since they rule out pairs of cases.
    fn widen(&self, cases: &Union<Object>, shared: &Literals) -> Union<Object> {
        let lone = cases.iter().map(|case| &case.shape.keys).filter(|keys| keys.len() == 1).flatten();
        let lone = Vec::from_iter(lone.filter(|key| !shared.contains(&key.name)));
        let widened = cases.iter().map(|case| {
            let mut keys = case.shape.keys.clone();
            keys.retain_mut(|key| {
                let mut others = lone.iter().filter(|other| other.name == key.name);
                key.required &= others.clone().all(|other| other.required);
                let has_the_rest = |other: &&Key| {
                    other.value == ANY
                        || self.is_negation(other.value, key.value)
                        || self.is_negation(key.value, other.value)
                };
                if case.shape.keys.len() > 1 && others.any(has_the_rest) {
                    key.value = ANY;
                }
                key.required || key.value != ANY
            });
            Object::with_keys(keys).into()
        });
        widened.collect()
    }

    /// Drops the cases that lie within another.
    fn absorb(&mut self, mut all: Union<Object>) -> Outcome<Union<Object>> {
        if all.len() > COMPARED {
            return Ok(all);
        }
        // An optional key whose conditions exclude each other is absent, whichever they are.
        for case in &mut all {
            for index in 0..case.shape.keys.len() {
                let value = case.shape.keys[index].value;
                if matches!(self.terms[value as usize], Term::And(_)) && self.is_evidently_empty(value)? {
                    Rc::make_mut(&mut case.shape).keys[index].value = NEVER;
                }
            }
        }
        let mut cases = Union::<Object>::new();
        for case in all {
            let mut work = 0;
            let mut is_within = |inner: &Object, outer: &Object| {
                work += 1 + outer.keys.len() / 8;
                let holds = |key: &Key| {
                    work += 3;
                    let own = inner.named(&key.name);
                    own.is_some_and(|own| own.required >= key.required && self.is_plainly_within(own.value, key.value))
                };
                // Most keys are absent in both, so the others tell sooner.
                let those = |are_absent| outer.keys.iter().filter(move |key| (key.value == NEVER) == are_absent);
                outer.keys.len() <= inner.keys.len() && those(false).chain(those(true)).all(holds)
            };
            if !cases.iter().any(|kept| is_within(&case.shape, &kept.shape)) {
                cases.retain(|kept| !is_within(&kept.shape, &case.shape));
                cases.push(case);
            }
            self.meter.spend(work)?;
        }
        Ok(cases)
    }
}

impl Object {
    /// Adds a choice, joined with those that share a key with it, and without the cases that the shape rules out.
    pub(super) fn choose(mut self, choice: &Rc<Choice>, algebra: &mut Algebra) -> Outcome<Option<Self>> {
        algebra.meter.spend(2 * self.choices.len() * choice.names.entries().len())?;
        let shares = |other: &mut Rc<Choice>| choice.names.iter().any(|name| other.names.contains(name));
        let tied: Vec<_> = self.choices.extract_if(.., shares).collect();
        let mut cases = Union::new();
        for case in choice.union() {
            cases.extend((!self.conflicts(&case.shape, algebra)?).then_some(case));
        }
        for other in &tied {
            cases = self.join(other.union(), cases, algebra)?;
        }
        match &cases[..] {
            [] => return Ok(None),
            [only] => {
                let choices = std::mem::take(&mut self.choices);
                return Ok(self.merge(&only.shape, algebra)?.map(|object| Self { choices, ..object }));
            }
            all if tied.is_empty() && all.len() == choice.cases.len() => self.choices.push(choice.clone()),
            _ => self.choices.push(Rc::new(Choice::new(&cases))),
        }
        Ok(Some(self))
    }

    /// The intersection of two of its choices.
    fn join(&mut self, ours: Union<Self>, theirs: Union<Self>, algebra: &mut Algebra) -> Outcome<Union<Self>> {
        let product = algebra.multiply(&ours, &theirs)?;
        if product.len() < ours.len() + theirs.len() || product.len() > COMPARED {
            return Ok(product);
        }
        // A key that a case calls for stays on offer, even if that case is dropped.
        for key in ours.iter().chain(&theirs).flat_map(|case| &case.shape.keys).filter(|key| key.required) {
            if let Ok(index) = self.keys.binary_search_by(|own| own.name.cmp(&key.name)) {
                self.keys[index].asked = true;
            }
        }
        let wide = [(&ours, &theirs), (&theirs, &ours)].map(|(own, other)| algebra.widen(own, &names(other)));
        let [ours, theirs] = wide.map(|cases| algebra.absorb(cases));
        let product = algebra.multiply(&ours?, &theirs?)?;
        algebra.absorb(product)
    }
}
