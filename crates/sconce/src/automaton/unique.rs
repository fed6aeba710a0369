//! Arrays that compare their items.
//!
//! Items are compared by a 64-bit digest of their value, seeded at random. A collision could block a new item; it
//! could not admit a repeated one into a unique array.

use super::{
    Cursor, Machine, Phase, Track,
    completion::{Goal, Room},
    stack::Container,
};
use sconce_schema::{
    normal::{Node, ObjectShape},
    string::StringSet,
};
use std::hash::BuildHasher;

fn is_endless(node: &Node) -> bool {
    node.strings.iter().any(|set| matches!(set, StringSet::Regular(language) if language.is_endless(0)))
        || node.numbers.iter().any(|shape| shape.is_endless())
        || node.objects.iter().any(ObjectShape::is_endless)
}

impl Machine<'_> {
    /// Adds a finished value to its container's digest, and compares it with the earlier items.
    pub(super) fn remember(&mut self, cursor: &mut Cursor, digest: u64) -> bool {
        let (frame, hasher) = (&mut cursor.frame, &self.grammar.hasher);
        if frame.container == Container::Object {
            // A sum, since the order of keys is no part of the value.
            self.update_memory(frame, |memory, _| {
                memory.digest = memory.digest.wrapping_add(hasher.hash_one((memory.key, digest)))
            });
            return true;
        }
        let threads = self.stack.threads.slice(frame.threads);
        let compares = threads.iter().any(|thread| self.array(thread).compares_items());
        if threads.iter().any(|thread| self.array(thread).is_unique()) {
            frame.guard = frame.depth;
        }
        let (symbols, mut is_repeat) = ([digest as u32, (digest >> 32) as u32], false);
        self.update_memory(frame, |memory, machine| {
            memory.digest = hasher.hash_one((memory.digest, digest));
            is_repeat = compares && memory.seen.holds(symbols, &machine.stack.seen);
            if compares && !is_repeat {
                memory.seen = memory.seen.with(symbols, &mut machine.stack.seen);
            }
        });
        cursor.watch.items += 1;
        cursor.watch.novel_depth = cursor.watch.novel_depth.min(frame.depth - 1);
        if is_repeat {
            let start = self.stack.threads.len();
            for index in frame.threads.range() {
                let mut thread = self.stack.threads.get(index);
                let Some(progress) = self.array(&thread).repeat(thread.progress) else { continue };
                thread.progress = progress;
                self.stack.threads.push(thread);
            }
            frame.threads = self.stack.threads.since(start);
        }
        !frame.threads.is_empty()
    }

    /// Whether the items being written can be finished so that no unique array has them already.
    pub(super) fn can_be_new(&mut self, cursor: &Cursor) -> bool {
        if self.has_plenty(cursor) {
            return true;
        }
        // Finishing the outermost such item finishes those inside it.
        let (mut frame, mut outermost) = (cursor.frame, None);
        let is_between_items = matches!(cursor.phase, Phase::Comma | Phase::Word(..));
        while frame.guard > cursor.watch.novel_depth {
            if frame.guard == frame.depth && !(is_between_items && frame.depth == cursor.frame.depth) {
                outermost = Some(frame.depth);
            }
            frame = self.stack.frames.get(frame.parent as usize).0;
        }
        outermost
            .is_none_or(|depth| self.complete(cursor, Goal::Item(depth), Room::ANY, &mut Default::default()).is_some())
    }

    /// Whether the value at hand plainly has more completions than there are earlier items.
    fn has_plenty(&self, cursor: &Cursor) -> bool {
        let (threads, scalar) = (self.stack.threads.slice(cursor.frame.threads), &cursor.scalar);
        match cursor.phase {
            Phase::Value => threads.iter().any(|thread| is_endless(self.grammar.schema.node(thread.want))),
            Phase::Key | Phase::String => {
                let is_endless = |leaf| {
                    self.language(cursor, leaf).is_some_and(|(language, state)| {
                        language.has_more_than(state, scalar.chars, cursor.watch.items.into())
                    })
                };
                let leaves = self.stack.leaves.slice(scalar.leaves).iter();
                scalar.is_free
                    || (scalar.partial.is_none() && leaves.filter(|leaf| leaf.track != Track::Number).any(is_endless))
            }
            Phase::Number(_) => self.takes_any_digits(cursor, 0),
            Phase::FirstKey | Phase::NextKey | Phase::Colon | Phase::Comma
                if cursor.frame.container == Container::Object =>
            {
                threads.iter().any(|thread| self.object(thread).is_endless())
            }
            _ => false,
        }
    }
}
