//! Turns messages into prompt tokens, through the model's own chat template.

use super::source::{self, Source};
use crate::{Conversation, Error};
use minijinja::{Environment, ErrorKind, Value as Variable, syntax::SyntaxConfig, value::Kwargs};
use sconce::{Token, Vocabulary};
use serde::Serialize;
use serde_json::{Value, json, ser::PrettyFormatter};
use std::fmt::Write;

/// For a model without a template of its own.
const PLAIN: &str = "{{ bos_token }}{% for message in messages %}{{ message.content }}\n\n{% endfor %}";

/// A template comes with the model, so its work is bounded.
const FUEL: u64 = 10_000_000;

pub(crate) struct Chat {
    environment: Environment<'static>,
    /// The usual template, and the one for tools.
    sources: [String; 2],
    /// `bos_token` and `eos_token`.
    names: [String; 2],
}

/// JSON as Python writes it for transformers, which is what the models have seen.
fn to_json(value: &Variable, options: Kwargs) -> Result<String, minijinja::Error> {
    let indent = options.get::<Option<usize>>("indent")?;
    let (spaces, mut bytes) = (vec![b' '; indent.unwrap_or(0).min(16)], Vec::new());
    let written =
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(&spaces)));
    written.map_err(|cause| minijinja::Error::new(ErrorKind::BadSerialization, cause.to_string()))?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(if indent.is_some() { text.into_owned() } else { text.replace(",\n", ", ").replace('\n', "") })
}

/// Converts JSON for a template, with each string changed. Through serde, an exact number would become a map.
fn variable(value: &Value, change: &impl Fn(&str) -> String) -> Variable {
    match value {
        Value::Null => ().into(),
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Variable::from),
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| variable(item, change)).collect(),
        Value::Object(entries) => {
            Variable::from_pairs(entries.iter().map(|(key, item)| (change(key), variable(item, change))))
        }
    }
}

/// For templates that refuse a system message, or leave it out: it then leads the first of the others.
fn without_system(messages: &[Value]) -> Option<Vec<Value>> {
    let [system, first, rest @ ..] = messages else { return None };
    let mut first = first.clone();
    first["content"] = format!("{}\n\n{}", system["content"].as_str()?, first["content"].as_str()?).into();
    (system["role"] == "system").then(|| [&[first], rest].concat())
}

impl Chat {
    pub fn open(source: &Source) -> Result<Self, Error> {
        let config = source.optional_json("tokenizer_config.json")?;
        let listed = |name: &str| {
            config["chat_template"].as_array()?.iter().find(|entry| entry["name"] == name)?["template"].as_str()
        };
        let template = match listed("default").or(config["chat_template"].as_str()) {
            Some(template) => Some(template.to_owned()),
            None => source.optional("chat_template.jinja")?.map(|path| source::read_text(&path)).transpose()?,
        };
        let name =
            |role: &str| config[role].as_str().or(config[role]["content"].as_str()).unwrap_or_default().to_owned();
        Self::new([template.as_deref(), listed("tool_use")], ["bos_token", "eos_token"].map(name))
    }

    pub fn new([usual, for_tools]: [Option<&str>; 2], names: [String; 2]) -> Result<Self, Error> {
        let sources = [usual, for_tools.or(usual)].map(|template| template.unwrap_or(PLAIN).replace("\r\n", "\n"));
        let environment = Self::compile(&sources).map_err(|error| Error::Template(error.to_string()))?;
        Ok(Self { environment, sources, names })
    }

    fn compile(sources: &[String; 2]) -> Result<Environment<'static>, minijinja::Error> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_fuel(Some(FUEL));
        environment.add_function("strftime_now", |format: &str| {
            let mut now = String::new();
            write!(now, "{}", chrono::Local::now().format(format)).map(|()| now).map_err(minijinja::Error::from)
        });
        environment.add_filter("tojson", to_json);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_template_owned("chat", sources[0].clone())?;
        environment.add_template_owned("tools", sources[1].clone())?;
        Ok(environment)
    }

    pub fn source(&self, for_tools: bool) -> &str {
        &self.sources[usize::from(for_tools)]
    }

    /// The name of a marker stays text wherever the messages or the tools hold one. `finish` may add to the prompt's text.
    pub fn encode(
        &self,
        vocabulary: &Vocabulary,
        conversation: &Conversation,
        finish: impl FnOnce(&mut String),
    ) -> Result<Vec<Token>, Error> {
        // Such a name is broken by a character that occurs nowhere else, and the prompt is tokenized in pieces between them.
        let (Conversation { messages, tools, think, .. }, has_tools) = (conversation, !conversation.tools.is_empty());
        let all = json!([messages, tools]).to_string();
        let used: std::collections::HashSet<_> = all.chars().filter(|&c| c >= '\u{F0000}').collect();
        let seam = ('\u{F0000}'..=char::MAX)
            .find(|c| !used.contains(c))
            .ok_or_else(|| Error::Template("the prompt holds every private character".into()))?;
        let named = Vec::from_iter(
            vocabulary
                .markers()
                .filter(|name| name.contains(|c: char| c < ' ' || c == '"' || c == '\\') || all.contains(name)),
        );
        let broken = |text: &str| {
            named.iter().fold(text.to_owned(), |text, name| {
                let (head, rest) = name.split_at(name.ceil_char_boundary(1));
                text.replace(name, &format!("{head}{seam}{rest}"))
            })
        };
        let render = |messages: &[Value]| {
            let list = |values: &[Value]| Variable::from_iter(values.iter().map(|value| variable(value, &broken)));
            let variables = [
                ("messages", list(messages)),
                ("add_generation_prompt", true.into()),
                ("enable_thinking", (*think > 0).into()),
                ("bos_token", self.names[0].as_str().into()),
                ("eos_token", self.names[1].as_str().into()),
            ];
            let template = self.environment.get_template(if has_tools { "tools" } else { "chat" })?;
            template
                .render(Variable::from_pairs(variables.into_iter().chain(has_tools.then(|| ("tools", list(tools))))))
        };
        let system = broken(messages.first().and_then(|first| first["content"].as_str()).unwrap_or_default());
        let prompt = match render(messages) {
            Ok(prompt) if prompt.contains(system.trim()) => Ok(prompt),
            other => without_system(messages).map_or(other, |joined| render(&joined)),
        };
        let mut prompt = prompt.map_err(|error| Error::Template(error.to_string()))?;
        finish(&mut prompt);
        Ok(prompt
            .split(seam)
            .map(|piece| vocabulary.encode_with_special(piece))
            .collect::<Result<Vec<_>, _>>()?
            .concat())
    }
}
