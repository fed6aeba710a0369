//! A tool's name, description and parameters, from the ways in which APIs list them.

use crate::Error;
use serde_json::{Value, json};

/// Longer than any API allows.
const NAME_BYTES: usize = 256;

/// A function that a model may call.
#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    name: String,
    description: String,
    parameters: Value,
}

impl Tool {
    /// `parameters` is the JSON Schema of an object. Null means that there are none.
    pub fn new(name: &str, description: &str, mut parameters: Value) -> Result<Self, Error> {
        // Every format writes a name without escapes.
        if name.is_empty()
            || name.len() > NAME_BYTES
            || !name.chars().all(|c| c.is_alphanumeric() || "_-.:/".contains(c))
        {
            return Err(Error::List(format!(
                "a tool's name must be 1 to {NAME_BYTES} letters, digits or signs of `_-.:/`, not {name:?}"
            )));
        }
        if parameters.is_null() || parameters == json!({}) {
            parameters = json!({"type": "object", "properties": {}});
        }
        let kind = parameters.as_object_mut().map(|schema| schema.entry("type").or_insert("object".into()));
        if kind.is_none_or(|kind| kind != "object") {
            return Err(Error::List(format!(
                "the parameters of the tool `{name}` must be a schema whose `type` is \"object\""
            )));
        }
        Ok(Self { name: name.to_owned(), description: description.to_owned(), parameters })
    }

    /// Reads one entry of OpenAI's, Anthropic's or MCP's list of tools.
    pub fn from_value(entry: &Value) -> Result<Self, Error> {
        if let Some(kind) = entry["type"].as_str().filter(|kind| !["function", "custom"].contains(kind)) {
            return Err(Error::List(format!("tools of the type `{kind}` are not supported; only functions are")));
        }
        let function = entry.get("function").unwrap_or(entry);
        let name =
            function["name"].as_str().ok_or_else(|| Error::List("a tool needs a `name` that is a string".into()))?;
        let parameters = ["parameters", "inputSchema", "input_schema"].into_iter().find_map(|key| function.get(key));
        let is_slip = |key: &&String| ["param", "input", "arg", "schema"].iter().any(|start| key.starts_with(start));
        let keys = function.as_object().into_iter().flat_map(|fields| fields.keys());
        if let Some(key) = keys.filter(|key| parameters.is_none() && *key != "input_examples").find(is_slip) {
            return Err(Error::List(format!(
                "the tool `{name}` has `{key}`; the schema of its arguments is `parameters`"
            )));
        }
        Self::new(name, function["description"].as_str().unwrap_or_default(), parameters.cloned().unwrap_or_default())
    }

    /// Reads OpenAI's `tools` array, or the result of MCP's `tools/list`.
    pub fn list(json: &str) -> Result<Vec<Self>, Error> {
        let file: Value = serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .map_err(|cause| Error::List(format!("the tools are not JSON: {cause}")))?;
        let entries = [&file, &file["tools"], &file["result"]["tools"]].into_iter().find_map(Value::as_array);
        let entries = entries
            .ok_or_else(|| Error::List("expected an array of tools, or an object that has one as `tools`".into()))?;
        entries
            .iter()
            .zip(1..)
            .map(|(entry, number)| {
                Self::from_value(entry).map_err(|cause| Error::List(format!("tool {number}: {cause}")))
            })
            .collect()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The schema of its arguments.
    pub fn parameters(&self) -> &Value {
        &self.parameters
    }

    /// As an entry of OpenAI's list, which is what chat templates take.
    pub fn to_value(&self) -> Value {
        json!({"type": "function", "function": {"name": self.name, "description": self.description, "parameters": self.parameters}})
    }
}
