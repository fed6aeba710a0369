//! The exact lengths that each state can still accept, for length intervals narrow enough to fall between two of them.

use super::{Automaton, State};
use crate::{error::Outcome, options::Meter};
use foldhash::fast::RandomState;
use indexmap::IndexSet;

/// Layer `n` holds the states that accept a string of `n` characters. The layers repeat from `cycle` on.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Lengths {
    layers: Vec<Box<[u64]>>,
    cycle: usize,
}

impl Lengths {
    /// Valid for lengths up to `most`.
    pub fn new(automaton: &Automaton, most: u32, meter: &mut Meter) -> Outcome<Self> {
        let (table, mut layers) = (&automaton.table, IndexSet::<Box<[u64]>, RandomState>::default());
        let sources = table.sources();
        let mut states: Vec<usize> = (0..table.len()).filter(|&state| table.accepting[state]).collect();
        loop {
            meter.spend(8 + table.len() / 16 + states.len())?;
            let mut layer = vec![0u64; table.len().div_ceil(64)];
            states.retain(|&state| {
                let before = layer[state / 64];
                layer[state / 64] |= 1 << (state % 64);
                layer[state / 64] != before
            });
            let (cycle, is_new) = layers.insert_full(layer.into());
            if !is_new || cycle >= most as usize {
                return Ok(Self { layers: layers.into_iter().collect(), cycle });
            }
            states = states.iter().flat_map(|&state| &sources[state]).map(|&source| source as usize).collect();
        }
    }

    pub fn holds(&self, state: State, length: u32) -> bool {
        let (length, period) = (length as usize, self.layers.len() - self.cycle);
        let layer = if length < self.cycle { length } else { self.cycle + (length - self.cycle) % period };
        self.layers[layer][state as usize / 64] >> (state % 64) & 1 == 1
    }
}
