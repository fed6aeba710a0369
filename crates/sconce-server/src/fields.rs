//! Reads a request's object field by field. One that is left unread is refused by name, and never passed over in silence.

use crate::fault::Fault;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) struct Fields {
    /// Where it is in the request, with a dot after it unless it is the whole.
    prefix: String,
    unread: Map<String, Value>,
}

impl Fields {
    /// A field that is null counts as absent.
    pub fn new(path: &str, value: Value) -> Result<Self, Fault> {
        let Value::Object(mut unread) = value else {
            return Err(Fault::of(if path.is_empty() { "body" } else { path }, "it must be an object"));
        };
        unread.retain(|_, value| !value.is_null());
        Ok(Self { prefix: if path.is_empty() { String::new() } else { format!("{path}.") }, unread })
    }

    pub fn path(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn fault(&self, key: &str, cause: impl std::fmt::Display) -> Fault {
        Fault::of(&self.path(key), cause)
    }

    pub fn has(&self, key: &str) -> bool {
        self.unread.contains_key(key)
    }

    pub fn value(&mut self, key: &str) -> Option<Value> {
        self.unread.shift_remove(key)
    }

    /// Through its text, for which serde names the type and the value that it did not expect.
    pub fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, Fault> {
        let read = self.value(key).map(|value| serde_json::from_str(&value.to_string())).transpose();
        read.map_err(|cause| self.fault(key, cause.to_string().split(" at line ").next().unwrap_or_default()))
    }

    pub fn required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, Fault> {
        self.optional(key)?.ok_or_else(|| self.fault(key, "it is required"))
    }

    pub fn object(&mut self, key: &str) -> Result<Option<Self>, Fault> {
        self.value(key).map(|value| Self::new(&self.path(key), value)).transpose()
    }

    /// A list of objects, or a string as one block of text.
    pub fn blocks(&mut self, key: &str) -> Result<Vec<Self>, Fault> {
        let items = match self.value(key) {
            None => Vec::new(),
            Some(Value::String(text)) => vec![serde_json::json!({"type": "text", "text": text})],
            Some(Value::Array(items)) => items,
            Some(_) => return Err(self.fault(key, "it must be a list")),
        };
        items
            .into_iter()
            .enumerate()
            .map(|(index, item)| Self::new(&format!("{}[{index}]", self.path(key)), item))
            .collect()
    }

    /// The text of a string, or of a list of blocks that are all text.
    pub fn text(&mut self, key: &str) -> Result<String, Fault> {
        let text = |mut block: Self| match &*block.required::<String>("type")? {
            "text" => block.required::<String>("text"),
            other => Err(block.fault("type", format!("only text is supported, not `{other}`"))),
        };
        Ok(self.blocks(key)?.into_iter().map(text).collect::<Result<Vec<_>, _>>()?.join("\n"))
    }

    /// Takes fields that do not bear on the output.
    pub fn pass_over(&mut self, keys: &[&str]) {
        keys.iter().for_each(|key| _ = self.value(key));
    }

    /// Takes fields if they have the value that asks for nothing.
    pub fn pass_over_neutral(&mut self, neutral: &Value) {
        let is_same = |a: &Value, b: &Value| a == b || a.as_f64().is_some_and(|a| Some(a) == b.as_f64());
        self.unread.retain(|key, value| !is_same(value, &neutral[key]));
    }

    pub fn finish(self) -> Result<(), Fault> {
        self.unread
            .keys()
            .next()
            .map_or(Ok(()), |key| Err(self.fault(key, "this parameter, or this value of it, is not supported")))
    }
}
