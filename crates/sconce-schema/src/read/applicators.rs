//! The keywords on arrays and objects, and the conditionals.

use super::{Keyword::*, Keywords, Reader, Scope, expected};
use crate::{
    UNBOUNDED,
    algebra::{self, ANY, Array, Atom, Key, NEVER, Object, Region, TermId, kind},
    error::{Outcome, Place},
    string::StringSet,
};
use serde_json::Value;
use std::rc::Rc;

/// The schemas of the first items, and that of the rest, under either spelling.
pub(super) fn item_schemas<'a>(keywords: &Keywords<'a>) -> (Option<&'a Value>, Option<&'a Value>) {
    match keywords.get(Items) {
        tuple @ Some(Value::Array(_)) if keywords.get(PrefixItems).is_none() => (tuple, keywords.get(AdditionalItems)),
        rest => (keywords.get(PrefixItems), rest),
    }
}

/// Adds the keys in `names` to those of a shape, sorts them, and marks these as required.
fn require(keys: &mut Vec<Key>, names: Option<&Value>, unnamed: impl Fn(&str) -> Key) -> Outcome<()> {
    keys.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    let Some(names) = names else { return Ok(()) };
    let advice = "an array of key names, beside the `properties` that declares them";
    let named = keys.len();
    for name in names.as_array().ok_or_else(|| expected(advice, names))? {
        let name = name.as_str().ok_or_else(|| expected("a key's name", name))?;
        match keys[..named].binary_search_by(|key| (*key.name).cmp(name)) {
            Ok(index) => keys[index].required = true,
            Err(_) => keys.push(Key { required: true, ..unnamed(name) }),
        }
    }
    if keys.len() > named {
        keys.sort_by(|a, b| a.name.cmp(&b.name));
        keys.dedup_by(|a, b| a.name == b.name);
    }
    Ok(())
}

impl<'a> Reader<'a> {
    pub(super) fn array(&mut self, keywords: &Keywords<'a>, scope: &Scope<'a>) -> Outcome<Option<Array>> {
        let (prefix, rest) = item_schemas(keywords);
        let unique =
            keywords.get(UniqueItems).map(|value| value.as_bool().ok_or_else(|| expected("`true` or `false`", value)));
        let mut array = Array {
            prefix: prefix.map_or(Ok(Vec::new()), |list| self.schemas(list, scope))?,
            rest: self.optional(rest, scope)?,
            min: self.count(keywords, MinItems, 0)?,
            max: self.count(keywords, MaxItems, UNBOUNDED)?,
            contains: Vec::new(),
            distinct: unique.transpose()?.filter(|&unique| unique),
        };
        if let Some(schema) = keywords.get(Contains) {
            let (min, max) = (self.count(keywords, MinContains, 1)?, self.count(keywords, MaxContains, UNBOUNDED)?);
            let item = self.schema(schema, scope)?;
            array.contains.extend((min > 0 || max < UNBOUNDED).then_some(algebra::Contains {
                from: 0,
                item,
                min,
                max,
            }));
        }
        Ok((array.min <= array.max).then_some(array))
    }

    pub(super) fn object(&mut self, keywords: &Keywords<'a>, scope: &Scope<'a>) -> Outcome<Option<Object>> {
        let mut patterns = Vec::new();
        for (source, schema) in keywords.entries(PatternProperties)? {
            let value = self.schema(schema, scope)?;
            patterns.extend(self.pattern(source, schema)?.map(|names| (names, value)));
        }
        let mut keys = Vec::new();
        for (position, (name, schema)) in (0..).zip(keywords.entries(Properties)?) {
            let mut value = self.schema(schema, scope)?;
            for (_, more) in patterns.iter().filter(|pattern| pattern.0.contains(name)) {
                value = self.algebra.all_of(vec![value, *more], Place::of(schema));
            }
            keys.push(Key { name: name.as_str().into(), value, required: false, position, asked: true, is_tag: false });
        }
        let additional = keywords.get(AdditionalProperties);
        let rest = Region {
            names: StringSet::default(),
            value: self.optional(additional, scope)?,
            asked: additional.is_some(),
        };
        let mut object = Object {
            keys: Vec::new(),
            regions: self.regions(
                &patterns,
                rest,
                keywords.get(PatternProperties).map_or(keywords.place, Place::of),
            )?,
            min: self.count(keywords, MinProperties, 0)?,
            max: self.count(keywords, MaxProperties, UNBOUNDED)?,
            witnesses: Vec::new(),
            choices: Vec::new(),
            declares: keywords.get(Properties).is_some(),
        };
        require(&mut keys, keywords.get(Required), |name| object.unnamed(&name.into()))?;
        object.keys = keys;
        Ok((object.min <= object.max).then_some(object))
    }

