//! Finite automata over code points. Every state can reach acceptance, so a step that succeeds is never a dead end.

use super::{CharRange, DEAD, Literals, Prefix, State, alphabet::Alphabet, table::Table};
use crate::{
    UNBOUNDED,
    error::{Fault, Outcome},
    options::Meter,
};
use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, LazyLock},
};

/// An automaton that accepts at least one string. It is deterministic unless that would take too many states.
#[derive(Debug)]
pub struct Automaton {
    id: u64,
    ascii: [u8; 128],
    pub(super) alphabet: Alphabet,
    pub(super) table: Table,
    /// The length of the shortest and of the longest string that each state accepts.
    pub(super) shortest: Vec<u32>,
    pub(super) longest: Vec<u32>,
    /// The most characters that any state within reach of each state needs in order to accept.
    pub(super) depths: Vec<u32>,
    /// The most bytes that a completion spends on one character.
    pub(super) width: u32,
    /// Every transition leads to an accepting state.
    pub(super) is_settled: bool,
    /// Every state has completions without end; every state takes at least two characters.
    pub(super) is_endless: bool,
    pub(super) is_branching: bool,
    /// A lower bound on the number of strings that each state accepts.
    pub(super) counts: Vec<u64>,
    /// How many characters each state is sure to survive.
    safe: Vec<u32>,
}

impl Automaton {
    pub(super) fn new(alphabet: Alphabet, table: &Table) -> Option<Arc<Self>> {
        let table = table.reduce()?;
        let sources = table.sources();
        let shortest = Table::distances(&sources, |state| table.accepting[state]);
        let can_fail = |state: usize| table.next[state * table.classes..][..table.classes].contains(&DEAD);
        let safe = Table::distances(&sources, can_fail);
        let (longest, mut sizes) = (longest(&sources), vec![0; alphabet.len()]);
        [(0, 0xD7FF), (0xE000, char::MAX as u32)]
            .into_iter()
            .flat_map(|real| alphabet.runs_in(real))
            .for_each(|(run, class)| sizes[class as usize] += run.1 + 1 - run.0);
        let outlets =
            |row: &[State]| row.iter().zip(&sizes).filter(|edge| *edge.0 != DEAD).map(|edge| edge.1).sum::<u32>();
        Some(Arc::new(Self {
            id: foldhash::quality::FixedState::default().hash_one((&alphabet, &table)),
            // Classes are numbered from code point 0 up, so those of ASCII fit in a byte.
            ascii: std::array::from_fn(|code| alphabet.class(code as u32) as u8),
            is_endless: longest.iter().all(|&length| length == UNBOUNDED),
            is_branching: table.next.chunks(table.classes).all(|row| outlets(row) > 1),
            counts: counts(&table, &longest, &sizes),
            longest,
            depths: depths(&sources, &shortest),
            width: super::members::width(&alphabet, &table),
            is_settled: sources.iter().zip(&table.accepting).all(|(sources, &accepts)| accepts || sources.is_empty()),
            alphabet,
            table,
            shortest,
            safe,
        }))
    }

    /// Accepts every string.
    pub(super) fn any() -> Arc<Self> {
        static ANY: LazyLock<Arc<Automaton>> = LazyLock::new(|| {
            let table = Table { classes: 1, next: vec![0], forks: Vec::new(), accepting: vec![true] };
            Automaton::new(Alphabet::separating(&[]), &table).expect("its one state accepts")
        });
        ANY.clone()
    }

    /// Accepts every string but the listed ones.
    pub(super) fn excluding(literals: &Literals, meter: &mut Meter) -> Outcome<Option<Arc<Self>>> {
        let mut chars: Vec<_> = literals.iter().flat_map(str::chars).map(|c| [(c as u32, c as u32)]).collect();
        chars.sort_unstable();
        chars.dedup();
        let alphabet = Alphabet::separating(&chars.iter().map(|range| &range[..]).collect::<Vec<_>>());
        let accepting =
            |at: &Option<(Prefix, usize)>| at.is_none_or(|(prefix, bytes)| literals.complete(prefix, bytes).is_none());
        let start = Some((literals.all(), 0));
        let table = Table::explore(start, alphabet.len(), usize::MAX, meter, accepting, |at, class, found, _| {
            let onward = at.zip(char::from_u32(alphabet.samples[class]));
            found.push(
                onward
                    .and_then(|((prefix, bytes), c)| Some((literals.narrow(prefix, bytes, c)?, bytes + c.len_utf8()))),
            );
            Ok(())
        })?;
        Ok(table.and_then(|table| Self::new(alphabet, &table)))
    }

    pub(super) fn intersect(self: &Arc<Self>, other: &Arc<Self>, meter: &mut Meter) -> Outcome<Option<Arc<Self>>> {
        if self.is_any() || other.is_any() || self == other {
            return Ok(Some(if self.is_any() { other } else { self }.clone()));
        }
        let alphabet = self.alphabet.refine(&other.alphabet);
        let classes: Vec<_> = alphabet.samples.iter().map(|&code| (self.class(code), other.class(code))).collect();
        let accepting = |&(a, b): &(State, State)| self.accepts(a) && other.accepts(b);
        let table = Table::explore((0, 0), classes.len(), usize::MAX, meter, accepting, |&(a, b), class, found, _| {
            let (ours, theirs) = (self.table.targets(a, classes[class].0), other.table.targets(b, classes[class].1));
            found.extend(ours.iter().flat_map(|&a| theirs.iter().map(move |&b| (a, b))));
            Ok(())
        })?;
        Ok(table.and_then(|table| Self::new(alphabet, &table)))
    }

