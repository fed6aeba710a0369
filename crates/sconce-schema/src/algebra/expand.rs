//! Expands a term to a union of shapes of one JSON type.
//!
//! A shape that is *evidently* empty is dropped on the way, which keeps unions small. Real emptiness needs a fixed
//! point over recursive references, and is decided in `normal`.

use super::{ANY, Algebra, Array, Atom, NEVER, Object, Strings, Term, TermId, Words};
use crate::{
    deeper,
    error::{Fault, Outcome},
    number::NumberSet,
};
use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexMap;
use smallvec::SmallVec;
use std::{hash::Hash, rc::Rc};

pub(crate) struct Alternative<S> {
    pub shape: Rc<S>,
    /// Whether it only slips through a branch that describes other types, as any string passes `{"required": ["a"]}`.
    pub is_stray: bool,
}

impl<S> From<S> for Alternative<S> {
    fn from(shape: S) -> Self {
        Self { shape: Rc::new(shape), is_stray: false }
    }
}

impl<S> Clone for Alternative<S> {
    fn clone(&self) -> Self {
        Self { shape: self.shape.clone(), is_stray: self.is_stray }
    }
}

pub(crate) type Union<S> = SmallVec<[Alternative<S>; 1]>;

/// `None` marks a term whose expansion is under way.
pub(crate) type Memo<S> = HashMap<TermId, Option<Union<S>>>;

#[derive(Default)]
pub(crate) struct Memos {
    pub words: Memo<Words>,
    pub numbers: Memo<NumberSet>,
    pub strings: Memo<Strings>,
    pub arrays: Memo<Array>,
    pub objects: Memo<Object>,
}

/// A set of values of one JSON type.
pub(crate) trait Shape: Sized + Eq + Hash {
    const KIND: u8;

    fn of(atom: &Atom) -> &Option<Rc<Self>>;

    fn memo(memos: &mut Memos) -> &mut Memo<Self>;

    /// `None` if the intersection is evidently empty. The keys that `self` declares come first.
    fn intersect(&self, other: &Self, algebra: &mut Algebra) -> Outcome<Option<Self>>;

    /// Shapes whose union is the rest of the type. Only the shapes of atoms are negated.
    fn negate(&self, algebra: &mut Algebra) -> Outcome<Vec<Self>>;

    fn is_disjoint(&self, other: &Self, algebra: &mut Algebra) -> Outcome<bool> {
        Ok(self.intersect(other, algebra)?.is_none())
    }

    /// The values whose keys all satisfy `names`; or, if `negated`, the others.
    fn with_names(algebra: &mut Algebra, _names: TermId, negated: bool) -> Outcome<Union<Self>> {
        algebra.expand(if negated { NEVER } else { ANY })
    }

    /// One shape that stands for the whole union, where that spares multiplying it out.
    fn factor(_union: &Union<Self>, _algebra: &mut Algebra) -> Outcome<Option<Self>> {
        Ok(None)
    }

    /// How many values there are, if the shape is a plain list of them.
    fn list_length(&self) -> Option<usize> {
        None
    }

    /// Joins the alternatives that are lists of values.
    fn join_lists(_union: &mut Union<Self>) {}
}

impl Algebra {
    pub fn expand<S: Shape>(&mut self, term: TermId) -> Outcome<Union<S>> {
        let term = self.resolve(term);
        if let Term::Atom(atom) = &self.terms[term as usize] {
            let mut union = Union::new();
            if let Some(shape) = S::of(atom) {
                union.push(Alternative { shape: shape.clone(), is_stray: false });
            }
            return Ok(union);
        }
        if let Some(known) = S::memo(&mut self.memos).get(&term) {
            let union = known.clone().ok_or_else(Fault::under_way)?;
            self.meter.spend(1 + union.len())?;
            return Ok(union);
        }
        S::memo(&mut self.memos).insert(term, None);
        let outcome = deeper(|| self.expand_anew(term));
        match &outcome {
            Ok(union) => S::memo(&mut self.memos).insert(term, Some(union.clone())),
            Err(_) => S::memo(&mut self.memos).remove(&term),
        };
        outcome.map_err(|fault| fault.at(self.place(term)))
    }

    fn expand_anew<S: Shape>(&mut self, term: TermId) -> Outcome<Union<S>> {
        self.meter.spend(10)?;
        match self.terms[term as usize].clone() {
            Term::And(operands) => self.conjunction(&operands),
            Term::Or(operands) => self.disjunction(&operands),
            Term::OneOf(_) => self.conjunction(&[term]),
            Term::Not(inner) => self.negation(self.resolve(inner)),
            Term::Names(names) => S::with_names(self, names, false),
            Term::Atom(_) | Term::Reference(_) => self.expand(term),
        }
    }

