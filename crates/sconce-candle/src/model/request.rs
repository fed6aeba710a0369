//! From what is asked of a model to a job: the prompt, and budgets that are known to fit.

use crate::{Error, Model, Sampler, Sampling};
use sconce::{Constraint, Matcher, Piece, Token};
use serde_json::{Value, json};

/// The markers that models put around their reasoning, and what follows the second. A model without any uses the first.
const MARKERS: [[&str; 3]; 2] = [["<think>", "</think>", "\n\n"], ["[THINK]", "[/THINK]", ""]];

/// Half of fewer would go to the markers around the reasoning.
const FEW_TOKENS: usize = 24;

/// A longer regex, list of choices or grammar would fill the context.
const SHOWN_BYTES: usize = 4096;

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

/// Like a [`Request`], with any messages, with tools, and with reasoning. Start from the default and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Conversation {
    /// As chat templates take them: `{"role", "content"}`, and for tools `tool_calls` and `tool_call_id`.
    pub messages: Vec<Value>,
    /// The entries of OpenAI's `tools`, for the chat template to show.
    pub tools: Vec<Value>,
    /// Up to this many tokens of free reasoning come first. They take only the context that the answer leaves, or half
    /// of it if there is no `max_tokens`.
    pub think: usize,
    /// The budget of the document. It is never more than the context that the prompt leaves.
    pub max_tokens: Option<usize>,
    /// How tokens are picked.
    pub sampling: Sampling,
}

impl Conversation {
    /// One message from the user.
    pub fn new(prompt: &str) -> Self {
        Self { messages: vec![json!({"role": "user", "content": prompt})], ..Self::default() }
    }

    /// Adds a paragraph to the system message.
    pub fn instruct(&mut self, text: &str) {
        match self.messages.first_mut().filter(|first| first["role"] == "system") {
            _ if text.is_empty() => {}
            Some(system) => {
                system["content"] = format!("{}\n\n{text}", system["content"].as_str().unwrap_or_default()).into()
            }
            None => self.messages.insert(0, json!({"role": "system", "content": text})),
        }
    }

    /// Adds a paragraph that leads up to a schema, and shows that without its layout.
    pub fn show_schema(&mut self, lead: &str, schema: &str) {
        let schema = schema.trim_start_matches('\u{feff}');
        let compact =
            serde_json::from_str::<Value>(schema).map_or_else(|_| schema.to_owned(), |value| value.to_string());
        self.instruct(&format!("{lead}:\n{compact}"));
    }

    fn ask_for(&mut self, what: &str, shown: &str) {
        if shown.len() <= SHOWN_BYTES {
            self.instruct(&format!("Reply with {what}:\n{}", shown.trim()));
        }
    }

    /// Asks for a match of a regex. Like the next two, it says nothing if that would take more than 4 KiB.
    pub fn ask_for_regex(&mut self, pattern: &str) {
        self.ask_for("text that matches this regular expression", pattern);
    }

    /// Asks for one of some texts.
    pub fn ask_for_choice(&mut self, texts: &[String]) {
        self.ask_for("exactly one of these", &texts.join("\n"));
    }

    /// Asks for a text of a grammar.
    pub fn ask_for_grammar(&mut self, grammar: &str) {
        self.ask_for("text that follows this grammar", grammar);
    }

    /// Sets the reasoning to `most` tokens, which come out of `max_tokens`. It gets half of those at most, and none of a few.
    pub fn think_within_budget(&mut self, most: usize) {
        self.think = self.max_tokens.map_or(most, |all| if all < FEW_TOKENS { 0 } else { most.min(all / 2) });
        self.max_tokens = self.max_tokens.map(|all| all - self.think);
    }

    /// Asks for JSON of a schema, or for any JSON.
    pub fn ask_for_json(&mut self, schema: Option<&str>) {
        match schema {
            Some(schema) => self.show_schema("Reply with JSON that follows this schema", schema),
            None => self.instruct("Reply with JSON only."),
        }
    }
}

/// A request that is known to fit the model.
#[derive(Debug)]
pub struct Job {
    pub(crate) prompt: Vec<Token>,
    pub(crate) thought: Option<Thought>,
    pub(crate) matcher: Matcher,
    pub(crate) is_json: bool,
    pub(crate) sampler: Sampler,
    pub(crate) is_explained: bool,
}

/// The reasoning before an answer. Its own budget closes it.
#[derive(Debug)]
pub(crate) struct Thought {
    pub matcher: Matcher,
    pub closer: String,
}

