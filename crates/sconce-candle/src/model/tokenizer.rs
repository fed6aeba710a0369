//! Restates the tokenizer inside a GGUF file as a `tokenizer.json`.

use super::gguf::Gguf;
use crate::Error;
use sconce::Token;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::HashMap;

/// GGUF's types of token.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

#[derive(Serialize)]
struct File<'a> {
    version: &'a str,
    added_tokens: Vec<Value>,
    normalizer: Value,
    pre_tokenizer: Value,
    decoder: Value,
    model: Bpe<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "BPE")]
struct Bpe<'a> {
    byte_fallback: bool,
    ignore_merges: bool,
    vocab: &'a HashMap<&'a str, Token>,
    merges: Vec<(&'a str, &'a str)>,
}

fn byte_level(use_regex: bool) -> Value {
    json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": use_regex})
}

/// GGUF only names the way in which a byte-level tokenizer splits text into words. Gives the steps, and whether a word
/// that is a token is taken whole.
fn splitter(name: &str) -> Option<(Value, bool)> {
    const CONTRACTION: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
    const LEAD: &str = r"[^\r\n\p{L}\p{N}]?";
    const UPPER: &str = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
    const LOWER: &str = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";
    let plain = format!(r"{CONTRACTION}|{LEAD}\p{{L}}+");
    let cased = |end: &str| format!("{LEAD}{UPPER}*{LOWER}+{end}|{LEAD}{UPPER}+{LOWER}*{end}");
    let (words, digits, slash, is_whole) = match name {
        "gpt-2" => return Some((json!([byte_level(true)]), false)),
        "smollm" => return Some((json!([{"type": "Digits", "individual_digits": true}, byte_level(true)]), false)),
        "llama3" | "llama-v3" | "llama-bpe" => (plain, "{1,3}", "", true),
        "smaug-bpe" | "dbrx" => (plain, "{1,3}", "", false),
        "qwen2" | "deepseek-r1-qwen" => (plain, "", "", false),
        "tekken" => (cased(""), "", "/", true),
        "gpt-4o" => (cased(&format!("{CONTRACTION}?")), "{1,3}", "/", false),
        _ => return None,
    };
    let pattern = format!(r"{words}|\p{{N}}{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{slash}]*|\s*[\r\n]+|\s+(?!\S)|\s+");
    let split = json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    Some((json!([split, byte_level(false)]), is_whole))
}

/// SentencePiece has no list of merges: it joins whichever two neighbours give the token with the highest score.
fn merges_by_score<'a>(mut pieces: Vec<(f32, &'a str)>, ids: &HashMap<&str, Token>) -> Vec<(&'a str, &'a str)> {
    pieces.sort_by(|a, b| b.0.total_cmp(&a.0));
    let splits = pieces.into_iter().flat_map(|(_, text)| text.char_indices().skip(1).map(|(at, _)| text.split_at(at)));
    splits.filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right)).collect()
}

impl Gguf {
    fn texts(&self, key: &str) -> Vec<&str> {
        self.list(key).iter().map(|item| item.to_string().map_or("", String::as_str)).collect()
    }

    /// The token that has a role, such as `eos`.
    pub fn token(&self, role: &str) -> Option<(Token, &str)> {
        let id = Token::try_from(self.get(&format!("tokenizer.ggml.{role}_token_id")).as_u64()?).ok()?;
        Some((id, self.list("tokenizer.ggml.tokens").get(id as usize)?.to_string().ok()?))
    }

    fn kind(&self, token: Token) -> i32 {
        self.list("tokenizer.ggml.token_type").get(token as usize).and_then(|kind| kind.to_i32().ok()).unwrap_or(NORMAL)
    }

    /// Whether the token is matched as a whole before the text is split.
    pub fn is_added(&self, token: Token) -> bool {
        (UNKNOWN..=UNUSED).contains(&self.kind(token))
    }

    pub fn tokenizer(&self) -> Result<String, Error> {
        let texts = self.texts("tokenizer.ggml.tokens");
        let tokens = || texts.iter().copied().zip(0..);
        let mut ids = HashMap::with_capacity(texts.len());
        tokens().for_each(|(text, id)| _ = ids.entry(text).or_insert(id));
        let (model, pre) = (self.get("tokenizer.ggml.model"), self.get("tokenizer.ggml.pre"));
        // Phi-3's markers swallow the whitespace after them.
        let strips = |text: &str| {
            model == "llama"
                && text.starts_with("<|")
                && text != "<|endoftext|>"
                && self.get("general.architecture") == "phi3"
        };
        let added = tokens().filter(|&(text, id)| self.is_added(id) && ids[text] == id && !text.is_empty());
        let added_tokens = added.map(|(text, id)| {
            json!({
                "id": id, "content": text, "special": self.kind(id) != USER_DEFINED || strips(text), "normalized": false,
                "single_word": false, "lstrip": false, "rstrip": strips(text),
            })
        });
        let mut file = File {
            version: "1.0",
            added_tokens: added_tokens.collect(),
            normalizer: Value::Null,
            pre_tokenizer: Value::Null,
            decoder: byte_level(true),
            model: Bpe { byte_fallback: false, ignore_merges: false, vocab: &ids, merges: Vec::new() },
        };
        if model == "gpt2" {
            let (steps, is_whole) = pre.as_str().and_then(splitter).ok_or_else(|| {
                self.fault(format!("the pre-tokenizer {pre} is not supported; use the model's safetensors"))
            })?;
            file.pre_tokenizer = json!({"type": "Sequence", "pretokenizers": steps});
            file.model.ignore_merges = is_whole;
            file.model.merges =
                self.texts("tokenizer.ggml.merges").iter().filter_map(|merge| merge.split_once(' ')).collect();
            if pre.as_str().is_some_and(|pre| pre.contains("qwen")) {
                file.normalizer = json!({"type": "NFC"});
            }
        } else if model == "llama" {
            let mut steps = vec![json!({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})];
            if self.get("tokenizer.ggml.add_space_prefix") != false {
                steps.insert(0, json!({"type": "Prepend", "prepend": "▁"}));
            }
            file.normalizer = json!({"type": "Sequence", "normalizers": steps});
            let scores = self.list("tokenizer.ggml.scores").iter().map(|score| score.to_f32().unwrap_or_default());
            let pieces = scores
                .zip(tokens())
                .filter(|entry| self.kind(entry.1.1) == NORMAL)
                .map(|(score, (text, _))| (score, text));
            (file.decoder, file.model.byte_fallback) = (json!({"type": "ByteFallback"}), true);
            file.model.merges = merges_by_score(pieces.collect(), &ids);
        } else {
            return Err(self.fault(format!("the tokenizer {model} is not supported; \"gpt2\" and \"llama\" are")));
        }
        serde_json::to_string(&file).map_err(|cause| self.fault(cause))
    }
}