    fn disjunction<S: Shape>(&mut self, operands: &[TermId]) -> Outcome<Union<S>> {
        let mut union = Union::new();
        for &operand in operands {
            union.extend(self.branch(operand)?);
        }
        Ok(tidy(union))
    }

    fn branch<S: Shape>(&mut self, term: TermId) -> Outcome<Union<S>> {
        let mut union = self.expand::<S>(term)?;
        if !union.is_empty() && self.meant(term) & S::KIND == 0 {
            union.iter_mut().for_each(|alternative| alternative.is_stray = true);
        }
        Ok(union)
    }

    /// Atoms go first, since what they fix often shows that the branches of a `oneOf` are disjoint, and so that
    /// the keys they declare have one order in every branch.
    fn conjunction<S: Shape>(&mut self, operands: &[TermId]) -> Outcome<Union<S>> {
        let mut operands = self.conjuncts(operands)?;
        operands.sort_by_key(|&id| match self.terms[id as usize] {
            Term::Atom(_) => 0,
            Term::Not(_) => 2,
            _ => 1,
        });
        let mut union = self.expand(ANY)?;
        for operand in operands {
            if union.is_empty() {
                break;
            }
            union = match self.terms[operand as usize].clone() {
                Term::Not(inner) => self.minus(union, inner),
                Term::OneOf(branches) => self.exactly_one(&union, &branches),
                _ => self.expand(operand).and_then(|other| self.product(&union, other)),
            }
            .map_err(|fault| fault.at(self.place(operand)))?;
        }
        Ok(union)
    }

    fn exactly_one<S: Shape>(&mut self, context: &Union<S>, branches: &[TermId]) -> Outcome<Union<S>> {
        // Beside other unions, work the branches out once on their own, so that they can stay a factor.
        if context.len() > 1 {
            let any = self.expand(ANY)?;
            let alone = self.exactly_one(&any, branches)?;
            return self.product(context, alone);
        }
        let mut present = Vec::new();
        for &branch in branches {
            present.extend(
                Some((branch, self.branch::<S>(branch)?))
                    .filter(|(_, shapes)| !shapes.is_empty() || self.has_inexact_names),
            );
        }
        // Lists that lose no value by being joined are disjoint, so a long `oneOf` of constants needs no pairs.
        let length = |union: &[Alternative<S>]| {
            union.iter().map(|alternative| alternative.shape.list_length()).sum::<Option<usize>>()
        };
        if let Some(total) = present.iter().map(|(_, shapes)| length(shapes)).sum::<Option<usize>>() {
            let joined = tidy(present.iter().flat_map(|(_, shapes)| shapes.iter().cloned()).collect());
            if length(&joined) == Some(total) {
                return self.product(context, joined);
            }
        }
        let mut union = Union::new();
        for (index, (_, shapes)) in present.iter().enumerate() {
            let mut only = self.product(context, shapes.clone())?;
            for (other, _) in present[..index].iter().chain(&present[index + 1..]) {
                only = self.minus(only, *other)?;
            }
            union.extend(only);
        }
        Ok(tidy(union))
    }

    fn negation<S: Shape>(&mut self, term: TermId) -> Outcome<Union<S>> {
        match self.terms[term as usize].clone() {
            Term::Atom(atom) => match S::of(&atom) {
                None => self.expand(ANY),
                Some(shape) => Ok(shape.negate(self)?.into_iter().map(Alternative::from).collect()),
            },
            Term::And(operands) => {
                let negated: Vec<_> = operands.iter().map(|&operand| self.not(operand)).collect();
                self.disjunction(&negated)
            }
            Term::Or(operands) => self.none_of(&operands),
            Term::OneOf(branches) => {
                let mut union = self.none_of(&branches)?;
                for (index, &first) in branches.iter().enumerate() {
                    let (first, later) = (self.expand(first)?, self.disjunction(&branches[index + 1..])?);
                    union.extend(self.product(&first, later)?);
                }
                Ok(tidy(union))
            }
            Term::Not(inner) => self.expand(inner),
            Term::Names(names) => S::with_names(self, names, true),
            Term::Reference(_) => self.negation(self.resolve(term)),
        }
    }

    fn none_of<S: Shape>(&mut self, terms: &[TermId]) -> Outcome<Union<S>> {
        let any = self.expand(ANY)?;
        terms.iter().try_fold(any, |union, &term| self.minus(union, term))
    }

