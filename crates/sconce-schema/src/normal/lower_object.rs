//! Turns a set of objects into shapes whose conditions are independent, and narrows them.

use super::{
    Marks, NOTHING, ObjectShape,
    build::Builder,
    object::{Choice, Key, Region, set},
    text_size,
};
use crate::{
    UNBOUNDED,
    algebra::{self, Alternative, NEVER, Object, Union},
    error::Outcome,
    string::{Language, StringSet},
};
use std::rc::Rc;

impl Builder<'_> {
    pub(super) fn objects(
        &mut self,
        mut object: Rc<Object>,
        narrow: bool,
        shapes: &mut Vec<ObjectShape>,
    ) -> Outcome<()> {
        let is_owed = |key: &algebra::Key| key.is_tag && key.asked && !key.required && key.value != NEVER;
        if narrow && object.keys.iter().any(is_owed) {
            Rc::make_mut(&mut object).keys.iter_mut().for_each(|key| key.required |= is_owed(key));
            self.is_narrowed = true;
        }
        let is_listed = |region: &algebra::Region| matches!(region.names, StringSet::Listed(_));
        if object.witnesses.is_empty() && object.choices.is_empty() && !object.regions.iter().any(is_listed) {
            shapes.extend(self.object(&object, narrow)?);
            return Ok(());
        }
        for Alternative { shape, .. } in self.settle_witnesses(Rc::unwrap_or_clone(object))? {
            for alternative in self.settle_choices(Rc::unwrap_or_clone(shape))? {
                shapes.extend(self.object(&alternative.shape, narrow)?);
            }
        }
        Ok(())
    }

    /// A count ties all keys, so under one the choices are multiplied out.
    fn settle_choices(&mut self, mut object: Object) -> Outcome<Union<Object>> {
        if object.max == UNBOUNDED && object.min as usize <= algebra::Key::count_required(&object.keys) {
            return self.algebra.untie(object);
        }
        let choices = std::mem::take(&mut object.choices);
        choices.iter().try_fold(object.into_union(), |union, choice| self.algebra.multiply(&union, &choice.union()))
    }

    fn object(&mut self, object: &Object, narrow: bool) -> Outcome<Option<ObjectShape>> {
        self.algebra.meter.spend(40 + 8 * object.keys.len())?;
        let offered = || object.keys.iter().filter(|key| key.value != NEVER && (key.asked || key.required)).count();
        let is_closed = narrow && object.declares && (object.min == 0 || object.min as usize <= offered());
        let mut shape = ObjectShape {
            names: object.names(),
            keys: Vec::with_capacity(object.keys.len()),
            required: (0..object.keys.len()).filter(|&key| object.keys[key].required).collect(),
            by_position: (0..object.keys.len() as u32).collect(),
            declared: object.keys.iter().filter(|key| key.position != algebra::UNDECLARED).count() as u32,
            regions: Vec::new(),
            choices: Vec::new(),
            witnesses: 0..0,
            min: object.min,
            max: object.max,
            order: self.order,
            marks: Marks::new(),
        };
        shape.required.sort_unstable_by_key(|&key| object.keys[key].position);
        shape.by_position.sort_unstable_by_key(|&key| object.keys[key as usize].position);
        shape.min = if shape.min as usize <= shape.required.len() { 0 } else { shape.min };
        for key in &object.keys {
            let value = self.value(key.value, is_closed && !key.asked && !key.required);
            shape.keys.push(Key {
                value,
                position: key.position,
                required: key.required,
                choice: None,
                size: text_size(&key.name) as u32 + 2,
            });
        }
        for region in &object.regions {
            let value = self.value(region.value, is_closed && !region.asked);
            if let (StringSet::Regular(names), false) = (&region.names, value == NOTHING) {
                let count = self.unnamed_count(names, &shape)?;
                shape.regions.extend((count > 0).then(|| Region { names: names.clone(), value, witness: None, count }));
            }
        }
        let mut marks = object.keys.len();
        for choice in &object.choices {
            self.choice(object, choice, is_closed, marks, &mut shape)?;
            marks += choice.cases.len();
        }
        shape.witnesses = marks..marks + object.witnesses.len();
        shape.marks.resize(shape.witnesses.end.div_ceil(64), 0);
        (object.keys.len()..marks).for_each(|mark| set(&mut shape.marks, mark, true));
        for (mark, witness) in shape.witnesses.clone().zip(&object.witnesses) {
            let regions = self.witness_regions(object, witness)?;
            if regions.is_empty() {
                return Ok(None);
            }
            shape.regions.extend(regions.into_iter().map(|(names, value)| Region {
                names,
                value: self.node(value),
                witness: Some(mark),
                count: 0,
            }));
        }
        Ok(Some(shape))
    }

    /// The node of a value, or none if narrowing drops its key.
    fn value(&mut self, term: algebra::TermId, is_dropped: bool) -> super::NodeId {
        self.is_narrowed |= is_dropped && term != NEVER;
        if is_dropped { NOTHING } else { self.node(term) }
    }

    /// How many keys of a region the shape does not name, as far as it matters.
    fn unnamed_count(&mut self, names: &Language, shape: &ObjectShape) -> Outcome<u32> {
        let enough = shape.min.max(1);
        if names.is_endless(0) {
            return Ok(enough);
        }
        let named = shape.names.iter().filter(|name| names.contains(name)).count() as u64;
        Ok((names.count(u64::from(enough) + named, &mut self.algebra.meter)? - named) as u32)
    }

    fn choice(
        &mut self,
        object: &Object,
        choice: &algebra::Choice,
        is_closed: bool,
        first_mark: usize,
        shape: &mut ObjectShape,
    ) -> Outcome<()> {
        let keys: Vec<_> = choice
            .names
            .iter()
            .filter_map(|name| object.keys.binary_search_by(|key| (*key.name).cmp(name)).ok())
            .collect();
        self.algebra.meter.spend(8 * keys.len() * choice.cases.len())?;
        let mut cases = vec![Vec::new(); choice.cases.len()];
        for (slot, &index) in (0..).zip(&keys) {
            let key = &object.keys[index];
            for (rules, case) in cases.iter_mut().zip(&choice.cases) {
                let own = case.named(&key.name).unwrap_or(key);
                let (value, required) = (self.algebra.and(key.value, own.value)?, key.required || own.required);
                rules.push((self.value(value, is_closed && !key.asked && !required), required));
            }
            shape.keys[index].choice = Some((shape.choices.len() as u32, slot));
            shape.keys[index].value = self.node(key.value);
        }
        shape.choices.push(Choice { keys, cases, first_mark });
        Ok(())
    }
}
