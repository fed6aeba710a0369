//! The pushdown automaton. It reads a document byte by byte, and takes a byte only if some valid document goes on so.
//!
//! JSON's brackets say when to push and pop, so there is one stack. A frame holds the threads that are still alive for
//! its container. When a value ends it reports which nodes it satisfied, and the threads that wanted others die.

mod completion;
mod container;
mod escape;
mod log;
mod number;
mod seen;
mod signature;
mod stack;
mod string;
mod unique;

pub(crate) use completion::{Endings, Room};
pub(crate) use escape::{Decoded, Escapes, Partial, Spelling};
pub(crate) use log::Log;
pub(crate) use stack::{Cursor, Height, Leaf, Phase, Stack, Track};

use crate::ByteSet;
use foldhash::quality::RandomState;
use sconce_schema::{
    Schema,
    normal::{NodeId, WORDS},
    number::Section,
};
use smallvec::SmallVec;
use stack::{Container, Frame, Thread};

/// The most bytes of whitespace in a row, where that is bounded.
pub(crate) const MAX_GAP: u8 = 32;

pub(crate) const WHITESPACE: ByteSet = ByteSet::of(b" \t\n\r");

/// A sorted list of nodes.
type Nodes = SmallVec<[NodeId; 8]>;

/// A schema, with the choices of spelling that go with it.
#[derive(Debug)]
pub(crate) struct Grammar {
    pub schema: Schema,
    /// Whitespace is bounded and ends with the document; keys and enum values have no needless escape.
    pub is_tidy: bool,
    /// The value is a piece of a grammar, and no whitespace surrounds it.
    pub is_embedded: bool,
    pub escapes: Escapes,
    /// Seeded at random, so that no text can be made to collide.
    pub hasher: RandomState,
}

impl Grammar {
    /// Enough bytes for a text of `size`, even if the vocabulary must escape its characters.
    #[inline]
    pub fn bytes(&self, size: u64) -> u64 {
        size.saturating_mul(if self.escapes.affects_common_text() { 12 } else { 1 })
    }

    /// Bytes that are enough to finish a document in which at most `levels` values are open.
    #[inline]
    pub fn reserve(&self, levels: usize) -> u64 {
        self.bytes(self.schema.reserve(levels))
    }

    /// A superset of the bytes that the value can start with.
    pub fn first_bytes(&self) -> ByteSet {
        self.value_bytes(self.schema.root())
    }

    #[inline]
    fn value_bytes(&self, node: NodeId) -> ByteSet {
        let node = self.schema.node(node);
        let mut bytes =
            if node.numbers.is_empty() { ByteSet::default() } else { const { ByteSet::of(b"-0123456789") } };
        let absent = [
            node.strings.is_empty(),
            node.arrays.is_empty(),
            node.objects.is_empty(),
            node.words & 1 == 0,
            node.words & 2 == 0,
            node.words & 4 == 0,
        ];
        absent.iter().zip(b"\"[{ntf").filter(|entry| !entry.0).for_each(|entry| bytes.insert(*entry.1));
        bytes
    }

    pub fn start(&self) -> (Stack, Cursor) {
        let mut stack = Stack::empty();
        stack.frames.push(Default::default());
        stack.memories.push(Default::default());
        stack.seen.push(Default::default());
        let threads = stack.threads.extend(&[Thread { want: self.schema.root(), ..Thread::default() }]);
        (stack, Cursor { frame: Frame { threads, ..Frame::default() }, ..Cursor::default() })
    }
}

pub(crate) struct Machine<'a> {
    pub grammar: &'a Grammar,
    pub stack: &'a mut Stack,
}

