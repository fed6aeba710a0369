//! Splits the code points into the few classes that an automaton tells apart.

use super::CharRange;
use foldhash::HashMap;

const END: u32 = char::MAX as u32 + 1;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Alphabet {
    /// The first code point of each run, and the run's class.
    runs: Vec<(u32, u32)>,
    /// One member of each class.
    pub samples: Vec<u32>,
}

impl Alphabet {
    /// The coarsest alphabet in which each of `sets` is a union of classes.
    pub fn separating(sets: &[&[CharRange]]) -> Self {
        let edges = sets.iter().flat_map(|set| *set).flat_map(|&(first, last)| [first, last + 1]);
        let starts = Self::starts(edges);
        let mut labels = vec![0; starts.len()];
        let mut next = 0u32;
        let mut renamed = HashMap::default();
        for set in sets {
            renamed.clear();
            for &(first, last) in *set {
                let covered =
                    starts.partition_point(|&start| start < first)..starts.partition_point(|&start| start <= last);
                for label in &mut labels[covered] {
                    *label = *renamed.entry(*label).or_insert_with(|| {
                        next += 1;
                        next
                    });
                }
            }
        }
        Self::labelled(starts.into_iter().zip(labels))
    }

    /// The coarsest alphabet that refines both.
    pub fn refine(&self, other: &Self) -> Self {
        let starts = Self::starts(self.runs.iter().chain(&other.runs).map(|run| run.0));
        Self::labelled(starts.into_iter().map(|start| (start, (self.class(start), other.class(start)))))
    }

    /// Surrogates are no characters. They join the run before them, so that every class has a real member.
    fn starts(edges: impl Iterator<Item = u32>) -> Vec<u32> {
        let real = edges.map(|edge| if (0xD800..0xE000).contains(&edge) { 0xE000 } else { edge });
        let mut starts: Vec<u32> = real.chain([0]).filter(|&start| start < END).collect();
        starts.sort_unstable();
        starts.dedup();
        starts
    }

    fn labelled<L: std::hash::Hash + Eq>(runs: impl Iterator<Item = (u32, L)>) -> Self {
        let mut alphabet = Self { runs: Vec::new(), samples: Vec::new() };
        let mut classes = HashMap::default();
        for (start, label) in runs {
            let class = *classes.entry(label).or_insert_with(|| {
                alphabet.samples.push(start);
                alphabet.samples.len() as u32 - 1
            });
            if alphabet.runs.last().is_none_or(|last| last.1 != class) {
                alphabet.runs.push((start, class));
            }
        }
        alphabet
    }

    pub fn len(&self) -> usize {
        self.samples.len()
    }

    pub fn class(&self, code: u32) -> u32 {
        self.runs[self.runs.partition_point(|run| run.0 <= code) - 1].1
    }

    /// The runs that overlap `range`, cut to it, with their classes.
    pub fn runs_in(&self, (first, last): CharRange) -> impl Iterator<Item = (CharRange, u32)> {
        let from = self.runs.partition_point(|run| run.0 <= first) - 1;
        (from..self.runs.len()).take_while(move |&i| self.runs[i].0 <= last).map(move |i| {
            let end = self.runs.get(i + 1).map_or(END, |run| run.0);
            ((self.runs[i].0.max(first), (end - 1).min(last)), self.runs[i].1)
        })
    }
}
