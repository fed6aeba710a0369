//! Lists the ways to finish a string, by length, with readable characters first.

use super::{ALL_CHARS, CharRange, DEAD, Language, State, alphabet::Alphabet, table::Table};
use foldhash::HashSet;

/// Every code point, in the order of preference.
const PREFERRED: [CharRange; 12] = [
    (0x61, 0x7A),
    (0x30, 0x39),
    (0x41, 0x5A),
    (0x23, 0x2F),
    (0x3A, 0x40),
    (0x5D, 0x60),
    (0x7B, 0x7E),
    (0x20, 0x22),
    (0x5B, 0x5C),
    (0x7F, 0xD7FF),
    (0xE000, char::MAX as u32),
    (0x00, 0x1F),
];

/// The most bytes in the spelling of a character that is preferred for going from one state to another.
pub(super) fn width(alphabet: &Alphabet, table: &Table) -> u32 {
    let mut widths = vec![12; alphabet.len()];
    for ((first, last), class) in alphabet.runs_in((0x20, 0x7E)) {
        let is_escaped = first == last && matches!(first as u8, b'"' | b'\\');
        widths[class as usize] = widths[class as usize].min(1 + u32::from(is_escaped));
    }
    let widest = |row: &[State]| {
        let narrowest = |to| row.iter().zip(&widths).filter(|edge| *edge.0 == to).map(|edge| *edge.1).min();
        row.iter()
            .zip(&widths)
            .filter(|&(&to, &width)| to != DEAD && width > 1)
            .filter_map(|(&to, _)| narrowest(to))
            .max()
    };
    let is_small = table.classes <= 256;
    if is_small { table.next.chunks(table.classes).filter_map(widest).max().unwrap_or(1) } else { 12 }
}

/// The characters that are left to try at one position, each run with its rank, the next one last.
struct Position {
    state: State,
    options: Vec<(usize, CharRange, State)>,
    /// How many completions had been found when the search came here.
    found: u64,
}

struct Completions<'a> {
    language: &'a Language,
    start: State,
    first: Option<&'a [CharRange]>,
    lengths: std::ops::RangeInclusive<u32>,
    length: u32,
    path: Vec<Position>,
    text: String,
    found: u64,
    /// States that accept nothing of some length.
    barren: HashSet<(State, u32)>,
}

impl Language {
    /// The strings that finish a viable one of `length` characters, shortest first. If `first` is given, they start
    /// with a character from it.
    pub fn completions<'a>(
        &'a self,
        state: State,
        length: u32,
        first: Option<&'a [CharRange]>,
    ) -> impl Iterator<Item = String> + 'a {
        let onward = |&range| self.automaton.steps(state, range).flat_map(|(_, targets)| targets);
        let longest = match first {
            Some(ranges) => {
                ranges.iter().flat_map(onward).map(|&to| self.automaton.longest[to as usize].saturating_add(1)).max()
            }
            None => Some(self.automaton.longest[state as usize]),
        };
        let lengths =
            self.needs(state, length).max(first.is_some().into())..=self.room(length).1.min(longest.unwrap_or(0));
        let (path, text, barren) = Default::default();
        Completions { language: self, start: state, first, lengths, length: 0, path, text, found: 0, barren }
    }
}

impl Completions<'_> {
    fn enter(&mut self, state: State) {
        let allowed = self.first.filter(|_| self.path.is_empty()).unwrap_or(&ALL_CHARS);
        let left = self.length - self.path.len() as u32 - 1;
        let mut options = Vec::new();
        for (run, targets) in allowed.iter().flat_map(|&range| self.language.automaton.steps(state, range)) {
            for &to in targets.iter().filter(|&&to| self.language.may_take(to, left)) {
                let parts = PREFERRED.iter().map(|liked| (liked.0.max(run.0), liked.1.min(run.1))).enumerate();
                options.extend(parts.filter(|(_, part)| part.0 <= part.1).map(|(rank, part)| (rank, part, to)));
            }
        }
        options.sort_unstable_by(|a, b| b.cmp(a));
        self.path.push(Position { state, options, found: self.found });
    }
}

impl Iterator for Completions<'_> {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        loop {
            let left = self.length.saturating_sub(self.path.len() as u32);
            let Some(position) = self.path.last_mut() else {
                self.length = self.lengths.next()?;
                if self.length > 0 {
                    self.enter(self.start);
                    continue;
                }
                return Some(String::new());
            };
            let Some((rank, (code, last), target)) = position.options.pop() else {
                let (state, is_barren) = (position.state, position.found == self.found);
                self.path.pop();
                if self.text.pop().is_some() && is_barren {
                    self.barren.insert((state, left + 1));
                }
                continue;
            };
            if self.barren.contains(&(target, left)) {
                continue;
            }
            position.options.extend((code < last).then_some((rank, (code + 1, last), target)));
            let c = char::from_u32(code)?;
            if left == 0 {
                self.found += 1;
                return Some(format!("{}{c}", self.text));
            }
            self.text.push(c);
            self.enter(target);
        }
    }
}
