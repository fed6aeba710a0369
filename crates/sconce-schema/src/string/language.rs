//! An automaton with a length interval. The length is counted beside the state, so a huge bound costs nothing.

use super::{Automaton, CharRange, State, lengths::Lengths};
use crate::{UNBOUNDED, error::Outcome, options::Meter};
use std::sync::Arc;

/// The strings that an automaton accepts and whose length, in code points, lies in an interval. Never empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Language {
    pub(super) automaton: Arc<Automaton>,
    pub(super) min: u32,
    pub(super) max: u32,
    lengths: Option<Arc<Lengths>>,
}

impl Default for Language {
    fn default() -> Self {
        Self { automaton: Automaton::any(), min: 0, max: UNBOUNDED, lengths: None }
    }
}

impl Language {
    /// Any string of `min` to `max` characters.
    pub(crate) fn sized(min: u32, max: u32) -> Option<Self> {
        (min <= max && min < UNBOUNDED).then(|| Self { min, max, ..Self::default() })
    }

    pub(super) fn new(
        automaton: Option<Arc<Automaton>>,
        min: u32,
        max: u32,
        meter: &mut Meter,
    ) -> Outcome<Option<Self>> {
        let Some(automaton) = automaton.filter(|_| min <= max && min < UNBOUNDED) else { return Ok(None) };
        let min = if min <= automaton.shortest[0] { 0 } else { min };
        let max = if max >= automaton.longest[0] { UNBOUNDED } else { max };
        // No two neighbouring lengths of a state are further apart than there are states.
        let has_gaps = min > 0 && max < UNBOUNDED && ((max - min) as usize) < automaton.table.len() - 1;
        let lengths = if has_gaps { Some(Arc::new(Lengths::new(&automaton, max, meter)?)) } else { None };
        Ok(Some(Self { automaton, min, max, lengths }).filter(|language| language.is_viable(0, 0)))
    }

    pub(super) fn intersect(&self, other: &Self, meter: &mut Meter) -> Outcome<Option<Self>> {
        let automaton = self.automaton.intersect(&other.automaton, meter)?;
        Self::new(automaton, self.min.max(other.min), self.max.min(other.max), meter)
    }

    /// Disjoint languages whose union is the complement.
    pub(super) fn negate(&self, meter: &mut Meter) -> Outcome<Vec<Self>> {
        let unmatched = if self.automaton.is_any() { None } else { self.automaton.complement(meter)? };
        let short = self.min.checked_sub(1).and_then(|max| Self::sized(0, max));
        let long = Self::sized(self.max.saturating_add(1), UNBOUNDED);
        Ok([Self::new(unmatched, self.min, self.max, meter)?, short, long].into_iter().flatten().collect())
    }

    pub(crate) fn contains(&self, text: &str) -> bool {
        self.is_any()
            || ((self.min as usize..=self.max as usize).contains(&text.chars().count()) && self.automaton.matches(text))
    }

    /// The automaton, which knows nothing of the lengths.
    #[inline]
    pub fn automaton(&self) -> &Automaton {
        &self.automaton
    }

    /// The automaton alone and the lengths alone, if the automaton accepts after every character that it takes. A
    /// string that is long enough is then viable if it is so for each.
    pub fn split(&self) -> Option<(Self, Self)> {
        let unsized_ = Self { automaton: self.automaton.clone(), ..Self::default() };
        self.automaton.is_settled.then_some(unsized_).zip(Self::sized(0, self.max))
    }

    /// Whether it holds every string.
    #[inline]
    pub fn is_any(&self) -> bool {
        self.min == 0 && self.max == UNBOUNDED && self.automaton.is_any()
    }

    /// The fewest and the most characters that may follow `length` written ones.
    #[inline]
    pub fn room(&self, length: u32) -> (u32, u32) {
        (
            self.min.saturating_sub(length),
            if self.max == UNBOUNDED { UNBOUNDED } else { self.max.saturating_sub(length) },
        )
    }

    /// [`room`](Self::room), with the bounds that the next `reach` characters cannot feel made equal.
    #[inline]
    pub fn room_within(&self, length: u32, reach: u32) -> (u32, u32) {
        let (least, most) = self.room(length);
        let horizon = reach + self.automaton.table.len() as u32;
        if self.lengths.is_some() {
            (least, most)
        } else if least > horizon {
            (horizon, UNBOUNDED)
        } else if least == 0 && most >= reach + self.automaton.depths[0] {
            (0, UNBOUNDED)
        } else {
            (least, if most >= least + horizon { UNBOUNDED } else { most })
        }
    }

    /// Whether a string of `length` characters that ends in `state` is a member.
    #[inline]
    pub fn accepts(&self, state: State, length: u32) -> bool {
        self.automaton.accepts(state) && self.min <= length && length <= self.max
    }

