//! A schema's own atom: `type`, and the keywords on numbers and strings.

use super::{
    Keyword::{self, *},
    Keywords, Reader, Scope, expected,
};
use crate::{
    UNBOUNDED,
    algebra::{ANY, Atom, Shape, Strings, TermId, Words, kind},
    error::{Fault, Outcome, Place},
    number::{Bound, Decimal, Form, Interval, NumberSet},
    string::{self, Language, StringSet},
};
use referencing::Draft;
use serde_json::Value;
use std::rc::Rc;

const NUMBER_KEYWORDS: &[Keyword] = &[Minimum, Maximum, ExclusiveMinimum, ExclusiveMaximum, MultipleOf];
const STRING_KEYWORDS: &[Keyword] = &[MinLength, MaxLength, Pattern];
const ARRAY_KEYWORDS: &[Keyword] = &[Items, PrefixItems, MinItems, MaxItems, UniqueItems, Contains];
const OBJECT_KEYWORDS: &[Keyword] =
    &[Properties, PatternProperties, AdditionalProperties, Required, MinProperties, MaxProperties];

/// The names that `type` takes. The three lowest bits are those of [`Words`].
const TYPES: [(&str, u8); 7] = [
    ("null", 1),
    ("boolean", 6),
    ("integer", INTEGER),
    ("number", NUMBER),
    ("string", STRING),
    ("array", ARRAY),
    ("object", OBJECT),
];
const INTEGER: u8 = 8;
const NUMBER: u8 = 16;
const STRING: u8 = 32;
const ARRAY: u8 = 64;
const OBJECT: u8 = 128;

fn types(keywords: &Keywords) -> Outcome<Option<u8>> {
    let Some(value) = keywords.get(Type) else { return Ok(None) };
    let mut types = u8::from(keywords.get(Nullable) == Some(&Value::Bool(true)));
    for name in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
        let known = TYPES.iter().find(|entry| name.as_str() == Some(entry.0));
        types |= known
            .ok_or_else(|| {
                expected(r#"a type: "null", "boolean", "integer", "number", "string", "array" or "object""#, name)
            })?
            .1;
    }
    Ok(Some(types))
}

/// The range of a format from `int8` to `uint64`.
fn width(format: &str) -> Option<Interval> {
    let bits: u32 = format
        .trim_start_matches('u')
        .strip_prefix("int")?
        .parse()
        .ok()
        .filter(|bits| [8, 16, 32, 64].contains(bits))?;
    let low = if format.starts_with('u') { 0 } else { -(1i128 << (bits - 1)) };
    Some(Interval {
        low: Bound::closed(Decimal::new(low, 0)),
        high: Bound::closed(Decimal::new(low + (1 << bits) - 1, 0)),
    })
}

impl<'a> Reader<'a> {
    pub(super) fn assertions(&mut self, keywords: &Keywords<'a>, scope: &Scope<'a>) -> Outcome<TermId> {
        let named = types(keywords)?;
        if let Some(value @ Value::Bool(_)) = keywords.get(Required) {
            self.note(value, || "since draft 4, `required` is a list of names in the enclosing object".to_owned());
        }
        let is_bare = keywords.present.len() == 1
            && named.is_some_and(|types| types & INTEGER == 0 || scope.draft != Draft::Draft4);
        if let Some(&term) = named.filter(|_| is_bare).and_then(|types| self.bare_types.get(&types)) {
            return Ok(term);
        }
        let format = keywords
            .get(Format)
            .map(|value| value.as_str().ok_or_else(|| expected("a format's name", value)))
            .transpose()?;
        let (language, width) = (format.and_then(string::format), format.and_then(width));
        if let (Some(value), None, None) = (keywords.get(Format), &language, &width) {
            self.note(value, || format!("the format {value} is unknown"));
        }
        let has = [
            (kind::NUMBER, keywords.has_any(NUMBER_KEYWORDS) || width.is_some()),
            (kind::STRING, keywords.has_any(STRING_KEYWORDS) || language.is_some()),
            (kind::ARRAY, keywords.has_any(ARRAY_KEYWORDS)),
            (kind::OBJECT, keywords.has_any(OBJECT_KEYWORDS)),
        ];
        let described = has.iter().filter(|entry| entry.1).fold(0, |bits, entry| bits | entry.0);
        if named.is_none() && described == 0 && !keywords.has_any(&[Enum, Const]) {
            return Ok(ANY);
        }
        let types = named.unwrap_or(u8::MAX);
        let mut atom = Atom { words: Words::some(types & Words::ALL.0).map(Rc::new), ..Atom::default() };
        if types & (INTEGER | NUMBER) != 0 {
            let plain = types & NUMBER != 0 && described & kind::NUMBER == 0;
            let number = |reader: &mut Self| reader.number(keywords, types & NUMBER == 0, width, scope.draft);
            atom.number = if plain { self.algebra.any.number.clone() } else { number(self)?.map(Rc::new) };
        }
        if types & STRING != 0 {
            let plain = described & kind::STRING == 0;
            atom.string =
                if plain { self.algebra.any.string.clone() } else { self.string(keywords, language)?.map(Rc::new) };
        }
        if types & ARRAY != 0 {
            let plain = described & kind::ARRAY == 0;
            atom.array = if plain { self.algebra.any.array.clone() } else { self.array(keywords, scope)?.map(Rc::new) };
        }
        if types & OBJECT != 0 {
            let plain = described & kind::OBJECT == 0;
            atom.object =
                if plain { self.algebra.any.object.clone() } else { self.object(keywords, scope)?.map(Rc::new) };
        }
        atom.meant = if named.is_some() { atom.kinds() } else { described };
        let term = self.listed(atom, keywords)?;
        if let Some(types) = named.filter(|_| is_bare) {
            self.bare_types.insert(types, term);
        }
        Ok(term)
    }

