//! Memory for weights. It comes in large maps, so that the system can back it with huge pages: that makes loading
//! several times faster, and each pass too.

#![allow(unsafe_code, reason = "regions share one map, and are filled on several threads")]

use memmap2::{MmapMut, MmapRaw};
use std::{
    io,
    ops::{Deref, DerefMut, Range},
    sync::{Arc, Mutex, PoisonError},
};

/// The part of a map that is never written takes no memory.
const MAP_BYTES: usize = 256 << 20;

/// Hands out the memory of one model's matrices.
#[derive(Default)]
pub struct Arena(Mutex<Option<(Arc<MmapRaw>, usize)>>);

/// Zeroed bytes that start on a cache line. No two regions overlap.
pub(crate) struct Region {
    map: Arc<MmapRaw>,
    range: Range<usize>,
}

impl Arena {
    pub(crate) fn take(&self, bytes: usize) -> io::Result<Region> {
        let mut current = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (map, start) = match current.take().filter(|(map, used)| used + bytes <= map.len()) {
            Some(roomy) => roomy,
            None => {
                let map = MmapMut::map_anon(bytes.max(MAP_BYTES))?;
                #[cfg(target_os = "linux")]
                map.advise(memmap2::Advice::HugePage).ok();
                (Arc::new(map.into()), 0)
            }
        };
        *current = Some((map.clone(), (start + bytes).next_multiple_of(64)));
        Ok(Region { map, range: start..start + bytes })
    }
}

impl Deref for Region {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range lies in the map, which the region keeps alive, and no other region covers it.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().add(self.range.start), self.range.len()) }
    }
}

impl DerefMut for Region {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and the region is borrowed uniquely.
        unsafe { std::slice::from_raw_parts_mut(self.map.as_mut_ptr().add(self.range.start), self.range.len()) }
    }
}
