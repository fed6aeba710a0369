//! Sets of arrays.

use super::{
    ANY, Algebra, Atom, NEVER, Shape, TermId,
    expand::{Memo, Memos},
    kind,
};
use crate::{UNBOUNDED, error::Outcome};
use std::rc::Rc;

/// Between `min` and `max` of the items from index `from` on satisfy `item`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Contains {
    pub from: u32,
    pub item: TermId,
    pub min: u32,
    pub max: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Array {
    pub prefix: Vec<TermId>,
    pub rest: TermId,
    pub min: u32,
    pub max: u32,
    pub contains: Vec<Contains>,
    /// `Some(true)` if all items must differ, `Some(false)` if some two must be equal.
    pub distinct: Option<bool>,
}

impl Default for Array {
    fn default() -> Self {
        Self { prefix: Vec::new(), rest: ANY, min: 0, max: UNBOUNDED, contains: Vec::new(), distinct: None }
    }
}

impl Array {
    pub fn item(&self, index: usize) -> TermId {
        self.prefix.get(index).copied().unwrap_or(self.rest)
    }
}

impl Shape for Array {
    const KIND: u8 = kind::ARRAY;

    fn of(atom: &Atom) -> &Option<Rc<Self>> {
        &atom.array
    }

    fn memo(memos: &mut Memos) -> &mut Memo<Self> {
        &mut memos.arrays
    }

    fn intersect(&self, other: &Self, algebra: &mut Algebra) -> Outcome<Option<Self>> {
        let (min, max) = (self.min.max(other.min), self.max.min(other.max));
        if min > max || self.distinct.zip(other.distinct).is_some_and(|(a, b)| a != b) {
            return Ok(None);
        }
        let length = self.prefix.len().max(other.prefix.len());
        algebra.meter.spend(10 + 2 * length + 4 * (self.contains.len() + other.contains.len()))?;
        let mut items = Vec::with_capacity(length + 1);
        for index in 0..=length {
            items.push(algebra.and(self.item(index), other.item(index))?);
            if index < min as usize && algebra.is_evidently_empty(items[index])? {
                return Ok(None);
            }
        }
        let rest = items.pop().unwrap_or(ANY);
        let mut contains = [self.contains.as_slice(), &other.contains].concat();
        contains.sort_unstable();
        contains.dedup();
        for wanted in contains.iter().filter(|wanted| wanted.min > 0 && wanted.from as usize >= length) {
            let item = algebra.and(rest, wanted.item)?;
            if algebra.is_evidently_empty(item)? {
                return Ok(None);
            }
        }
        Ok(Some(Self { prefix: items, rest, min, max, contains, distinct: self.distinct.or(other.distinct) }))
    }

    fn negate(&self, algebra: &mut Algebra) -> Outcome<Vec<Self>> {
        let having = |contains| Self { contains: vec![contains], ..Self::default() };
        let mut shapes = Vec::new();
        shapes.extend(self.min.checked_sub(1).map(|max| Self { max, ..Self::default() }));
        shapes.extend(self.max.checked_add(1).map(|min| Self { min, ..Self::default() }));
        for (index, &item) in self.prefix.iter().enumerate().filter(|(_, item)| **item != ANY) {
            algebra.meter.spend(index)?;
            let prefix = std::iter::repeat_n(ANY, index).chain([algebra.not(item)]).collect();
            shapes.push(Self { prefix, min: index as u32 + 1, ..Self::default() });
        }
        let from = self.prefix.len() as u32;
        match self.rest {
            ANY => {}
            NEVER => shapes.push(Self { min: from + 1, ..Self::default() }),
            rest => shapes.push(having(Contains { from, item: algebra.not(rest), min: 1, max: UNBOUNDED })),
        }
        for &contains in &self.contains {
            match contains.min {
                0 => {}
                1 => shapes.push(Self { rest: algebra.not(contains.item), ..Self::default() }),
                min => shapes.push(having(Contains { min: 0, max: min - 1, ..contains })),
            }
            shapes.extend(contains.max.checked_add(1).map(|min| having(Contains { min, max: UNBOUNDED, ..contains })));
        }
        shapes.extend(self.distinct.map(|distinct| Self { distinct: Some(!distinct), min: 2, ..Self::default() }));
        Ok(shapes)
    }
}