    pub(super) fn decimal(&mut self, value: &Value) -> Outcome<Decimal> {
        let text = value.as_number().ok_or_else(|| expected("a number", value))?.as_str();
        let most = self.algebra.meter.limits.number_digits;
        let too_long =
            || Fault::limit("number_digits", format!("written out, this number has more than {most} digits"));
        let decimal = Decimal::parse(text, most).ok_or_else(|| too_long().at(Place::of(value)))?;
        self.algebra.meter.spend(20 + 4 * (decimal.order().abs() + decimal.precision()) as usize)?;
        Ok(decimal)
    }

    /// A length or a count, or `default` if the keyword is absent.
    pub(super) fn count(&mut self, keywords: &Keywords, keyword: Keyword, default: u32) -> Outcome<u32> {
        let Some(value) = keywords.get(keyword) else { return Ok(default) };
        let count = value.as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0);
        match count.ok_or_else(|| expected("a whole number, 0 or more", value))? as u32 {
            UNBOUNDED if default != UNBOUNDED => {
                Err(Fault::unsupported("this needs a document of 4 GiB or more; lower it").at(Place::of(value)))
            }
            count => Ok(count),
        }
    }

    fn bound(&mut self, keywords: &Keywords, inclusive: Keyword, exclusive: Keyword) -> Outcome<[Option<Bound>; 2]> {
        let closed = keywords.get(exclusive) != Some(&Value::Bool(true));
        let mut read = |value: Option<&Value>, closed| {
            value.map(|value| Outcome::Ok(Bound { value: self.decimal(value)?, closed })).transpose()
        };
        Ok([
            read(keywords.get(inclusive), closed)?,
            read(keywords.get(exclusive).filter(|value| !value.is_boolean()), false)?,
        ])
    }

    fn number(
        &mut self,
        keywords: &Keywords,
        integer: bool,
        width: Option<Interval>,
        draft: Draft,
    ) -> Outcome<Option<NumberSet>> {
        let [low, above] = self.bound(keywords, Minimum, ExclusiveMinimum)?;
        let [high, below] = self.bound(keywords, Maximum, ExclusiveMaximum)?;
        let range = Interval { low, high }.intersect(&Interval { low: above, high: below });
        let mut set = NumberSet { width, ..NumberSet::within(Vec::from_iter(range)) };
        if let Some(value) = keywords.get(MultipleOf) {
            let step = Some(self.decimal(value)?).filter(|step| *step > Decimal::ZERO);
            set.step = Some(step.ok_or_else(|| expected("a number above 0", value))?);
        }
        let step = integer.then(|| Decimal::ten_to(0));
        let form = if integer && draft == Draft::Draft4 { Form::Bare } else { Form::Any };
        Ok(set.intersect(&NumberSet { step, form, ..NumberSet::default() }))
    }

    pub(super) fn pattern(&mut self, source: &str, at: &Value) -> Outcome<Option<StringSet>> {
        let language = string::pattern(source, &mut self.algebra.meter).map_err(|fault| fault.at(Place::of(at)))?;
        Ok(language.map(StringSet::Regular))
    }

    fn string(&mut self, keywords: &Keywords, format: Option<[Language; 2]>) -> Outcome<Option<Strings>> {
        let sized = Language::sized(self.count(keywords, MinLength, 0)?, self.count(keywords, MaxLength, UNBOUNDED)?);
        let mut strings = sized.map(StringSet::Regular).map(Strings::from);
        let pattern = keywords
            .get(Pattern)
            .map(|value| self.pattern(value.as_str().ok_or_else(|| expected("a pattern", value))?, value));
        let format = format.map(|[sure, possible]| {
            Some(Strings::between(Some(StringSet::Regular(sure)), StringSet::Regular(possible)))
        });
        for other in pattern.transpose()?.map(|set| set.map(Strings::from)).into_iter().chain(format) {
            let both = strings.zip(other).map(|(strings, other)| strings.intersect(&other, self.algebra));
            strings = both.transpose().map_err(|fault| fault.at(keywords.place))?.flatten();
        }
        Ok(strings)
    }
}
