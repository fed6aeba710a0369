//! Reads a reply into its content and its calls, as it streams.
//!
//! The constraint has seen to it that the reply is well formed, so this only looks for the seams. Text that may turn out
//! to be one is held back.

use crate::Protocol;
use serde_json::Value;

/// The longest escape in a JSON string: a surrogate pair.
const ESCAPE_BYTES: usize = 12;

/// One call of a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The tool.
    pub name: String,
    /// A JSON object, as the model wrote it.
    pub arguments: String,
}

/// A whole reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    /// The text before the calls, or the answer, without whitespace around it. An answer to a schema is JSON text.
    pub content: Option<String>,
    /// The calls whose arguments are whole.
    pub calls: Vec<Call>,
}

/// The next part of a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delta {
    /// More of the content.
    Content(String),
    /// A call of this tool begins.
    Call(String),
    /// More of that call's arguments.
    Arguments(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It is not yet known whether the reply starts with a call.
    Start,
    /// Content, which `open` ends if it `may_open`.
    Text {
        may_open: bool,
    },
    /// In an envelope's answer: a JSON value that is passed on, or a string that is decoded.
    Wrapped,
    Quoted,
    Between,
    Arguments {
        depth: usize,
        is_in_string: bool,
        is_escaped: bool,
    },
    Done,
}

/// Reads one reply.
pub struct Parser {
    protocol: Protocol,
    stage: Stage,
    pending: String,
    /// Whitespace that is content only if more content follows.
    blank: String,
    reply: Reply,
    deltas: Vec<Delta>,
}

