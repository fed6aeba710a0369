//! Resolves `$ref` and its kin. A schema without references never pays for an index of its resources.

use super::{Documents, Keyword, expected};
use crate::{
    ErrorKind,
    algebra::{Algebra, TermId},
    error::{Fault, Outcome, Place},
};
use foldhash::HashMap;
use referencing::{Draft, Registry, Resolver, Retrieve, Uri};
use serde_json::Value;
use std::{cell::OnceCell, rc::Rc};

/// The draft and the resource that a subschema lies in.
#[derive(Clone)]
pub(super) struct Scope<'a> {
    pub draft: Draft,
    resource: Rc<Resource<'a>>,
}

struct Resource<'a> {
    /// The enclosing scope and the schema with the `$id`, from which the resolver is made when a reference needs it.
    within: Option<(Scope<'a>, &'a Value)>,
    resolver: OnceCell<Resolver<'a>>,
}

impl<'a> Scope<'a> {
    pub fn enter(&self, schema: &'a Value) -> Self {
        let draft = known(self.draft.detect(schema));
        if draft.id_of(schema).is_none() {
            return Self { draft, ..self.clone() };
        }
        let within = Some((Self { draft, ..self.clone() }, schema));
        Self { draft, resource: Rc::new(Resource { within, resolver: OnceCell::new() }) }
    }
}

fn known(draft: Draft) -> Draft {
    if draft == Draft::Unknown { Draft::Draft202012 } else { draft }
}

/// Stands in for each document that is named but not given, so that only a reference that is reached is an error.
struct Absent;

const ABSENT: &str = "sconce:absent";

impl Retrieve for Absent {
    fn retrieve(&self, _: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Ok(serde_json::json!({ ABSENT: true }))
    }
}

/// The index of the documents' resources, built on first use.
pub(super) struct Index<'d> {
    documents: &'d Documents,
    registry: OnceCell<Result<Registry<'d>, String>>,
}

impl<'d> Index<'d> {
    pub fn new(documents: &'d Documents) -> Self {
        Self { documents, registry: OnceCell::new() }
    }
}

/// Hides the lifetime of an [`Index`], which its cell would otherwise force on all that borrows from it.
pub(super) trait Indexed {
    fn root(&self) -> Result<Resolver<'_>, String>;
}

impl Indexed for Index<'_> {
    fn root(&self) -> Result<Resolver<'_>, String> {
        let registry = self.registry.get_or_init(|| {
            let draft = known(Draft::Draft202012.detect(self.documents.root()));
            let all =
                self.documents.all().map(|(uri, value)| (uri, known(draft.detect(value)).create_resource_ref(value)));
            let builder = Registry::new().retriever(Absent).draft(draft).extend(all);
            builder.and_then(|builder| builder.prepare()).map_err(|error| error.to_string())
        });
        let base = referencing::uri::from_str(self.documents.root_uri()).map_err(|error| error.to_string())?;
        Ok(registry.as_ref()?.resolver(base))
    }
}

pub(super) struct References<'a> {
    documents: &'a Documents,
    index: &'a dyn Indexed,
    /// A target's identity includes the resources around it, where a dynamic reference could tell them apart.
    terms: HashMap<(Place, Vec<String>), TermId>,
    /// The same text in the same resource has the same target.
    repeats: HashMap<(*const Resource<'a>, &'a str), (TermId, Scope<'a>)>,
    unread: Vec<(TermId, &'a Value, Scope<'a>)>,
}

impl<'a> References<'a> {
    pub fn new(documents: &'a Documents, index: &'a dyn Indexed) -> (Self, Scope<'a>) {
        let resource = Rc::new(Resource { within: None, resolver: OnceCell::new() });
        let references =
            Self { documents, index, terms: HashMap::default(), repeats: HashMap::default(), unread: Vec::new() };
        (references, Scope { draft: Draft::Draft202012, resource })
    }

