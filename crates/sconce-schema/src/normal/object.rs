//! Object shapes, and the steps that they allow.

use super::{INFINITE, NOTHING, NodeId, Progress};
use crate::{
    KeyOrder, UNBOUNDED,
    algebra::UNDECLARED,
    string::{Language, Literals},
};
use smallvec::SmallVec;

/// The bits that go with an object's [`Progress`]: keys written, cases still possible, witnesses found. Where one value
/// satisfies several nodes, the marks that go with them are joined by `|`.
pub type Marks = SmallVec<[u64; 2]>;

/// A key that could be written next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    /// An index into [`ObjectShape::names`].
    Named(usize),
    /// Any new key of the region with this index.
    Other(usize),
}

#[derive(Debug)]
pub(super) struct Key {
    pub value: NodeId,
    pub position: u32,
    pub required: bool,
    /// The choice that governs the key, and the key's index in it.
    pub choice: Option<(u32, u32)>,
    /// The bytes of the key and its punctuation.
    pub size: u32,
}

#[derive(Debug)]
pub(super) struct Region {
    pub names: Language,
    pub value: NodeId,
    /// The mark that a key of this region sets. Such regions overlap the others.
    pub witness: Option<usize>,
    /// How many keys it has that the shape does not name, counted up to the shape's `min`.
    pub count: u32,
}

/// Holds if one of its cases does. A case gives each of the keys a node, and says whether it is required.
#[derive(Debug)]
pub(super) struct Choice {
    pub keys: Vec<usize>,
    pub cases: Vec<Vec<(NodeId, bool)>>,
    pub first_mark: usize,
}

/// The objects of one shape. One with choices has no bounds on its count, and an upper bound leaves room for a key
/// for each witness, so that each condition can be checked alone.
#[derive(Debug)]
pub struct ObjectShape {
    pub(super) names: Literals,
    pub(super) keys: Vec<Key>,
    /// By position.
    pub(super) required: Vec<usize>,
    /// All keys. The first `declared` have the positions from 0 up.
    pub(super) by_position: Vec<u32>,
    pub(super) declared: u32,
    pub(super) regions: Vec<Region>,
    pub(super) choices: Vec<Choice>,
    pub(super) witnesses: std::ops::Range<usize>,
    pub(super) min: u32,
    pub(super) max: u32,
    pub(super) order: KeyOrder,
    pub(super) marks: Marks,
}

#[inline]
fn has(marks: &[u64], mark: usize) -> bool {
    marks[mark / 64] >> (mark % 64) & 1 == 1
}

#[inline]
pub(super) fn set(marks: &mut [u64], mark: usize, value: bool) {
    marks[mark / 64] = marks[mark / 64] & !(1 << (mark % 64)) | u64::from(value) << (mark % 64);
}

impl Choice {
    fn alive<'a>(&'a self, marks: &'a [u64]) -> impl Iterator<Item = (usize, &'a [(NodeId, bool)])> {
        (self.first_mark..).zip(self.cases.iter().map(Vec::as_slice)).filter(|&(mark, _)| has(marks, mark))
    }

    /// The keys that a case still requires, with their nodes.
    fn wanted<'a>(&'a self, case: &'a [(NodeId, bool)], marks: &'a [u64]) -> impl Iterator<Item = (usize, NodeId)> {
        self.keys.iter().zip(case).filter(|&(&key, rule)| rule.1 && !has(marks, key)).map(|(&key, rule)| (key, rule.0))
    }
}

impl ObjectShape {
    /// The progress and the marks after `{`.
    #[inline]
    pub fn start(&self) -> (Progress, &[u64]) {
        (Progress { missing: self.required.len() as u32, ..Progress::default() }, &self.marks)
    }

    /// The keys that the shape treats one by one, forbidden ones too.
    #[inline]
    pub fn names(&self) -> &Literals {
        &self.names
    }

