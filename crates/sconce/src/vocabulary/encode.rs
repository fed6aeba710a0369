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
        let tables = self.tables();
        // For each offset: the tokens from there to the end, the first of them, and where that one ends.
        let mut best = vec![None; bytes.len()];
        best.push(Some((0, 0, 0)));
        for start in (0..bytes.len()).rev() {
            let mut node = tables.root;
            for (end, &byte) in (start + 1..).zip(&bytes[start..]) {
                let Some(child) = tables.forest.child(node, byte) else { break };
                node = child;
                if let (Some(&token), Some((count, ..))) =
                    (tables.forest.tokens[tables.forest.node(node).own().range()].last(), best[end])
                    && best[start].is_none_or(|(least, ..)| count < least)
                {
                    best[start] = Some((count + 1, token, end));
                }
            }
        }
        let (mut tokens, mut at) = (Vec::new(), 0);
        while at < bytes.len() {
            let (_, token, end) = best[at]?;
            tokens.push(token);
            at = end;
        }
        Some(tokens)
    }
}
