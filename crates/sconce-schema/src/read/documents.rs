//! The parsed text of a schema and of the documents beside it, and the way back from a value to its place in them.

use crate::{
    Error, ErrorKind, Limits, Note, Options, deeper,
    error::{Fault, Place},
};
use foldhash::HashMap;
use serde_json::{Value, value::RawValue};
use std::ops::Range;

const DEFAULT_URI: &str = "json-schema:///";

/// The schema itself comes first.
pub(crate) struct Documents {
    values: Vec<(String, Value)>,
    may_be_dynamic: bool,
}

fn texts<'a>(schema: &'a str, options: &'a Options) -> impl Iterator<Item = (&'a str, &'a str)> {
    let others = options.documents.iter().map(|(uri, text)| (uri.as_str(), text.as_str()));
    [(options.base_uri.as_deref().unwrap_or(DEFAULT_URI), schema)].into_iter().chain(others)
}

fn without_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// The offset of the first bracket that lies more than `most` levels deep.
fn too_deep(text: &str, most: usize) -> Option<usize> {
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    text.bytes().position(|byte| {
        match (in_string, byte) {
            _ if std::mem::take(&mut escaped) => {}
            (true, b'\\') => escaped = true,
            (_, b'"') => in_string = !in_string,
            (false, b'[' | b'{') => depth += 1,
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > most
    })
}

fn parse(whole: &str, limits: &Limits) -> Result<Value, (Box<Fault>, Option<usize>)> {
    if whole.len() > limits.schema_bytes {
        return Err((
            Fault::limit("schema_bytes", format!("the schema is longer than {} bytes", limits.schema_bytes)),
            None,
        ));
    }
    let text = without_mark(whole);
    // The parser's own limit of 128 levels spares nearly every schema a second pass.
    if let Some(value) = (limits.nesting >= 128).then(|| serde_json::from_str(text).ok()).flatten() {
        return Ok(value);
    }
    if let Some(offset) = too_deep(whole, limits.nesting) {
        return Err((
            Fault::limit("nesting", format!("the schema nests more than {} levels deep", limits.nesting)),
            Some(offset),
        ));
    }
    let mut parser = serde_json::Deserializer::from_str(text);
    parser.disable_recursion_limit();
    serde::Deserialize::deserialize(&mut parser).and_then(|value| parser.end().map(|()| value)).map_err(|error| {
        let line: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let offset = whole.len() - text.len() + line + error.column().saturating_sub(1);
        (Fault::invalid(format!("the schema is not JSON: {error}")), Some(offset))
    })
}

/// The bytes of the value at `path`, or of its first line if it has several.
fn span(whole: &str, path: &[String]) -> Option<Range<u32>> {
    let mut text = without_mark(whole).trim();
    for step in path {
        text = match text.starts_with('[') {
            true => serde_json::from_str::<Vec<&RawValue>>(text).ok()?.get(step.parse::<usize>().ok()?)?.get(),
            false => serde_json::from_str::<HashMap<String, &RawValue>>(text).ok()?.get(step)?.get(),
        };
    }
    let start = text.as_ptr().addr() - whole.as_ptr().addr();
    Some(start as u32..(start + text.lines().next()?.len()) as u32)
}

fn pointer(path: &[String]) -> String {
    path.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
}

/// Calls `visit` with every value below `value` and its path.
fn walk(value: &Value, path: &mut Vec<String>, visit: &mut impl FnMut(Place, &[String])) {
    visit(Place::of(value), path);
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
    for (step, child) in
        items.chain(value.as_object().into_iter().flatten().map(|(name, member)| (name.clone(), member)))
    {
        path.push(step);
        deeper(|| walk(child, path, visit));
        path.pop();
    }
}

impl Documents {
    pub fn parse(schema: &str, options: &Options) -> Result<Self, Error> {
        let mut documents = Self { values: Vec::new(), may_be_dynamic: false };
        for (uri, text) in texts(schema, options) {
            let value = parse(text, &options.limits).map_err(|(fault, offset)| Error {
                kind: fault.kind,
                message: fault.message,
                document: (!documents.values.is_empty()).then(|| uri.to_owned()),
                pointer: None,
                span: offset
                    .map(|offset| text.floor_char_boundary(offset) as u32..text.ceil_char_boundary(offset + 1) as u32),
            })?;
            documents.values.push((uri.to_owned(), value));
            // The newer metaschemas have dynamic anchors too, and a name may be spelled with escapes.
            documents.may_be_dynamic |=
                ["cAnchor", "eAnchor", "/draft/20", "\\u00"].iter().any(|mark| text.contains(mark));
        }
        Ok(documents)
    }

    pub fn root(&self) -> &Value {
        &self.values[0].1
    }

    pub fn root_uri(&self) -> &str {
        &self.values[0].0
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().map(|(uri, value)| (uri.as_str(), value))
    }

    /// False if no reference can depend on the way by which it was reached.
    pub fn may_be_dynamic(&self) -> bool {
        self.may_be_dynamic
    }

    pub fn explain(&self, fault: Fault, schema: &str, options: &Options) -> Error {
        let mut error = Error { kind: fault.kind, message: fault.message, document: None, pointer: None, span: None };
        for (index, ((uri, text), (_, value))) in texts(schema, options).zip(&self.values).enumerate() {
            walk(value, &mut Vec::new(), &mut |place, path| {
                if Some(place) == fault.place {
                    (error.document, error.pointer) = ((index > 0).then(|| uri.to_owned()), Some(pointer(path)));
                    error.span = span(text, path);
                }
            });
        }
        if error.kind == ErrorKind::Unsupported {
            error.pointer.get_or_insert_default();
        }
        error
    }

    /// The notes on the schema itself, in written order.
    pub fn notes(&self, notes: Vec<(Place, String)>) -> Vec<Note> {
        let (mut messages, mut notes) = (HashMap::from_iter(notes), Vec::new());
        if !messages.is_empty() {
            walk(self.root(), &mut Vec::new(), &mut |place, path| {
                notes.extend(messages.remove(&place).map(|message| Note { pointer: pointer(path), message }));
            });
        }
        notes
    }
}