    /// How many regions of other keys there are.
    #[inline]
    pub fn region_count(&self) -> usize {
        self.regions.len()
    }

    /// The keys of a region. Those among [`names`](Self::names) do not count.
    #[inline]
    pub fn region(&self, index: usize) -> &Language {
        &self.regions[index].names
    }

    #[inline]
    fn position(&self, entry: Entry) -> u32 {
        match entry {
            Entry::Named(key) => self.keys[key].position,
            Entry::Other(_) => UNDECLARED,
        }
    }

    /// Whether `entry` may be the next key. That another key is new is for the caller to check.
    #[inline]
    pub fn may_write(&self, entry: Entry, progress: Progress, marks: &[u64]) -> bool {
        let position = self.position(entry);
        if self.order != KeyOrder::Free {
            // Required keys come in order here, so the count of those missing names the next one.
            let due = self.required.get(self.required.len() - progress.missing as usize);
            if position < progress.place || due.is_some_and(|&key| self.keys[key].position < position) {
                return false;
            }
        }
        let is_open = match entry {
            Entry::Named(key) => self.keys[key].value != NOTHING && !has(marks, key),
            Entry::Other(region) => self.regions[region].value != NOTHING,
        };
        is_open
            && (self.max == UNBOUNDED || self.leaves_room(entry, progress, marks))
            && (self.order != KeyOrder::Declared
                || progress.count + 1 >= self.min
                || self.leaves_enough(entry, progress, marks))
            && self.choices.iter().enumerate().all(|(index, choice)| {
                let is_touched = self.order == KeyOrder::Declared || self.slot(entry, index).is_some();
                !is_touched || choice.alive(marks).any(|(_, case)| self.survives(index, case, entry, marks))
            })
    }

    fn leaves_room(&self, entry: Entry, progress: Progress, marks: &[u64]) -> bool {
        let unmet = self.witnesses.clone().filter(|&mark| !has(marks, mark)).count() as u32;
        let is_owed = match entry {
            Entry::Named(key) => self.keys[key].required,
            Entry::Other(region) => self.regions[region].witness.is_some_and(|mark| !has(marks, mark)),
        };
        progress.count + progress.missing + unmet + u32::from(!is_owed) <= self.max
    }

    /// In declared order, a key that is skipped can no longer count towards `min`.
    fn leaves_enough(&self, entry: Entry, progress: Progress, marks: &[u64]) -> bool {
        let is_left = |(index, key): &(usize, &Key)| {
            has(marks, *index) || (key.value != NOTHING && key.position >= self.position(entry))
        };
        let others = self.regions.iter().filter(|region| region.value != NOTHING).map(|region| u64::from(region.count));
        let named = self.keys.iter().enumerate().filter(is_left).count() as u64;
        named + others.sum::<u64>() >= self.min.max(progress.count).into()
    }

    /// The index of `entry` among the keys of a choice.
    fn slot(&self, entry: Entry, choice: usize) -> Option<usize> {
        let Entry::Named(key) = entry else { return None };
        self.keys[key].choice.filter(|own| own.0 as usize == choice).map(|own| own.1 as usize)
    }

    fn survives(&self, choice: usize, case: &[(NodeId, bool)], entry: Entry, marks: &[u64]) -> bool {
        let is_skipped = |(key, _): (usize, NodeId)| self.keys[key].position < self.position(entry);
        self.slot(entry, choice).is_none_or(|slot| case[slot].0 != NOTHING)
            && !(self.order == KeyOrder::Declared && self.choices[choice].wanted(case, marks).any(is_skipped))
    }