    /// Cuts the keys into disjoint regions by the patterns that they match. Those that match none follow `rest`.
    pub(super) fn regions(
        &mut self,
        patterns: &[(StringSet, TermId)],
        rest: Region,
        place: Place,
    ) -> Outcome<Vec<Region>> {
        let mut parts = vec![(rest.names.clone(), Vec::new())];
        for (pattern, value) in patterns {
            let meter = &mut self.algebra.meter;
            for (names, values) in std::mem::take(&mut parts) {
                // Keys that have this schema already need not be told apart.
                let inside = if values.contains(value) { Ok(None) } else { names.intersect(pattern, meter) };
                let Some(inside) = inside.map_err(|fault| fault.at(place))? else {
                    parts.push((names, values));
                    continue;
                };
                let outside = names.minus(pattern, meter).map_err(|fault| fault.at(place))?;
                parts.extend(outside.into_iter().map(|names| (names, values.clone())));
                parts.push((inside, values.into_iter().chain([*value]).collect()));
            }
        }
        let region = |(names, values): (_, Vec<_>)| match values.is_empty() {
            true => Region { names, ..rest },
            false => Region { names, value: self.algebra.all_of(values, place), asked: true },
        };
        Ok(parts.into_iter().map(region).collect())
    }

    pub(super) fn branch(&mut self, condition: TermId, then: TermId, otherwise: TermId, place: Place) -> TermId {
        let failed = self.algebra.not(condition);
        let cases = [vec![condition, then], vec![failed, otherwise]].map(|terms| self.algebra.all_of(terms, place));
        self.algebra.any_of(cases.into(), place)
    }

    /// Every value but the objects outside `object`.
    pub(super) fn object_term(&mut self, object: Object, place: Place) -> TermId {
        self.algebra
            .atom(Atom { object: Some(Rc::new(object)), meant: kind::OBJECT, ..self.algebra.any.clone() }, place)
    }

    /// Asserts nothing, and marks the key that OpenAPI's `discriminator` names.
    pub(super) fn tag(&mut self, discriminator: &Value) -> Option<TermId> {
        let key = Key { is_tag: true, ..Key::free(discriminator["propertyName"].as_str()?.into()) };
        let atom = Atom { object: Some(Rc::new(Object::with_keys(vec![key]))), ..self.algebra.any.clone() };
        Some(self.algebra.atom(atom, Place::of(discriminator)))
    }

    /// The objects that have the key `name`.
    pub(super) fn having(&mut self, name: &str, place: Place) -> TermId {
        let object = Object::with_keys(vec![Key { required: true, ..Key::free(name.into()) }]);
        self.algebra.atom(Atom { object: Some(Rc::new(object)), meant: kind::OBJECT, ..Atom::default() }, place)
    }

    pub(super) fn dependencies(&mut self, map: &'a Value, scope: &Scope<'a>) -> Outcome<TermId> {
        let mut terms = Vec::new();
        for (name, dependency) in map.as_object().ok_or_else(|| expected("an object", map))? {
            let place = Place::of(dependency);
            let then = if dependency.is_array() {
                let mut keys = Vec::new();
                require(&mut keys, Some(dependency), |name| Key::free(name.into()))?;
                self.object_term(Object::with_keys(keys), place)
            } else {
                self.schema(dependency, scope)?
            };
            let lacking = self
                .object_term(Object::with_keys(vec![Key { value: NEVER, ..Key::free(name.as_str().into()) }]), place);
            let having = self.having(name, place);
            let met = self.algebra.all_of(vec![having, then], place);
            terms.push(if then == ANY { ANY } else { self.algebra.any_of(vec![lacking, met], place) });
        }
        Ok(self.algebra.all_of(terms, Place::of(map)))
    }
}
