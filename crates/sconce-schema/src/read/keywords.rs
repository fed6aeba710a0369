//! Which members of a schema object assert something, in which drafts.

use super::{Reader, Scope, expected};
use crate::error::{Fault, Outcome, Place};
use referencing::Draft;
use serde_json::Value;
use smallvec::SmallVec;

macro_rules! keywords {
    ($($name:literal => $keyword:ident in $drafts:pat,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Keyword { $($keyword),* }

        impl Keyword {
            fn named(name: &str, draft: Draft) -> Option<Self> {
                let number = match draft {
                    Draft::Draft4 => 4,
                    Draft::Draft6 => 6,
                    Draft::Draft7 => 7,
                    Draft::Draft201909 => 2019,
                    _ => 2020,
                };
                match (name, number) {
                    $(($name, $drafts) => Some(Self::$keyword),)*
                    _ => None,
                }
            }
        }
    };
}

keywords! {
    "type" => Type in _,
    "nullable" => Nullable in _,
    "enum" => Enum in _,
    "const" => Const in 6..,
    "minimum" => Minimum in _,
    "maximum" => Maximum in _,
    "exclusiveMinimum" => ExclusiveMinimum in _,
    "exclusiveMaximum" => ExclusiveMaximum in _,
    "multipleOf" => MultipleOf in _,
    "minLength" => MinLength in _,
    "maxLength" => MaxLength in _,
    "pattern" => Pattern in _,
    "format" => Format in _,
    "items" => Items in _,
    "prefixItems" => PrefixItems in 2020,
    "additionalItems" => AdditionalItems in _,
    "minItems" => MinItems in _,
    "maxItems" => MaxItems in _,
    "uniqueItems" => UniqueItems in _,
    "contains" => Contains in 6..,
    "minContains" => MinContains in 2019..,
    "maxContains" => MaxContains in 2019..,
    "unevaluatedItems" => UnevaluatedItems in 2019..,
    "properties" => Properties in _,
    "patternProperties" => PatternProperties in _,
    "additionalProperties" => AdditionalProperties in _,
    "required" => Required in _,
    "minProperties" => MinProperties in _,
    "maxProperties" => MaxProperties in _,
    "propertyNames" => PropertyNames in 6..,
    "dependencies" => Dependencies in _,
    "dependentRequired" => DependentRequired in 2019..,
    "dependentSchemas" => DependentSchemas in 2019..,
    "unevaluatedProperties" => UnevaluatedProperties in 2019..,
    "allOf" => AllOf in _,
    "anyOf" => AnyOf in _,
    "oneOf" => OneOf in _,
    "discriminator" => Discriminator in _,
    "not" => Not in _,
    "if" => If in 7..,
    "then" => Then in 7..,
    "else" => Else in 7..,
    "$ref" => Ref in _,
    "$recursiveRef" => RecursiveRef in 2019,
    "$dynamicRef" => DynamicRef in 2020,
}

/// Keywords that some draft defines and that assert nothing.
const ANNOTATIONS: [&str; 20] = [
    "$schema",
    "$id",
    "id",
    "$anchor",
    "$dynamicAnchor",
    "$recursiveAnchor",
    "$vocabulary",
    "$comment",
    "$defs",
    "definitions",
    "title",
    "description",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
    "contentEncoding",
    "contentMediaType",
    "contentSchema",
];

/// The asserting members of one schema object, in written order.
pub(super) struct Keywords<'a> {
    pub place: Place,
    pub present: SmallVec<[(Keyword, &'a Value); 8]>,
    bits: u64,
}

impl<'a> Keywords<'a> {
    pub fn has_any(&self, keywords: &[Keyword]) -> bool {
        keywords.iter().any(|&keyword| self.bits >> keyword as u8 & 1 == 1)
    }

    pub fn get(&self, keyword: Keyword) -> Option<&'a Value> {
        self.has_any(&[keyword]).then(|| self.present.iter().find(|entry| entry.0 == keyword))?.map(|entry| entry.1)
    }

    /// The members of a keyword whose value is an object.
    pub fn entries(&self, keyword: Keyword) -> Outcome<impl Iterator<Item = (&'a String, &'a Value)> + use<'a>> {
        let map = self.get(keyword).map(|value| value.as_object().ok_or_else(|| expected("an object", value)));
        Ok(map.transpose()?.into_iter().flatten())
    }
}

impl<'a> Reader<'a> {
    /// Also returns the scope within the schema.
    pub(super) fn keywords(
        &mut self,
        schema: &'a Value,
        outer: &Scope<'a>,
        is_entered: bool,
    ) -> Outcome<(Keywords<'a>, Scope<'a>)> {
        let members = schema.as_object().ok_or_else(|| expected("a schema: an object, `true` or `false`", schema))?;
        self.algebra.meter.spend(20 + 2 * members.len())?;
        let mut scope = outer.clone();
        if members.keys().any(|name| matches!(name.as_str(), "$schema" | "$id" | "id")) {
            let dialect = members.get("$schema");
            if dialect.and_then(Value::as_str).is_some_and(|uri| (0..4).any(|n| uri.contains(&format!("/draft-0{n}/"))))
            {
                return Err(Fault::unsupported("drafts before 4 are not supported").at(dialect.map(Place::of)));
            }
            scope = if is_entered { scope } else { scope.enter(schema) };
        }
        let mut keywords = Keywords { place: Place::of(schema), present: SmallVec::new(), bits: 0 };
        for (name, value) in members {
            match Keyword::named(name, scope.draft) {
                Some(keyword) => keywords.present.push((keyword, value)),
                None if self.notes.is_none() || ANNOTATIONS.contains(&name.as_str()) => {}
                None => self.note(value, || format!("`{name}` is no keyword of this draft")),
            }
        }
        if matches!(scope.draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7)
            && keywords.present.iter().any(|entry| entry.0 == Keyword::Ref)
        {
            for (_, value) in keywords.present.iter().filter(|entry| entry.0 != Keyword::Ref) {
                self.note(value, || "beside `$ref`, this draft reads no other keyword".to_owned());
            }
            keywords.present.retain(|entry| entry.0 == Keyword::Ref);
        }
        keywords.bits = keywords.present.iter().fold(0, |bits, entry| bits | 1 << entry.0 as u8);
        Ok((keywords, scope))
    }
}
