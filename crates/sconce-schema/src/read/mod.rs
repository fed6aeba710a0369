//! Reads a schema into terms, in one pass over the parts that the root can reach.

mod applicators;
mod assertions;
mod constants;
mod documents;
mod keywords;
mod references;
mod unevaluated;

pub(crate) use documents::Documents;

use crate::{
    algebra::{ANY, Algebra, NEVER, Term, TermId},
    deeper,
    error::{Fault, Outcome, Place},
    options::Options,
};
use foldhash::HashMap;
use keywords::{Keyword, Keywords};
use references::{References, Scope};
use serde_json::Value;

struct Reader<'a> {
    algebra: &'a mut Algebra,
    references: References<'a>,
    /// The terms of schemas that say nothing but `type`, which most leaves are.
    bare_types: HashMap<u8, TermId>,
    notes: Option<Vec<(Place, String)>>,
}

/// The root's term, and what was not recognised on the way.
pub(crate) fn read(
    documents: &Documents,
    options: &Options,
    algebra: &mut Algebra,
) -> Outcome<(TermId, Vec<(Place, String)>)> {
    let index = references::Index::new(documents);
    let (references, scope) = References::new(documents, &index);
    let mut reader =
        Reader { algebra, references, bare_types: HashMap::default(), notes: options.notes.then(Vec::new) };
    let root = reader.schema(documents.root(), &scope)?;
    while let Some((reference, target, scope)) = reader.references.next_unread() {
        let term = reader.entered(target, &scope)?;
        reader.algebra.bind(reference, term);
    }
    reader.algebra.check_references()?;
    Ok((root, reader.notes.unwrap_or_default()))
}

fn expected(what: &str, value: &Value) -> Box<Fault> {
    Fault::invalid(format!("expected {what}")).at(Place::of(value))
}

impl<'a> Reader<'a> {
    fn schema(&mut self, schema: &'a Value, outer: &Scope<'a>) -> Outcome<TermId> {
        deeper(|| self.read(schema, outer, false))
    }

    /// Reads a schema whose own `$id` and `$schema` are already part of `scope`.
    fn entered(&mut self, schema: &'a Value, scope: &Scope<'a>) -> Outcome<TermId> {
        self.read(schema, scope, true)
    }

    fn read(&mut self, schema: &'a Value, outer: &Scope<'a>, is_entered: bool) -> Outcome<TermId> {
        if let Value::Bool(holds) = schema {
            return Ok(if *holds { ANY } else { NEVER });
        }
        let (keywords, scope) = self.keywords(schema, outer, is_entered)?;
        let mut terms = Vec::new();
        let mut own = Some(self.assertions(&keywords, &scope)?);
        // Keys are declared in the order in which the text reaches them.
        for &(keyword, value) in &keywords.present {
            terms.extend(own.take_if(|_| keyword == Keyword::Properties));
            let term =
                self.applicator(keyword, value, &keywords, &scope).map_err(|fault| fault.at(Place::of(value)))?;
            terms.extend(term.filter(|&term| term != ANY));
        }
        if terms.is_empty() {
            return Ok(own.unwrap_or(ANY));
        }
        terms.extend(own);
        Ok(self.algebra.all_of(terms, keywords.place))
    }

    fn schemas(&mut self, list: &'a Value, scope: &Scope<'a>) -> Outcome<Vec<TermId>> {
        let list = list.as_array().ok_or_else(|| expected("an array of schemas", list))?;
        list.iter().map(|schema| self.schema(schema, scope)).collect()
    }

    fn optional(&mut self, schema: Option<&'a Value>, scope: &Scope<'a>) -> Outcome<TermId> {
        schema.map_or(Ok(ANY), |schema| self.schema(schema, scope))
    }

    /// The term of a keyword that is not part of the schema's own atom.
    fn applicator(
        &mut self,
        keyword: Keyword,
        value: &'a Value,
        keywords: &Keywords<'a>,
        scope: &Scope<'a>,
    ) -> Outcome<Option<TermId>> {
        use Keyword::*;
        let place = Place::of(value);
        Ok(Some(match keyword {
            Ref | DynamicRef | RecursiveRef => self.references.term(keyword, value, scope, self.algebra)?,
            AllOf | AnyOf | OneOf => {
                let terms = self.schemas(value, scope)?;
                match keyword {
                    AllOf => self.algebra.all_of(terms, place),
                    OneOf if terms.len() > 1 => self.algebra.intern(Term::OneOf(terms.into()), Some(place)),
                    _ => self.algebra.any_of(terms, place),
                }
            }
            Discriminator if keywords.has_any(&[AnyOf, OneOf]) => return Ok(self.tag(value)),
            Not => {
                let inner = self.schema(value, scope)?;
                self.algebra.not(inner)
            }
            If if keywords.get(Then).is_some() || keywords.get(Else).is_some() => {
                let condition = self.schema(value, scope)?;
                let (then, otherwise) =
                    (self.optional(keywords.get(Then), scope)?, self.optional(keywords.get(Else), scope)?);
                self.branch(condition, then, otherwise, place)
            }
            Dependencies | DependentRequired | DependentSchemas => self.dependencies(value, scope)?,
            PropertyNames => {
                let names = self.schema(value, scope)?;
                self.algebra.intern(Term::Names(names), Some(place))
            }
            UnevaluatedProperties | UnevaluatedItems => self.unevaluated(keyword, value, keywords, scope)?,
            _ => return Ok(None),
        }))
    }

    fn note(&mut self, value: &Value, message: impl FnOnce() -> String) {
        if let Some(notes) = &mut self.notes {
            notes.push((Place::of(value), message()));
        }
    }
}
