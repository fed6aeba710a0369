//! OpenAI's `/v1/chat/completions`, with vLLM's `structured_outputs`.

use crate::{
    Store,
    ask::{Ask, Shape},
    fault::Fault,
    fields::Fields,
    reply::{Item, Reason, Usage, new_id},
    routes::Api,
};
use axum::{http::StatusCode, response::sse::Event};
use sconce_tools::{Call, ToolChoice};
use serde_json::{Value, json};
use std::time::{SystemTime, UNIX_EPOCH};

/// The tokens of reasoning for each `reasoning_effort`.
const EFFORTS: [(&str, usize); 7] =
    [("none", 0), ("minimal", 64), ("low", 256), ("medium", 1024), ("high", 4096), ("xhigh", 16384), ("max", 65536)];

pub(crate) struct OpenAi {
    /// The fields that every chunk and the whole reply start with.
    head: Value,
    includes_usage: bool,
    calls: usize,
}

fn read_message(ask: &mut Ask, mut message: Fields) -> Result<(), Fault> {
    let role = message.required::<String>("role")?;
    if role != "assistant" && !message.has("content") {
        return Err(message.fault("content", "it is required"));
    }
    let content = message.text("content")?;
    let calls = message.blocks("tool_calls")?.into_iter().map(|mut call| {
        let mut function = call.object("function")?.ok_or_else(|| call.fault("function", "it is required"))?;
        let arguments = serde_json::from_str::<Value>(&function.required::<String>("arguments")?)
            .map_err(|cause| function.fault("arguments", cause))?;
        Ok(Ask::call(&call.required::<String>("id")?, &function.required::<String>("name")?, &arguments))
    });
    let calls = calls.collect::<Result<_, Fault>>()?;
    match &*role {
        "system" | "developer" => ask.say("system", &content, Vec::new()),
        "user" | "assistant" => ask.say(&role, &content, calls),
        "tool" => ask.report(&mut message, "tool_call_id", &content)?,
        _ => return Err(message.fault("role", format!("`{role}` is not supported"))),
    }
    // Clients send back the whole message that they got.
    message.pass_over(&["name", "refusal", "annotations", "parsed", "reasoning", "reasoning_content"]);
    message.finish()
}

fn read_shape(ask: &mut Ask, fields: &mut Fields, store: &Store) -> Result<(), Fault> {
    if let Some(mut format) = fields.object("response_format")? {
        match &*format.required::<String>("type")? {
            "text" => {}
            "json_object" => ask.set_shape("response_format".into(), Shape::Object)?,
            "json_schema" => {
                let mut given =
                    format.object("json_schema")?.ok_or_else(|| format.fault("json_schema", "it is required"))?;
                let name = given.value("name").filter(|name| name.as_str().is_some_and(|name| name.contains('@')));
                let schema = given.value("schema").or(name).ok_or_else(|| given.fault("schema", "it is required"))?;
                ask.set_schema(given.path("schema"), &schema, store)?;
                ask.conversation.instruct(&given.optional::<String>("description")?.unwrap_or_default());
                given.pass_over(&["strict"]);
                given.finish()?;
            }
            other => return Err(format.fault("type", format!("`{other}` is not supported"))),
        }
        format.finish()?;
    }
    let Some(mut given) = fields.object("structured_outputs")? else { return Ok(()) };
    given.value("json").map(|schema| ask.set_schema(given.path("json"), &schema, store)).transpose()?;
    let shapes = [
        ("json_object", given.optional("json_object")?.and_then(|is_asked: bool| is_asked.then_some(Shape::Object))),
        ("regex", given.optional("regex")?.map(Shape::Regex)),
        ("choice", given.optional("choice")?.map(Shape::Choice)),
        ("grammar", given.optional("grammar")?.map(Shape::Grammar)),
    ];
    shapes
        .into_iter()
        .try_for_each(|(key, shape)| shape.map_or(Ok(()), |shape| ask.set_shape(given.path(key), shape)))?;
    given.finish()
}

fn call_json(call: &Call) -> Value {
    json!({"id": new_id("call_"), "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
}

fn usage_json(Usage { prompt, reused, output, reasoning }: Usage) -> Value {
    json!({
        "prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": reused}, "completion_tokens_details": {"reasoning_tokens": reasoning},
    })
}

fn finish_reason(reason: &Reason) -> &'static str {
    match reason {
        Reason::Stop | Reason::Sequence(_) => "stop",
        Reason::Length => "length",
        Reason::Calls => "tool_calls",
    }
}

impl OpenAi {
    fn chunk(&self, choices: Value, usage: Value) -> Event {
        let mut chunk = self.head.clone();
        (chunk["object"], chunk["choices"]) = ("chat.completion.chunk".into(), choices);
        if self.includes_usage {
            chunk["usage"] = usage;
        }
        Event::default().data(chunk.to_string())
    }

