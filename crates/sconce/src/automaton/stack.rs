//! The automaton's state: a small [`Cursor`] that is copied, and the append-only [`Stack`] that it points into.
//!
//! A step writes only new entries, so every earlier cursor stays good. That makes trying a byte, rolling back and
//! forking cheap.

use super::{Log, Partial, seen::Trail};
use crate::Span;
use sconce_schema::{
    normal::{NodeId, Progress},
    number::Section,
    string::{Prefix, State},
};

/// What may come next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Phase {
    #[default]
    Value,
    /// After `[`.
    FirstItem,
    /// After `{`.
    FirstKey,
    /// After a comma in an object.
    NextKey,
    Colon,
    /// After a value in an array or an object.
    Comma,
    /// Inside a key's quotes.
    Key,
    /// Inside a value's quotes.
    String,
    Number(Section),
    /// Inside `null`, `true` or `false`: which of them, and how many letters are written.
    Word(u8, u8),
    Done,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Container {
    #[default]
    Document,
    Array,
    Object,
}

/// One alternative that is still alive for an open array or object.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Thread {
    /// The node that the container satisfies if this thread closes it, and the index of the shape in that node.
    pub node: NodeId,
    pub shape: u32,
    /// The node that the value being written must satisfy. The progress already counts that value.
    pub want: NodeId,
    pub progress: Progress,
    pub marks: Span,
}

/// One alternative that is still alive for the key, string or number being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Leaf {
    /// For a key, the index of a thread in the frame. For a value, a node.
    pub owner: u32,
    /// The index of the region, the string set or the number shape.
    pub index: u32,
    pub track: Track,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Track {
    /// Among an enum's values or an object's named keys.
    Listed(Prefix),
    Regular(State),
    Number,
}

/// An open container.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Frame {
    pub container: Container,
    /// Whether this or an enclosing array compares its items, so that values need digests.
    pub is_watched: bool,
    pub depth: u32,
    /// The depth of the innermost unique array that already has an item, or 0.
    pub guard: u32,
    /// How many enclosing frames have several threads.
    pub unions: u32,
    pub threads: Span,
    pub parent: u32,
    pub memory: u32,
}

/// What a container remembers of its contents. Entry 0 is that of an empty one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Memory {
    /// An object's unnamed keys, or the digests of an array's items.
    pub seen: Trail,
    /// Stands for `seen` in signatures.
    pub seen_hash: u64,
    /// Of the contents so far, and of the key whose value is being written.
    pub digest: u64,
    pub key: u64,
}

/// The key, string or number being written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scalar {
    pub leaves: Span,
    /// Decoded, and kept only if `is_kept`; its length counts in any case.
    pub text: Span,
    pub hash: u64,
    pub chars: u32,
    pub partial: Partial,
    /// Where the text has led among the object's unnamed keys, and among the strings in compared items.
    pub among_keys: Trail,
    pub among_strings: Trail,
    pub is_kept: bool,
    /// Every leaf takes any text and has no state.
    pub is_free: bool,
}

/// What is known of the items in the outermost open array that compares them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Watch {
    /// Every string in them, keys too.
    pub strings: Trail,
    pub items: u32,
    /// In arrays down to this depth, the item being written has a string that no earlier item has.
    pub novel_depth: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    pub phase: Phase,
    /// Bytes of whitespace in a row, where that is bounded.
    pub gap: u8,
    pub frame: Frame,
    pub scalar: Scalar,
    pub watch: Watch,
}

macro_rules! stack {
    ($($(#[$doc:meta])* $name:ident: $entry:ty = $capacity:literal,)*) => {
        #[derive(Clone, Debug)]
        pub(crate) struct Stack { $($(#[$doc])* pub $name: Log<$entry>,)* }

        /// The length of each log.
        #[derive(Clone, Copy, Debug)]
        pub(crate) struct Height { $($name: u32,)* }

        impl Stack {
            pub(super) fn empty() -> Self {
                Self { $($name: Log::with_capacity($capacity),)* }
            }

            #[inline]
            pub fn height(&self) -> Height {
                Height { $($name: self.$name.len() as u32,)* }
            }

            #[inline]
            pub fn cut(&mut self, height: Height) {
                $(self.$name.truncate(height.$name as usize);)*
            }

            pub fn fork(&mut self) -> Self {
                Self { $($name: self.$name.fork(),)* }
            }
        }
    };
}

stack! {
    /// Enclosing frames, each with a hash of itself and all below it.
    frames: (Frame, u64) = 128,
    threads: Thread = 512,
    marks: u64 = 256,
    leaves: Leaf = 1024,
    memories: Memory = 64,
    seen: super::seen::Branch = 256,
    text: u8 = 2048,
}