    /// Whether a string of `length` characters that ends in `state` can become a member.
    #[inline]
    pub fn is_viable(&self, state: State, length: u32) -> bool {
        let (least, most) = self.room(length);
        let shortest = self.automaton.shortest[state as usize];
        if length > self.max || shortest > most {
            return false;
        }
        least <= shortest
            || match &self.lengths {
                Some(lengths) => (least..=most).any(|length| lengths.holds(state, length)),
                None => least <= self.automaton.longest[state as usize],
            }
    }

    /// Whether it can go on with a character in `range`.
    pub fn admits(&self, state: State, length: u32, range: CharRange) -> bool {
        self.automaton.steps(state, range).any(|(_, targets)| targets.iter().any(|&to| self.is_viable(to, length + 1)))
    }

    /// Whether `state` has completions without end.
    #[inline]
    pub fn is_endless(&self, state: State) -> bool {
        self.max == UNBOUNDED && self.automaton.longest[state as usize] == UNBOUNDED
    }

    /// Whether a viable string has more than `count` completions. It may say no when unsure.
    #[inline]
    pub fn has_more_than(&self, state: State, length: u32, count: u64) -> bool {
        let (least, most) = self.room(length);
        let is_unsized = least == 0 && most >= self.automaton.longest[state as usize];
        self.is_endless(state)
            || (is_unsized && self.automaton.counts[state as usize] > count)
            || self.is_inexhaustible(length)
    }

    /// Whether every viable text of up to `reach` characters has more completions than a document has room for.
    #[inline]
    pub fn is_inexhaustible(&self, reach: u32) -> bool {
        let (automaton, room) = (&self.automaton, self.max.saturating_sub(reach));
        (self.max == UNBOUNDED && automaton.is_endless)
            || (automaton.is_any() && room >= 2)
            || (automaton.is_branching && self.lengths.is_none() && room >= 32 + automaton.table.len() as u32)
    }

    /// A lower bound on the characters that a viable string still needs.
    pub fn needs(&self, state: State, length: u32) -> u32 {
        self.automaton.shortest[state as usize].max(self.room(length).0)
    }

    /// Enough bytes for the quotes and the first completion of any viable string.
    pub fn size(&self) -> u64 {
        2 + self.size_from(0, 0)
    }

    /// Enough bytes for the first completion of any viable string that goes on from this one.
    pub fn size_from(&self, state: State, length: u32) -> u64 {
        let ((least, most), automaton) = (self.room(length), &self.automaton);
        let slack = if least == 0 { automaton.depths[state as usize] } else { automaton.table.len() as u32 - 1 };
        u64::from(least.saturating_add(slack).min(most)) * u64::from(automaton.width)
    }

    /// Whether `state` might accept a string of exactly `length` characters.
    pub(super) fn may_take(&self, state: State, length: u32) -> bool {
        (self.automaton.shortest[state as usize]..=self.automaton.longest[state as usize]).contains(&length)
            && self.lengths.as_ref().is_none_or(|lengths| lengths.holds(state, length))
    }

    /// The number of members, up to `most`.
    pub(crate) fn count(&self, most: u64, meter: &mut Meter) -> Outcome<u64> {
        if self.is_endless(0) {
            return Ok(most);
        }
        if !self.automaton.is_deterministic() {
            let mut members = foldhash::HashSet::default();
            for member in self.completions(0, 0, None) {
                meter.spend(20 + member.len())?;
                if members.insert(member) && members.len() as u64 >= most {
                    break;
                }
            }
            return Ok(members.len() as u64);
        }
        let mut total = 0u64;
        let mut layer = foldhash::HashMap::from_iter([(0, 1u64)]);
        for length in 0..=self.max {
            let mut next = foldhash::HashMap::<State, u64>::default();
            // Each viable prefix has a completion of its own.
            if layer.is_empty() || layer.values().fold(total, |sum, &ways| sum.saturating_add(ways)) >= most {
                return Ok(if layer.is_empty() { total } else { most });
            }
            for (state, ways) in layer {
                total += if self.accepts(state, length) { ways } else { 0 };
                for ((first, last), targets) in self.automaton.steps(state, super::ALL_CHARS[0]) {
                    meter.spend(2)?;
                    let surrogates = (last + 1).min(0xE000).saturating_sub(first.max(0xD800));
                    for &target in targets.iter().filter(|&&target| self.is_viable(target, length + 1)) {
                        let sum = next.entry(target).or_default();
                        *sum = sum.saturating_add(ways.saturating_mul((last + 1 - first - surrogates).into()));
                    }
                }
            }
            layer = next;
        }
        Ok(total)
    }
}
