//! Rewrites `unevaluatedProperties` and `unevaluatedItems`, since sets of values keep no annotations.
//!
//! A value passes if there is some selection of branches that it satisfies, such that whatever they leave unevaluated
//! satisfies the keyword's schema. More branches only evaluate more, so no branch has to be negated.

use super::{
    Keyword::{self, *},
    Keywords, Reader, Scope,
    applicators::item_schemas,
};
use crate::{
    algebra::{ANY, Array, Atom, Key, Object, Region, TermId, kind},
    deeper,
    error::{Fault, Outcome, Place},
    string::StringSet,
};
use referencing::Draft;
use serde_json::Value;
use std::rc::Rc;

/// What is evaluated in the values that satisfy `conditions`.
#[derive(Clone, Default)]
struct Cover<'a> {
    conditions: Vec<TermId>,
    everything: bool,
    names: Vec<&'a str>,
    patterns: Vec<StringSet>,
    prefix: usize,
    contained: Vec<TermId>,
}

impl Cover<'_> {
    fn is_empty(&self) -> bool {
        !self.everything
            && self.names.is_empty()
            && self.patterns.is_empty()
            && self.prefix == 0
            && self.contained.is_empty()
    }

    fn join(&self, other: &Self) -> Self {
        Self {
            conditions: [&self.conditions[..], &other.conditions].concat(),
            everything: self.everything || other.everything,
            names: [&self.names[..], &other.names].concat(),
            patterns: [&self.patterns[..], &other.patterns].concat(),
            prefix: self.prefix.max(other.prefix),
            contained: [&self.contained[..], &other.contained].concat(),
        }
    }
}

/// The keyword being rewritten, and the schemas that the search is inside.
struct Search {
    keyword: Keyword,
    path: Vec<Place>,
}

impl<'a> Reader<'a> {
    pub(super) fn unevaluated(
        &mut self,
        keyword: Keyword,
        schema: &'a Value,
        keywords: &Keywords<'a>,
        scope: &Scope<'a>,
    ) -> Outcome<TermId> {
        let (place, rest) = (Place::of(schema), self.schema(schema, scope)?);
        let mut cases = Vec::new();
        for cover in self.covers(keywords, scope, &mut Search { keyword, path: vec![keywords.place] })? {
            let remainder = match keyword {
                _ if cover.everything => ANY,
                UnevaluatedItems => {
                    let rest = self.algebra.any_of(cover.contained.iter().copied().chain([rest]).collect(), place);
                    let array = Some(Rc::new(Array { prefix: vec![ANY; cover.prefix], rest, ..Array::default() }));
                    self.algebra.atom(Atom { array, meant: kind::ARRAY, ..self.algebra.any.clone() }, place)
                }
                _ => {
                    let names = std::collections::BTreeSet::from_iter(cover.names);
                    let keys = names.into_iter().map(|name| Key::free(name.into())).collect();
                    let patterns: Vec<_> = cover.patterns.into_iter().map(|pattern| (pattern, ANY)).collect();
                    let regions = self.regions(
                        &patterns,
                        Region { names: StringSet::default(), value: rest, asked: true },
                        place,
                    )?;
                    self.object_term(Object { regions, ..Object::with_keys(keys) }, place)
                }
            };
            cases.push(self.algebra.all_of(cover.conditions.into_iter().chain([remainder]).collect(), place));
        }
        Ok(self.algebra.any_of(cases, place))
    }

