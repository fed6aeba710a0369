//! Anthropic's `/v1/messages`.

use crate::{
    Store,
    ask::Ask,
    fault::Fault,
    fields::Fields,
    reply::{Item, Reason, Usage, new_id},
    routes::Api,
};
use axum::{http::StatusCode, response::sse::Event};
use sconce_tools::ToolChoice;
use serde_json::{Value, json};

pub(crate) struct Anthropic {
    message: Value,
    /// How many blocks have been begun, and the type of the last if it can still grow.
    blocks: usize,
    open: Option<&'static str>,
}

fn read_message(ask: &mut Ask, mut message: Fields) -> Result<(), Fault> {
    let (role, mut texts, mut calls, mut has_results) =
        (message.required::<String>("role")?, Vec::<String>::new(), Vec::new(), false);
    if !["user", "assistant", "system"].contains(&&*role) {
        return Err(message.fault("role", format!("`{role}` is not supported")));
    }
    if !message.has("content") {
        return Err(message.fault("content", "it is required"));
    }
    for mut block in message.blocks("content")? {
        match (&*block.required::<String>("type")?, &*role) {
            ("text", _) => texts.push(block.required("text")?),
            ("thinking" | "redacted_thinking", "assistant") => {}
            ("tool_use", "assistant") => calls.push(Ask::call(
                &block.required::<String>("id")?,
                &block.required::<String>("name")?,
                &block.required("input")?,
            )),
            ("tool_result", "user") => {
                let (content, is_error) = (block.text("content")?, block.optional("is_error")? == Some(true));
                ask.report(
                    &mut block,
                    "tool_use_id",
                    &if is_error { json!({"error": content}).to_string() } else { content },
                )?;
                has_results = true;
            }
            (other, _) => {
                return Err(block.fault("type", format!("`{other}` is not supported in a message of the {role}")));
            }
        }
    }
    if !texts.is_empty() || !has_results {
        ask.say(&role, &texts.join("\n"), calls);
    }
    message.finish()
}

fn read_choice(ask: &mut Ask, mut choice: Fields) -> Result<(), Fault> {
    ask.choice = match &*choice.required::<String>("type")? {
        "auto" => ToolChoice::Auto,
        "any" => ToolChoice::Required,
        "none" => ToolChoice::None,
        "tool" => ToolChoice::Named(choice.required("name")?),
        other => return Err(choice.fault("type", format!("`{other}` is not supported"))),
    };
    ask.is_one_call = choice.optional("disable_parallel_tool_use")? == Some(true);
    choice.finish()
}

/// A block before any of its content, and its content.
fn block(item: Item) -> Result<(Value, String), (Reason, Usage)> {
    match item {
        Item::Reasoning(text) => Ok((json!({"type": "thinking", "thinking": "", "signature": ""}), text)),
        Item::Content(text) => Ok((json!({"type": "text", "text": ""}), text)),
        Item::Call(call) => {
            Ok((json!({"type": "tool_use", "id": new_id("toolu_"), "name": call.name, "input": {}}), call.arguments))
        }
        Item::End(reason, usage) => Err((reason, usage)),
    }
}

fn ending(reason: Reason) -> Value {
    let (reason, sequence) = match reason {
        Reason::Stop => ("end_turn", None),
        Reason::Length => ("max_tokens", None),
        Reason::Calls => ("tool_use", None),
        Reason::Sequence(stop) => ("stop_sequence", Some(stop)),
    };
    json!({"stop_reason": reason, "stop_sequence": sequence})
}

/// Here the input leaves out what was read from the cache.
fn usage_json(usage: Usage) -> Value {
    json!({"input_tokens": usage.prompt - usage.reused, "cache_read_input_tokens": usage.reused, "output_tokens": usage.output})
}

fn event(data: &Value) -> Event {
    Event::default().event(data["type"].as_str().unwrap_or_default()).data(data.to_string())
}

