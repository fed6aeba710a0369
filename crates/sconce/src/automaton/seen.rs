//! Persistent tries of the keys and items that a container has had. An insertion copies only its own path.

use super::Log;
use smallvec::SmallVec;

/// A place in a trie: the symbols that go on from it, and whether an entry ends there. The default is no place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Trail(u32);

/// The symbols that go on from one place form a search tree, branching on one bit at each depth. Entry 0 is unused.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Branch {
    symbol: u32,
    onward: Trail,
    siblings: [u32; 2],
}

impl Trail {
    #[inline]
    pub fn exists(self) -> bool {
        self.0 != 0
    }

    #[inline]
    pub fn is_entry(self) -> bool {
        self.0 & 1 == 1
    }

    #[inline]
    pub fn follow(self, symbol: u32, log: &Log<Branch>) -> Self {
        let (mut at, mut bits) = (self.0 >> 1, symbol);
        while at != 0 {
            let branch = log.get(at as usize);
            if branch.symbol == symbol {
                return branch.onward;
            }
            (at, bits) = (branch.siblings[bits as usize & 1], bits >> 1);
        }
        Self::default()
    }

    pub fn holds(self, symbols: impl IntoIterator<Item = u32>, log: &Log<Branch>) -> bool {
        symbols.into_iter().fold(self, |trail, symbol| trail.follow(symbol, log)).is_entry()
    }

    /// Calls `visit` with each symbol that goes on from here.
    #[inline]
    pub fn symbols(self, log: &Log<Branch>, visit: &mut impl FnMut(u32)) {
        if self.0 > 1 {
            let branch = log.get(self.0 as usize >> 1);
            visit(branch.symbol);
            branch.siblings.iter().for_each(|&sibling| Self(sibling << 1).symbols(log, visit));
        }
    }

    /// The trie with one more entry.
    pub fn with(self, symbols: impl IntoIterator<Item = u32>, log: &mut Log<Branch>) -> Self {
        let mut path = SmallVec::<[(Self, u32); 48]>::new();
        let end = symbols.into_iter().fold(self, |trail, symbol| {
            path.push((trail, symbol));
            trail.follow(symbol, log)
        });
        path.iter().rfold(Self(end.0 | 1), |onward, &(trail, symbol)| {
            Self(put(trail.0 >> 1, symbol, symbol, onward, log) << 1 | trail.0 & 1)
        })
    }
}

fn put(at: u32, symbol: u32, bits: u32, onward: Trail, log: &mut Log<Branch>) -> u32 {
    let mut branch = if at == 0 { Branch { symbol, ..Branch::default() } } else { log.get(at as usize) };
    if branch.symbol == symbol {
        branch.onward = onward;
    } else {
        let side = bits as usize & 1;
        branch.siblings[side] = put(branch.siblings[side], symbol, bits >> 1, onward, log);
    }
    log.push(branch)
}
