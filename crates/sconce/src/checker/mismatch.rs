//! Where a text stops being valid, and how to say so.

use std::fmt;

/// With more names than this, a list of what was expected helps nobody.
const NAMES: usize = 24;

/// Where a text stops being the start of a valid document. It displays as a sentence for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The offset of the first byte that is refused, or the text's length if it ends too early.
    pub offset: usize,
    /// The bytes that would have been taken there.
    pub expected: Vec<u8>,
    /// For a schema, the JSON Pointer of the value that the byte is in.
    pub pointer: Option<String>,
    is_at_end: bool,
    /// The key that the byte is in, as it is written, and whether its object has had it already.
    key: Option<(String, bool)>,
}

enum Open<'a> {
    /// With the index of its last item.
    Array(usize),
    /// With its keys so far, and whether the last one's value has begun.
    Object(Vec<&'a [u8]>, bool),
}

/// The string that `text` starts with, quotes included, or all of it if that is never closed.
fn string(text: &[u8]) -> &[u8] {
    let mut is_escaped = false;
    let closes = |&byte: &u8| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    };
    text[1..].iter().position(closes).map_or(text, |end| &text[..end + 2])
}

fn decoded(key: &[u8]) -> String {
    serde_json::from_slice(key).unwrap_or_else(|_| String::from_utf8_lossy(key).into_owned())
}

impl Mismatch {
    pub(super) fn new(text: &[u8], offset: usize, expected: Vec<u8>) -> Self {
        Self { offset, expected, pointer: None, is_at_end: offset == text.len(), key: None }
    }

    /// Finds its place in a text that is well-formed JSON up to the offset.
    pub(super) fn in_json(mut self, text: &[u8]) -> Self {
        let (mut open, mut at) = (Vec::new(), 0);
        while at < self.offset || text.get(at) == Some(&b'"') && at == self.offset {
            let token = if text[at] == b'"' { string(&text[at..]) } else { &text[at..=at] };
            at += token.len();
            match (token[0], open.last_mut()) {
                (b'"', Some(Open::Object(keys, false))) if at > self.offset => {
                    let (key, shown) = (decoded(token), String::from_utf8_lossy(&token[..token.len().min(80)]));
                    self.key = Some((shown.into_owned(), keys.iter().any(|known| decoded(known) == key)));
                }
                (b'"', Some(Open::Object(keys, false))) => keys.push(token),
                (b':' | b',', Some(Open::Object(_, is_in_value))) => *is_in_value = token == b":",
                (b',', Some(Open::Array(index))) => *index += 1,
                (b'[', _) => open.push(Open::Array(0)),
                (b'{', _) => open.push(Open::Object(Vec::new(), false)),
                (b']' | b'}', _) => _ = open.pop(),
                _ => {}
            }
        }
        // A bracket or a comma that only ends a whole value is the container's fault.
        let last = text[..self.offset].trim_ascii_end().last();
        let ends_value = matches!(text.get(self.offset), Some(b']' | b'}' | b',') | None) && last != Some(&b':');
        if ends_value && self.expected.iter().any(|byte| b",]}".contains(byte)) && !self.expected.contains(&b'\\') {
            open.pop();
        }
        let step = |open: &Open| match open {
            Open::Array(index) => format!("/{index}"),
            Open::Object(keys, true) => {
                format!("/{}", decoded(keys.last().unwrap_or(&&[][..])).replace('~', "~0").replace('/', "~1"))
            }
            Open::Object(_, false) => String::new(),
        };
        Self { pointer: Some(open.iter().map(step).collect()), ..self }
    }

    /// Names the bytes that would have been taken, with runs such as `0-9` as one.
    fn wanted(&self) -> String {
        let visible = Vec::from_iter(self.expected.iter().copied().filter(u8::is_ascii_graphic));
        let name = |run: &[u8]| match run {
            [first, _, .., last] => vec![format!("{}-{}", char::from(*first), char::from(*last))],
            _ => run.iter().map(|&byte| format!("`{}`", char::from(byte))).collect(),
        };
        let runs = visible.chunk_by(|a, b| a + 1 == *b && a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric());
        let mut names = Vec::from_iter(runs.flat_map(name));
        names.extend(self.expected.iter().any(|byte| !byte.is_ascii()).then(|| "a character beyond ASCII".to_owned()));
        // Where any whitespace may stand, it is not worth naming.
        if names.is_empty() || !b" \t\n".iter().all(|blank| self.expected.contains(blank)) {
            let blanks = [(b' ', "a space"), (b'\t', "a tab"), (b'\n', "a line break")];
            names
                .extend(blanks.iter().filter(|blank| self.expected.contains(&blank.0)).map(|blank| blank.1.to_owned()));
        }
        match &names[..] {
            [] => "no more text".to_owned(),
            [only] => only.clone(),
            _ if names.len() > NAMES => "other text".to_owned(),
            [others @ .., last] => format!("{} or {last}", others.join(", ")),
        }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fault = if self.is_at_end { "is not a valid document as it ends" } else { "cannot become valid" };
        write!(f, "the text {fault} at byte {}", self.offset)?;
        self.pointer
            .iter()
            .filter(|pointer| !pointer.is_empty())
            .try_for_each(|pointer| write!(f, ", in {pointer}"))?;
        match &self.key {
            Some((key, true)) => write!(f, ": the key {key} is repeated"),
            Some((key, false)) if !self.is_at_end => {
                write!(f, ": expected {}; the key {key} is not allowed here", self.wanted())
            }
            _ => write!(f, ": expected {}", self.wanted()),
        }
    }
}

impl std::error::Error for Mismatch {}
