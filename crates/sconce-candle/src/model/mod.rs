//! All that is known of a model before its weights load, and the checks that this allows.

mod chat;
mod config;
mod gguf;
mod preset;
mod request;
mod source;
mod tokenizer;
mod weights;

pub(crate) use config::{Config, Fields};
#[cfg(test)]
pub(crate) use gguf::Gguf;
pub use preset::Preset;
pub(crate) use request::Thought;
pub use request::{Conversation, Job, Request};
pub(crate) use source::Source;
pub(crate) use weights::{Stored, Weights};

use crate::Error;
use chat::Chat;
use sconce::{Constraint, Token, Vocabulary, VocabularyOptions};
use serde_json::Value;
use source::read_json;
use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

/// The model that the `sconce` command runs unless it is told otherwise.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// A model's configuration, vocabulary and chat template. Clones share them.
#[derive(Clone)]
pub struct Model {
    pub(crate) config: Arc<Config>,
    pub(crate) preset: Option<&'static Preset>,
    files: Arc<Files>,
    vocabulary: Vocabulary,
    chat: Arc<Chat>,
    reasoning: Arc<OnceLock<Constraint>>,
}

enum Files {
    /// They are downloaded only when they are loaded.
    Safetensors(Source),
    Gguf(Weights),
}

/// `eos_token_id` is one id or a list.
fn end_tokens(config: &Value) -> impl Iterator<Item = Token> {
    let ids = &config["eos_token_id"];
    ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice).iter().filter_map(|id| id.as_u64()?.try_into().ok())
}

impl Model {
    /// Opens a folder, a GGUF file, a [preset](Preset), or `owner/model` or `owner/model/file.gguf` on the Hugging Face
    /// hub. Of a model in safetensors, only the small files are read or downloaded.
    pub fn open(name: &str) -> Result<Self, Error> {
        let (path, exists) = (Path::new(name), Path::new(name).exists());
        if path.is_file() && path.extension().is_some_and(|extension| extension == "safetensors" || extension == "json")
        {
            return Err(Error::bad_file(path, "it is only a part of a model; name its folder"));
        }
        if path.is_file() {
            let folder = Source::folder(path.parent().unwrap_or(path));
            return Self::from_gguf(&folder, &path.file_name().unwrap_or_default().to_string_lossy());
        }
        if !exists && name.ends_with(".gguf") {
            let (source, file) = Source::of_hub_file(name)?;
            return Self::from_gguf(&source, file);
        }
        let preset = Preset::find(name).filter(|_| !exists);
        Self::from_safetensors(Source::new(preset.map_or(name, |preset| &preset.hub))?, preset)
    }

    fn from_safetensors(source: Source, preset: Option<&'static Preset>) -> Result<Self, Error> {
        let path = source.required("config.json")?;
        let json: Value = read_json(&path)?;
        let config = Config::new(&json).map_err(|cause| Error::bad_file(path, cause))?;
        let generation = source.optional_json("generation_config.json")?;
        let ends: Vec<_> = [&json, &json["text_config"], &generation].into_iter().flat_map(end_tokens).collect();
        let options =
            VocabularyOptions { end_tokens: (!ends.is_empty()).then_some(ends), width: Some(config.vocabulary) };
        let vocabulary =
            Vocabulary::from_json_for_encoding(&source::read_text(&source.required("tokenizer.json")?)?, options)?;
        let (chat, files) = (Chat::open(&source)?.into(), Files::Safetensors(source).into());
        Ok(Self { config: config.into(), preset, files, vocabulary, chat, reasoning: Arc::default() })
    }

    fn from_gguf(source: &Source, name: &str) -> Result<Self, Error> {
        let mut gguf = gguf::Gguf::open(source, name)?;
        let config = gguf.config()?;
        // The file lists few of the end tokens, so the others are known by their names.
        let named = gguf.list("tokenizer.ggml.tokens").iter().zip(0..);
        let named = named.filter(|(name, _)| name.to_string().is_ok_and(|name| Vocabulary::is_end_name(name)));
        let listed = ["eos", "eot", "eom"].into_iter().filter_map(|role| Some(gguf.token(role)?.0));
        let ends = listed.chain(named.map(|entry| entry.1).filter(|&id| gguf.is_added(id)));
        let options = VocabularyOptions { end_tokens: Some(ends.collect()), width: Some(config.vocabulary) };
        let vocabulary =
            Vocabulary::from_json_for_encoding(&gguf.tokenizer()?, options).map_err(|cause| gguf.fault(cause))?;
        let names = ["bos", "eos"].map(|role| gguf.token(role).map_or(String::new(), |token| token.1.to_owned()));
        let templates = ["tokenizer.chat_template", "tokenizer.chat_template.tool_use"].map(|key| gguf.get(key));
        let chat = Chat::new(templates.each_ref().map(Value::as_str), names)?.into();
        Ok(Self {
            config: config.into(),
            preset: None,
            files: Files::Gguf(gguf.weights).into(),
            vocabulary,
            chat,
            reasoning: Arc::default(),
        })
    }

    pub(crate) fn weights(&self) -> Result<Weights, Error> {
        match &*self.files {
            Files::Safetensors(source) => Weights::from_safetensors(&source.weights()?, self.config.is_gemma),
            Files::Gguf(weights) => Ok(weights.clone()),
        }
    }

    /// The vocabulary to compile constraints for.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    /// The text of the chat template that it is shown tools with. With its size, that tells how it writes calls.
    pub fn chat_template(&self) -> &str {
        self.chat.source(true)
    }

    /// The `hidden_size` of its configuration.
    pub fn hidden_size(&self) -> usize {
        self.config.hidden
    }
}