    /// Negation is costly, so it is applied only to the alternatives that may meet `term`.
    fn minus<S: Shape>(&mut self, union: Union<S>, term: TermId) -> Outcome<Union<S>> {
        self.meter.spend(2)?;
        let shapes = self.expand::<S>(term)?;
        let (mut kept, mut met) = (Union::new(), Union::new());
        'alternatives: for alternative in union {
            for other in &shapes {
                if !alternative.shape.is_disjoint(&other.shape, self)? {
                    met.push(alternative);
                    continue 'alternatives;
                }
            }
            kept.push(alternative);
        }
        if self.has_inexact_names && S::KIND >= super::kind::ARRAY {
            met.extend(kept.drain(..));
        }
        if !met.is_empty() {
            let negated = self.not(self.resolve(term));
            let outside = self.expand(negated)?;
            kept.extend(self.product(&met, outside)?);
        }
        Ok(kept)
    }

    /// The intersection of two unions.
    pub fn product<S: Shape>(&mut self, union: &Union<S>, mut other: Union<S>) -> Outcome<Union<S>> {
        if union.len() > 1
            && other.len() > 1
            && let Some(shape) = S::factor(&other, self)?
        {
            other =
                smallvec::smallvec![Alternative { shape: Rc::new(shape), is_stray: other.iter().all(|a| a.is_stray) }];
        }
        self.multiply(union, &other)
    }

    pub fn multiply<S: Shape>(&mut self, union: &[Alternative<S>], other: &[Alternative<S>]) -> Outcome<Union<S>> {
        let any = S::of(&self.any).clone();
        let is_any = |shape: &Rc<S>| any.as_ref().is_some_and(|any| Rc::ptr_eq(any, shape));
        let mut product = Union::new();
        for a in union {
            let start = product.len();
            for b in other {
                self.meter.spend(10)?;
                let shape = match (is_any(&a.shape), is_any(&b.shape)) {
                    (true, _) => Some(b.shape.clone()),
                    (_, true) => Some(a.shape.clone()),
                    _ => a.shape.intersect(&b.shape, self)?.map(Rc::new),
                };
                let Some(shape) = shape else { continue };
                // If `a` lies within one alternative, its parts in the others add nothing.
                let is_within = other.len() > 1 && !is_any(&a.shape) && shape == a.shape;
                product.truncate(if is_within { start } else { product.len() });
                product.push(Alternative { shape, is_stray: a.is_stray || b.is_stray });
                if is_within {
                    break;
                }
            }
        }
        Ok(tidy(product))
    }

    fn has<S: Shape>(&mut self, term: TermId) -> Outcome<bool> {
        match self.expand::<S>(term) {
            Err(fault) if fault.is_under_way() => Ok(true),
            outcome => Ok(!outcome?.is_empty()),
        }
    }

    pub fn is_evidently_empty(&mut self, term: TermId) -> Outcome<bool> {
        Ok(!(self.has::<Strings>(term)?
            || self.has::<NumberSet>(term)?
            || self.has::<Words>(term)?
            || self.has::<Array>(term)?
            || self.has::<Object>(term)?))
    }

    /// Whether two atoms plainly share no value. It makes no new term, so it suits checks on every pair of branches.
    pub fn are_distinct_scalars(&mut self, a: TermId, b: TermId) -> Outcome<bool> {
        fn apart<S: Shape>(a: &Atom, b: &Atom, algebra: &mut Algebra) -> Outcome<bool> {
            S::of(a).as_ref().zip(S::of(b).as_ref()).map_or(Ok(true), |(a, b)| a.is_disjoint(b, algebra))
        }
        let (Term::Atom(a), Term::Atom(b)) =
            (&self.terms[self.resolve(a) as usize], &self.terms[self.resolve(b) as usize])
        else {
            return Ok(false);
        };
        let (a, b) = (a.clone(), b.clone());
        Ok((a.object.is_none() || b.object.is_none())
            && (a.array.is_none() || b.array.is_none())
            && apart::<Words>(&a, &b, self)?
            && apart::<Strings>(&a, &b, self)?
            && apart::<NumberSet>(&a, &b, self)?)
    }
}

fn tidy<S: Shape>(mut union: Union<S>) -> Union<S> {
    if union.len() > 1 {
        S::join_lists(&mut union);
        let mut distinct = IndexMap::<Rc<S>, bool, RandomState>::default();
        union
            .drain(..)
            .for_each(|alternative| *distinct.entry(alternative.shape).or_insert(true) &= alternative.is_stray);
        union.extend(distinct.into_iter().map(|(shape, is_stray)| Alternative { shape, is_stray }));
    }
    union
}
