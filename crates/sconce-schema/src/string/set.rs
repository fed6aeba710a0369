//! Sets of strings, closed under intersection and, as unions, under negation.

use super::{Automaton, Language, Literals};
use crate::{UNBOUNDED, error::Outcome, options::Meter};

/// A set of strings that is not empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StringSet {
    /// The values of an `enum` or a `const`.
    Listed(Literals),
    /// Patterns, formats and lengths.
    Regular(Language),
}

impl Default for StringSet {
    fn default() -> Self {
        Self::Regular(Language::default())
    }
}

impl StringSet {
    pub(crate) fn is_any(&self) -> bool {
        matches!(self, Self::Regular(language) if language.is_any())
    }

    pub(crate) fn contains(&self, text: &str) -> bool {
        match self {
            Self::Listed(literals) => literals.contains(text),
            Self::Regular(language) => language.contains(text),
        }
    }

    pub(crate) fn intersect(&self, other: &Self, meter: &mut Meter) -> Outcome<Option<Self>> {
        let (literals, filter) = match (self, other) {
            (any, set) | (set, any) if any.is_any() => return Ok(Some(set.clone())),
            (Self::Regular(a), Self::Regular(b)) => return Ok(a.intersect(b, meter)?.map(Self::Regular)),
            (Self::Listed(a), Self::Listed(b)) if b.entries().len() < a.entries().len() => (b, self),
            (Self::Listed(literals), filter) | (filter, Self::Listed(literals)) => (literals, filter),
        };
        meter.spend(literals.iter().map(|text| 2 + text.len() / 2).sum())?;
        let mut kept = literals.entries().iter().filter(|text| filter.contains(text)).cloned().peekable();
        Ok(kept.peek().is_some().then(|| Self::Listed(Literals::sorted(kept))))
    }

    /// Disjoint sets whose union is the complement.
    pub(crate) fn negate(&self, meter: &mut Meter) -> Outcome<Vec<Self>> {
        let languages = match self {
            Self::Listed(literals) => {
                Vec::from_iter(Language::new(Automaton::excluding(literals, meter)?, 0, UNBOUNDED, meter)?)
            }
            Self::Regular(language) => language.negate(meter)?,
        };
        Ok(languages.into_iter().map(Self::Regular).collect())
    }

    /// Disjoint sets whose union is `self` without `other`.
    pub(crate) fn minus(&self, other: &Self, meter: &mut Meter) -> Outcome<Vec<Self>> {
        if let Self::Listed(literals) = self {
            meter.spend(4 * literals.entries().len())?;
            let mut kept = literals.entries().iter().filter(|text| !other.contains(text)).cloned().peekable();
            return Ok(Vec::from_iter(kept.peek().is_some().then(|| Self::Listed(Literals::sorted(kept)))));
        }
        other.negate(meter)?.iter().filter_map(|outside| self.intersect(outside, meter).transpose()).collect()
    }

    /// The number of members, up to `most`.
    pub(crate) fn count(&self, most: u64, meter: &mut Meter) -> Outcome<u64> {
        match self {
            Self::Listed(literals) => Ok(most.min(literals.entries().len() as u64)),
            Self::Regular(language) => language.count(most, meter),
        }
    }

    /// The members, each at least once.
    pub(crate) fn members(&self) -> Box<dyn Iterator<Item = String> + '_> {
        match self {
            Self::Listed(literals) => Box::new(literals.iter().map(str::to_owned)),
            Self::Regular(language) => Box::new(language.completions(0, 0, None)),
        }
    }
}