    fn delta(&self, delta: Value, reason: Option<&str>) -> Event {
        self.chunk(json!([{"index": 0, "delta": delta, "logprobs": null, "finish_reason": reason}]), Value::Null)
    }
}

impl Api for OpenAi {
    fn read(mut fields: Fields, store: &Store, model: &str) -> Result<(Self, Ask), Fault> {
        let mut ask = Ask::default();
        fields.blocks("messages")?.into_iter().try_for_each(|message| read_message(&mut ask, message))?;
        read_shape(&mut ask, &mut fields, store)?;
        ask.read_common(&mut fields, "stop")?;
        ask.choice = match fields.value("tool_choice").unwrap_or("auto".into()) {
            Value::String(word) if ["auto", "required", "none"].contains(&&*word) => word.parse().unwrap_or_default(),
            other => ToolChoice::Named(
                other["function"]["name"]
                    .as_str()
                    .ok_or_else(|| fields.fault("tool_choice", "it must be auto, required, none or one function"))?
                    .into(),
            ),
        };
        ask.is_one_call = fields.optional("parallel_tool_calls")? == Some(false);
        let (newer, older) = (fields.optional::<usize>("max_completion_tokens")?, fields.optional("max_tokens")?);
        ask.budget_parameter = if newer.is_some() { "max_completion_tokens" } else { "max_tokens" };
        let effort = fields.optional::<String>("reasoning_effort")?.unwrap_or("none".into());
        let think = EFFORTS
            .iter()
            .find(|known| known.0 == effort)
            .ok_or_else(|| fields.fault("reasoning_effort", format!("`{effort}` is not supported")))?
            .1;
        ask.conversation.max_tokens = newer.or(older);
        ask.conversation.think_within_budget(think);
        let includes_usage = fields.value("stream_options").is_some_and(|options| options["include_usage"] == true);
        fields.pass_over(&[
            "model",
            "user",
            "metadata",
            "service_tier",
            "safety_identifier",
            "prediction",
            "prompt_cache_key",
            "prompt_cache_options",
            "prompt_cache_retention",
        ]);
        fields.pass_over_neutral(&json!({
            "n": 1, "frequency_penalty": 0, "presence_penalty": 0, "repetition_penalty": 1, "logprobs": false, "top_logprobs": 0,
            "logit_bias": {}, "modalities": ["text"], "store": false, "verbosity": "medium",
        }));
        fields.finish()?;
        let created = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs());
        let head = json!({"id": new_id("chatcmpl-"), "object": "chat.completion", "created": created, "model": model});
        Ok((Self { head, includes_usage, calls: 0 }, ask))
    }

    fn error(fault: &Fault) -> Value {
        let kind = match fault.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": fault.message, "type": kind, "param": fault.parameter, "code": fault.code}})
    }

    fn begin(&mut self, _: Usage) -> Vec<Event> {
        vec![self.delta(json!({"role": "assistant"}), None)]
    }

    fn stream(&mut self, item: Result<Item, Fault>) -> Vec<Event> {
        match item {
            Ok(Item::Reasoning(text)) => vec![self.delta(json!({"reasoning_content": text}), None)],
            Ok(Item::Content(text)) => vec![self.delta(json!({"content": text}), None)],
            Ok(Item::Call(call)) => {
                let (mut opening, index) = (call_json(&Call { arguments: String::new(), name: call.name }), self.calls);
                (opening["index"], self.calls) = (index.into(), index + 1);
                [opening, json!({"index": index, "function": {"arguments": call.arguments}})]
                    .map(|call| self.delta(json!({"tool_calls": [call]}), None))
                    .into()
            }
            Ok(Item::End(reason, usage)) => {
                let usage = self.includes_usage.then(|| self.chunk(json!([]), usage_json(usage)));
                [
                    Some(self.delta(json!({}), Some(finish_reason(&reason)))),
                    usage,
                    Some(Event::default().data("[DONE]")),
                ]
                .into_iter()
                .flatten()
                .collect()
            }
            Err(fault) => vec![Event::default().data(Self::error(&fault).to_string())],
        }
    }

    fn whole(self, items: Vec<Item>) -> Value {
        let (mut whole, mut reasoning, mut content, mut calls, mut reason) =
            (self.head, String::new(), String::new(), Vec::new(), "stop");
        for item in items {
            match item {
                Item::Reasoning(text) => reasoning += &text,
                Item::Content(text) => content += &text,
                Item::Call(call) => calls.push(call_json(&call)),
                Item::End(own, usage) => (reason, whole["usage"]) = (finish_reason(&own), usage_json(usage)),
            }
        }
        let mut message = json!({"role": "assistant", "content": Some(content).filter(|text| !text.is_empty() || calls.is_empty()), "refusal": null});
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        if !reasoning.is_empty() {
            message["reasoning_content"] = reasoning.into();
        }
        whole["choices"] = json!([{"index": 0, "message": message, "logprobs": null, "finish_reason": reason}]);
        whole
    }
}
