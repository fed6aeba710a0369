//! Splits a shape until no two of its choices share a key, so that each can be settled alone.
//!
//! Conditions are mostly tied through a few keys, such as a tag. Once such a key's value is known, they fall apart.
//! What a split requires stays a choice with one case, since a key that the shape requires would also set the keys' order.

use super::{ANY, Algebra, Choice, Key, NEVER, Object, Term, TermId, Union, choice::FEW_CASES};
use crate::error::Outcome;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use std::rc::Rc;

/// From this many choices on, what ties them is worth a split.
const MANY: usize = 3;

/// How many of the keys that tie the most choices are tried.
const TRIED: usize = 3;

/// Splits that give more shapes than this, and a few for each choice, have not helped. All choices are then joined.
const SHAPES: usize = 200;

/// Some values of a key, and the conditions that all of them meet.
struct Part {
    value: TermId,
    met: Vec<TermId>,
}

/// A choice whose only case is this key.
fn single(key: Key) -> Rc<Choice> {
    Rc::new(Choice::new(&Object::with_keys(vec![key]).into_union()))
}

/// The keys that several choices have, with their number, the highest first.
fn shared_keys(object: &Object) -> IndexMap<&str, usize, RandomState> {
    let mut counts = IndexMap::<_, usize, _>::default();
    object.choices.iter().flat_map(|choice| choice.names.iter()).for_each(|name| *counts.entry(name).or_default() += 1);
    counts.retain(|_, count| *count > 1);
    counts.sort_by(|_, a, _, b| b.cmp(a));
    counts
}

impl Algebra {
    pub fn untie(&mut self, whole: Object) -> Outcome<Union<Object>> {
        if shared_keys(&whole).is_empty() {
            return Ok(whole.into_union());
        }
        let mut pending = Vec::from_iter(self.with_choices(&whole, &whole.choices, FEW_CASES)?);
        let mut untied = Union::new();
        while let Some(object) = pending.pop() {
            if pending.len() + untied.len() > SHAPES + 4 * whole.choices.len() {
                return Ok(self
                    .with_choices(&whole, &whole.choices, usize::MAX)?
                    .into_iter()
                    .map(Into::into)
                    .collect());
            }
            self.meter.spend(10 * object.keys.len())?;
            let counts = shared_keys(&object);
            if counts.is_empty() {
                untied.push(object.into());
                continue;
            }
            let mut parts = None;
            for key in
                counts.iter().filter(|entry| *entry.1 >= MANY).take(TRIED).filter_map(|entry| object.named(entry.0))
            {
                parts = self.split_on_key(&object, key)?;
                if parts.is_some() {
                    break;
                }
            }
            pending.extend(parts.map_or_else(|| self.split_on_choice(&object), Ok)?.into_iter().rev());
        }
        Ok(untied)
    }

