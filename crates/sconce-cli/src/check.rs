//! `sconce check`.

use crate::{
    constraint,
    failure::{Failure, notice},
    schema::read_text,
};
use sconce::Language;
use std::{
    fs::File,
    io::{self, Write},
    process::ExitCode,
};

/// The longest text that is checked.
const TEXT_BYTES: usize = 256 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    constraint: constraint::Arguments,
    /// Which of a schema's valid texts are allowed: exact, ordered or default
    #[arg(long, value_name = "PRESET", default_value = "exact")]
    language: Language,
    /// A document to check, or - for standard input. The exit status is 1 if it is not valid
    #[arg(long, value_name = "FILE")]
    text: Option<String>,
}

/// Names the bytes that would have been taken, with runs such as `0-9` as one.
fn describe(expected: &[u8]) -> String {
    let visible: Vec<_> = expected.iter().copied().filter(u8::is_ascii_graphic).collect();
    let name = |run: &[u8]| match run {
        [first, _, .., last] => vec![format!("{}-{}", char::from(*first), char::from(*last))],
        _ => run.iter().map(|&byte| format!("`{}`", char::from(byte))).collect(),
    };
    let mut names: Vec<_> = visible
        .chunk_by(|a, b| a + 1 == *b && a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric())
        .flat_map(name)
        .collect();
    names.extend(expected.iter().any(|byte| !byte.is_ascii()).then(|| "a character beyond ASCII".to_owned()));
    // Where any whitespace may stand, it is not worth naming.
    if names.is_empty() || !b" \t\n".iter().all(|blank| expected.contains(blank)) {
        let blanks = [(b' ', "a space"), (b'\t', "a tab"), (b'\n', "a line break")];
        names.extend(blanks.iter().filter(|blank| expected.contains(&blank.0)).map(|blank| blank.1.to_owned()));
    }
    match &names[..] {
        [] => "no more text".to_owned(),
        [only] => only.clone(),
        _ if names.len() > 24 => "other text".to_owned(),
        [others @ .., last] => format!("{} or {last}", others.join(", ")),
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode, Failure> {
    let loaded = arguments.constraint.load(arguments.language)?;
    let checker = loaded.checker();
    for note in checker.notes() {
        notice(format_args!("note: at #{}: {}, so it is not enforced", note.pointer, note.message));
    }
    if let Some(name) = &arguments.text {
        let whole = if name == "-" {
            read_text(Ok(io::stdin()), "standard input", TEXT_BYTES)
        } else {
            read_text(File::open(name), name, TEXT_BYTES)
        }?;
        // A file's last line break is no part of the document, and its line ends may be Windows', unless a grammar says so.
        let (is_json, unix) = (loaded.is_json(), whole.replace("\r\n", "\n"));
        let readings = [&*whole, &*unix].map(|text| [text, text.strip_suffix('\n').unwrap_or(text)]).concat();
        let reach = |text: &&str| checker.check(text.as_bytes()).err().map_or(usize::MAX, |mismatch| mismatch.offset);
        let text = match is_json {
            true => whole.trim_end_matches([' ', '\t', '\r', '\n']),
            false if reach(&&*whole) == usize::MAX => &whole,
            false => readings.into_iter().max_by_key(reach).unwrap_or_default(),
        };
        checker.check(text.as_bytes()).map_err(|mismatch| {
            let fault = if mismatch.offset == text.len() {
                "is not a valid document as it ends"
            } else {
                "cannot become valid"
            };
            let message =
                format!("the text {fault} at byte {}: expected {}", mismatch.offset, describe(&mismatch.expected));
            Failure::running(message).pointing(name, text, mismatch.offset..mismatch.offset + 1)
        })?;
    }
    writeln!(io::stdout(), "ok")?;
    Ok(ExitCode::SUCCESS)
}
