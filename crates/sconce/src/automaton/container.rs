//! Opening and closing arrays and objects, and telling a frame that a value has ended.

use super::{
    Cursor, Machine, Phase, after_value, sorted,
    stack::{Container, Frame, Memory, Thread},
};
use crate::Span;
use sconce_schema::normal::{ArrayShape, Entry, Marks, NodeId, ObjectShape};
use std::hash::BuildHasher;

impl<'a> Machine<'a> {
    #[inline]
    pub(super) fn array(&self, thread: &Thread) -> &'a ArrayShape {
        &self.grammar.schema.node(thread.node).arrays[thread.shape as usize]
    }

    #[inline]
    pub(super) fn object(&self, thread: &Thread) -> &'a ObjectShape {
        &self.grammar.schema.node(thread.node).objects[thread.shape as usize]
    }

    pub(super) fn open(&mut self, cursor: &mut Cursor, container: Container) -> bool {
        let (start, outer) = (self.stack.threads.len(), cursor.frame);
        let mut is_watched = outer.is_watched;
        for &node in &self.wants(cursor) {
            let shapes = self.grammar.schema.node(node);
            if container == Container::Array {
                for (shape, array) in (0..).zip(&shapes.arrays) {
                    is_watched |= array.compares_items();
                    self.stack.threads.push(Thread { node, shape, progress: array.start(), ..Thread::default() });
                }
            } else {
                for (shape, (progress, marks)) in (0..).zip(shapes.objects.iter().map(ObjectShape::start)) {
                    let marks = self.stack.marks.extend(marks);
                    self.stack.threads.push(Thread { node, shape, progress, marks, ..Thread::default() });
                }
            }
        }
        let threads = self.stack.threads.since(start);
        if threads.is_empty() {
            return false;
        }
        let parent = self.stack.frames.push((outer, self.frame_hash(&outer)));
        cursor.frame = Frame {
            container,
            is_watched,
            depth: outer.depth + 1,
            guard: outer.guard,
            unions: outer.unions + u32::from(outer.threads.len() > 1),
            threads,
            parent,
            memory: 0,
        };
        cursor.phase = if container == Container::Array { Phase::FirstItem } else { Phase::FirstKey };
        true
    }

    #[inline]
    pub(super) fn may_close(&self, frame: &Frame, thread: &Thread) -> bool {
        match frame.container {
            Container::Array => self.array(thread).may_close(thread.progress),
            _ => self.object(thread).may_close(thread.progress, self.stack.marks.slice(thread.marks)),
        }
    }

    pub(super) fn close(&mut self, cursor: &mut Cursor) -> bool {
        let inner = cursor.frame;
        let closing = self.stack.threads.slice(inner.threads).iter().filter(|thread| self.may_close(&inner, thread));
        let met = sorted(closing.map(|thread| thread.node));
        cursor.frame = self.stack.frames.get(inner.parent as usize).0;
        let mut digest = 0;
        if cursor.frame.is_watched {
            digest =
                self.grammar.hasher.hash_one((inner.container, self.stack.memories.get(inner.memory as usize).digest));
        } else {
            cursor.watch = Default::default();
        }
        self.end_value(cursor, &met, digest)
    }

    /// Each thread becomes one for every node that the next item may satisfy.
    pub(super) fn expect_item(&mut self, cursor: &mut Cursor) -> bool {
        let start = self.stack.threads.len();
        for index in cursor.frame.threads.range() {
            let thread = self.stack.threads.get(index);
            self.array(&thread).items(thread.progress, |want, progress| {
                self.stack.threads.push(Thread { want, progress, ..thread });
            });
        }
        (cursor.frame.threads, cursor.phase) = (self.stack.threads.since(start), Phase::Value);
        !cursor.frame.threads.is_empty()
    }

    pub(super) fn expect_key(&mut self, cursor: &mut Cursor) -> bool {
        cursor.phase = Phase::NextKey;
        let seen = self.stack.memories.get(cursor.frame.memory as usize).seen;
        self.stack.threads.slice(cursor.frame.threads).iter().any(|thread| {
            let (object, marks) = (self.object(thread), self.stack.marks.slice(thread.marks));
            let may_write = |entry| object.may_write(entry, thread.progress, marks);
            let has_new_key = |region| self.has_new_key(object, object.region(region), (0, 0), "", seen, None);
            (0..object.region_count()).any(|region| may_write(Entry::Other(region)) && has_new_key(region))
                || object.candidates(thread.progress).any(|key| may_write(Entry::Named(key)))
        })
    }

    /// Keeps the threads that wanted one of the nodes that the value `met`.
    #[inline]
    pub(super) fn end_value(&mut self, cursor: &mut Cursor, met: &[NodeId], digest: u64) -> bool {
        cursor.phase = after_value(cursor);
        if met.is_empty() {
            return false;
        }
        if cursor.frame.threads.len() > 1 {
            cursor.frame.threads = self.survivors(&cursor.frame, met);
        }
        !cursor.frame.is_watched || self.remember(cursor, digest)
    }

    /// Threads of one shape are neighbours. Those that differ only in what they wanted become one.
    fn survivors(&mut self, frame: &Frame, met: &[NodeId]) -> Span {
        let start = self.stack.threads.len();
        for index in frame.threads.range() {
            let mut thread = self.stack.threads.get(index);
            if met.binary_search(&thread.want).is_err() {
                continue;
            }
            let kept = self.stack.threads.slice(self.stack.threads.since(start));
            let mut siblings =
                kept.iter().rev().take_while(|other| (other.node, other.shape) == (thread.node, thread.shape));
            if let Some(twin) = siblings.find(|other| other.progress == thread.progress) {
                if frame.container == Container::Array {
                    continue;
                }
                let (ours, theirs) = (self.stack.marks.slice(thread.marks), self.stack.marks.slice(twin.marks));
                let joined: Marks = ours.iter().zip(theirs).map(|(ours, theirs)| ours | theirs).collect();
                thread.marks = self.stack.marks.extend(&joined);
                self.stack.threads.truncate(self.stack.threads.len() - 1);
            }
            self.stack.threads.push(thread);
        }
        self.stack.threads.since(start)
    }

    pub(super) fn update_memory(&mut self, frame: &mut Frame, update: impl FnOnce(&mut Memory, &mut Self)) {
        let mut memory = self.stack.memories.get(frame.memory as usize);
        update(&mut memory, self);
        frame.memory = self.stack.memories.push(memory);
    }
}