impl Machine<'_> {
    /// Moves `cursor` over `byte`. After a refusal the cursor is of no further use.
    #[inline]
    pub fn step(&mut self, cursor: &mut Cursor, byte: u8) -> bool {
        self.advance(cursor, byte) && (cursor.frame.guard <= cursor.watch.novel_depth || self.can_be_new(cursor))
    }

    #[inline]
    pub fn feed(&mut self, cursor: &mut Cursor, bytes: &[u8]) -> bool {
        bytes.iter().all(|&byte| self.step(cursor, byte))
    }

    #[inline]
    pub fn after(&mut self, cursor: &Cursor, byte: u8) -> Option<Cursor> {
        let mut next = *cursor;
        self.step(&mut next, byte).then_some(next)
    }

    /// A step that does not look ahead for whether the item of a unique array can still be new.
    #[inline]
    fn advance(&mut self, cursor: &mut Cursor, byte: u8) -> bool {
        match cursor.phase {
            Phase::Key | Phase::String => self.string_byte(cursor, byte),
            Phase::Number(section) => match section.next(byte) {
                Some(next) => self.number_byte(cursor, next, byte),
                None => self.end_number(cursor, section) && self.between(cursor, byte),
            },
            Phase::Word(word, written) => {
                let letters = WORDS[usize::from(word)].as_bytes();
                let is_last = usize::from(written) + 1 == letters.len();
                cursor.phase = if is_last { after_value(cursor) } else { Phase::Word(word, written + 1) };
                letters[usize::from(written)] == byte
            }
            _ => self.between(cursor, byte),
        }
    }

    fn between(&mut self, cursor: &mut Cursor, byte: u8) -> bool {
        if WHITESPACE.contains(byte) {
            if self.grammar.is_embedded && cursor.frame.depth == 0 {
                return false;
            }
            cursor.gap += u8::from(self.grammar.is_tidy);
            return !self.grammar.is_tidy || (cursor.gap <= MAX_GAP && cursor.phase != Phase::Done);
        }
        cursor.gap = 0;
        match (cursor.phase, cursor.frame.container, byte) {
            (Phase::Value, _, _) => self.begin_value(cursor, byte),
            (Phase::FirstItem | Phase::Comma, Container::Array, b']') => self.close(cursor),
            (Phase::FirstKey | Phase::Comma, Container::Object, b'}') => self.close(cursor),
            (Phase::FirstItem, _, _) => self.expect_item(cursor) && self.begin_value(cursor, byte),
            (Phase::Comma, Container::Array, b',') => self.expect_item(cursor),
            (Phase::Comma, Container::Object, b',') => self.expect_key(cursor),
            (Phase::FirstKey | Phase::NextKey, _, b'"') => self.begin_key(cursor),
            (Phase::Colon, _, b':') => {
                cursor.phase = Phase::Value;
                true
            }
            _ => false,
        }
    }

    fn begin_value(&mut self, cursor: &mut Cursor, byte: u8) -> bool {
        match byte {
            b'"' => self.begin_string(cursor),
            b'[' => self.open(cursor, Container::Array),
            b'{' => self.open(cursor, Container::Object),
            b'n' => self.begin_word(cursor, 0),
            b't' => self.begin_word(cursor, 1),
            b'f' => self.begin_word(cursor, 2),
            _ => Section::Start
                .next(byte)
                .is_some_and(|section| self.begin_number(cursor) && self.number_byte(cursor, section, byte)),
        }
    }

    /// The first letter decides the value, so the frame hears of it at once.
    fn begin_word(&mut self, cursor: &mut Cursor, word: u8) -> bool {
        let mut met = self.wants(cursor);
        met.retain(|node| self.grammar.schema.node(*node).words >> word & 1 == 1);
        let is_met = self.end_value(cursor, &met, word.into());
        cursor.phase = Phase::Word(word, 1);
        is_met
    }

    /// The nodes that the next value may satisfy.
    #[inline]
    fn wants(&self, cursor: &Cursor) -> Nodes {
        sorted(self.stack.threads.slice(cursor.frame.threads).iter().map(|thread| thread.want))
    }

    /// Whether the document may end here.
    #[inline]
    pub fn may_end(&mut self, cursor: &Cursor) -> bool {
        match cursor.phase {
            Phase::Number(section) if cursor.frame.depth == 0 => self.end_number(&mut cursor.clone(), section),
            phase => phase == Phase::Done,
        }
    }

    /// A superset of the bytes that may come next, cheap to find.
    #[inline]
    pub fn candidates(&self, cursor: &Cursor) -> ByteSet {
        let spaced = |bytes: ByteSet| ByteSet(std::array::from_fn(|word| bytes.0[word] | WHITESPACE.0[word]));
        spaced(match cursor.phase {
            Phase::Value if cursor.frame.threads.len() == 1 => {
                self.grammar.value_bytes(self.stack.threads.get(cursor.frame.threads.start as usize).want)
            }
            Phase::Value | Phase::FirstItem => const { ByteSet::of(b"\"[{ntf-0123456789]") },
            Phase::FirstKey | Phase::NextKey => const { ByteSet::of(b"\"}") },
            Phase::Colon => const { ByteSet::of(b":") },
            Phase::Comma => const { ByteSet::of(b",]}") },
            Phase::Number(_) => const { ByteSet::of(b"0123456789.eE+-,]}") },
            Phase::Word(word, written) => ByteSet::of(&[WORDS[usize::from(word)].as_bytes()[usize::from(written)]]),
            Phase::Done => ByteSet::default(),
            Phase::Key | Phase::String if self.is_open(cursor) => ByteSet::ALL,
            Phase::Key | Phase::String => {
                let mut bytes = self.tracked_bytes(cursor);
                bytes.insert(b'"');
                bytes
            }
        })
    }
}

#[inline]
fn after_value(cursor: &Cursor) -> Phase {
    if cursor.frame.container == Container::Document { Phase::Done } else { Phase::Comma }
}

#[inline]
fn sorted(nodes: impl Iterator<Item = NodeId>) -> Nodes {
    let mut sorted = Nodes::new();
    nodes.for_each(|node| sorted.push(node));
    if sorted.len() > 1 {
        sorted.sort_unstable();
        sorted.dedup();
    }
    sorted
}
