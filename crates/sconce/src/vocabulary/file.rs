//! Reads each token's bytes from a Hugging Face `tokenizer.json`.

use crate::{Error, Token};
use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

/// Far above any model's. It keeps a wrong id from claiming gigabytes.
pub(super) const MAX_TOKENS: usize = 1 << 22;

/// The names that model families give the tokens that end a turn or a text.
pub(super) const END_NAMES: [&str; 12] = [
    "</s>",
    "<eos>",
    "<end_of_turn>",
    "<|end|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
    "<|return|>",
    "<|END_OF_TURN_TOKEN|>",
    "<｜end▁of▁sentence｜>",
];

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow)]
    model: Model<'a>,
    #[serde(default)]
    added_tokens: Vec<Added>,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    decoder: Value,
}

#[derive(Deserialize)]
struct Model<'a> {
    #[serde(borrow)]
    vocab: &'a RawValue,
    unk_token: Option<String>,
    byte_fallback: Option<bool>,
}

#[derive(Deserialize)]
struct Added {
    id: Token,
    content: String,
    #[serde(default)]
    special: bool,
}

pub(super) struct Contents {
    /// Empty for special tokens and unused ids.
    pub tokens: Vec<Vec<u8>>,
    pub special: Vec<(String, Token)>,
    /// The added tokens that are not special. They have bytes.
    pub added: Vec<Token>,
    pub ends: Vec<Token>,
}

/// Byte-level BPE writes printable Latin-1 as itself, and the other bytes as U+0100 and up, in order.
fn byte_level_alphabet() -> HashMap<char, u8> {
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=255).partition(|byte| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..));
    printable.into_iter().map(|byte| (char::from(byte), byte)).chain(('\u{100}'..).zip(others)).collect()
}

fn sentence_piece(text: &str, has_fallback: bool) -> Vec<u8> {
    let hex =
        text.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>')).filter(|hex| has_fallback && hex.len() == 2);
    hex.and_then(|hex| u8::from_str_radix(hex, 16).ok())
        .map_or_else(|| text.replace('▁', " ").into_bytes(), |byte| vec![byte])
}

pub(super) fn read(json: &str) -> Result<Contents, Error> {
    let malformed = |error: serde_json::Error| Error::Tokenizer(format!("it is not a tokenizer.json: {error}"));
    let file: File = serde_json::from_str(json).map_err(malformed)?;
    let vocab = file.model.vocab.get();
    let entries: Vec<(String, Token)> = if vocab.starts_with('[') {
        let scored: Vec<(String, serde::de::IgnoredAny)> = serde_json::from_str(vocab).map_err(malformed)?;
        scored.into_iter().map(|entry| entry.0).zip(0..).collect()
    } else {
        serde_json::from_str::<HashMap<String, Token>>(vocab).map_err(malformed)?.into_iter().collect()
    };
    let steps = format!("{}{}", file.pre_tokenizer, file.decoder);
    let alphabet = steps.contains("\"ByteLevel\"").then(byte_level_alphabet);
    let has_fallback = file.model.byte_fallback == Some(true) || steps.contains("\"ByteFallback\"");
    if alphabet.is_none() && !has_fallback && !steps.contains('▁') {
        return Err(Error::Tokenizer(
            "it is neither byte-level BPE nor SentencePiece, so its tokens have no fixed bytes".into(),
        ));
    }
    let ids = entries.iter().map(|entry| entry.1).chain(file.added_tokens.iter().map(|added| added.id));
    let size = ids.max().map_or(0, |last| last as usize + 1);
    if size > MAX_TOKENS {
        return Err(Error::Tokenizer(format!("it has an id above {MAX_TOKENS}")));
    }
    let mut tokens = vec![Vec::new(); size];
    for (text, id) in entries.iter().filter(|entry| Some(&entry.0) != file.model.unk_token.as_ref()) {
        tokens[*id as usize] = match &alphabet {
            Some(alphabet) => text
                .chars()
                .map(|c| alphabet.get(&c).copied())
                .collect::<Option<_>>()
                .unwrap_or_else(|| text.as_bytes().into()),
            None => sentence_piece(text, has_fallback),
        };
    }
    let (mut special, added) =
        (Vec::new(), Vec::from_iter(file.added_tokens.iter().filter(|added| !added.special).map(|added| added.id)));
    for added in file.added_tokens {
        let bytes = &mut tokens[added.id as usize];
        if added.special || END_NAMES.contains(&added.content.as_str()) {
            bytes.clear();
            special.push((added.content, added.id));
        } else if bytes.is_empty() {
            *bytes = if alphabet.is_some() {
                added.content.into_bytes()
            } else {
                sentence_piece(&added.content, has_fallback)
            };
        }
    }
    let ends = special.iter().filter(|entry| END_NAMES.contains(&entry.0.as_str())).map(|entry| entry.1).collect();
    Ok(Contents { tokens, special, added, ends })
}
