//! Byte tries of tokens, all in one flat table. A node's children are neighbours, and so are the tokens below it.

use crate::{ByteSet, Span, Token};

pub(crate) type NodeId = u32;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Node {
    first_child: u32,
    children: u16,
    /// The longest way down, if all bytes below are printable ASCII with no quote or backslash.
    pub plain_depth: Option<u8>,
    /// The tokens that end here come first among `tokens`.
    own_end: u32,
    pub tokens: Span,
}

impl Node {
    #[inline]
    pub fn own(&self) -> Span {
        Span { start: self.tokens.start, end: self.own_end }
    }
}

/// The bytes of a token that a trie holds, and those that follow them.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    pub bytes: &'a [u8],
    pub rest: &'a [u8],
    pub token: Token,
}

#[derive(Debug, Default)]
pub(crate) struct Forest {
    nodes: Vec<Node>,
    labels: Vec<u8>,
    /// What every [`Span`] of tokens indexes.
    pub tokens: Vec<Token>,
}

impl Forest {
    /// Adds a trie and returns its root. `pieces` is left in the order of the root's tokens.
    pub fn add(&mut self, pieces: &mut [Piece]) -> NodeId {
        pieces.sort_by_key(|piece| piece.bytes);
        let (root, first) = (self.nodes.len(), self.list(pieces.iter().map(|piece| piece.token)).start);
        self.nodes.push(Node::default());
        self.labels.push(0);
        self.fill(root, pieces, 0, first as usize);
        root as NodeId
    }

    fn fill(&mut self, id: usize, pieces: &[Piece], depth: usize, first: usize) {
        let own = pieces.iter().take_while(|piece| piece.bytes.len() == depth).count();
        let groups = || pieces[own..].chunk_by(|a, b| a.bytes[depth] == b.bytes[depth]);
        let first_child = self.nodes.len();
        self.labels.extend(groups().map(|group| group[0].bytes[depth]));
        self.nodes.resize(self.labels.len(), Node::default());
        let (children, mut start, mut plain_depth) = (self.nodes.len() - first_child, first + own, Some(0));
        for (child, group) in (first_child..).zip(groups()) {
            self.fill(child, group, depth + 1, start);
            start += group.len();
            let is_plain = matches!(self.labels[child], b' '..=b'~') && !matches!(self.labels[child], b'"' | b'\\');
            let through = self.nodes[child].plain_depth.filter(|_| is_plain).and_then(|depth| depth.checked_add(1));
            plain_depth = plain_depth.zip(through).map(|(a, b)| a.max(b));
        }
        let (tokens, own_end) = (Span::new(first, start), (first + own) as u32);
        self.nodes[id] =
            Node { first_child: first_child as u32, children: children as u16, plain_depth, own_end, tokens };
    }

    pub fn list(&mut self, tokens: impl IntoIterator<Item = Token>) -> Span {
        let start = self.tokens.len();
        self.tokens.extend(tokens);
        Span::new(start, self.tokens.len())
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    #[inline]
    fn labels(&self, id: NodeId) -> (&[u8], NodeId) {
        let node = self.node(id);
        (&self.labels[node.first_child as usize..][..node.children.into()], node.first_child)
    }

    #[inline]
    pub fn children(&self, id: NodeId) -> impl Iterator<Item = (u8, NodeId)> {
        let (labels, first) = self.labels(id);
        labels.iter().copied().zip(first..)
    }

    #[inline]
    pub fn child(&self, id: NodeId, byte: u8) -> Option<NodeId> {
        let (labels, first) = self.labels(id);
        labels.binary_search(&byte).ok().map(|index| first + index as u32)
    }

    /// Calls `visit` with the children whose byte is among `bytes`.
    #[inline]
    pub fn children_among(&self, id: NodeId, bytes: ByteSet, mut visit: impl FnMut(u8, NodeId)) {
        if bytes.len() * 6 < self.node(id).children.into() {
            bytes.for_each(|byte| self.child(id, byte).into_iter().for_each(|child| visit(byte, child)));
        } else {
            self.children(id).filter(|&(byte, _)| bytes.contains(byte)).for_each(|(byte, child)| visit(byte, child));
        }
    }

    #[inline]
    pub fn is_leaf(&self, id: NodeId) -> bool {
        self.node(id).children == 0
    }
}