    fn resolver(&self, scope: &Scope<'a>) -> Result<Resolver<'a>, String> {
        if let Some(resolver) = scope.resource.resolver.get() {
            return Ok(resolver.clone());
        }
        let resolver = match &scope.resource.within {
            Some((outer, schema)) => {
                let around = crate::deeper(|| self.resolver(outer))?;
                around.in_subresource(outer.draft.create_resource_ref(schema)).map_err(|error| error.to_string())?
            }
            None => self.index.root()?,
        };
        Ok(scope.resource.resolver.get_or_init(|| resolver).clone())
    }

    /// The schema that a reference names, and the scope within it.
    pub fn resolve(&self, keyword: Keyword, value: &'a Value, scope: &Scope<'a>) -> Outcome<(&'a Value, Scope<'a>)> {
        let text = value.as_str().ok_or_else(|| expected("a URI reference", value))?;
        let broken = |cause: String| {
            let is_misspelt = cause.starts_with("Invalid URI");
            let advice =
                if is_misspelt { "; percent-encode spaces and other such characters, as in a%20b.json" } else { "" };
            Fault::invalid(format!("the reference {value} leads nowhere: {cause}{advice}")).at(Place::of(value))
        };
        let resolver = self.resolver(scope).map_err(broken)?;
        let document = text.split('#').next().filter(|document| !document.is_empty());
        if let Some(document) = document
            && resolver.lookup(document).ok().is_none_or(|found| found.contents().get(ABSENT).is_some())
            && let Ok(uri) = resolver.resolve_uri(&resolver.base_uri().borrow(), document)
        {
            let message = format!(
                "the reference {value} names a document that was not given; nothing is fetched from the network"
            );
            return Err(Fault::new(ErrorKind::MissingDocument(uri.to_string()), message).at(Place::of(value)));
        }
        let resolved = match keyword {
            Keyword::DynamicRef => resolver.lookup_dynamic_ref(text),
            Keyword::RecursiveRef => resolver.lookup_recursive_ref(),
            _ => resolver.lookup(text),
        };
        let (target, found, draft) = resolved.map_err(|error| broken(error.to_string()))?.into_inner();
        let draft = known(draft.detect(target));
        if !self.documents.may_be_dynamic() && found == resolver {
            return Ok((target, Scope { draft, ..scope.clone() }));
        }
        Ok((target, Scope { draft, resource: Rc::new(Resource { within: None, resolver: found.into() }) }))
    }

    pub fn term(
        &mut self,
        keyword: Keyword,
        value: &'a Value,
        scope: &Scope<'a>,
        algebra: &mut Algebra,
    ) -> Outcome<TermId> {
        let repeat = value.as_str().filter(|_| keyword == Keyword::Ref).map(|text| (Rc::as_ptr(&scope.resource), text));
        if let Some((term, _)) = repeat.and_then(|key| self.repeats.get(&key)) {
            return Ok(*term);
        }
        let (target, inner) = self.resolve(keyword, value, scope)?;
        let mut around = Vec::new();
        if let Some(resolver) = inner.resource.resolver.get().filter(|_| self.documents.may_be_dynamic()) {
            let innermost_first: Vec<_> = resolver.dynamic_scope().iter().map(Uri::to_string).collect();
            algebra.meter.spend(20 * innermost_first.len())?;
            around.extend(innermost_first.into_iter().rev().collect::<indexmap::IndexSet<_>>());
        }
        let term = *self.terms.entry((Place::of(target), around)).or_insert_with(|| {
            let term = algebra.reference(Place::of(value));
            self.unread.push((term, target, inner));
            term
        });
        // Keeping the scope alive keeps its address from being used again.
        self.repeats.extend(repeat.map(|key| (key, (term, scope.clone()))));
        Ok(term)
    }

    /// A reference whose target has not been read yet.
    pub fn next_unread(&mut self) -> Option<(TermId, &'a Value, Scope<'a>)> {
        self.unread.pop()
    }
}
