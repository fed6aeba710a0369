//! All that is known of a model before its weights load, and the checks that this allows.

use crate::{
    Error, Sampler, Sampling,
    chat::Chat,
    source::{Source, read_json},
};
use candle_transformers::models::llama::{Config, LlamaConfig};
use sconce::{Constraint, Matcher, Token, Vocabulary, VocabularyOptions};
use serde_json::Value;

/// The model that the `sconce` command runs unless it is told otherwise.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// A model's configuration, vocabulary and chat template.
pub struct Model {
    pub(crate) source: Source,
    pub(crate) config: Config,
    vocabulary: Vocabulary,
    chat: Chat,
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
    /// Opens a folder, or a model on the Hugging Face hub. Only its small files are read or downloaded.
    pub fn open(name: &str) -> Result<Self, Error> {
        let source = Source::new(name)?;
        let path = source.required("config.json")?;
        let json: Value = read_json(&path)?;
        if json["model_type"] != "llama" {
            return Err(Error::bad_file(
                path,
                format!("the architecture {} is not supported; only \"llama\" is", json["model_type"]),
            ));
        }
        let config = read_json::<LlamaConfig>(&path)?.into_config(false);
        let heads = config
            .num_attention_heads
            .checked_rem(config.num_key_value_heads)
            .zip(config.hidden_size.checked_rem(config.num_attention_heads));
        if heads != Some((0, 0)) || json["attention_bias"] == true || json["mlp_bias"] == true {
            return Err(Error::bad_file(
                path,
                "its heads do not divide evenly, or its layers have biases, which are not supported",
            ));
        }
        let generation = source.optional_json("generation_config.json")?;
        let ends: Vec<_> = end_tokens(&json).chain(end_tokens(&generation)).collect();
        let options =
            VocabularyOptions { end_tokens: (!ends.is_empty()).then_some(ends), width: Some(config.vocab_size) };
        let vocabulary = Vocabulary::from_file_with(source.required("tokenizer.json")?, options)?;
        Ok(Self { chat: Chat::open(&source)?, source, config, vocabulary })
    }

    /// The vocabulary to compile constraints for.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    /// Builds the prompt, and checks that it and a document fit in the context and the budget.
    pub fn prepare(&self, constraint: &Constraint, request: &Request) -> Result<Job, Error> {
        let sampler = Sampler::new(request.sampling)?;
        let prompt = self.chat.encode(&self.vocabulary, &instructions(request), request.prompt)?;
        let context = self.config.max_position_embeddings;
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
