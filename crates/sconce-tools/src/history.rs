//! Earlier calls and their results, written the way the model's format has them.

use crate::Protocol;
use serde_json::{Value, json};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Texts that delimit a turn or a result for some model without being tokens of their own. Those that are tokens stay
/// text anyway, when the prompt is tokenized.
const DELIMITERS: [&str; 8] =
    ["<tool_response>", "</tool_response>", "<tool_call>", "</tool_call>", "[INST]", "[/INST]", "<<SYS>>", "<</SYS>>"];

/// A tool's output, in which a space of no width breaks up each delimiter.
fn defused(output: &str) -> String {
    DELIMITERS.iter().fold(output.to_owned(), |text, delimiter| {
        text.replace(delimiter, &format!("{}\u{200B}{}", &delimiter[..1], &delimiter[1..]))
    })
}

/// Mistral's templates take only ids of nine letters or digits.
fn short_id(id: &Value) -> String {
    format!("{:09x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(id.to_string()) >> 28)
}

impl Protocol {
    fn written(&self, content: &str, calls: &[Value], wraps: bool) -> String {
        let format = self.format;
        let call = |call: &Value| {
            let (name, arguments) =
                (call["function"]["name"].as_str().unwrap_or_default(), &call["function"]["arguments"]);
            format!("{}{name}{}{arguments}{}", format.head, format.middle, format.tail)
        };
        let listed = Vec::from_iter(calls.iter().map(call)).join(format.between.first().map_or("\n", String::as_str));
        match &format.answer {
            Some([before, after]) if calls.is_empty() && wraps => format!("{before}{}{after}", Value::from(content)),
            _ if calls.is_empty() => content.to_owned(),
            Some(_) => listed,
            None => format!("{content}{}{}{listed}{}", format.open, format.start[0], format.end[0]),
        }
    }

    /// Rewrites messages in OpenAI's form, whose calls have objects as their arguments, for the model's chat template.
    ///
    /// A tool's output cannot close its own result or open a turn.
    pub fn history(&self, messages: &[Value]) -> Vec<Value> {
        self.rewritten(messages, true)
    }

    /// The same, for a reply that is not in the protocol's language: earlier answers get no envelope.
    pub fn plain_history(&self, messages: &[Value]) -> Vec<Value> {
        self.rewritten(messages, false)
    }

    fn rewritten(&self, messages: &[Value], wraps: bool) -> Vec<Value> {
        let (mut rewritten, mut follows_result) = (Vec::<Value>::new(), false);
        for message in messages {
            let (mut message, content) = (message.clone(), message["content"].as_str().unwrap_or_default());
            let is_result = message["role"] == "tool";
            match self.format.instructions {
                None if is_result => {
                    (message["content"], message["tool_call_id"]) =
                        (defused(content).into(), short_id(&message["tool_call_id"]).into())
                }
                None => message
                    .get_mut("tool_calls")
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flatten()
                    .for_each(|call| call["id"] = short_id(&call["id"]).into()),
                Some(_) if is_result => {
                    // Some templates insist that the two roles take turns.
                    let earlier = rewritten
                        .pop_if(|_| follows_result)
                        .map_or(String::new(), |last| format!("{}\n", last["content"].as_str().unwrap_or_default()));
                    let name = message["name"].as_str().unwrap_or("that you called");
                    let result = format!(
                        "The function {name} returned:\n<tool_response>\n{}\n</tool_response>",
                        defused(content)
                    );
                    message = json!({"role": "user", "content": earlier + &result});
                }
                Some(_) if message["role"] == "assistant" => {
                    message = json!({"role": "assistant", "content": self.written(content, message["tool_calls"].as_array().map_or(&[], Vec::as_slice), wraps)});
                }
                Some(_) => {}
            }
            rewritten.push(message);
            follows_result = is_result;
        }
        // A model that was not trained on results echoes them, unless it is told what comes next.
        if let Some(Value::String(last)) = rewritten
            .last_mut()
            .filter(|_| follows_result && self.format.instructions.is_some())
            .map(|last| &mut last["content"])
        {
            *last += match (wraps && self.callable().next().is_some(), self.answer.is_some()) {
                (true, true) => "\n",
                (true, false) => {
                    "\nDo not repeat that call. Answer my question in a sentence, or call another function if you need more."
                }
                (false, true) => "\nNow answer my question.",
                (false, false) => "\nNow answer my question in a sentence.",
            };
        }
        rewritten
    }

    /// Rewrites a conversation's [history](Self::history), and shows the model the tools and the answer's schema.
    #[cfg(feature = "run")]
    pub fn tell(&self, conversation: &mut sconce_candle::Conversation) {
        (conversation.messages, conversation.tools) = (self.history(&conversation.messages), self.template_tools());
        conversation.instruct(&self.instructions().unwrap_or_default());
        self.answer.iter().for_each(|answer| {
            conversation.show_schema("An answer to the user is JSON that follows this schema", &answer.0)
        });
    }
}
