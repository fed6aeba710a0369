//! Hashes of all that a state's future depends on. They key the caches; accepting a token never relies on them.

use super::{Cursor, Machine, Phase, stack::Frame};
use std::hash::{BuildHasher, Hash, Hasher};

impl Machine<'_> {
    #[inline]
    fn hash_frame(&self, frame: &Frame, with_wants: bool, hasher: &mut impl Hasher) {
        (self.stack.frames.get(frame.parent as usize).1, frame.container).hash(hasher);
        for thread in self.stack.threads.slice(frame.threads) {
            (thread.node, thread.shape, thread.progress, if with_wants { thread.want } else { 0 }).hash(hasher);
            self.stack.marks.slice(thread.marks).iter().for_each(|word| word.hash(hasher));
        }
        if frame.memory != 0 {
            let memory = self.stack.memories.get(frame.memory as usize);
            (memory.seen_hash, memory.digest, if frame.is_watched { memory.key } else { 0 }).hash(hasher);
        }
    }

    #[inline]
    pub(super) fn frame_hash(&self, frame: &Frame) -> u64 {
        let mut hasher = self.grammar.hasher.build_hasher();
        self.hash_frame(frame, true, &mut hasher);
        hasher.finish()
    }

    /// Equal for states that treat the next `reach` characters alike and have the same completion, whitespace aside.
    #[inline]
    pub fn signature(&self, cursor: &Cursor, reach: u32) -> u64 {
        let (mut hasher, scalar) = (self.grammar.hasher.build_hasher(), &cursor.scalar);
        cursor.phase.hash(&mut hasher);
        self.hash_frame(
            &cursor.frame,
            !matches!(cursor.phase, Phase::Comma | Phase::NextKey | Phase::Key),
            &mut hasher,
        );
        if matches!(cursor.phase, Phase::Key | Phase::String | Phase::Number(_)) {
            (scalar.hash, scalar.partial).hash(&mut hasher);
            for leaf in self.stack.leaves.slice(scalar.leaves) {
                leaf.hash(&mut hasher);
                match self.language(cursor, leaf) {
                    Some((language, _)) => {
                        (language.room(scalar.chars).0, language.room_within(scalar.chars, reach).1).hash(&mut hasher)
                    }
                    None if cursor.phase == Phase::String => scalar.chars.hash(&mut hasher),
                    None => {}
                }
            }
        }
        hasher.finish()
    }
}