    pub(super) fn complement(&self, meter: &mut Meter) -> Outcome<Option<Arc<Self>>> {
        if !self.is_deterministic() {
            return Err(Fault::unsupported(
                "the strings that do not match this pattern need too many states; simplify it",
            ));
        }
        meter.spend(4 * self.table.next.len())?;
        Ok(Self::new(self.alphabet.clone(), &self.table.complement()))
    }

    /// The same for equal automata, in any schema.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether it accepts every string.
    #[inline]
    pub fn is_any(&self) -> bool {
        self.safe.len() == 1 && self.is_total(0)
    }

    /// Whether no transition has several targets.
    pub fn is_deterministic(&self) -> bool {
        self.table.forks.is_empty()
    }

    /// Whether every string keeps `state` alive.
    #[inline]
    pub fn is_total(&self, state: State) -> bool {
        self.survives(state) == UNBOUNDED
    }

    /// How many characters `state` is sure to survive.
    #[inline]
    pub fn survives(&self, state: State) -> u32 {
        self.safe[state as usize]
    }

    /// Whether a string may end in `state`.
    #[inline]
    pub fn accepts(&self, state: State) -> bool {
        self.table.accepting[state as usize]
    }

    #[inline]
    fn class(&self, code: u32) -> usize {
        self.ascii.get(code as usize).map_or_else(|| self.alphabet.class(code) as usize, |&class| class.into())
    }

    /// The states after the code point `code`.
    #[inline]
    pub fn step(&self, state: State, code: u32) -> &[State] {
        self.table.targets(state, self.class(code))
    }

    /// Cuts `range` into runs that `state` treats alike, and gives the targets of each.
    pub fn steps(&self, state: State, range: CharRange) -> impl Iterator<Item = (CharRange, &[State])> {
        self.alphabet.runs_in(range).map(move |(run, class)| (run, self.table.targets(state, class as usize)))
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let mut states = smallvec::SmallVec::<[State; 4]>::from_slice(&[0]);
        for c in text.chars() {
            states = states.iter().flat_map(|&state| self.step(state, c as u32)).copied().collect();
            states.sort_unstable();
            states.dedup();
        }
        states.iter().any(|&state| self.accepts(state))
    }
}

/// `sizes` are those of the classes.
fn counts(table: &Table, longest: &[u32], sizes: &[u32]) -> Vec<u64> {
    let mut order: Vec<_> = (0..table.len()).filter(|&state| longest[state] < UNBOUNDED).collect();
    order.sort_unstable_by_key(|&state| longest[state]);
    let mut counts = vec![u64::MAX; table.len()];
    for state in order {
        let onward =
            |class| table.targets(state as State, class).iter().map(|&to| counts[to as usize]).max().unwrap_or(0);
        let each = sizes.iter().enumerate().map(|(class, &size)| onward(class).saturating_mul(size.into()));
        counts[state] = each.fold(table.accepting[state].into(), u64::saturating_add);
    }
    counts
}

/// Spreads each state's `shortest` back to the states that reach it, the largest first.
fn depths(sources: &[Vec<State>], shortest: &[u32]) -> Vec<u32> {
    let (mut depths, mut pending) = (vec![None; sources.len()], Vec::from_iter(shortest.iter().copied().zip(0..)));
    pending.sort_unstable();
    while let Some((depth, state)) = pending.pop() {
        if depths[state as usize].is_none() {
            depths[state as usize] = Some(depth);
            pending.extend(sources[state as usize].iter().map(|&source| (depth, source)));
        }
    }
    depths.into_iter().flatten().collect()
}

/// The longest way to acceptance from each state. States that can reach a cycle are never finished, and have none.
fn longest(sources: &[Vec<State>]) -> Vec<u32> {
    let mut open = vec![0u32; sources.len()];
    sources.iter().flatten().for_each(|&source| open[source as usize] += 1);
    let mut finished: Vec<_> = (0..sources.len()).filter(|&state| open[state] == 0).collect();
    let mut longest = vec![0; sources.len()];
    while let Some(state) = finished.pop() {
        for source in sources[state].iter().map(|&source| source as usize) {
            longest[source] = longest[source].max(longest[state] + 1);
            open[source] -= 1;
            finished.extend((open[source] == 0).then_some(source));
        }
    }
    longest.into_iter().zip(open).map(|(length, open)| if open > 0 { UNBOUNDED } else { length }).collect()
}

impl PartialEq for Automaton {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (self.id == other.id && self.alphabet == other.alphabet && self.table == other.table)
    }
}

impl Eq for Automaton {}

impl Hash for Automaton {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id.hash(hasher);
    }
}