impl Parser {
    pub(crate) fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            stage: Stage::Start,
            pending: String::new(),
            blank: String::new(),
            reply: Reply::default(),
            deltas: Vec::new(),
        }
    }

    fn take(&mut self, bytes: usize) -> String {
        self.pending.drain(..bytes).collect()
    }

    fn content(&mut self, text: &str) {
        let text = if self.reply.content.is_none() { text.trim_start() } else { text };
        let (solid, blank) = text.split_at(text.trim_end().len());
        if !solid.is_empty() {
            let piece = std::mem::take(&mut self.blank) + solid;
            self.reply.content.get_or_insert_default().push_str(&piece);
            self.deltas.push(Delta::Content(piece));
        }
        self.blank.push_str(blank);
    }

    fn start(&mut self) -> Option<Stage> {
        let (format, has_schema) = (self.protocol.format, self.protocol.answer.is_some());
        if !format.open.is_empty() && !has_schema {
            return Some(Stage::Text { may_open: true });
        }
        // An answer to a schema may start as a call does, so it takes a tool's whole name to tell them apart.
        let leads = format.start.iter().flat_map(|start| {
            self.protocol
                .callable()
                .map(move |tool| [&format.open, start, &format.head, tool.name(), &format.middle].concat())
        });
        let wrapper =
            format.answer.as_ref().map(|[before, _]| if has_schema { before.clone() } else { format!("{before}\"") });
        let mut is_open = false;
        for (lead, is_call) in leads.map(|lead| (lead, true)).chain(wrapper.map(|lead| (lead, false))) {
            match self.pending.strip_prefix(&lead) {
                Some(_) if is_call => return Some(Stage::Between),
                Some(rest) => {
                    self.pending = rest.to_owned();
                    return Some(if has_schema { Stage::Wrapped } else { Stage::Quoted });
                }
                None => is_open |= lead.starts_with(&self.pending),
            }
        }
        (!is_open).then_some(Stage::Text { may_open: false })
    }

    fn text(&mut self, may_open: bool) -> Option<Stage> {
        let open = Some(&self.protocol.format.open).filter(|_| may_open);
        let found = open.and_then(|open| self.pending.find(open));
        let held = open.and_then(|open| {
            (1..open.len()).rev().find(|&length| self.pending.as_bytes().ends_with(&open.as_bytes()[..length]))
        });
        let text = self.take(found.unwrap_or(self.pending.len() - held.unwrap_or(0)));
        self.content(&text);
        found.map(|_| Stage::Between)
    }

    fn quoted(&mut self) -> Option<Stage> {
        let whole = serde_json::Deserializer::from_str(&format!("\"{}", self.pending))
            .into_iter::<String>()
            .next()
            .and_then(Result::ok);
        if let Some(text) = whole {
            self.content(&text);
            return Some(Stage::Done);
        }
        let decoded = |end: usize| {
            Some((end, serde_json::from_str::<String>(&format!("\"{}\"", self.pending.get(..end)?)).ok()?))
        };
        let (end, text) = (0..=self.pending.len()).rev().take(ESCAPE_BYTES + 1).find_map(decoded)?;
        self.take(end);
        self.content(&text);
        None
    }

    fn between(&mut self) -> Option<Stage> {
        let format = self.protocol.format;
        let before = &self.pending[..self.pending.find(&format.middle)?];
        let is_named = |name: &&str| before.strip_suffix(name).is_some_and(|rest| rest.ends_with(&format.head));
        let name =
            self.protocol.callable().map(|tool| tool.name()).filter(is_named).max_by_key(|name| name.len())?.to_owned();
        self.take(before.len() + format.middle.len());
        self.deltas.push(Delta::Call(name.clone()));
        self.reply.calls.push(Call { name, arguments: String::new() });
        Some(Stage::Arguments { depth: 0, is_in_string: false, is_escaped: false })
    }

    fn arguments(&mut self, mut depth: usize, mut is_in_string: bool, mut is_escaped: bool) -> Option<Stage> {
        let last = self.pending.bytes().position(|byte| {
            match byte {
                _ if std::mem::take(&mut is_escaped) => {}
                b'\\' => is_escaped = true,
                b'"' => is_in_string = !is_in_string,
                b'{' if !is_in_string => depth += 1,
                b'}' if !is_in_string => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && byte == b'}'
        });
        let piece = self.take(last.map_or(self.pending.len(), |last| last + 1));
        if let Some(call) = self.reply.calls.last_mut().filter(|_| !piece.is_empty()) {
            call.arguments.push_str(&piece);
            self.deltas.push(Delta::Arguments(piece));
        }
        self.stage = Stage::Arguments { depth, is_in_string, is_escaped };
        last.map(|_| Stage::Between)
    }

    /// Takes the next piece of the reply's text, and gives what has become certain.
    pub fn push(&mut self, text: &str) -> Vec<Delta> {
        self.pending.push_str(text);
        loop {
            let next = match self.stage {
                Stage::Start => self.start(),
                Stage::Text { may_open } => self.text(may_open),
                Stage::Wrapped => {
                    // The envelope's last brace is not part of the value, and any brace may be the last.
                    let text = self.take(self.pending.strip_suffix('}').unwrap_or(&self.pending).len());
                    self.content(&text);
                    None
                }
                Stage::Quoted => self.quoted(),
                Stage::Between => self.between(),
                Stage::Arguments { depth, is_in_string, is_escaped } => self.arguments(depth, is_in_string, is_escaped),
                Stage::Done => None,
            };
            match next {
                Some(stage) => self.stage = stage,
                None => return std::mem::take(&mut self.deltas),
            }
        }
    }

    /// Gives what was held back, and the whole reply.
    pub fn finish(mut self) -> (Vec<Delta>, Reply) {
        match self.stage {
            Stage::Start | Stage::Text { .. } => {
                let rest = std::mem::take(&mut self.pending);
                self.content(&rest);
            }
            Stage::Arguments { .. } => _ = self.reply.calls.pop(),
            _ => {}
        }
        (self.deltas, self.reply)
    }
}

impl Reply {
    /// `{"content": text or null, "tool_calls": [{"name", "arguments": {...}}]}`, with the arguments as they were written.
    pub fn to_json(&self) -> String {
        let call = |call: &Call| format!("{{\"name\":{},\"arguments\":{}}}", Value::from(&*call.name), call.arguments);
        let calls = Vec::from_iter(self.calls.iter().map(call)).join(",");
        format!("{{\"content\":{},\"tool_calls\":[{calls}]}}", Value::from(self.content.as_deref()))
    }
}