impl Anthropic {
    /// Reads the fields that bear on the prompt, which are all that counting its tokens takes.
    pub fn read_prompt(fields: &mut Fields, store: &Store) -> Result<Ask, Fault> {
        let mut ask = Ask { budget_parameter: "max_tokens", ..Ask::default() };
        ask.conversation.instruct(&fields.text("system")?);
        fields.blocks("messages")?.into_iter().try_for_each(|message| read_message(&mut ask, message))?;
        let mut config = fields.object("output_config")?;
        let newer = config.as_mut().map(|config| config.object("format")).transpose()?.flatten();
        for mut format in newer.into_iter().chain(fields.object("output_format")?) {
            ask.set_schema(format.path("schema"), &format.required("schema")?, store)?;
            format.pass_over_neutral(&json!({"type": "json_schema"}));
            format.finish()?;
        }
        config.map(Fields::finish).transpose()?;
        ask.read_common(fields, "stop_sequences")?;
        fields.object("tool_choice")?.map(|choice| read_choice(&mut ask, choice)).transpose()?;
        if let Some(mut thinking) = fields.object("thinking")? {
            ask.conversation.think = match &*thinking.required::<String>("type")? {
                "enabled" => thinking.required("budget_tokens")?,
                "disabled" => 0,
                other => {
                    return Err(
                        thinking.fault("type", format!("`{other}` is not supported; use `enabled` with a budget"))
                    );
                }
            };
            thinking.pass_over_neutral(&json!({"display": "summarized"}));
            thinking.finish()?;
        }
        fields.pass_over(&["model", "metadata", "service_tier", "cache_control"]);
        Ok(ask)
    }
}

impl Api for Anthropic {
    fn read(mut fields: Fields, store: &Store, model: &str) -> Result<(Self, Ask), Fault> {
        let mut ask = Self::read_prompt(&mut fields, store)?;
        let left = fields.required::<usize>("max_tokens")?.checked_sub(ask.conversation.think).filter(|&left| left > 0);
        ask.conversation.max_tokens = Some(
            left.ok_or_else(|| fields.fault("max_tokens", "it must be above 0, and above the budget for thinking"))?,
        );
        fields.finish()?;
        let message = json!({"id": new_id("msg_"), "type": "message", "role": "assistant", "model": model, "content": [], "stop_reason": null, "stop_sequence": null});
        Ok((Self { message, blocks: 0, open: None }, ask))
    }

    fn error(fault: &Fault) -> Value {
        let kind = match fault.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::NOT_FOUND => "not_found_error",
            StatusCode::PAYLOAD_TOO_LARGE => "request_too_large",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "api_error",
            _ => "invalid_request_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": fault.message}})
    }

    fn begin(&mut self, usage: Usage) -> Vec<Event> {
        self.message["usage"] = usage_json(usage);
        vec![event(&json!({"type": "message_start", "message": self.message}))]
    }

    fn stream(&mut self, item: Result<Item, Fault>) -> Vec<Event> {
        let (item, mut events) = (item.map(block), Vec::new());
        let kind = item
            .as_ref()
            .ok()
            .and_then(|item| item.as_ref().ok())
            .and_then(|block| ["thinking", "text"].into_iter().find(|kind| block.0["type"] == *kind));
        let goes_on = kind.is_some() && kind == self.open;
        if self.blocks > 0 && !goes_on {
            events.push(json!({"type": "content_block_stop", "index": self.blocks - 1}));
        }
        match item {
            Ok(Ok((start, content))) => {
                if !goes_on {
                    events.push(json!({"type": "content_block_start", "index": self.blocks, "content_block": start}));
                    (self.blocks, self.open) = (self.blocks + 1, kind);
                }
                let (kind, field) = kind.map_or(("input_json", "partial_json"), |kind| (kind, kind));
                events.push(json!({"type": "content_block_delta", "index": self.blocks - 1, "delta": {"type": format!("{kind}_delta"), field: content}}));
            }
            Ok(Err((reason, usage))) => events.extend([
                json!({"type": "message_delta", "delta": ending(reason), "usage": usage_json(usage)}),
                json!({"type": "message_stop"}),
            ]),
            Err(fault) => events.push(Self::error(&fault)),
        }
        events.iter().map(event).collect()
    }

    fn whole(self, items: Vec<Item>) -> Value {
        let (mut message, mut blocks) = (self.message, Vec::<(Value, String)>::new());
        for item in items {
            match (block(item), blocks.last_mut()) {
                (Ok((start, content)), Some(last)) if last.0 == start => last.1 += &content,
                (Ok(block), _) => blocks.push(block),
                (Err((reason, usage)), _) => {
                    let ending = ending(reason);
                    ["stop_reason", "stop_sequence"].into_iter().for_each(|key| message[key] = ending[key].clone());
                    message["usage"] = usage_json(usage);
                }
            }
        }
        let filled = blocks.into_iter().map(|(mut block, content)| {
            match block["type"].as_str().unwrap_or_default().to_owned() {
                kind if kind == "tool_use" => block["input"] = serde_json::from_str(&content).unwrap_or_default(),
                kind => block[kind] = content.into(),
            }
            block
        });
        message["content"] = filled.collect();
        message
    }
}
