//! `enum` and `const`: JSON values as the sets that hold only them.

use super::{Keyword, Keywords, Reader, expected};
use crate::{
    algebra::{Array, Atom, Key, NEVER, Object, Shape, TermId, Words},
    deeper,
    error::{Outcome, Place},
    number::NumberSet,
    string::{Literals, StringSet},
};
use serde_json::Value;
use std::rc::Rc;

impl Reader<'_> {
    /// The term of `atom` together with the schema's `enum` and `const`.
    pub(super) fn listed(&mut self, mut atom: Atom, keywords: &Keywords) -> Outcome<TermId> {
        let listed = keywords.get(Keyword::Enum).map(|list| list.as_array().ok_or_else(|| expected("an array", list)));
        let lists = listed
            .transpose()?
            .map(Vec::as_slice)
            .into_iter()
            .chain(keywords.get(Keyword::Const).map(std::slice::from_ref));
        let mut terms = Vec::new();
        for values in lists {
            let (scalars, containers) = self.values(values)?;
            if containers.is_empty() {
                // One atom, not a conjunction, lets `oneOf` see at a glance that two tags differ.
                let (words, number, string) =
                    (self.both(&atom, &scalars)?, self.both(&atom, &scalars)?, self.both(&atom, &scalars)?);
                atom = Atom { words, number, string, ..Atom::default() };
                atom.meant = atom.kinds();
            } else {
                let all = containers.into_iter().chain([self.algebra.atom(scalars, keywords.place)]).collect();
                terms.push(self.algebra.any_of(all, keywords.place));
            }
        }
        // An empty atom would be the one term `false`, and an error could not point here.
        let is_empty = atom.kinds() == 0;
        terms.insert(
            0,
            if is_empty { self.algebra.contradiction(keywords.place) } else { self.algebra.atom(atom, keywords.place) },
        );
        Ok(self.algebra.all_of(terms, keywords.place))
    }

    fn both<S: Shape>(&mut self, a: &Atom, b: &Atom) -> Outcome<Option<Rc<S>>> {
        let Some((a, b)) = S::of(a).as_ref().zip(S::of(b).as_ref()) else { return Ok(None) };
        Ok(a.intersect(b, self.algebra)?.map(Rc::new))
    }

    /// One atom for all scalars among `values`, and a term for each array and object.
    fn values(&mut self, values: &[Value]) -> Outcome<(Atom, Vec<TermId>)> {
        self.algebra.meter.spend(10 * values.len())?;
        let (mut words, mut numbers, mut strings, mut containers) = (0, Vec::new(), Vec::new(), Vec::new());
        for value in values {
            let mut atom = Atom::default();
            match value {
                Value::Null => words |= Words::NULL.0,
                Value::Bool(true) => words |= Words::TRUE.0,
                Value::Bool(false) => words |= Words::FALSE.0,
                Value::Number(_) => numbers.push(self.decimal(value)?),
                Value::String(text) => strings.push(text.as_str().into()),
                Value::Array(items) => {
                    let prefix = items.iter().map(|item| self.constant(item)).collect::<Outcome<_>>()?;
                    atom.array =
                        Some(Rc::new(Array { prefix, rest: NEVER, min: items.len() as u32, ..Array::default() }));
                }
                Value::Object(members) => {
                    let mut object = Object::default();
                    for (position, (name, member)) in (0..).zip(members) {
                        let value = self.constant(member)?;
                        object.keys.push(Key {
                            name: name.as_str().into(),
                            value,
                            required: true,
                            position,
                            asked: true,
                            is_tag: false,
                        });
                    }
                    object.keys.sort_unstable_by(|a, b| a.name.cmp(&b.name));
                    object.regions[0].value = NEVER;
                    atom.object = Some(Rc::new(object));
                }
            }
            atom.meant = atom.kinds();
            containers.extend((atom.meant != 0).then(|| self.algebra.atom(atom, Place::of(value))));
        }
        let scalars = Atom {
            words: Words::some(words).map(Rc::new),
            number: (!numbers.is_empty()).then(|| Rc::new(NumberSet::points(numbers))),
            string: (!strings.is_empty()).then(|| Rc::new(StringSet::Listed(Literals::new(strings)).into())),
            ..Atom::default()
        };
        Ok((Atom { meant: scalars.kinds(), ..scalars }, containers))
    }

    fn constant(&mut self, value: &Value) -> Outcome<TermId> {
        let (scalar, container) = deeper(|| self.values(std::slice::from_ref(value)))?;
        Ok(container.first().copied().unwrap_or_else(|| self.algebra.atom(scalar, Place::of(value))))
    }
}
