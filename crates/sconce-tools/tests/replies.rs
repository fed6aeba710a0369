//! Each format's language and parser, on replies as the models' own chat templates write them and on random ones.

use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use sconce::{Language, Options, Vocabulary};
use sconce_tools::{Delta, Format, Protocol, Tool, ToolChoice};
use serde_json::{Value, json};

const ANSWER: &str =
    r#"{"properties": {"name": {"enum": ["get", "<tool_call>"]}, "n": {"type": "integer"}}, "required": ["name"]}"#;

fn tools() -> Vec<Tool> {
    let weather = json!({"properties": {"city": {"type": "string"}}, "required": ["city"]});
    let list = json!([
        {"type": "function", "function": {"name": "get_weather", "description": "Today's weather", "parameters": weather}},
        {"name": "weather", "inputSchema": {"properties": {"days": {"type": "array", "items": {"type": "object"}}}}},
        {"name": "get"},
    ]);
    Tool::list(&format!("\u{feff}{}", json!({"result": {"tools": list}}))).unwrap()
}

fn protocol(format: &str, choice: &str) -> Protocol {
    Protocol::new(Format::named(format).unwrap(), tools(), choice.parse().unwrap()).unwrap()
}

fn accepts(protocol: &Protocol, text: &str) -> bool {
    protocol.checker(&Options::default()).unwrap().check(text.as_bytes()).is_ok()
}

