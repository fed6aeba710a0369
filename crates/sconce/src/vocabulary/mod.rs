//! A model's tokens as bytes, with the tables that make masks quick to fill.

mod encode;
mod file;
pub(crate) mod trie;

pub(crate) use encode::Shortest;

use crate::{ByteSet, Error, Token, automaton::Escapes, mask::Tables};
use encode::Encoder;
use std::{fmt, path::Path, sync::Arc};

/// Walks of the tries recurse once for each byte of a token.
const MAX_TOKEN_BYTES: usize = 1024;

/// What a model knows about its vocabulary that its tokenizer file does not say.
#[derive(Clone, Debug, Default)]
pub struct VocabularyOptions {
    /// The tokens that end the output. By default, the special tokens with a usual name, such as `</s>` or `<|im_end|>`.
    pub end_tokens: Option<Vec<Token>>,
    /// How many logits the model has, if that is not the tokenizer's size. Tokens beyond either are never allowed.
    pub width: Option<usize>,
}

/// A model's tokens. Preparing one takes a fraction of a second, so make it once; clones share it.
#[derive(Clone)]
pub struct Vocabulary(Arc<Prepared>);

struct Prepared {
    bytes: Vec<u8>,
    /// Where each token's bytes start, and where the last one's end.
    offsets: Vec<u32>,
    special: Vec<(String, Token)>,
    added: Vec<Token>,
    ends: Vec<Token>,
    singles: ByteSet,
    tables: Tables,
    encoder: Option<Arc<Encoder>>,
}