    /// Writes a key that [may be written](Self::may_write). Calls `emit` with each node that its value may satisfy,
    /// and the state that this leads to.
    #[inline]
    pub fn write(&self, entry: Entry, before: Progress, marks: &[u64], mut emit: impl FnMut(NodeId, Progress, &[u64])) {
        let mut progress = before;
        progress.count += u32::from(self.max < UNBOUNDED || before.count < self.min);
        progress.place = if self.order == KeyOrder::Declared { self.position(entry) } else { 0 };
        let mut after = Marks::from_slice(marks);
        for (index, choice) in self.choices.iter().enumerate() {
            choice
                .alive(marks)
                .for_each(|(mark, case)| set(&mut after, mark, self.survives(index, case, entry, marks)));
        }
        let key = match entry {
            Entry::Named(key) => key,
            Entry::Other(region) => {
                self.regions[region].witness.into_iter().for_each(|mark| set(&mut after, mark, true));
                return emit(self.regions[region].value, progress, &after);
            }
        };
        set(&mut after, key, true);
        progress.missing -= u32::from(self.keys[key].required);
        let Some((choice, slot)) = self.keys[key].choice else { return emit(self.keys[key].value, progress, &after) };
        let choice = &self.choices[choice as usize];
        let mut cases: Vec<_> = choice.alive(&after).map(|(mark, case)| (case[slot as usize].0, mark)).collect();
        cases.sort_unstable();
        for alike in cases.chunk_by(|a, b| a.0 == b.0) {
            cases.iter().for_each(|&(node, mark)| set(&mut after, mark, node == alike[0].0));
            emit(alike[0].0, progress, &after);
        }
    }

    /// Whether `}` may come next.
    #[inline]
    pub fn may_close(&self, progress: Progress, marks: &[u64]) -> bool {
        progress.missing == 0
            && progress.count >= self.min
            && self.witnesses.clone().all(|mark| has(marks, mark))
            && self
                .choices
                .iter()
                .all(|choice| choice.alive(marks).any(|(_, case)| choice.wanted(case, marks).next().is_none()))
    }

    /// Whether new keys can be added without end.
    pub fn is_endless(&self) -> bool {
        self.max == UNBOUNDED && self.regions.iter().any(|region| region.value != NOTHING && region.names.is_endless(0))
    }

    /// Whether writing `entry` now loses no object: it must be written, and every other key can still follow it.
    pub fn may_lead(&self, entry: Entry) -> bool {
        self.order != KeyOrder::Declared && matches!(entry, Entry::Named(key) if self.keys[key].required)
    }

    /// The named keys that may be next, or a superset of them.
    #[inline]
    pub fn candidates(&self, progress: Progress) -> impl Iterator<Item = usize> {
        let due =
            self.required.get(self.required.len() - progress.missing as usize).filter(|_| self.order != KeyOrder::Free);
        let end = due.map_or(UNDECLARED, |&key| self.keys[key].position).saturating_add(1).min(self.keys.len() as u32);
        let start = progress.place.min(self.declared);
        self.by_position[start as usize..end as usize].iter().map(|&key| key as usize)
    }

    /// About how many bytes writing `entry` adds to what is [owed](Self::owed). At least 1.
    pub fn extra(&self, entry: Entry, sizes: &[u64]) -> u64 {
        match entry {
            Entry::Named(key) if self.keys[key].required => 1,
            Entry::Named(key) => self.entry_size(entry, self.keys[key].value, sizes),
            Entry::Other(region) => self.entry_size(entry, self.regions[region].value, sizes),
        }
    }

    fn entry_size(&self, entry: Entry, value: NodeId, sizes: &[u64]) -> u64 {
        let key = match entry {
            Entry::Named(key) => self.keys[key].size.into(),
            Entry::Other(region) => self.regions[region].names.size() + 3,
        };
        sizes[value as usize].saturating_add(key)
    }

