//! The normal form: an immutable graph of nodes, each a union of shapes by JSON type.
//!
//! Every shape holds a value, and every step that a shape allows can be completed. All that can fail has failed by the
//! time a [`Schema`] exists.

mod array;
mod build;
mod distinct;
mod lower_array;
mod lower_object;
mod object;
mod reserve;
mod witness;

pub use array::ArrayShape;
pub use object::{Entry, Marks, ObjectShape};

use crate::{
    Error, ErrorKind, Note, Options,
    algebra::Algebra,
    error::{Fault, Outcome},
    number::NumberShape,
    read::{self, Documents},
    string::StringSet,
};
use std::sync::Arc;

/// An index into a schema's nodes.
pub type NodeId = u32;

/// The node that holds no value.
pub const NOTHING: NodeId = 0;

/// The size of what cannot be written.
pub const INFINITE: u64 = u64::MAX;

/// The literal names, in the order of the bits of [`Node::words`].
pub const WORDS: [&str; 3] = ["null", "true", "false"];

/// A set of JSON values.
#[derive(Debug, Default)]
pub struct Node {
    /// A bit for each of [`WORDS`].
    pub words: u8,
    /// The numbers.
    pub numbers: Vec<Arc<NumberShape>>,
    /// The strings.
    pub strings: Vec<StringSet>,
    /// The arrays.
    pub arrays: Vec<ArrayShape>,
    /// The objects.
    pub objects: Vec<ObjectShape>,
}

/// How far an array or an object has been written, as one shape sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Progress {
    /// Items or keys so far. It stops rising once no bound can feel it.
    count: u32,
    /// An array's state, or the first position that is still open in an object.
    place: u32,
    /// Required keys still to come, or 1 for an array that still owes a repeated item.
    missing: u32,
}

/// A compiled schema.
#[derive(Debug)]
pub struct Schema {
    nodes: Vec<Node>,
    sizes: Vec<u64>,
    root: NodeId,
    reserve: reserve::Reserve,
    notes: Vec<Note>,
}

impl Schema {
    /// Compiles a schema's JSON text.
    pub fn compile(text: &str, options: &Options) -> Result<Self, Error> {
        // Parsing, indexing and dropping a document all recurse once for each level of nesting.
        let stack = (1 << 20) + (2 << 10) * options.limits.nesting.min(text.len());
        stacker::maybe_grow(stack, 2 * stack, || {
            let documents = Documents::parse(text, options)?;
            Self::from_documents(&documents, options).map_err(|fault| documents.explain(*fault, text, options))
        })
    }

    fn from_documents(documents: &Documents, options: &Options) -> Outcome<Self> {
        let mut algebra = Algebra::new(options.limits);
        let (root, notes) = read::read(documents, options, &mut algebra)?;
        let mut schema = build::build(&mut algebra, root, options)?;
        schema.notes = documents.notes(notes);
        Ok(schema)
    }

    /// The node of the whole document.
    #[inline]
    pub fn root(&self) -> NodeId {
        self.root
    }

    /// The node with this id.
    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    /// For each node, about how many bytes a short value takes.
    pub fn sizes(&self) -> &[u64] {
        &self.sizes
    }

    /// The keywords and formats that were not recognised, if [`Options::notes`] asked for them.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}

fn unsatisfiable(cause: &str) -> Box<Fault> {
    Fault::new(ErrorKind::Unsatisfiable, format!("no value satisfies the schema: {cause}"))
}

/// Enough bytes for `text` between quotes.
pub fn text_size(text: &str) -> u64 {
    let size = |byte: u8| match byte {
        0..0x20 => 6,
        b'"' | b'\\' => 2,
        // A vocabulary may lack the first bytes of rare planes, and then needs two escapes.
        0xF0.. => 9,
        _ => 1,
    };
    2 + text.bytes().map(size).sum::<u64>()
}

/// Enough bytes for a short member of `set`.
pub fn string_size(set: &StringSet) -> u64 {
    match set {
        StringSet::Listed(literals) => literals.iter().map(text_size).min().unwrap_or(INFINITE),
        StringSet::Regular(language) => language.size(),
    }
}
