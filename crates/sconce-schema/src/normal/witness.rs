//! Prepares the conditions "some key such that", so that each one that remains can be met by a new key of its own.

use super::build::Builder;
use crate::{
    UNBOUNDED,
    algebra::{ANY, Key, Object, TermId, Union, Witness},
    error::{Fault, Outcome},
    string::{Language, Literals, StringSet},
};
use std::sync::Arc;

/// No document is long enough to use up this many keys.
const PLENTY: u64 = 1 << 32;

/// A finite set of keys that a witness ranges over is listed key by key, up to this many.
const FEW: u64 = 1_000;

impl Builder<'_> {
    /// The same objects, in shapes whose witnesses speak only of unnamed keys and never run out of them.
    pub(super) fn settle_witnesses(&mut self, object: Object) -> Outcome<Union<Object>> {
        let mut union = Union::new();
        for witnesses in self.groupings(&object)? {
            let mut object = Object { witnesses, ..object.clone() };
            self.name_finite_sets(&mut object)?;
            union.extend(self.split_witnesses(object)?);
        }
        Ok(union)
    }

    /// For each region in which a key can be a witness: those keys, and the value that they then need.
    fn places(&mut self, object: &Object, witness: &Witness) -> Outcome<Vec<(StringSet, TermId)>> {
        let mut places = Vec::new();
        for region in &object.regions {
            let value = self.algebra.and(region.value, witness.value)?;
            if !self.algebra.is_evidently_empty(value)? {
                places.extend(
                    region.names.intersect(&witness.names, &mut self.algebra.meter)?.map(|names| (names, value)),
                );
            }
        }
        Ok(places)
    }

    /// Under `maxProperties`, one unnamed key may have to serve several witnesses. Gives each way to join them.
    fn groupings(&mut self, object: &Object) -> Outcome<Vec<Vec<Witness>>> {
        if object.max == UNBOUNDED || Key::count_required(&object.keys) >= object.max as usize {
            return Ok(vec![object.witnesses.clone()]);
        }
        let mut groupings = vec![Vec::<Witness>::new()];
        for witness in &object.witnesses {
            for groups in std::mem::take(&mut groupings) {
                self.algebra.meter.spend(2_000 * (1 + groups.len()))?;
                for (index, group) in groups.iter().enumerate() {
                    // A witness whose keys will all be named shares them with any other.
                    if self.witness_regions(object, group)?.is_empty()
                        || self.witness_regions(object, witness)?.is_empty()
                    {
                        continue;
                    }
                    let Some(names) = group.names.intersect(&witness.names, &mut self.algebra.meter)? else { continue };
                    let except = Literals::new([group.except.entries(), witness.except.entries()].concat());
                    let joined = Witness { names, except, value: self.algebra.and(group.value, witness.value)? };
                    if !self.places(object, &joined)?.is_empty() {
                        groupings.push([&groups[..index], &[joined], &groups[index + 1..]].concat());
                    }
                }
                groupings.push([groups, vec![witness.clone()]].concat());
            }
        }
        Ok(groupings)
    }

    /// Names the keys of listed regions, and those that a witness could run out of.
    fn name_finite_sets(&mut self, object: &mut Object) -> Outcome<()> {
        let listed =
            object.regions.iter().map(|region| &region.names).filter(|set| matches!(set, StringSet::Listed(_)));
        let (mut finite, mut fewest_unnamed) = (Vec::from_iter(listed.cloned()), PLENTY);
        for witness in &object.witnesses {
            for (set, _) in self.places(object, witness)? {
                match set.count(PLENTY, &mut self.algebra.meter)? {
                    count if count <= FEW || matches!(set, StringSet::Listed(_)) => finite.push(set),
                    count => fewest_unnamed = fewest_unnamed.min(count),
                }
            }
        }
        let names = Literals::new(finite.iter().flat_map(StringSet::members).map(Arc::from).collect());
        self.algebra.meter.spend(20 * names.entries().len())?;
        let added: Vec<_> = names
            .entries()
            .iter()
            .filter(|name| object.named(name).is_none())
            .map(|name| object.unnamed(name))
            .collect();
        object.keys.extend(added);
        object.keys.sort_by(|a, b| a.name.cmp(&b.name));
        object.regions.retain(|region| matches!(region.names, StringSet::Regular(_)));
        // If any value will do, the first key that is taken from a set serves.
        let needed = (object.keys.len() + object.witnesses.len()) as u64 + u64::from(object.min);
        let is_served = object.witnesses.iter().all(|witness| witness.value == ANY) && fewest_unnamed >= needed;
        if fewest_unnamed < PLENTY && !is_served {
            return Err(Fault::unsupported(
                "a negated condition on key names ranges over a large finite set; list the keys, or leave their length open",
            ));
        }
        Ok(())
    }

    /// Splits on which named key is each witness, so that the witnesses that remain speak only of other keys.
    fn split_witnesses(&mut self, mut object: Object) -> Outcome<Union<Object>> {
        let witnesses = std::mem::take(&mut object.witnesses);
        let mut union = object.clone().into_union();
        for mut witness in witnesses {
            let mut ways = Union::new();
            for key in object.candidates(&witness) {
                let value = self.algebra.and(key.value, witness.value)?;
                if !self.algebra.is_evidently_empty(value)? {
                    ways.push(
                        Object::with_keys(vec![Key { value, required: true, ..Key::free(key.name.clone()) }]).into(),
                    );
                }
            }
            if !self.witness_regions(&object, &witness)?.is_empty() {
                witness.except = object.names();
                ways.push(Object { witnesses: vec![witness], ..Object::default() }.into());
            }
            union = self.algebra.product(&union, ways)?;
        }
        Ok(union)
    }

    /// The [places](Self::places) whose keys are too many to be named.
    pub(super) fn witness_regions(&mut self, object: &Object, witness: &Witness) -> Outcome<Vec<(Language, TermId)>> {
        let mut regions = Vec::new();
        for (names, value) in self.places(object, witness)? {
            if let StringSet::Regular(names) = names
                && names.count(FEW + 1, &mut self.algebra.meter)? > FEW
            {
                regions.push((names, value));
            }
        }
        Ok(regions)
    }
}
