//! Text to tokens: as the model's tokenizer does it, or in the fewest tokens.

use super::Vocabulary;
use crate::{Error, Token};
use std::sync::OnceLock;
use tokenizers::{EncodeOptions, Override, Tokenizer};

/// Masks need no tokenizer, so its merges are loaded only when text is first encoded.
pub(super) struct Encoder {
    pub json: String,
    tokenizer: OnceLock<Result<Tokenizer, String>>,
}

impl Encoder {
    pub fn new(json: &str) -> Self {
        Self { json: json.trim_start_matches('\u{feff}').to_owned(), tokenizer: OnceLock::new() }
    }

    pub fn load(&self) -> Result<&Tokenizer, Error> {
        let loaded = self.tokenizer.get_or_init(|| tokenizers::from_str(&self.json).map_err(|error| error.to_string()));
        loaded.as_ref().map_err(|cause| Error::Tokenizer(cause.clone()))
    }
}

impl Vocabulary {
    /// Tokenizes text as the model's tokenizer does. The name of a special token stays text.
    ///
    /// A SentencePiece tokenizer puts a space in front. A vocabulary made [from tokens](Self::from_tokens) has no
    /// tokenizer, and takes the fewest tokens.
    pub fn encode(&self, text: &str) -> Result<Vec<Token>, Error> {
        self.encode_as(text, false)
    }

    /// Like [`encode`](Self::encode), but the name of a special token becomes that token. Not for text from users.
    pub fn encode_with_special(&self, text: &str) -> Result<Vec<Token>, Error> {
        self.encode_as(text, true)
    }

    fn encode_as(&self, text: &str, with_special: bool) -> Result<Vec<Token>, Error> {
        let Some(encoder) = &self.0.encoder else {
            return self
                .encode_shortest(text.as_bytes())
                .ok_or_else(|| Error::Tokenizer("its tokens cannot spell the text".into()));
        };
        let tokenizer = encoder.load()?;
        let mut options = EncodeOptions::no_specials();
        (options.encode_special_tokens, options.padding, options.truncation) =
            (!with_special, Override::Off, Override::Off);
        let encodings = tokenizer.encode(text, &options).wait().map_err(|error| Error::Tokenizer(error.to_string()))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }

    /// The fewest tokens that spell exactly `bytes`, if any do.
    pub fn encode_shortest(&self, bytes: &[u8]) -> Option<Vec<Token>> {
        let mut shortest = Shortest::default();
        shortest.count(self, bytes)?;
        Some(shortest.tokens())
    }
}

/// The fewest tokens for each end of a text. The next text reuses those of the end that it shares.
#[derive(Default)]
pub(crate) struct Shortest {
    text: Vec<u8>,
    /// By the end's length: the number of its tokens, the first of them, and the length of the end after that one.
    ends: Vec<Option<(u32, Token, usize)>>,
}

impl Shortest {
    /// `None` if no tokens spell the text.
    pub fn count(&mut self, vocabulary: &Vocabulary, text: &[u8]) -> Option<u32> {
        let shared = self.text.iter().rev().zip(text.iter().rev()).take_while(|(old, new)| old == new).count();
        text.clone_into(&mut self.text);
        self.ends.resize(shared + 1, Some((0, 0, 0)));
        self.ends.reserve(text.len() - shared);
        let (forest, root) = (&vocabulary.tables().forest, vocabulary.tables().root);
        for length in shared + 1..=text.len() {
            let (mut node, mut best) = (root, None::<(u32, _, _)>);
            for (rest, &byte) in (0..length).rev().zip(&text[text.len() - length..]) {
                let Some(child) = forest.child(node, byte) else { break };
                node = child;
                if let Some((count, ..)) = self.ends[rest]
                    && best.is_none_or(|(least, ..)| count < least)
                    && let Some(&token) = forest.tokens[forest.node(node).own().range()].last()
                {
                    best = Some((count + 1, token, rest));
                }
            }
            self.ends.push(best);
        }
        self.ends[text.len()].map(|whole| whole.0)
    }

    /// Those of the text that was last counted.
    pub fn tokens(&self) -> Vec<Token> {
        let ends = std::iter::successors(self.ends[self.text.len()], |end| self.ends[end.2]);
        ends.take_while(|end| end.0 > 0).map(|end| end.1).collect()
    }
}
