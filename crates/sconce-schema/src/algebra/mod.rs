//! Terms: interned expressions over sets of JSON values.
//!
//! A term is expanded, one JSON type at a time and on demand, to a union of shapes whose children are terms again.
//! Only terms from the schema are ever negated, and conjunctions are flattened, so finitely many terms can arise.

mod array;
mod choice;
mod expand;
mod object;
mod scalar;
mod strings;
mod untie;

pub(crate) use array::{Array, Contains};
pub(crate) use choice::Choice;
pub(crate) use expand::{Alternative, Shape, Union};
pub(crate) use object::{Key, Object, Region, UNDECLARED, Witness};
pub(crate) use scalar::Words;
pub(crate) use strings::Strings;

use crate::{
    deeper,
    error::{Fault, Outcome, Place},
    number::NumberSet,
    options::{Limits, Meter},
};
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use std::rc::Rc;

pub(crate) type TermId = u32;
pub(crate) const NEVER: TermId = 0;
pub(crate) const ANY: TermId = 1;

/// Bits for the JSON types, as expansion tells them apart.
pub(crate) mod kind {
    pub const WORD: u8 = 1;
    pub const NUMBER: u8 = 2;
    pub const STRING: u8 = 4;
    pub const ARRAY: u8 = 8;
    pub const OBJECT: u8 = 16;
    pub const ALL: u8 = 31;
}

/// At most one shape for each type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Atom {
    pub words: Option<Rc<Words>>,
    pub number: Option<Rc<NumberSet>>,
    pub string: Option<Rc<Strings>>,
    pub array: Option<Rc<Array>>,
    pub object: Option<Rc<Object>>,
    /// The types that the schema names, or that its keywords describe.
    pub meant: u8,
}

impl Atom {
    /// The types that have a shape.
    pub fn kinds(&self) -> u8 {
        let present = [
            self.words.is_some(),
            self.number.is_some(),
            self.string.is_some(),
            self.array.is_some(),
            self.object.is_some(),
        ];
        present.iter().rev().fold(0, |kinds, &has| kinds << 1 | u8::from(has))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Atom(Rc<Atom>),
    And(Rc<[TermId]>),
    Or(Rc<[TermId]>),
    OneOf(Rc<[TermId]>),
    Not(TermId),
    /// `propertyNames`.
    Names(TermId),
    /// An index into `targets`.
    Reference(usize),
}

pub(crate) struct Algebra {
    terms: IndexSet<Term, RandomState>,
    places: Vec<Option<Place>>,
    targets: Vec<TermId>,
    memos: expand::Memos,
    described: foldhash::HashMap<TermId, Option<u8>>,
    /// Whether `propertyNames` has left out keys that it may allow. Shapes that look disjoint then need not be.
    has_inexact_names: bool,
    /// The atom that holds every value.
    pub any: Atom,
    pub meter: Meter,
}

impl Algebra {
    pub fn new(limits: Limits) -> Self {
        let any = Atom {
            words: Some(Rc::new(Words::ALL)),
            number: Some(Rc::default()),
            string: Some(Rc::default()),
            array: Some(Rc::default()),
            object: Some(Rc::default()),
            meant: 0,
        };
        let terms = [Atom::default(), any.clone()].into_iter().map(|atom| Term::Atom(Rc::new(atom))).collect();
        Self {
            terms,
            places: vec![None; 2],
            targets: Vec::new(),
            memos: Default::default(),
            described: Default::default(),
            has_inexact_names: false,
            any,
            meter: Meter::new(limits),
        }
    }

    pub fn intern(&mut self, term: Term, place: Option<Place>) -> TermId {
        let (id, is_new) = self.terms.insert_full(term);
        if is_new {
            self.places.push(place);
        }
        id as TermId
    }

    pub fn atom(&mut self, atom: Atom, place: Place) -> TermId {
        self.intern(Term::Atom(Rc::new(atom)), Some(place))
    }

    pub fn place(&self, term: TermId) -> Option<Place> {
        self.places[term as usize]
    }

    /// A term that stands for itself until it is [bound](Self::bind).
    pub fn reference(&mut self, place: Place) -> TermId {
        let term = self.intern(Term::Reference(self.targets.len()), Some(place));
        self.targets.push(term);
        term
    }

    /// A term without values that keeps its place.
    pub fn contradiction(&mut self, place: Place) -> TermId {
        let never = self.reference(place);
        self.bind(never, NEVER);
        self.intern(Term::Or([never].into()), Some(place))
    }

    pub fn bind(&mut self, reference: TermId, target: TermId) {
        if let Term::Reference(slot) = self.terms[reference as usize] {
            self.targets[slot] = target;
        }
    }

    /// Refuses references that lead back to themselves at the same place in the value, and shortens the others.
    pub fn check_references(&mut self) -> Outcome<()> {
        let mut marks = vec![None; self.terms.len()];
        (0..self.targets.len()).try_for_each(|slot| self.visit(self.targets[slot], &mut marks))
    }

