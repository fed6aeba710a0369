//! Turns messages into prompt tokens, through the model's own chat template.

use super::source::{self, Source};
use crate::Error;
use minijinja::{Environment, ErrorKind, syntax::SyntaxConfig, value::Serde};
use sconce::{Token, Vocabulary};
use serde_json::json;

/// For a model without a template of its own.
const PLAIN: &str = "{{ bos_token }}{% for message in messages %}{{ message.content }}\n\n{% endfor %}";

/// A template comes with the model, so its work is bounded.
const FUEL: u64 = 10_000_000;

pub(crate) struct Chat {
    environment: Environment<'static>,
    /// `bos_token` and `eos_token`.
    names: [String; 2],
}

impl Chat {
    pub fn open(source: &Source) -> Result<Self, Error> {
        let config = source.optional_json("tokenizer_config.json")?;
        let listed =
            config["chat_template"].as_array().and_then(|list| list.iter().find(|entry| entry["name"] == "default"));
        let template = match listed.map_or(&config["chat_template"], |entry| &entry["template"]).as_str() {
            Some(template) => Some(template.to_owned()),
            None => source.optional("chat_template.jinja")?.map(|path| source::read_text(&path)).transpose()?,
        };
        let name =
            |role: &str| config[role].as_str().or(config[role]["content"].as_str()).unwrap_or_default().to_owned();
        Self::new(template.as_deref(), ["bos_token", "eos_token"].map(name))
    }

    pub fn new(template: Option<&str>, names: [String; 2]) -> Result<Self, Error> {
        let environment =
            Self::compile(template.unwrap_or(PLAIN)).map_err(|error| Error::Template(error.to_string()))?;
        Ok(Self { environment, names })
    }

    fn compile(template: &str) -> Result<Environment<'static>, minijinja::Error> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_fuel(Some(FUEL));
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_template_owned("chat", template.replace("\r\n", "\n"))?;
        Ok(environment)
    }

    fn render(&self, messages: &[(&str, &str)]) -> Result<String, minijinja::Error> {
        let messages: Vec<_> =
            messages.iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
        let context = json!({
            "messages": messages, "add_generation_prompt": true, "enable_thinking": false,
            "bos_token": self.names[0], "eos_token": self.names[1],
        });
        self.environment.get_template("chat")?.render(Serde(&context))
    }

    /// The name of a special token stays text wherever the messages hold one.
    pub fn encode(&self, vocabulary: &Vocabulary, system: &str, user: &str) -> Result<Vec<Token>, Error> {
        // Such a name is broken by a character that occurs nowhere else, and the prompt is tokenized in pieces between them.
        let used: std::collections::HashSet<_> =
            system.chars().chain(user.chars()).filter(|&c| c >= '\u{F0000}').collect();
        let seam = ('\u{F0000}'..=char::MAX)
            .find(|c| !used.contains(c))
            .ok_or_else(|| Error::Template("the prompt holds every private character".into()))?;
        let [system, user] = [system, user].map(|text| {
            vocabulary.special_tokens().fold(text.to_owned(), |text, (name, _)| {
                let (head, rest) = name.split_at(name.ceil_char_boundary(1));
                if text.contains(name) { text.replace(name, &format!("{head}{seam}{rest}")) } else { text }
            })
        });
        // Some templates refuse a system message, and then it leads the user's.
        let apart = (!system.is_empty()).then(|| self.render(&[("system", &system), ("user", &user)]).ok()).flatten();
        let joined = || self.render(&[("user", format!("{system}\n\n{user}").trim_start_matches('\n'))]);
        let prompt = apart.map_or_else(joined, Ok).map_err(|error| Error::Template(error.to_string()))?;
        Ok(prompt
            .split(seam)
            .map(|piece| vocabulary.encode_with_special(piece))
            .collect::<Result<Vec<_>, _>>()?
            .concat())
    }
}
