//! Sets of objects.

use super::{
    ANY, Algebra, Alternative, Atom, Choice, NEVER, Shape, Strings, TermId, Union,
    expand::{Memo, Memos},
    kind,
};
use crate::{
    UNBOUNDED,
    error::Outcome,
    string::{Literals, StringSet},
};
use std::{rc::Rc, sync::Arc};

/// The position of a key that no `properties` lists. It sorts after all others.
pub(crate) const UNDECLARED: u32 = u32::MAX;

/// A key that a shape names. Its `value` says all that the shape asks of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub name: Arc<str>,
    pub value: TermId,
    pub required: bool,
    pub position: u32,
    /// Whether the schema calls for this key, and does not merely tolerate it.
    pub asked: bool,
    /// Whether a `discriminator` names it.
    pub is_tag: bool,
}

impl Key {
    /// Names a key and asks nothing of it.
    pub fn free(name: Arc<str>) -> Self {
        Self { name, value: ANY, required: false, position: UNDECLARED, asked: false, is_tag: false }
    }

    pub fn count_required(keys: &[Self]) -> usize {
        keys.iter().filter(|key| key.required).count()
    }
}

/// What a shape asks of the keys in `names` that it does not name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Region {
    pub names: StringSet,
    pub value: TermId,
    pub asked: bool,
}

/// Some key in `names` but not in `except` has a value that satisfies `value`. The shape names every key in `except`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Witness {
    pub names: StringSet,
    pub except: Literals,
    pub value: TermId,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Object {
    /// Sorted by name.
    pub keys: Vec<Key>,
    /// Disjoint. A key that is in none is forbidden; in an atom they cover every key, so that it can be negated.
    pub regions: Vec<Region>,
    pub min: u32,
    pub max: u32,
    pub witnesses: Vec<Witness>,
    pub choices: Vec<Rc<Choice>>,
    /// Whether the schema has `properties`.
    pub declares: bool,
}

impl Default for Object {
    fn default() -> Self {
        let regions = vec![Region { names: StringSet::default(), value: ANY, asked: false }];
        Self {
            keys: Vec::new(),
            regions,
            min: 0,
            max: UNBOUNDED,
            witnesses: Vec::new(),
            choices: Vec::new(),
            declares: false,
        }
    }
}

impl Object {
    pub fn with_keys(keys: Vec<Key>) -> Self {
        Self { keys, ..Self::default() }
    }

    /// The union of this shape alone.
    pub fn into_union(self) -> Union<Self> {
        smallvec::smallvec![self.into()]
    }

    pub fn named(&self, name: &str) -> Option<&Key> {
        self.keys.binary_search_by(|key| (*key.name).cmp(name)).ok().map(|index| &self.keys[index])
    }

    /// What the shape asks of a key that it does not name.
    pub fn unnamed(&self, name: &Arc<str>) -> Key {
        let region = self.regions.iter().find(|region| region.names.contains(name));
        let (value, asked) = region.map_or((NEVER, false), |region| (region.value, region.asked));
        Key { value, asked, ..Key::free(name.clone()) }
    }

    pub(super) fn value_of(&self, name: &Arc<str>) -> TermId {
        self.named(name).map_or_else(|| self.unnamed(name).value, |key| key.value)
    }

    pub fn names(&self) -> Literals {
        Literals::sorted(self.keys.iter().map(|key| key.name.clone()))
    }

    fn speaks_only_of_named_keys(&self) -> bool {
        matches!(&self.regions[..], [Region { names, value: ANY, asked: false }] if names.is_any())
            && (self.min, self.max) == (0, UNBOUNDED)
            && self.witnesses.is_empty()
            && self.choices.is_empty()
    }