impl Job {
    /// Has a [`Batch`](crate::Batch) give a [`Step`](crate::Step) for each token of the document. The text stays the same,
    /// and takes longer.
    pub fn explained(self) -> Self {
        Self { is_explained: true, ..self }
    }

    /// The tokens of the whole prompt, with the chat template's.
    pub fn prompt(&self) -> &[Token] {
        &self.prompt
    }
}

impl Model {
    /// Builds the prompt, and checks that it and a document fit in the context and the budget.
    pub fn prepare(&self, constraint: &Constraint, request: &Request) -> Result<Job, Error> {
        let Request { prompt, system, schema, max_tokens, sampling } = *request;
        let mut conversation = Conversation { max_tokens, sampling, ..Conversation::new(prompt) };
        conversation.instruct(system.unwrap_or_default());
        if constraint.is_json() || schema.is_some() {
            conversation.ask_for_json(schema);
        }
        self.prepare_conversation(constraint, &conversation)
    }

    /// The markers for reasoning, and whether they are the model's own.
    fn markers(&self) -> ([&'static str; 3], bool) {
        let own = MARKERS.into_iter().find(|markers| self.vocabulary.markers().any(|name| name == markers[1]));
        (own.unwrap_or(MARKERS[0]), own.is_some())
    }

    /// The tokens of the prompt, whether or not they fit in the context. They end inside a block of reasoning if there
    /// is to be any, whatever the template does.
    pub fn prompt(&self, conversation: &Conversation) -> Result<Vec<Token>, Error> {
        let ([opener, closer, after], is_taught) = self.markers();
        let (thinks, mut conversation) = (conversation.think > 0, std::borrow::Cow::Borrowed(conversation));
        if thinks && !is_taught {
            conversation.to_mut().instruct("Reason step by step before you reply.");
        }
        self.chat.encode(&self.vocabulary, &conversation, |text| {
            let is_open = text.trim_end().ends_with(opener);
            match (thinks, is_open) {
                (true, false) => text.extend([opener, "\n"]),
                (false, true) => text.extend(["\n", closer, after]),
                _ => {}
            }
        })
    }

    /// Like [`prepare`](Self::prepare). The model is told only what the conversation says.
    pub fn prepare_conversation(&self, constraint: &Constraint, conversation: &Conversation) -> Result<Job, Error> {
        let (sampler, context, max_tokens) =
            (Sampler::new(conversation.sampling)?, self.config.context, conversation.max_tokens);
        if constraint.vocabulary().width() != self.vocabulary.width() {
            return Err(Error::Logits("the constraint was compiled for another model's vocabulary".into()));
        }
        let prompt = self.prompt(conversation)?;
        if prompt.is_empty() || prompt.iter().any(|&token| token as usize >= self.config.vocabulary) {
            return Err(Error::Template("it gave an empty prompt, or a token that the model does not have".into()));
        }
        let too_long = || Error::PromptTooLong { prompt: prompt.len(), context };
        let (mut room, mut thought) =
            (context.checked_sub(prompt.len()).filter(|&room| room > 0).ok_or_else(too_long)?, None);
        if conversation.think > 0 {
            let ([_, closer, after], _) = self.markers();
            let reasoning = self.reasoning(|| Piece::sequence([Piece::until(closer), Piece::literal(after)]))?;
            let closing = reasoning.matcher().completion(room).ok_or_else(too_long)?.len();
            let needed = || constraint.matcher().completion(room).map_or(room, |tokens| tokens.len());
            let kept = max_tokens.unwrap_or_else(|| needed().max(room / 2));
            let budget = closing.max(conversation.think.min(room.saturating_sub(kept)));
            thought = Some(Thought { matcher: reasoning.matcher_with_budget(budget)?, closer: closer.to_owned() });
            room -= budget;
        }
        match constraint.matcher_with_budget(max_tokens.map_or(room, |most| most.min(room))) {
            Ok(matcher) => {
                Ok(Job { prompt, thought, matcher, is_json: constraint.is_json(), sampler, is_explained: false })
            }
            Err(_) if max_tokens.is_none_or(|most| most > room) => Err(too_long()),
            Err(error) => Err(error.into()),
        }
    }

    /// The constraint on reasoning, which all of a model's jobs share.
    fn reasoning(&self, piece: impl FnOnce() -> Piece) -> Result<&Constraint, Error> {
        if let Some(known) = self.reasoning.get() {
            return Ok(known);
        }
        let compiled = Constraint::new(&self.vocabulary, &piece())?;
        Ok(self.reasoning.get_or_init(|| compiled))
    }
}