#[test]
fn each_family_s_own_calls_are_accepted_and_read() {
    let (first, second) =
        (r#"{"name": "get_weather", "arguments": {"city": "Oslo}\""}}"#, r#"{"name": "get", "arguments": {}}"#);
    for (format, text, count) in [
        ("hermes", format!("<tool_call>\n{first}\n</tool_call>\n<tool_call>\n{second}\n</tool_call>"), 2),
        ("smollm2", format!("<tool_call>[{first}, {second}]</tool_call>"), 2),
        ("smollm2", format!("<tool_call>[\n{first}\n]</tool_call>"), 1),
        ("llama3", first.replace("arguments", "parameters"), 1),
        ("llama3", format!("<|python_tag|>{}", first.replace("arguments", "parameters")), 1),
        ("mistral", format!("[TOOL_CALLS] [{first}, {second}]"), 2),
        ("mistral-args", r#"[TOOL_CALLS]get_weather[ARGS]{"city": "Oslo}\""}[TOOL_CALLS]get[ARGS]{}"#.to_owned(), 2),
        ("envelope", first.replace("arguments", "args").replace("{\"name", "{\"type\": \"tool\", \"name"), 1),
    ] {
        let allowed = ["auto", "required", "get_weather", "weather", "none"]
            .map(|choice| accepts(&protocol(format, choice), &text));
        assert_eq!(allowed, [true, true, count == 1, false, false], "{text}");
        let auto = protocol(format, "auto");
        assert_eq!(accepts(&auto.clone().with_one_call(), &text), count == 1);
        assert!(
            !accepts(&auto, &text.replace("city", "town")) && !accepts(&auto, &text.replace("get_weather", "get_rain"))
        );
        let calls =
            [json!({"name": "get_weather", "arguments": {"city": "Oslo}\""}}), json!({"name": "get", "arguments": {}})];
        let reply: Value = serde_json::from_str(&auto.parse(&text).to_json()).unwrap();
        assert_eq!(reply, json!({"content": null, "tool_calls": calls[..count]}));
    }
}

#[test]
fn an_answer_is_text_or_a_value_of_the_final_schema() {
    for (format, schema, text, content) in [
        ("hermes", None, " It is <b>warm</b>. <tool\n", "It is <b>warm</b>. <tool"),
        ("llama3", None, r#"{"city": 1}"#, r#"{"city": 1}"#),
        ("envelope", None, r#"{"type": "final", "data": "a\n\"b\" \ud83e\udd99"}"#, "a\n\"b\" 🦙"),
        ("envelope", Some(ANSWER), r#"{"type": "final", "data": {"name": "get"}}"#, r#"{"name": "get"}"#),
        ("llama3", Some(ANSWER), r#"{"name": "get", "n": 1}"#, r#"{"name": "get", "n": 1}"#),
        ("hermes", Some(ANSWER), r#"{"name": "<tool_call>"}"#, r#"{"name": "<tool_call>"}"#),
    ] {
        let with = |choice| {
            schema
                .into_iter()
                .fold(protocol(format, choice), |protocol, schema| protocol.with_answer(schema, Language::Default))
        };
        assert_eq!(
            ["auto", "none", "required"].map(|choice| accepts(&with(choice), text)),
            [true, true, false],
            "{text}"
        );
        assert_eq!(with("auto").parse(text).content.as_deref(), Some(content));
    }
}

#[test]
fn random_replies_hold_valid_calls_and_stream_as_they_parse() {
    let words = ["<tool_call>", "[TOOL_CALLS]", "{\"name\": \"", "\"}}", "\"}", "\": {\"", "}}\n", "é"]
        .map(|word| word.as_bytes().to_vec());
    let vocabulary = Vocabulary::from_tokens((0..=255).map(|byte| vec![byte]).chain(words), &[264]).unwrap();
    let (mut random, tools, mut calls) = (SmallRng::seed_from_u64(0), tools(), 0);
    for (format, round) in Format::all().iter().flat_map(|format| (0..60).map(move |round| (format, round))) {
        let mut protocol = protocol(format.name(), ["auto", "required", "none", "weather", "auto"][round % 5]);
        if round % 3 == 0 {
            protocol = protocol.with_answer(ANSWER, Language::Default);
        }
        let (mut matcher, mut text) = (
            protocol.constraint(&vocabulary, &Options::default()).unwrap().matcher_with_budget(150).unwrap(),
            Vec::new(),
        );
        while !(matcher.must_end() || matcher.may_end() && random.random_ratio(1, 8)) {
            let mut allowed = matcher.allowed_tokens(999).unwrap();
            allowed.retain(|&token| token != 264);
            let long = allowed.iter().position(|&token| token > 255).filter(|_| random.random_ratio(1, 3));
            let Some(&token) = allowed[long.unwrap_or(0)..].choose(&mut random) else { break };
            matcher.accept(token).unwrap();
            text.extend(vocabulary.bytes(token));
        }
        assert!(matcher.may_end());
        let (text, mut parser) = (String::from_utf8(text).unwrap(), protocol.parser());
        let mut deltas = Vec::from_iter(text.chars().flat_map(|c| parser.push(&c.to_string())));
        let (rest, reply) = parser.finish();
        deltas.extend(rest);
        assert_eq!(reply, protocol.parse(&text), "{text}");
        let streamed: String =
            deltas.iter().map(|(Delta::Content(text) | Delta::Call(text) | Delta::Arguments(text))| &**text).collect();
        let whole = reply
            .calls
            .iter()
            .fold(reply.content.clone().unwrap_or_default(), |whole, call| whole + &call.name + &call.arguments);
        assert_eq!(streamed, whole, "{text}");
        assert!(![1, 3].contains(&(round % 5)) || !reply.calls.is_empty(), "{text}");
        for call in &reply.calls {
            let tool = tools.iter().find(|tool| tool.name() == call.name).unwrap();
            assert!(jsonschema::is_valid(tool.parameters(), &serde_json::from_str(&call.arguments).unwrap()), "{text}");
            calls += 1;
        }
    }
    assert!(calls > 150, "{calls}");
}

#[test]
fn a_format_is_known_by_the_chat_template() {
    for (template, size, format) in [
        (r#"{{- "<tool_call>\n{\"name\": <function-name>" }}"#, 896, "hermes"),
        ("<tool_call>\n<function=", 896, "envelope"),
        (r#"<|start_header_id|>{{- '"parameters": ' }}"#, 2048, "llama3"),
        ("an assistant named SmolLM", 2048, "smollm2"),
        ("an assistant named SmolLM", 960, "envelope"),
        ("[TOOL_CALLS]", 4096, "mistral"),
    ] {
        assert_eq!(Format::of_model(template, size).name(), format);
    }
}

#[test]
fn a_bad_list_is_refused_with_the_tool_s_name() {
    let compile = |list: &str, choice: &str| {
        let protocol =
            Protocol::new(Format::named("hermes").unwrap(), Tool::list(list)?, choice.parse::<ToolChoice>().unwrap())?;
        protocol.checker(&Options::default())
    };
    for (list, choice, part) in [
        (
            r#"[{"name": "a"}, {"name": "b", "parameters": {"properties": {"x": {"type": "txt"}}}}]"#,
            "auto",
            "`b` is refused",
        ),
        (r#"[{"name": "a"}, {"name": "a"}]"#, "auto", "two tools"),
        (r#"[{"name": "a"}, {"name": "a\"b"}]"#, "auto", "tool 2"),
        (r#"[{"name": "a", "parameters": {"type": "array"}}]"#, "auto", "\"object\""),
        (r#"[{"type": "web_search"}]"#, "auto", "`web_search`"),
        (r#"[{"name": "a"}]"#, "b", "one of the tools: a"),
        ("[]", "required", "no tools"),
        ("{}", "auto", "an array of tools"),
    ] {
        let message = compile(list, choice).unwrap_err().to_string();
        assert!(message.contains(part), "{message}");
    }
}
