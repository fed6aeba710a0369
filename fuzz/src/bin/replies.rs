//! The parser of tool calls takes any text. It reads a valid reply alike, whole or in pieces, and its calls are JSON.
#![no_main]

use sconce::{Checker, Options};
use sconce_tools::{Format, Protocol, Tool};
use std::sync::LazyLock;

const TOOLS: &str = r#"[{"name": "a", "parameters": {"additionalProperties": true}}, {"name": "a.b"}]"#;

static PROTOCOLS: LazyLock<Vec<(Protocol, Checker)>> = LazyLock::new(|| {
    let choices =
        Format::all().iter().flat_map(|format| ["auto", "required", "none", "a"].map(|choice| (format, choice)));
    let plain =
        choices.map(|(format, choice)| Protocol::new(format, Tool::list(TOOLS).unwrap(), choice.parse().unwrap()));
    let all = plain
        .map(Result::unwrap)
        .flat_map(|protocol| [protocol.clone().with_answer("true", Options::default()), protocol]);
    all.map(|protocol| (protocol.clone(), protocol.checker(&Options::default()).unwrap())).collect()
});

libfuzzer_sys::fuzz_target!(|input: (u8, u8, &str)| {
    let (index, size, given) = input;
    let (protocol, checker) = &PROTOCOLS[usize::from(index) % PROTOCOLS.len()];
    let sample = checker.sample(sconce_fuzz::random(input)).unwrap();
    for text in [given, &sample, &format!("{}{given}", &sample[..sample.floor_char_boundary(size.into())])] {
        let (whole, mut parser, characters) = (protocol.parse(text), protocol.parser(), Vec::from_iter(text.chars()));
        characters.chunks(usize::from(size % 7) + 1).for_each(|piece| _ = parser.push(&String::from_iter(piece)));
        let streamed = parser.finish().1;
        if checker.check(text.as_bytes()).is_ok() {
            assert_eq!(streamed, whole, "{text:?}");
            assert!(serde_json::from_str::<&serde_json::value::RawValue>(&whole.to_json()).is_ok(), "{text:?}");
        }
    }
});