    /// Whether the shape leaves a value for each key that the case requires.
    fn is_possible(&mut self, case: &Object, shape: &Object) -> Outcome<bool> {
        self.meter.spend(10 * case.keys.len())?;
        for key in case.keys.iter().filter(|key| key.required) {
            let value = self.and(shape.value_of(&key.name), key.value)?;
            if self.is_evidently_empty(value)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The shape with other choices, unless one of them cannot hold.
    fn with_choices(&mut self, shape: &Object, choices: &[Rc<Choice>], most: usize) -> Outcome<Option<Object>> {
        let mut shape = Object { choices: Vec::new(), ..shape.clone() };
        for choice in choices {
            let mut cases = Union::new();
            for case in choice.union() {
                cases.extend(self.is_possible(&case.shape, &shape)?.then_some(case));
            }
            if !shape.attach(&Rc::new(Choice::new(&cases)), most, self)? {
                return Ok(None);
            }
        }
        Ok(Some(shape))
    }

    /// One shape for each case of the choice that is tied to the most others. If no choice stands out, all are joined.
    fn split_on_choice(&mut self, object: &Object) -> Outcome<Vec<Object>> {
        let choices = &object.choices;
        self.meter.spend(choices.len() * object.keys.len())?;
        let ties = (0..choices.len())
            .map(|index| (choices.iter().filter(|other| other.meets(&choices[index])).count(), index));
        let Some((_, index)) = ties.filter(|&(ties, index)| ties > 2 * MANY && choices[index].cases.len() > 1).max()
        else {
            return Ok(Vec::from_iter(self.with_choices(object, choices, usize::MAX)?));
        };
        let mut parts = Vec::new();
        for case in &choices[index].cases {
            let each = Vec::from_iter(case.keys.iter().map(|key| single(key.clone())));
            parts.extend(self.with_choices(
                object,
                &[&choices[..index], &choices[index + 1..], &each].concat(),
                FEW_CASES,
            )?);
        }
        Ok(parts)
    }

    /// Covers a key's values with parts on each of which the conditions are decided. `None` if that takes many parts.
    fn parts(&mut self, whole: TermId, conditions: &[TermId]) -> Outcome<Option<Vec<Part>>> {
        let mut parts = vec![Part { value: whole, met: Vec::new() }];
        for &condition in conditions {
            // No term is negated that the schema does not negate itself. Where it may fail, a part says nothing of it.
            let opposite = match self.terms[condition as usize] {
                Term::Not(inner) => self.resolve(inner),
                _ if conditions.iter().any(|&other| self.is_negation(other, condition)) => continue,
                _ => ANY,
            };
            for part in std::mem::take(&mut parts) {
                let mut sides = Vec::new();
                for side in [condition, opposite] {
                    let value = self.and(part.value, side)?;
                    if !self.is_evidently_empty(value)? {
                        sides.push(Part { value, met: [&part.met[..], &[side]].concat() });
                    }
                }
                // What follows from the others would only make the term longer.
                if let ([only], false) = (&mut sides[..], self.has_inexact_names) {
                    only.value = part.value;
                }
                parts.extend(sides);
            }
            if parts.len() > 4 * conditions.len() {
                return Ok(None);
            }
        }
        Ok(Some(parts))
    }

    fn is_negation(&self, term: TermId, of: TermId) -> bool {
        matches!(self.terms[term as usize], Term::Not(inner) if self.resolve(inner) == of)
    }

    /// One shape without the key, and one for each [part](Self::parts) of its values.
    fn split_on_key(&mut self, object: &Object, key: &Key) -> Outcome<Option<Vec<Object>>> {
        let mut demands = IndexMap::<TermId, Vec<TermId>, RandomState>::default();
        for own in object.choices.iter().flat_map(|choice| &choice.cases).filter_map(|case| case.named(&key.name)) {
            if !demands.contains_key(&own.value) {
                demands.insert(own.value, self.conjuncts(&[own.value])?);
            }
        }
        let conditions = indexmap::IndexSet::<_, RandomState>::from_iter(demands.values().flatten().copied());
        let Some(parts) =
            self.parts(key.value, &Vec::from_iter(conditions.into_iter().filter(|&term| term != NEVER)))?
        else {
            return Ok(None);
        };
        let mut shapes = Vec::new();
        for part in (!key.required).then_some(None).into_iter().chain(parts.iter().map(Some)) {
            let holds = |own: &Key| {
                part.map_or(!own.required, |part| demands[&own.value].iter().all(|term| part.met.contains(term)))
            };
            let mut choices = Vec::new();
            for choice in &object.choices {
                if !choice.names.contains(&key.name) {
                    choices.push(choice.clone());
                    continue;
                }
                self.meter.spend(choice.cases.iter().map(|case| 20 + 2 * case.keys.len()).sum())?;
                let alive = choice.cases.iter().filter(|case| case.named(&key.name).is_none_or(holds));
                let rests =
                    alive.map(|case| Vec::from_iter(case.keys.iter().filter(|own| own.name != key.name).cloned()));
                let rests = Union::from_iter(rests.map(|keys| Object::with_keys(keys).into()));
                if rests.iter().all(|rest| !rest.shape.keys.is_empty()) {
                    choices.push(Rc::new(Choice::new(&rests)));
                }
            }
            choices.extend(
                (part.is_some() && !key.required)
                    .then(|| single(Key { required: true, ..Key::free(key.name.clone()) })),
            );
            let mut shape = object.clone();
            shape
                .keys
                .iter_mut()
                .filter(|own| own.name == key.name)
                .for_each(|own| own.value = part.map_or(NEVER, |part| part.value));
            shapes.extend(self.with_choices(&shape, &choices, FEW_CASES)?);
        }
        Ok(Some(shapes))
    }
}