    /// A mark says whether the visit to its term is over.
    fn visit(&mut self, term: TermId, marks: &mut [Option<bool>]) -> Outcome<()> {
        match marks[term as usize] {
            Some(true) => return Ok(()),
            Some(false) => return Err(Fault::endless().at(self.place(term))),
            None => marks[term as usize] = Some(false),
        }
        match self.terms[term as usize].clone() {
            Term::Atom(_) | Term::Names(_) => {}
            Term::And(all) | Term::Or(all) | Term::OneOf(all) => {
                all.iter().try_for_each(|&t| deeper(|| self.visit(t, marks)))?
            }
            Term::Not(inner) => deeper(|| self.visit(inner, marks))?,
            Term::Reference(slot) => {
                deeper(|| self.visit(self.targets[slot], marks))?;
                self.targets[slot] = self.resolve(self.targets[slot]);
            }
        }
        marks[term as usize] = Some(true);
        Ok(())
    }

    /// The term behind a reference. References must have been checked.
    pub fn resolve(&self, mut term: TermId) -> TermId {
        while let Term::Reference(slot) = self.terms[term as usize] {
            term = self.targets[slot];
        }
        term
    }

    /// The types that a term names or describes; all of them if it speaks of none.
    pub fn meant(&mut self, term: TermId) -> u8 {
        self.described(term).unwrap_or(kind::ALL)
    }

    fn described(&mut self, term: TermId) -> Option<u8> {
        let term = self.resolve(term);
        let (operands, is_conjunction) = match &self.terms[term as usize] {
            Term::Atom(atom) => return (atom.meant != 0 || atom.kinds() == 0).then_some(atom.meant),
            Term::Names(_) => return Some(kind::OBJECT),
            Term::Not(_) | Term::Reference(_) => return None,
            _ if let Some(&known) = self.described.get(&term) => return known,
            Term::And(operands) => (operands.clone(), true),
            Term::Or(operands) | Term::OneOf(operands) => (operands.clone(), false),
        };
        let mut each = operands.iter().map(|&operand| deeper(|| self.described(operand)));
        let kinds = if is_conjunction {
            each.flatten().reduce(|a, b| a | b)
        } else {
            each.try_fold(0, |all, one| Some(all | one?))
        };
        self.described.insert(term, kinds);
        kinds
    }

    pub fn not(&mut self, term: TermId) -> TermId {
        match (term, &self.terms[term as usize]) {
            (NEVER, _) => ANY,
            (ANY, _) => NEVER,
            (_, &Term::Not(inner)) => inner,
            _ => self.intern(Term::Not(term), self.place(term)),
        }
    }

    /// A conjunction as the schema writes it. References in it need not be bound yet.
    pub fn all_of(&mut self, mut terms: Vec<TermId>, place: Place) -> TermId {
        terms.retain(|&term| term != ANY);
        match terms[..] {
            [] => ANY,
            [only] => only,
            _ => self.intern(Term::And(terms.into()), Some(place)),
        }
    }

    pub fn any_of(&mut self, mut terms: Vec<TermId>, place: Place) -> TermId {
        terms.retain(|&term| term != NEVER);
        match terms[..] {
            [] => NEVER,
            [only] => only,
            _ => self.intern(Term::Or(terms.into()), Some(place)),
        }
    }

    /// The flattened conjunction of two terms.
    pub fn and(&mut self, a: TermId, b: TermId) -> Outcome<TermId> {
        let (a, b) = (self.resolve(a), self.resolve(b));
        if a == ANY || b == ANY || a == b {
            return Ok(if a == ANY { b } else { a });
        }
        if a == NEVER || b == NEVER {
            return Ok(NEVER);
        }
        let operands = self.conjuncts(&[a, b])?;
        Ok(match operands[..] {
            [] => ANY,
            [only] => only,
            _ => self.intern(Term::And(operands.into()), self.place(a).or(self.place(b))),
        })
    }

    /// The distinct operands below nested conjunctions, in written order.
    fn conjuncts(&mut self, terms: &[TermId]) -> Outcome<Vec<TermId>> {
        let mut seen = IndexSet::<TermId, RandomState>::default();
        let mut pending: Vec<_> = terms.iter().rev().copied().collect();
        while let Some(term) = pending.pop().map(|term| self.resolve(term)) {
            self.meter.spend(6)?;
            if let (true, Term::And(inner)) = (seen.insert(term), &self.terms[term as usize]) {
                pending.extend(inner.iter().rev());
            }
        }
        let is_denied = |&term: &TermId| matches!(self.terms[term as usize], Term::Not(inner) if seen.contains(&self.resolve(inner)));
        if seen.contains(&NEVER) || seen.iter().any(is_denied) {
            return Ok(vec![NEVER]);
        }
        Ok(seen.into_iter().filter(|&term| term != ANY && !matches!(self.terms[term as usize], Term::And(_))).collect())
    }
}