    /// The cheap part of the test for disjointness: a key that one requires cannot satisfy both.
    pub(super) fn conflicts(&self, other: &Self, algebra: &mut Algebra) -> Outcome<bool> {
        for (a, b) in [(self, other), (other, self)] {
            algebra.meter.spend(a.keys.len() / 4)?;
            for key in a.keys.iter().filter(|key| key.required) {
                algebra.meter.spend(4)?;
                let theirs = b.value_of(&key.name);
                if theirs != key.value && theirs != ANY && algebra.are_distinct_scalars(key.value, theirs)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn merge_keys(&self, other: &Self, algebra: &mut Algebra) -> Outcome<Option<Vec<Key>>> {
        let mut keys = Vec::with_capacity(self.keys.len().max(other.keys.len()));
        let (mut ours, mut theirs) = (self.keys.iter().peekable(), other.keys.iter().peekable());
        let declared = self.keys.iter().filter(|key| key.position != UNDECLARED).count() as u32;
        let mut added = Vec::new();
        while let Some(name) = [ours.peek(), theirs.peek()].into_iter().flatten().map(|key| &key.name).min() {
            let a = ours.next_if(|key| key.name == *name).cloned().unwrap_or_else(|| self.unnamed(name));
            let b = theirs.next_if(|key| key.name == *name).cloned().unwrap_or_else(|| other.unnamed(name));
            let (value, required) = (algebra.and(a.value, b.value)?, a.required || b.required);
            if required && algebra.is_evidently_empty(value)? {
                return Ok(None);
            }
            if a.position == UNDECLARED && b.position != UNDECLARED {
                added.push((b.position, keys.len()));
            }
            keys.push(Key { value, required, asked: a.asked || b.asked, is_tag: a.is_tag || b.is_tag, ..a });
        }
        added.sort_unstable();
        (declared..).zip(added).for_each(|(position, (_, index))| keys[index].position = position);
        Ok(Some(keys))
    }

    /// The intersection, leaving the choices out.
    pub(super) fn merge(&self, other: &Self, algebra: &mut Algebra) -> Outcome<Option<Self>> {
        let (min, max) = (self.min.max(other.min), self.max.min(other.max));
        if min > max || self.conflicts(other, algebra)? {
            return Ok(None);
        }
        algebra
            .meter
            .spend(30 + 6 * (self.keys.len() + other.keys.len()) + 6 * self.regions.len() * other.regions.len())?;
        let Some(keys) = self.merge_keys(other, algebra)? else { return Ok(None) };
        if max < UNBOUNDED && Key::count_required(&keys) > max as usize {
            return Ok(None);
        }
        let mut regions = Vec::new();
        for (a, b) in self.regions.iter().flat_map(|a| other.regions.iter().map(move |b| (a, b))) {
            let value = algebra.and(a.value, b.value)?;
            if value != NEVER {
                let names = a.names.intersect(&b.names, &mut algebra.meter)?;
                regions.extend(names.map(|names| Region { names, value, asked: a.asked || b.asked }));
            }
        }
        let mut both = Self {
            keys,
            regions,
            min,
            max,
            witnesses: Vec::new(),
            choices: Vec::new(),
            declares: self.declares || other.declares,
        };
        for witness in self.witnesses.iter().chain(&other.witnesses) {
            let mut candidates = both.candidates(witness).peekable();
            if candidates.peek().is_none() && both.regions.is_empty() {
                return Ok(None);
            }
            let is_met = witness.value == ANY && candidates.any(|key| key.required);
            drop(candidates);
            if !is_met && !both.witnesses.contains(witness) {
                both.witnesses.push(witness.clone());
            }
        }
        Ok(Some(both))
    }

    /// The named keys that could serve as `witness`.
    pub fn candidates<'a>(&'a self, witness: &'a Witness) -> impl Iterator<Item = &'a Key> {
        self.keys.iter().filter(|key| {
            key.value != NEVER && !witness.except.contains(&key.name) && witness.names.contains(&key.name)
        })
    }
}

impl Shape for Object {
    const KIND: u8 = kind::OBJECT;

    fn of(atom: &Atom) -> &Option<Rc<Self>> {
        &atom.object
    }

    fn memo(memos: &mut Memos) -> &mut Memo<Self> {
        &mut memos.objects
    }

    fn intersect(&self, other: &Self, algebra: &mut Algebra) -> Outcome<Option<Self>> {
        let mut both = self.merge(other, algebra)?.map(|both| Self { choices: self.choices.clone(), ..both });
        for choice in other.choices.iter().filter(|choice| !self.choices.contains(choice)) {
            both = both.map_or(Ok(None), |both| both.choose(choice, algebra))?;
        }
        Ok(both)
    }

    fn negate(&self, algebra: &mut Algebra) -> Outcome<Vec<Self>> {
        algebra.meter.spend(20 * self.keys.len() + self.regions.len() * self.keys.len())?;
        let mut shapes = Vec::new();
        for key in &self.keys {
            let alone = |value, required| Self::with_keys(vec![Key { value, required, ..Key::free(key.name.clone()) }]);
            shapes.extend(key.required.then(|| alone(NEVER, false)));
            shapes.extend((key.value != ANY).then(|| alone(algebra.not(key.value), true)));
        }
        for region in self.regions.iter().filter(|region| region.value != ANY) {
            let witness =
                Witness { names: region.names.clone(), except: self.names(), value: algebra.not(region.value) };
            let keys = self.keys.iter().map(|key| Key::free(key.name.clone())).collect();
            shapes.push(Self { witnesses: vec![witness], ..Self::with_keys(keys) });
        }
        shapes.extend(self.min.checked_sub(1).map(|max| Self { max, ..Self::default() }));
        shapes.extend(self.max.checked_add(1).map(|min| Self { min, ..Self::default() }));
        Ok(shapes)
    }

    fn with_names(algebra: &mut Algebra, names: TermId, negated: bool) -> Outcome<Union<Self>> {
        let names = if negated { algebra.not(names) } else { names };
        let sets = algebra.expand::<Strings>(names)?;
        algebra.has_inexact_names |= sets.iter().any(|set| !set.shape.is_exact());
        if negated {
            let witnesses = |names| vec![Witness { names, except: Literals::default(), value: ANY }];
            let having = |names| Self { witnesses: witnesses(names), ..Self::default() }.into();
            return Ok(sets.iter().filter_map(|set| set.shape.sure.clone()).map(having).collect());
        }
        let regions =
            algebra.separate(&sets)?.into_iter().map(|names| Region { names, value: ANY, asked: true }).collect();
        Ok(smallvec::smallvec![Alternative::from(Self { regions, ..Self::default() })])
    }

    fn factor(union: &Union<Self>, algebra: &mut Algebra) -> Outcome<Option<Self>> {
        if !union.iter().all(|case| case.shape.speaks_only_of_named_keys()) {
            return Ok(None);
        }
        // The shape names the keys of all cases, in their order, and leaves the rest to the choice.
        let mut shape = Self::default();
        for case in union {
            let loose = case.shape.keys.iter().map(|key| Key { value: ANY, required: false, ..key.clone() }).collect();
            shape = shape
                .merge(&Self { declares: case.shape.declares, ..Self::with_keys(loose) }, algebra)?
                .unwrap_or(shape);
        }
        Ok(Some(Self { choices: vec![Rc::new(Choice::new(union))], ..shape }))
    }
}