    /// About how many bytes it takes to finish, with the closing brace; and the first key on that way.
    pub fn owed(&self, progress: Progress, marks: &[u64], sizes: &[u64]) -> (u64, Option<Entry>) {
        let (mut bytes, mut count, mut first) = (1u64, u64::from(progress.count), None);
        let mut add = |entry, size: u64, times: u64| {
            (bytes, count) = (bytes.saturating_add(size.saturating_mul(times)), count + times);
            first = first.into_iter().chain([(self.position(entry), entry)]).min();
            count
        };
        let named = |key, value| (self.entry_size(Entry::Named(key), value, sizes), Entry::Named(key));
        let other = |region: usize| {
            (self.entry_size(Entry::Other(region), self.regions[region].value, sizes), Entry::Other(region))
        };
        let mut picks = SmallVec::<[(u64, Entry); 16]>::new();
        let unwritten = self.required.iter().filter(|&&key| !has(marks, key) && self.keys[key].choice.is_none());
        picks.extend(unwritten.map(|&key| named(key, self.keys[key].value)));
        for choice in &self.choices {
            let wanted = |case| choice.wanted(case, marks).map(|(key, value)| named(key, value));
            let size = |case| wanted(case).fold(0, |sum, pick| pick.0.saturating_add(sum));
            picks.extend(
                choice.alive(marks).map(|(_, case)| case).min_by_key(|&case| size(case)).into_iter().flat_map(wanted),
            );
        }
        for mark in self.witnesses.clone().filter(|&mark| !has(marks, mark)) {
            picks.extend(
                (0..self.regions.len()).filter(|&region| self.regions[region].witness == Some(mark)).map(other).min(),
            );
        }
        let mut reached = picks.into_iter().fold(progress.count.into(), |_, (size, entry)| add(entry, size, 1));
        if reached < self.min.into() {
            let is_spare = |&key: &usize| {
                !self.keys[key].required && !has(marks, key) && self.keys[key].position >= progress.place
            };
            let spare = (0..self.keys.len()).filter(is_spare).map(|key| named(key, self.keys[key].value));
            let mut spare: Vec<_> = spare.chain((0..self.regions.len()).map(other)).collect();
            spare.sort_unstable();
            let mut used =
                progress.count.saturating_sub((0..self.keys.len()).filter(|&key| has(marks, key)).count() as u32);
            for (size, entry) in spare {
                let stock = match entry {
                    Entry::Named(_) => 1,
                    Entry::Other(region) => {
                        let gone = used.min(self.regions[region].count);
                        used -= gone;
                        self.regions[region].count - gone
                    }
                };
                let times = u64::from(self.min).saturating_sub(reached).min(stock.into());
                reached = if times > 0 { add(entry, size, times) } else { reached };
            }
        }
        let fits = (u64::from(self.min)..=self.max.into()).contains(&reached);
        (if fits { bytes } else { INFINITE }, first.map(|first| first.1))
    }

    pub(super) fn measure(&self, sizes: &[u64]) -> u64 {
        self.owed(self.start().0, &self.marks, sizes).0.saturating_add(1)
    }

    /// Replaces the empty nodes, and returns bytes that are enough to finish from any progress.
    pub(super) fn prune(&mut self, sizes: &[u64]) -> u64 {
        let prune = |node: &mut NodeId| {
            *node = if sizes[*node as usize] == INFINITE { NOTHING } else { *node };
            if *node == NOTHING { 0 } else { sizes[*node as usize] }
        };
        let named = self.keys.iter_mut().map(|key| prune(&mut key.value) + u64::from(key.size));
        let others = self.regions.iter_mut().map(|region| prune(&mut region.value) + region.names.size() + 8);
        let largest = named.chain(others).max().unwrap_or(0);
        let mut bytes = self.measure(sizes) + largest.saturating_mul(1 + u64::from(self.min)).min(1 << 40);
        for choice in &mut self.choices {
            let mut dearest = 0;
            for (mark, case) in (choice.first_mark..).zip(&mut choice.cases) {
                let each = case
                    .iter_mut()
                    .zip(&choice.keys)
                    .map(|(rule, &key)| prune(&mut rule.0) + u64::from(self.keys[key].size));
                dearest = dearest.max(each.sum());
                set(&mut self.marks, mark, !case.contains(&(NOTHING, true)));
            }
            bytes += dearest;
        }
        bytes
    }
}