impl Vocabulary {
    /// Reads a Hugging Face `tokenizer.json`: byte-level BPE, or SentencePiece.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_file_with(path, VocabularyOptions::default())
    }

    /// Like [`from_file`](Self::from_file), with what the model's configuration adds.
    pub fn from_file_with(path: impl AsRef<Path>, options: VocabularyOptions) -> Result<Self, Error> {
        let json = std::fs::read_to_string(&path).map_err(|cause| Error::File { path: path.as_ref().into(), cause })?;
        Self::from_json(&json, options)
    }

    /// Reads the text of a `tokenizer.json`.
    pub fn from_json(json: &str, options: VocabularyOptions) -> Result<Self, Error> {
        Self::from_encoder(Encoder::new(json).into(), options)
    }

    /// Like [`from_json`](Self::from_json), for a caller that will [encode](Self::encode) text. A second thread loads what
    /// that needs meanwhile.
    pub fn from_json_for_encoding(json: &str, options: VocabularyOptions) -> Result<Self, Error> {
        let encoder = Arc::new(Encoder::new(json));
        let shared = encoder.clone();
        // Without a thread, the first text loads it.
        std::thread::Builder::new().spawn(move || shared.load().is_ok()).ok();
        Self::from_encoder(encoder, options)
    }

    fn from_encoder(encoder: Arc<Encoder>, options: VocabularyOptions) -> Result<Self, Error> {
        let mut contents = file::read(&encoder.json)?;
        contents.ends = options.end_tokens.unwrap_or(contents.ends);
        Self::prepare(contents, options.width, Some(encoder))
    }

    /// Takes each token's bytes, by id. A token without bytes is special, and is never allowed in a document.
    pub fn from_tokens(tokens: impl IntoIterator<Item = Vec<u8>>, end_tokens: &[Token]) -> Result<Self, Error> {
        Self::prepare(
            file::Contents {
                tokens: tokens.into_iter().collect(),
                special: Vec::new(),
                added: Vec::new(),
                ends: end_tokens.into(),
            },
            None,
            None,
        )
    }

    fn prepare(contents: file::Contents, width: Option<usize>, encoder: Option<Arc<Encoder>>) -> Result<Self, Error> {
        let file::Contents { mut tokens, special, added, mut ends } = contents;
        let width = width.unwrap_or_else(|| ends.iter().map(|&end| end as usize + 1).fold(tokens.len(), usize::max));
        if width > file::MAX_TOKENS || tokens.iter().any(|bytes| bytes.len() > MAX_TOKEN_BYTES) {
            let most = file::MAX_TOKENS;
            return Err(Error::Tokenizer(format!(
                "it has more than {most} tokens, or one of more than {MAX_TOKEN_BYTES} bytes"
            )));
        }
        tokens.resize(width, Vec::new());
        let mut seen = foldhash::HashSet::default();
        ends.retain(|&end| (end as usize) < width && seen.insert(end));
        ends.iter().for_each(|&end| tokens[end as usize].clear());
        let mut singles = ByteSet::default();
        tokens.iter().filter(|bytes| bytes.len() == 1).for_each(|bytes| singles.insert(bytes[0]));
        if !(0x80..0xC0).all(|byte| singles.contains(byte)) {
            // Nothing could be relied on to finish a character that a token leaves open.
            tokens.iter_mut().filter(|bytes| std::str::from_utf8(bytes).is_err()).for_each(Vec::clear);
        }
        let ends_at = tokens.iter().scan(0, |offset, bytes| {
            *offset += bytes.len() as u32;
            Some(*offset)
        });
        let (offsets, tables) =
            ([0].into_iter().chain(ends_at).collect(), Tables::new(&tokens, Escapes::new(&singles)));
        Ok(Self(Arc::new(Prepared { bytes: tokens.concat(), offsets, special, added, ends, singles, tables, encoder })))
    }

    /// The number of logits, and of bits in a mask.
    pub fn width(&self) -> usize {
        self.0.offsets.len() - 1
    }

    /// The number of `u32` words in a mask.
    pub fn mask_words(&self) -> usize {
        self.width().div_ceil(32)
    }

    /// The bytes that a token adds to a document: none for a special token or an unknown id.
    #[inline]
    pub fn bytes(&self, token: Token) -> &[u8] {
        match self.0.offsets.get(token as usize..token as usize + 2) {
            Some(&[start, end]) => &self.0.bytes[start as usize..end as usize],
            _ => &[],
        }
    }

    /// Like [`bytes`](Self::bytes), but a special token stands as its name.
    pub fn spelling(&self, token: Token) -> &[u8] {
        let name = || self.special_tokens().find(|special| special.1 == token).map_or("", |special| special.0);
        Some(self.bytes(token)).filter(|bytes| !bytes.is_empty()).unwrap_or_else(|| name().as_bytes())
    }

    /// The bytes of a sequence of tokens.
    pub fn decode(&self, tokens: &[Token]) -> Vec<u8> {
        tokens.iter().flat_map(|&token| self.bytes(token)).copied().collect()
    }

    /// The tokens that end the output.
    pub fn end_tokens(&self) -> &[Token] {
        &self.0.ends
    }

    /// Whether model families give this name to a token that ends a turn or a text.
    pub fn is_end_name(name: &str) -> bool {
        file::END_NAMES.contains(&name)
    }

    /// The special tokens, by name.
    pub fn special_tokens(&self) -> impl Iterator<Item = (&str, Token)> {
        self.0.special.iter().map(|(name, token)| (name.as_str(), *token))
    }

    /// The special token of this name, or else the token whose whole text it is.
    pub fn token(&self, name: &str) -> Option<Token> {
        let (forest, special) = (&self.tables().forest, self.special_tokens().find(|special| special.0 == name));
        let spelled = || {
            let node = name.bytes().try_fold(self.tables().root, |node, byte| forest.child(node, byte))?;
            forest.tokens[forest.node(node).own().range()].last().copied()
        };
        special.map(|special| special.1).filter(|&token| (token as usize) < self.width()).or_else(spelled)
    }

    /// The names of the special tokens, and of the other added tokens that look like markers, such as `<think>`.
    pub fn markers(&self) -> impl Iterator<Item = &str> {
        let added = self.0.added.iter().filter_map(|&token| std::str::from_utf8(self.bytes(token)).ok());
        self.special_tokens()
            .map(|special| special.0)
            .chain(added.filter(|name| name.len() > 2 && name.starts_with(['<', '['])))
    }

    /// Whether the token was added to the tokenizer as a whole, as special tokens and markers such as `<think>` are.
    pub(crate) fn is_added(&self, token: Token) -> bool {
        self.bytes(token).is_empty() || self.0.added.contains(&token)
    }

    pub(crate) fn singles(&self) -> &ByteSet {
        &self.0.singles
    }

    /// Bounds the masks of patterns and formats that all constraints on this vocabulary share. The default is 32 MiB.
    pub fn set_cache_bytes(&self, bytes: u64) {
        self.tables().set_cache_bytes(bytes);
    }

    #[inline]
    pub(crate) fn tables(&self) -> &Tables {
        &self.0.tables
    }

    /// With these bytes, any value can be written, if need be through escapes.
    pub(crate) fn escapes(&self) -> Result<Escapes, Error> {
        match br#"{}[]:,"\-.0123456789abcdeflnrstu"#.iter().find(|&&byte| !self.0.singles.contains(byte)) {
            Some(&byte) => Err(Error::MissingByte(byte.into())),
            None => Ok(self.tables().escapes.clone()),
        }
    }
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vocabulary")
            .field("width", &self.width())
            .field("end_tokens", &self.0.ends)
            .finish_non_exhaustive()
    }
}
