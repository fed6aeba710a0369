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
use std::{collections::BTreeSet, rc::Rc};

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

/// The ways in which one keyword may have evaluated a value. If the schema holds, so does one of them.
type Ways<'a> = Vec<Cover<'a>>;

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
        let mut factors = self.factors(keywords, scope, &mut Search { keyword, path: vec![keywords.place] })?;
        let (mut terms, mut cases) = (self.settle_apart(&mut factors, rest, place)?, Vec::new());
        for cover in self.multiply_out(&factors)? {
            let remainder = match keyword {
                _ if cover.everything => ANY,
                UnevaluatedItems => {
                    let rest = self.algebra.any_of(cover.contained.iter().copied().chain([rest]).collect(), place);
                    let array = Some(Rc::new(Array { prefix: vec![ANY; cover.prefix], rest, ..Array::default() }));
                    self.algebra.atom(Atom { array, meant: kind::ARRAY, ..self.algebra.any.clone() }, place)
                }
                _ => {
                    let names = BTreeSet::from_iter(cover.names);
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
        terms.push(self.algebra.any_of(cases, place));
        Ok(self.algebra.all_of(terms, place))
    }

    /// Gives a term of its own to each factor that alone decides whether some keys are evaluated, so that independent
    /// conditions are not multiplied out. What is left of such a factor simply covers those keys.
    fn settle_apart(&mut self, factors: &mut [Ways<'a>], rest: TermId, place: Place) -> Outcome<Vec<TermId>> {
        let certain =
            factors.iter().filter(|ways| ways.len() == 1).fold(Cover::default(), |all, ways| all.join(&ways[0]));
        let known = BTreeSet::from_iter(&certain.names);
        let is_open = |name: &&str| {
            !certain.everything && !known.contains(name) && !certain.patterns.iter().any(|set| set.contains(name))
        };
        let open =
            |ways: &Ways<'a>| BTreeSet::from_iter(ways.iter().flat_map(|way| &way.names).copied().filter(is_open));
        let only_names = |way: &Cover| Cover { names: Vec::new(), ..way.clone() }.is_empty();
        let mut terms = Vec::new();
        if factors.iter().all(|ways| ways.len() == 1 || ways.iter().all(only_names)) {
            let mut claims = foldhash::HashMap::<&str, usize>::default();
            factors.iter().flat_map(open).for_each(|name| *claims.entry(name).or_default() += 1);
            for ways in factors.iter_mut().filter(|ways| ways.len() > 1) {
                let names = open(ways);
                self.algebra.meter.spend(10 * names.len() * ways.len())?;
                if names.iter().any(|name| claims[name] > 1) {
                    continue;
                }
                let mut cases = Vec::new();
                for way in
                    std::mem::replace(ways, vec![Cover { names: names.iter().copied().collect(), ..Cover::default() }])
                {
                    let left = names.iter().filter(|name| !way.names.contains(name));
                    let keys = left.map(|&name| Key { value: rest, ..Key::free(name.into()) }).collect();
                    let remainder = self.object_term(Object::with_keys(keys), place);
                    cases.push(self.algebra.all_of(way.conditions.into_iter().chain([remainder]).collect(), place));
                }
                terms.extend((!names.is_empty()).then(|| self.algebra.any_of(cases, place)));
            }
        }
        Ok(terms)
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

    /// What a schema that holds has evaluated: one way from each factor.
    fn factors(&mut self, keywords: &Keywords<'a>, scope: &Scope<'a>, search: &mut Search) -> Outcome<Vec<Ways<'a>>> {
        let mut factors = Vec::new();
        for &(keyword, value) in &keywords.present {
            let branches = value.as_array().into_iter().flatten();
            match keyword {
                Ref | DynamicRef | RecursiveRef => {
                    let (target, scope) = self.references.resolve(keyword, value, scope)?;
                    factors.extend(self.factors_of(target, &scope, true, search)?);
                }
                AllOf => {
                    for branch in branches {
                        factors.extend(self.factors_of(branch, scope, false, search)?);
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
                        let then = self.factors_of(then, scope, false, search)?;
                        ways = self.multiply_out(&[vec![ways], then].concat())?;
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
        factors.push(vec![self.own_cover(keywords, scope, search)?]);
        factors.retain(|ways| !ways.iter().all(Cover::is_empty));
        Ok(factors)
    }

    fn multiply_out(&mut self, factors: &[Ways<'a>]) -> Outcome<Ways<'a>> {
        factors.iter().try_fold(vec![Cover::default()], |all, ways| self.combine(&all, ways))
    }

    fn factors_of(
        &mut self,
        schema: &'a Value,
        outer: &Scope<'a>,
        is_entered: bool,
        search: &mut Search,
    ) -> Outcome<Vec<Ways<'a>>> {
        if schema.is_boolean() {
            return Ok(Vec::new());
        }
        let (keywords, scope) = self.keywords(schema, outer, is_entered)?;
        self.algebra.meter.spend(search.path.len())?;
        if search.path.contains(&keywords.place) {
            return Err(Fault::endless().at(keywords.place));
        }
        search.path.push(keywords.place);
        let factors = deeper(|| self.factors(&keywords, &scope, search));
        search.path.pop();
        factors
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
        let factors = self.factors_of(schema, scope, false, search)?;
        let mut covers = self.multiply_out(&factors)?;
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
