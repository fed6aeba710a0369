//! From a request to a job. This can take long, so it runs on a thread that may block, and holds no lock.

use crate::{
    ask::{Ask, Shape},
    fault::Fault,
    metrics::Metrics,
};
use quick_cache::{Weighter, sync::Cache};
use sconce::{Constraint, Options, Piece};
use sconce_candle::{Job, Model};
use sconce_tools::{Format, Protocol, ToolChoice};

/// What each constraint may spend on remembered masks.
const MASK_BYTES: u64 = 2 << 20;

/// What all cached constraints may weigh together.
const CACHE_BYTES: u64 = 512 << 20;

const ANY_OBJECT: &str = r#"{"type": "object"}"#;

/// The shape, and all that the tools add to the language.
type Key = (Shape, String);

#[derive(Clone)]
struct Bytes;

impl Weighter<Key, Constraint> for Bytes {
    /// A compiled constraint is taken to be some thirty times as large as its text.
    fn weight(&self, (shape, tools): &Key, _: &Constraint) -> u64 {
        let own = match shape {
            Shape::Schema(text) | Shape::Regex(text) | Shape::Grammar(text) => text.len(),
            Shape::Choice(texts) => texts.iter().map(String::len).sum(),
            Shape::Text | Shape::Object => 0,
        };
        MASK_BYTES + 30 * (own + tools.len()) as u64
    }
}

fn options() -> Options {
    Options { cache_bytes: MASK_BYTES, ..Options::default() }
}

pub(crate) struct Compiler {
    model: Model,
    format: &'static Format,
    constraints: Cache<Key, Constraint, Bytes>,
}

impl Compiler {
    pub fn new(model: Model) -> Self {
        let format = Format::of_model(model.chat_template(), model.hidden_size());
        Self { model, format, constraints: Cache::with_weighter(256, CACHE_BYTES, Bytes) }
    }

    fn shaped(&self, shape: &Shape, options: Options) -> Result<Constraint, sconce::Error> {
        let piece = match shape {
            Shape::Object => return Constraint::json_schema_with(self.model.vocabulary(), ANY_OBJECT, options),
            Shape::Schema(schema) => return Constraint::json_schema_with(self.model.vocabulary(), schema, options),
            Shape::Text => Piece::text(),
            Shape::Regex(pattern) => Piece::regex(pattern)?,
            Shape::Choice(texts) => Piece::choice(texts.iter().map(Piece::literal)),
            Shape::Grammar(text) => Piece::grammar(text)?,
        };
        Constraint::new_with(self.model.vocabulary(), &piece, options)
    }

    /// Tells the model what is asked of it. Gives the protocol that reads the reply, if it can have calls.
    fn tell(&self, ask: &mut Ask) -> Result<Option<Protocol>, Fault> {
        let conversation = &mut ask.conversation;
        let blamed =
            if ask.tools.is_empty() || matches!(ask.choice, ToolChoice::Named(_)) { "tool_choice" } else { "tools" };
        let protocol =
            Protocol::new(self.format, &ask.tools[..], ask.choice.clone()).map_err(|cause| Fault::of(blamed, cause))?;
        if ask.tools.is_empty() || ask.choice == ToolChoice::None {
            conversation.messages = protocol.plain_history(&conversation.messages);
            match &ask.shape {
                Shape::Text => {}
                Shape::Object => conversation.ask_for_json(None),
                Shape::Schema(schema) => conversation.ask_for_json(Some(schema)),
                Shape::Regex(pattern) => conversation.ask_for_regex(pattern),
                Shape::Choice(texts) => conversation.ask_for_choice(texts),
                Shape::Grammar(text) => conversation.ask_for_grammar(text),
            }
            return Ok(None);
        }
        let protocol = match &ask.shape {
            Shape::Text => protocol,
            Shape::Object => protocol.with_answer(ANY_OBJECT, options()),
            Shape::Schema(schema) => protocol.with_answer(schema, options()),
            _ => return Err(Fault::of(&ask.shape_parameter, "only a schema can be combined with tools")),
        };
        let protocol = if ask.is_one_call { protocol.with_one_call() } else { protocol };
        protocol.tell(conversation);
        Ok(Some(protocol))
    }

    /// The length of the prompt. Nothing is compiled.
    pub fn count(&self, ask: &mut Ask) -> Result<usize, Fault> {
        self.tell(ask)?;
        Ok(self.model.prompt(&ask.conversation).map_err(|cause| Fault::of("messages", cause))?.len())
    }

    pub fn prepare(&self, ask: &mut Ask, metrics: &Metrics) -> Result<(Job, Option<Protocol>), Fault> {
        let protocol = self.tell(ask)?;
        let tools = protocol.as_ref().map_or(String::new(), |_| {
            ask.tools.iter().fold(format!("{:?} {}", ask.choice, ask.is_one_call), |key, tool| {
                format!("{key} {} {}", tool.name(), tool.parameters())
            })
        });
        let key = (ask.shape.clone(), tools);
        let known = self.constraints.get(&key).inspect(|_| _ = metrics.cache_hits.inc());
        let constraint = match known {
            Some(known) => known,
            None => {
                let compiled = match &protocol {
                    Some(protocol) => protocol.constraint(self.model.vocabulary(), &options()).map_err(|cause| {
                        let is_the_answer_s =
                            matches!(cause, sconce_tools::Error::Engine(_)) && ask.shape != Shape::Text;
                        Fault::of(if is_the_answer_s { &ask.shape_parameter } else { "tools" }, cause)
                    })?,
                    None => {
                        self.shaped(&ask.shape, options()).map_err(|cause| Fault::of(&ask.shape_parameter, cause))?
                    }
                };
                metrics.compiles.inc();
                self.constraints.insert(key, compiled.clone());
                compiled
            }
        };
        let job = self.model.prepare_conversation(&constraint, &ask.conversation).map_err(|cause| match cause {
            sconce_candle::Error::Engine(sconce::Error::BudgetTooSmall { .. }) => {
                Fault::of(ask.budget_parameter, cause)
            }
            sconce_candle::Error::PromptTooLong { .. } => {
                Fault { code: Some("context_length_exceeded"), ..Fault::of("messages", cause) }
            }
            _ => Fault::of("messages", cause),
        })?;
        Ok((job, protocol))
    }
}
