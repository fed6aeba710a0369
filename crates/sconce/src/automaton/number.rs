//! Numbers. The text is kept, and each shape is asked about it, unless every shape takes every number.

use super::{Cursor, Leaf, Machine, Phase, Track, sorted, stack::Scalar};
use crate::Span;
use sconce_schema::number::{NumberShape, Section, value_hash};
use std::hash::BuildHasher;

impl<'a> Machine<'a> {
    #[inline]
    pub fn number(&self, leaf: &Leaf) -> &'a NumberShape {
        &self.grammar.schema.node(leaf.owner).numbers[leaf.index as usize]
    }

    pub(super) fn begin_number(&mut self, cursor: &mut Cursor) -> bool {
        let (start, mut is_free) = (self.stack.leaves.len(), true);
        for &owner in &self.wants(cursor) {
            for (index, shape) in (0..).zip(&self.grammar.schema.node(owner).numbers) {
                is_free &= shape.is_any();
                self.stack.leaves.push(Leaf { owner, index, track: Track::Number });
            }
        }
        let (leaves, text) = (self.stack.leaves.since(start), self.stack.text.since(self.stack.text.len()));
        cursor.scalar =
            Scalar { leaves, text, is_free, is_kept: !is_free || cursor.frame.is_watched, ..Scalar::default() };
        cursor.phase = Phase::Number(Section::Start);
        !leaves.is_empty()
    }

    /// Appends to the scalar's text.
    #[inline]
    pub(super) fn keep(&mut self, scalar: &mut Scalar, c: char) {
        if scalar.is_kept {
            self.stack.text.reopen(scalar.text);
            c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = self.stack.text.push(byte));
            scalar.hash = self.grammar.hasher.hash_one((scalar.hash, c));
        }
        scalar.text.end = scalar.text.end.saturating_add(c.len_utf8() as u32);
    }

    pub(super) fn number_byte(&mut self, cursor: &mut Cursor, section: Section, byte: u8) -> bool {
        let scalar = &mut cursor.scalar;
        cursor.phase = Phase::Number(section);
        self.keep(scalar, byte.into());
        if scalar.is_free {
            return true;
        }
        let is_viable = |machine: &Self, leaf: &Leaf| {
            machine.number(leaf).is_viable(machine.stack.text.slice(scalar.text), section)
        };
        if let [only] = self.stack.leaves.slice(scalar.leaves) {
            return is_viable(self, only);
        }
        let start = self.stack.leaves.len();
        for index in scalar.leaves.range() {
            let leaf = self.stack.leaves.get(index);
            if is_viable(self, &leaf) {
                self.stack.leaves.push(leaf);
            }
        }
        scalar.leaves = self.stack.leaves.since(start);
        !scalar.leaves.is_empty()
    }

    pub(super) fn end_number(&mut self, cursor: &mut Cursor, section: Section) -> bool {
        if !section.is_complete() {
            return false;
        }
        let scalar = cursor.scalar;
        let text = self.stack.text.slice(if scalar.is_kept { scalar.text } else { Span::default() });
        let accepting = self
            .stack
            .leaves
            .slice(scalar.leaves)
            .iter()
            .filter(|leaf| scalar.is_free || self.number(leaf).accepts(text));
        let met = sorted(accepting.map(|leaf| leaf.owner));
        let digest = if cursor.frame.is_watched { value_hash(text, &self.grammar.hasher) } else { 0 };
        self.end_value(cursor, &met, digest)
    }

    /// Moves to where a number's digits are read, if one is open or can start.
    pub fn enter_number(&mut self, cursor: &mut Cursor) -> bool {
        match cursor.phase {
            Phase::Value => self.begin_number(cursor),
            Phase::FirstItem => self.expect_item(cursor) && self.begin_number(cursor),
            phase => matches!(phase, Phase::Number(_)),
        }
    }

    /// The same in any schema for numbers that take the same digits. `None` if more than one shape has a say.
    pub fn number_prefix(&self, cursor: &Cursor) -> Option<u64> {
        let ([leaf], scalar) = (self.stack.leaves.slice(cursor.scalar.leaves), &cursor.scalar) else { return None };
        let text = if scalar.is_free { &[] } else { self.stack.text.slice(scalar.text) };
        let hash = foldhash::quality::FixedState::default().hash_one((self.number(leaf).id(), cursor.phase, text));
        (cursor.frame.guard <= cursor.watch.novel_depth).then_some(hash)
    }

    /// Whether the number may go on with any `count` digits. It may say no when unsure.
    pub fn takes_any_digits(&self, cursor: &Cursor, mut count: usize) -> bool {
        let (Phase::Number(section), scalar) = (cursor.phase, &cursor.scalar) else { return false };
        if cursor.frame.guard > cursor.watch.novel_depth {
            // Enough further digits make more values than there are earlier items. Those of an exponent may not.
            count += cursor.watch.items.max(1).ilog10() as usize + 1;
            if !matches!(section, Section::Integer | Section::Point | Section::Fraction) {
                return false;
            }
        }
        if scalar.is_free {
            return !matches!(section, Section::Start | Section::Minus | Section::Zero);
        }
        let text = self.stack.text.slice(scalar.text);
        self.stack.leaves.slice(scalar.leaves).iter().any(|leaf| self.number(leaf).takes_any_digits(text, count))
    }
}
