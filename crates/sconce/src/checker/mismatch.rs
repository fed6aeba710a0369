//! Where a text stops being valid, and how to say so.

use std::fmt;

/// The most characters that are quoted.
const QUOTED: usize = 60;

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
    /// What is wrong, where more can be said than what was expected.
    reason: Option<String>,
}

enum Open<'a> {
    /// With the index of its last item.
    Array(usize),
    /// With its keys so far, and whether the last one's value has begun.
    Object(Vec<&'a [u8]>, bool),
}

/// The string, number, literal or single other byte that `text` starts with. A string that is never closed is all of it.
fn token(text: &[u8]) -> &[u8] {
    let mut is_escaped = false;
    let closes = |&byte: &u8| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    };
    let length = match text[0] {
        b'"' => text[1..].iter().position(closes).map(|end| end + 2),
        _ => text.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"+-.".contains(byte)),
    };
    &text[..length.unwrap_or(text.len()).max(1)]
}

fn quoted(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    let shown = String::from_iter(text.chars().take_while(|c| !c.is_control()).take(QUOTED));
    if shown.len() < text.len() { shown + "..." } else { shown }
}

fn decoded(key: &[u8]) -> String {
    serde_json::from_slice(key).unwrap_or_else(|_| String::from_utf8_lossy(key).into_owned())
}

impl Mismatch {
    pub(super) fn new(text: &[u8], offset: usize, expected: Vec<u8>) -> Self {
        Self { offset, expected, pointer: None, is_at_end: offset == text.len(), reason: None }
    }

    /// Finds its place in a text that is well-formed JSON up to the offset. `rest` would finish the document from there.
    pub(super) fn in_json(self, text: &[u8], rest: Option<Vec<u8>>) -> Self {
        let (mut open, mut at, mut last) = (Vec::new(), 0, &b" "[..]);
        while at < self.offset {
            let own = token(&text[at..]);
            at += own.len();
            match (own[0], open.last_mut()) {
                (b'"', Some(Open::Object(keys, false))) if at <= self.offset => keys.push(own),
                (b':' | b',', Some(Open::Object(_, is_in_value))) => *is_in_value = own == b":",
                (b',', Some(Open::Array(index))) => *index += 1,
                (b'[', _) => open.push(Open::Array(0)),
                (b'{', _) => open.push(Open::Object(Vec::new(), false)),
                (b']' | b'}', _) => _ = open.pop(),
                _ => {}
            }
            last = if own[0].is_ascii_whitespace() { last } else { own };
        }
        // The token at fault has the byte in it, could not end before it, or starts with it.
        let is_inside =
            at > self.offset || !self.expected.contains(&b' ') && last != b" " && rest.as_deref() != Some(&[]);
        let is_open_string = last[0] == b'"' && self.is_at_end && serde_json::from_slice::<String>(last).is_err();
        let follows_value = !is_inside && !is_open_string && !b" [{,:".contains(&last[0]);
        let culprit = if is_inside || follows_value || self.is_at_end { last } else { token(&text[self.offset..]) };
        let is_scalar = !follows_value && serde_json::from_slice::<&serde_json::value::RawValue>(culprit).is_ok();
        let onward =
            rest.filter(|rest| !rest.is_empty()).map(|rest| format!("it could go on with `{}`", quoted(&rest)));
        let reason = match open.last() {
            Some(Open::Object(keys, false)) if is_scalar && culprit[0] == b'"' => {
                let key = decoded(culprit);
                let fault =
                    if keys.iter().any(|known| decoded(known) == key) { "repeated" } else { "not allowed here" };
                Some(format!("the key {} is {fault}", quoted(culprit)))
            }
            _ if is_scalar => Some(format!("the value {} is not allowed here", quoted(culprit))),
            _ if is_inside && culprit[0] == b'"' && text.get(self.offset).is_some_and(u8::is_ascii_control) => {
                Some("a line break or another control character must be escaped".into())
            }
            _ => onward,
        };
        // After a whole value, the fault is its container's.
        open.pop_if(|_| follows_value);
        let step = |open: &Open| match open {
            Open::Array(index) => format!("/{index}"),
            Open::Object(keys, true) => {
                format!("/{}", decoded(keys.last().unwrap_or(&&[][..])).replace('~', "~0").replace('/', "~1"))
            }
            Open::Object(_, false) => String::new(),
        };
        Self { pointer: Some(open.iter().map(step).collect()), reason, ..self }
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
        names.extend(
            self.expected.iter().any(|byte| !byte.is_ascii()).then(|| "some character beyond ASCII".to_owned()),
        );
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
        write!(f, ": expected {}", self.wanted())?;
        self.reason.iter().try_for_each(|reason| write!(f, "; {reason}"))
    }
}

impl std::error::Error for Mismatch {}
