//! All that is known of a model before its weights load, and the checks that this allows.

mod chat;
mod config;
mod gguf;
mod preset;
mod source;
mod tokenizer;
mod weights;

pub(crate) use config::{Config, Fields};
#[cfg(test)]
pub(crate) use gguf::Gguf;
pub use preset::Preset;
pub(crate) use source::Source;
pub(crate) use weights::{Stored, Weights};

use crate::{Error, Sampler, Sampling};
use chat::Chat;
use sconce::{Constraint, Matcher, Token, Vocabulary, VocabularyOptions};
use serde_json::Value;
use source::read_json;
use std::{path::Path, sync::Arc};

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
}

enum Files {
    /// They are downloaded only when they are loaded.
    Safetensors(Source),
    Gguf(Weights),
}

/// What to ask of a model.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    /// The user's message.
    pub prompt: &'a str,
    /// Instructions, which come before the schema.
    pub system: Option<&'a str>,
    /// The schema's text, to show to the model.
    pub schema: Option<&'a str>,
    /// The budget of the document. It is never more than the context that the prompt leaves.
    pub max_tokens: Option<usize>,
    /// How tokens are picked.
    pub sampling: Sampling,
}

impl<'a> From<&'a str> for Request<'a> {
    fn from(prompt: &'a str) -> Self {
        Self { prompt, ..Self::default() }
    }
}

/// A request that is known to fit the model.
#[derive(Debug)]
pub struct Job {
    pub(crate) prompt: Vec<Token>,
    pub(crate) matcher: Matcher,
    pub(crate) sampler: Sampler,
}

impl Job {
    /// The tokens of the whole prompt, with the chat template's.
    pub fn prompt(&self) -> &[Token] {
        &self.prompt
    }
}

/// `eos_token_id` is one id or a list.
fn end_tokens(config: &Value) -> impl Iterator<Item = Token> {
    let ids = &config["eos_token_id"];
    ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice).iter().filter_map(|id| id.as_u64()?.try_into().ok())
}

/// The system message: the user's instructions, then the schema without its layout.
fn instructions(request: &Request) -> String {
    let task = request.schema.map_or("Reply with JSON only.".to_owned(), |schema| {
        let schema = schema.trim_start_matches('\u{feff}');
        let compact =
            serde_json::from_str::<Value>(schema).map_or_else(|_| schema.to_owned(), |value| value.to_string());
        format!("Reply with JSON that follows this schema:\n{compact}")
    });
    request.system.map_or(task.clone(), |system| format!("{system}\n\n{task}"))
}

impl Model {
    /// Opens a folder, a GGUF file, a [preset](Preset), or `owner/model` or `owner/model/file.gguf` on the Hugging Face
    /// hub. Of a model in safetensors, only the small files are read or downloaded.
    pub fn open(name: &str) -> Result<Self, Error> {
        let (path, exists) = (Path::new(name), Path::new(name).exists());
        if path.is_file() && path.extension().is_some_and(|extension| extension == "safetensors" || extension == "json") {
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
        let vocabulary = Vocabulary::from_file_with(source.required("tokenizer.json")?, options)?;
        let (chat, files) = (Chat::open(&source)?.into(), Files::Safetensors(source).into());
        Ok(Self { config: config.into(), preset, files, vocabulary, chat })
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
        let vocabulary = Vocabulary::from_json(&gguf.tokenizer()?, options).map_err(|cause| gguf.fault(cause))?;
        let names = ["bos", "eos"].map(|role| gguf.token(role).map_or(String::new(), |token| token.1.to_owned()));
        let chat = Chat::new(gguf.get("tokenizer.chat_template").as_str(), names)?.into();
        Ok(Self { config: config.into(), preset: None, files: Files::Gguf(gguf.weights).into(), vocabulary, chat })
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

    /// Builds the prompt, and checks that it and a document fit in the context and the budget.
    pub fn prepare(&self, constraint: &Constraint, request: &Request) -> Result<Job, Error> {
        let sampler = Sampler::new(request.sampling)?;
        let prompt = self.chat.encode(&self.vocabulary, &instructions(request), request.prompt)?;
        let context = self.config.context;
        if prompt.is_empty() || prompt.iter().any(|&token| token as usize >= self.config.vocabulary) {
            return Err(Error::Template("it gave an empty prompt, or a token that the model does not have".into()));
        }
        if constraint.vocabulary().width() != self.vocabulary.width() {
            return Err(Error::Logits("the constraint was compiled for another model's vocabulary".into()));
        }
        let room = context.saturating_sub(prompt.len());
        match constraint.matcher_with_budget(request.max_tokens.map_or(room, |most| most.min(room))) {
            Ok(matcher) => Ok(Job { prompt, matcher, sampler }),
            Err(_) if request.max_tokens.is_none_or(|most| most > room) => {
                Err(Error::PromptTooLong { prompt: prompt.len(), context })
            }
            Err(error) => Err(error.into()),
        }
    }
}