    fn own_cover(&mut self, keywords: &Keywords<'a>, scope: &Scope<'a>, search: &Search) -> Outcome<Cover<'a>> {
        let mut cover =
            Cover { everything: search.path.len() > 1 && keywords.get(search.keyword).is_some(), ..Cover::default() };
        if search.keyword == UnevaluatedItems {
            let (prefix, rest) = item_schemas(keywords);
            cover.prefix = prefix.and_then(Value::as_array).map_or(0, Vec::len);
            cover.everything |= rest.is_some();
            if let Some(schema) = keywords.get(Contains).filter(|_| scope.draft != Draft::Draft201909) {
                cover.contained.push(self.schema(schema, scope)?);
            }
        } else {
            cover.everything |= keywords.get(AdditionalProperties).is_some();
            cover.names.extend(keywords.entries(Properties)?.map(|entry| entry.0.as_str()));
            for (source, schema) in keywords.entries(PatternProperties)? {
                cover.patterns.extend(self.pattern(source, schema)?);
            }
        }
        Ok(cover)
    }

    /// The ways in which a schema that holds may have evaluated a value.
    fn covers(&mut self, keywords: &Keywords<'a>, scope: &Scope<'a>, search: &mut Search) -> Outcome<Vec<Cover<'a>>> {
        let mut factors = Vec::new();
        for &(keyword, value) in &keywords.present {
            let branches = value.as_array().into_iter().flatten();
            match keyword {
                Ref | DynamicRef | RecursiveRef => {
                    let (target, scope) = self.references.resolve(keyword, value, scope)?;
                    factors.push(self.covers_of(target, &scope, true, search)?);
                }
                AllOf => {
                    for branch in branches {
                        factors.push(self.covers_of(branch, scope, false, search)?);
                    }
                }
                AnyOf => {
                    for branch in branches {
                        factors.push(or_nothing(self.covers_if(None, branch, scope, search)?));
                    }
                }
                OneOf => {
                    let each = branches.map(|branch| self.covers_if(None, branch, scope, search));
                    factors.push(each.collect::<Outcome<Vec<_>>>()?.concat());
                }
                If => {
                    let mut ways = self.covers_if(None, value, scope, search)?;
                    if let Some(then) = keywords.get(Then) {
                        let then = self.covers_of(then, scope, false, search)?;
                        ways = self.combine(&ways, &then)?;
                    }
                    let condition = self.schema(value, scope)?;
                    let failed = Some(self.algebra.not(condition));
                    ways.extend(self.covers_if(
                        failed,
                        keywords.get(Else).unwrap_or(&Value::Bool(true)),
                        scope,
                        search,
                    )?);
                    factors.push(ways);
                }
                DependentSchemas | Dependencies => {
                    for (name, schema) in keywords.entries(keyword)?.filter(|entry| !entry.1.is_array()) {
                        let having = Some(self.having(name, Place::of(schema)));
                        factors.push(or_nothing(self.covers_if(having, schema, scope, search)?));
                    }
                }
                _ => {}
            }
        }
        let own = vec![self.own_cover(keywords, scope, search)?];
        factors
            .iter()
            .filter(|ways| !ways.iter().all(Cover::is_empty))
            .try_fold(own, |all, ways| self.combine(&all, ways))
    }

    fn covers_of(
        &mut self,
        schema: &'a Value,
        outer: &Scope<'a>,
        is_entered: bool,
        search: &mut Search,
    ) -> Outcome<Vec<Cover<'a>>> {
        if schema.is_boolean() {
            return Ok(vec![Cover::default()]);
        }
        let (keywords, scope) = self.keywords(schema, outer, is_entered)?;
        self.algebra.meter.spend(search.path.len())?;
        if search.path.contains(&keywords.place) {
            return Err(Fault::endless().at(keywords.place));
        }
        search.path.push(keywords.place);
        let covers = deeper(|| self.covers(&keywords, &scope, search));
        search.path.pop();
        covers
    }

    /// The covers of a schema that counts only if `condition`, or else the schema itself, holds.
    fn covers_if(
        &mut self,
        condition: Option<TermId>,
        schema: &'a Value,
        scope: &Scope<'a>,
        search: &mut Search,
    ) -> Outcome<Vec<Cover<'a>>> {
        let condition = condition.map_or_else(|| self.schema(schema, scope), Ok)?;
        let mut covers = self.covers_of(schema, scope, false, search)?;
        covers.iter_mut().for_each(|cover| cover.conditions.push(condition));
        Ok(covers)
    }

    fn combine(&mut self, left: &[Cover<'a>], right: &[Cover<'a>]) -> Outcome<Vec<Cover<'a>>> {
        let mut all = Vec::new();
        for a in left {
            // Once everything is evaluated, nothing more need hold.
            let more: Vec<_> = if a.everything { vec![a.clone()] } else { right.iter().map(|b| a.join(b)).collect() };
            self.algebra
                .meter
                .spend(more.iter().map(|cover| 100 + 20 * (cover.names.len() + cover.conditions.len())).sum())?;
            all.extend(more);
        }
        Ok(all)
    }
}

fn or_nothing(mut covers: Vec<Cover<'_>>) -> Vec<Cover<'_>> {
    covers.retain(|cover| !cover.is_empty());
    covers.push(Cover::default());
    covers
}
