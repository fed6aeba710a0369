//! Schemas that are not written in JSON: YAML, and the short form of the `llm` tool. Both become JSON text.

use serde_json::{Map, Value, json};
use std::path::Path;

const TYPES: [(&str, &str); 4] = [("str", "string"), ("int", "integer"), ("float", "number"), ("bool", "boolean")];

fn extension(name: &str) -> String {
    Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn is_yaml(name: &str) -> bool {
    ["yaml", "yml"].contains(&&*extension(name))
}

/// As in YAML 1.2, `yes` and `no` are strings.
pub fn from_yaml(text: &str) -> Result<String, String> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options::<Value>(text, options)
        .map(|schema| schema.to_string())
        .map_err(|cause| cause.render_with_formatter(&serde_saphyr::UserMessageFormatter))
}

/// A single word, or what looks like a path, is the name of a file, so that a slip in one is never taken for a schema.
pub fn is_short(given: &str) -> bool {
    let fields = given.split(':').next().unwrap_or_default();
    let is_path =
        fields.contains(['/', '\\']) || given.get(1..3) == Some(":\\") || is_yaml(given) || extension(given) == "json";
    given.trim().contains([' ', ',', '\n']) && !is_path
}

/// Fields such as `age int: in years`, one a line or else between commas. Each is required, and a string by default.
pub fn from_short(given: &str) -> Result<String, String> {
    let mut properties = Map::new();
    let separator = if given.trim().contains('\n') { '\n' } else { ',' };
    for field in given.split(separator).map(str::trim).filter(|field| !field.is_empty()) {
        let (head, description) = field.split_once(':').unwrap_or((field, ""));
        let (name, kind) = match Vec::from_iter(head.split_whitespace())[..] {
            [name] => (name, "str"),
            [name, kind] => (name, kind),
            _ => return Err(format!("`{field}` is not NAME, NAME TYPE or NAME TYPE: DESCRIPTION")),
        };
        let kind = TYPES
            .iter()
            .find(|known| known.0 == kind)
            .ok_or_else(|| format!("the type `{kind}` is not str, int, float or bool"))?;
        let mut schema = json!({"type": kind.1});
        if !description.trim().is_empty() {
            schema["description"] = description.trim().into();
        }
        if name.contains(',') || properties.insert(name.to_owned(), schema).is_some() {
            return Err(format!("the name `{name}` is repeated, or has a comma"));
        }
    }
    let required = Vec::from_iter(properties.keys());
    (!required.is_empty())
        .then(|| json!({"type": "object", "properties": properties, "required": required}).to_string())
        .ok_or("it has no field".into())
}
