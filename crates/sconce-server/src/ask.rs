//! A request, in terms that both APIs share.

use crate::{Store, fault::Fault, fields::Fields};
use sconce_candle::{Conversation, Sampling};
use sconce_tools::{Tool, ToolChoice};
use serde_json::{Value, json};

const STOPS: usize = 16;
const STOP_BYTES: usize = 256;

/// What an answer must be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Shape {
    #[default]
    Text,
    Object,
    Schema(String),
    Regex(String),
    Choice(Vec<String>),
    Grammar(String),
}

#[derive(Default)]
pub(crate) struct Ask {
    pub conversation: Conversation,
    pub shape: Shape,
    pub tools: Vec<Tool>,
    pub choice: ToolChoice,
    pub is_one_call: bool,
    pub stops: Vec<String>,
    pub streams: bool,
    /// The request's own names for the shape and for the budget, for errors.
    pub shape_parameter: String,
    pub budget_parameter: &'static str,
}

impl Ask {
    /// Adds a message. System messages at the start are joined, since templates take only one.
    pub fn say(&mut self, role: &str, content: &str, calls: Vec<Value>) {
        let messages = &mut self.conversation.messages;
        if role == "system" && messages.iter().all(|message| message["role"] == "system") {
            return self.conversation.instruct(content);
        }
        messages.push(if calls.is_empty() {
            json!({"role": role, "content": content})
        } else {
            json!({"role": role, "content": content, "tool_calls": calls})
        });
    }

    pub fn call(id: &str, name: &str, arguments: &Value) -> Value {
        json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
    }

    /// Adds a tool's result. The call that it answers is found by the id in a field.
    pub fn report(&mut self, fields: &mut Fields, key: &str, content: &str) -> Result<(), Fault> {
        let id: String = fields.required(key)?;
        let mut calls = self
            .conversation
            .messages
            .iter()
            .rev()
            .find(|message| message["role"] == "assistant")
            .and_then(|last| last["tool_calls"].as_array())
            .into_iter()
            .flatten();
        let name = calls.find(|call| call["id"] == id).ok_or_else(|| fields.fault(key, "the last assistant message has no call with this id"))?["function"]["name"].clone();
        self.conversation.messages.push(json!({"role": "tool", "tool_call_id": id, "name": name, "content": content}));
        Ok(())
    }

    pub fn set_shape(&mut self, parameter: String, shape: Shape) -> Result<(), Fault> {
        if self.shape != Shape::Text {
            return Err(Fault::of(&parameter, format!("`{}` constrains the output already", self.shape_parameter)));
        }
        (self.shape, self.shape_parameter) = (shape, parameter);
        Ok(())
    }

    /// Takes a schema, its text, or its `name@version` in the store.
    pub fn set_schema(&mut self, parameter: String, schema: &Value, store: &Store) -> Result<(), Fault> {
        let text = match schema {
            Value::String(text) if text.trim_start().starts_with('{') => text.clone(),
            Value::String(name) => store.get(name).map_err(|cause| Fault::of(&parameter, cause))?.to_owned(),
            schema => schema.to_string(),
        };
        self.set_shape(parameter, Shape::Schema(text))
    }

    /// Reads the fields that both APIs spell alike, and the stop texts. The shape must be set.
    pub fn read_common(&mut self, fields: &mut Fields, stops: &str) -> Result<(), Fault> {
        self.streams = fields.optional("stream")?.unwrap_or(false);
        // vLLM's clients turn top-k off with 0 or -1.
        let top_k = fields.optional::<i64>("top_k")?.and_then(|count| count.try_into().ok()).filter(|&count| count > 0);
        let (temperature, top_p, min_p) =
            (fields.optional("temperature")?, fields.optional("top_p")?, fields.optional("min_p")?);
        let (seed, plain) = (fields.optional::<i128>("seed")?.map(|seed| seed as u64), Sampling::default());
        for (key, alone) in [
            ("temperature", Sampling { temperature, ..plain }),
            ("top_p", Sampling { top_p, ..plain }),
            ("min_p", Sampling { min_p, ..plain }),
        ] {
            alone.check().map_err(|cause| fields.fault(key, cause))?;
        }
        self.conversation.sampling = Sampling { temperature, top_k, top_p, min_p, seed };
        for (entry, index) in fields.optional::<Vec<Value>>("tools")?.iter().flatten().zip(0..) {
            self.tools.push(Tool::from_value(entry).map_err(|cause| Fault::of(&format!("tools[{index}]"), cause))?);
        }
        self.stops = match fields.value(stops) {
            Some(Value::String(only)) => vec![only],
            other => serde_json::from_value(other.unwrap_or(json!([])))
                .map_err(|_| fields.fault(stops, "it must be a list of strings"))?,
        };
        if self.stops.len() > STOPS || self.stops.iter().any(|stop| stop.is_empty() || stop.len() > STOP_BYTES) {
            return Err(fields.fault(stops, format!("there may be {STOPS} texts of 1 to {STOP_BYTES} bytes")));
        }
        if !self.stops.is_empty() && self.shape != Shape::Text {
            return Err(
                fields.fault(stops, format!("it could cut off the output that `{}` asks for", self.shape_parameter))
            );
        }
        match self.conversation.messages.last().map(|last| last["role"].as_str()) {
            Some(Some("assistant")) => {
                Err(Fault::of("messages", "the last one is the assistant's, and going on with that is not supported"))
            }
            None => Err(Fault::of("messages", "there must be at least one")),
            _ => Ok(()),
        }
    }
}
