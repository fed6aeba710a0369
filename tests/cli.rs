//! The `sconce` command, end to end. The tests that generate download SmolLM2-135M-Instruct.

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const PERSON: &str =
    r#"{"properties": {"name": {"type": "string"}, "age": {"type": "integer"}}, "required": ["name", "age"]}"#;

struct Run {
    status: i32,
    out: String,
    err: String,
}

fn sconce_in(folder: &Path, arguments: &[&str], input: &str) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sconce"));
    command.args(arguments).current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // A run that fails early does not read its input.
    child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run { status: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

fn sconce(arguments: &[&str], input: &str) -> Run {
    sconce_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), arguments, input)
}

#[track_caller]
fn assert_fails(run: &Run, status: i32, parts: &[&str]) {
    assert_eq!((run.status, run.out.as_str()), (status, ""), "{}", run.err);
    assert_eq!(run.err.matches("error:").count(), 1, "{}", run.err);
    parts.iter().for_each(|part| assert!(run.err.contains(part), "no `{part}` in {}", run.err));
}

#[track_caller]
fn assert_valid(schema: &str, document: &str) {
    let validator =
        jsonschema::options().should_validate_formats(true).build(&serde_json::from_str(schema).unwrap()).unwrap();
    assert!(validator.is_valid(&serde_json::from_str(document).unwrap()), "{document}");
}

#[test]
fn generates_from_a_prompt_and_piped_input() {
    let run =
        sconce(&["generate", "--model", MODEL, "--schema", PERSON, "Extract the person."], "Ada is 36 years old.\r\n");
    assert_eq!((run.status, run.err.as_str()), (0, ""));
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&run.out).unwrap(),
        serde_json::json!({"name": "Ada", "age": 36})
    );
}

#[test]
fn a_budget_closes_the_document_with_status_3() {
    let schema = "grammars/invoice.schema.json";
    let prompt = "Invoice A-77 from Northfield Paper Mill, 2026-11-02: 10 notebooks at 3.25 USD.";
    let run = sconce(&["generate", "--model", MODEL, "--schema", schema, "--max-tokens", "56", prompt], "");
    assert_eq!(run.status, 3, "{}", run.err);
    assert_valid(include_str!("../grammars/invoice.schema.json"), &run.out);
}

#[test]
fn a_seed_repeats_a_sampled_object() {
    let arguments =
        ["generate", "--model", MODEL, "--json", "--temperature", "1", "--seed", "4", "--max-tokens", "16", "A cat."];
    let (first, second) = (sconce(&arguments, ""), sconce(&arguments, ""));
    assert_valid(r#"{"type": "object"}"#, &first.out);
    assert_eq!(first.out, second.out);
}

#[test]
fn bad_requests_get_one_message() {
    let generate =
        |more: &[&str], input: &str| sconce(&[&["generate", "--schema", PERSON, "Hi"], more].concat(), input);
    assert_fails(&generate(&["--model", MODEL, "--max-tokens", "2"], ""), 2, &["budget of 2 tokens", "--max-tokens"]);
    assert_fails(&generate(&["--model", MODEL], &"word ".repeat(9000)), 2, &["prompt takes", "8192"]);
    assert_fails(&generate(&["--model", "./no/such/folder"], ""), 2, &["cannot find the model"]);
    assert_fails(&generate(&["--model", "grammars"], ""), 2, &["config.json"]);
    assert_fails(&generate(&["--top-p", "2"], ""), 2, &["top-p"]);
    assert_fails(&sconce(&["generate", "--schema", "absent.json", "Hi"], ""), 2, &["absent.json"]);
    assert_fails(&sconce(&["generate", "--json"], ""), 2, &["no prompt"]);
}

#[test]
fn a_refused_schema_is_shown_with_its_place() {
    let schema = "{\n  \"properties\": {\n    \"id\": {\"pattern\": \"(a)\\\\1\"}\n  }\n}";
    assert_fails(
        &sconce(&["check", "--schema", schema], ""),
        2,
        &["#/properties/id/pattern", "back-reference", ":3:23"],
    );
    assert_fails(&sconce(&["check", "--schema", "{\"type\": }"], ""), 2, &["not JSON", "line 1"]);
    assert_fails(&sconce(&["check", "--schema", PERSON, "--limit", "nesting=2"], ""), 2, &["limit `nesting`"]);
}

#[test]
fn check_judges_a_text_and_lists_what_it_does_not_enforce() {
    let check = |text| sconce(&["check", "--schema", PERSON, "--text", "-"], text);
    assert_eq!(check("\u{feff}{\"age\": 3,\r\n \"name\": \"é\"}\r\n").out, "ok\n");
    assert_fails(&check(r#"{"age": "3"}"#), 1, &["byte 8", "0-9"]);
    assert_fails(&check(r#"{"age": 3"#), 1, &["as it ends"]);
    let run = sconce(&["check", "--schema", r#"{"format": "colour", "maxlength": 3}"#], "");
    assert!(run.status == 0 && run.err.contains("#/format") && run.err.contains("`maxlength`"), "{}", run.err);
}

#[test]
fn references_reach_files_beside_the_schema_and_no_further() {
    let top = tempfile::tempdir().unwrap();
    let folder = top.path().join("my schémas");
    fs::create_dir_all(folder.join("parts")).unwrap();
    let write = |name: &str, text: &str| fs::write(folder.join(name), text).unwrap();
    write("parts/small.json", "\u{feff}{\"$ref\": \"limits.json#/$defs/nine\"}\r\n");
    write("parts/limits.json", r#"{"$defs": {"nine": {"maximum": 9}}}"#);
    write("../secret.json", "true");
    let check = |schema: &str, text| {
        write("main.json", schema);
        sconce_in(&folder, &["check", "--schema", "main.json", "--text", "-"], text)
    };
    for schema in
        [r#"{"$ref": "parts/small.json"}"#, r#"{"$id": "https://example.com/a/main.json", "$ref": "parts/small.json"}"#]
    {
        assert_eq!((check(schema, "9").status, check(schema, "10").status), (0, 1), "{}", check(schema, "9").err);
    }
    assert_fails(&check(r#"{"$ref": "../secret.json"}"#, "1"), 2, &["outside"]);
    assert_fails(&check(r#"{"$ref": "absent.json"}"#, "1"), 2, &["there is no file", "#/$ref"]);
    assert_fails(&check(r#"{"$ref": "https://example.com/x.json"}"#, "1"), 2, &["nothing is fetched"]);
}

#[test]
fn a_batch_keeps_its_order_and_reports_bad_lines_in_their_place() {
    let lines = [
        "\u{feff}{\"id\": \"a\", \"prompt\": \"Ada is 36.\", \"note\": 1}",
        "",
        "{\"prompt\": \"cut",
        r#"{"id": 1.50, "prompt": "Pick one.", "schema": {"enum": ["x\ny", "z"]}}"#,
        r#"{"id": [4], "prompt": "No.", "schema": {"type": "strung"}}"#,
        r#"{"id": "b"}"#,
        r#"{"prompt": "Grace is 85."}"#,
    ];
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("my tasks.jsonl"), lines.join("\r\n")).unwrap();
    let arguments = ["generate", "--model", "smollm2-135m", "--schema", PERSON, "--stats", "--batch", "my tasks.jsonl"];
    let run = sconce_in(folder.path(), &arguments, "");
    let results: Vec<serde_json::Value> = run.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let ids = Vec::from_iter(results.iter().map(|result| result["id"].to_string()));
    assert_eq!((run.status, ids.join(" ")), (1, r#""a" null 1.50 [4] "b" 7"#.into()), "{}", run.err);
    for (index, schema) in [(0, PERSON), (2, r#"{"enum": ["x\ny", "z"]}"#), (5, PERSON)] {
        assert_valid(schema, &results[index]["output"].to_string());
        assert_eq!(results[index]["finish_reason"], "stop");
    }
    for (index, part) in [(1, "line 3: it is not one JSON object"), (3, "/type"), (4, "line 6: it needs a `prompt`")] {
        assert!(results[index]["error"].as_str().unwrap().contains(part), "{}", results[index]);
    }
    assert!(run.err.contains("3 documents in") && run.err.contains("3 of 6 lines failed"), "{}", run.err);
}

#[test]
fn a_batch_needs_no_constraint_and_tells_of_the_budget() {
    let batch = |input: &str| sconce(&["generate", "--model", MODEL, "--max-tokens", "4", "--batch", "-"], input);
    let run = batch(r#"{"prompt": "Tell a long story.", "schema": {"type": "string", "pattern": "^Once upon "}}"#);
    assert!(run.status == 3 && run.out.contains(r#""finish_reason":"length""#), "{}{}", run.out, run.err);
    assert!(batch(r#"{"prompt": "Hello."}"#).out.contains("no `schema`"));
    assert_eq!(batch("").status, 0);
    assert_fails(&sconce(&["generate", "--batch", "no such file"], ""), 2, &["no such file"]);
    assert_fails(&sconce(&["generate", "Hello."], ""), 2, &["--schema"]);
}

#[test]
fn a_device_that_the_build_lacks_says_how_to_get_it() {
    let device = if cfg!(feature = "metal") { "cuda" } else { "metal" };
    assert_fails(
        &sconce(&["generate", "--json", "--device", device, "Hello."], ""),
        2,
        &[&format!("--features {device}")],
    );
}

#[test]
fn a_regex_a_choice_and_a_grammar_shape_the_output() {
    let generate = |constraint: &[&str], prompt| {
        sconce(&[&["generate", "--model", MODEL, "--max-tokens", "40", prompt], constraint].concat(), "")
    };
    let run = generate(&["--regex", r" [0-9]{4} "], "When did the Second World War end?");
    assert!(
        run.status == 0 && run.out.len() == 7 && run.out.trim().parse::<u32>().is_ok(),
        "{:?} {}",
        run.out,
        run.err
    );
    let run = generate(&["--choice", "Paris", "--choice", "Rome"], "What is the capital of France?");
    assert_eq!((run.status, &*run.out), (0, "Paris\n"));
    let run = generate(&["--grammar", "grammars/sql.lark"], "List all users.");
    let checked = sconce(&["check", "--grammar", "grammars/sql.lark", "--text", "-"], &run.out.replace('\n', "\r\n"));
    assert!([0, 3].contains(&run.status) && checked.status == 0, "{}{}", run.out, checked.err);
    // Only the budget stops this text, although it may end anywhere.
    assert_eq!(
        sconce(&["generate", "--model", MODEL, "--regex", ".*", "--max-tokens", "3", "Tell a story."], "").status,
        3
    );
}

#[test]
fn reasoning_stays_off_standard_output_and_out_of_the_budget() {
    let run = sconce(
        &[
            "generate",
            "--model",
            MODEL,
            "--schema",
            PERSON,
            "--think",
            "12",
            "--max-tokens",
            "40",
            "--stats",
            "Ada is 36.",
        ],
        "",
    );
    assert_valid(PERSON, &run.out);
    let (count, reasoning) =
        run.err.split_once("reasoning, ").and_then(|parts| parts.1.lines().next()?.split_once(" tokens: ")).unwrap();
    assert!(
        run.status == 0 && (5..=12).contains(&count.parse().unwrap()) && !reasoning.contains("</think"),
        "{}",
        run.err
    );
}

#[test]
fn a_tool_is_called_with_valid_arguments() {
    let tools = ["--model", MODEL, "--tools", "grammars/tools.json", "--max-tokens", "60"];
    let run =
        sconce(&[&["generate", "--tool-choice", "set_timer", "Set a timer for 10 minutes."], &tools[..]].concat(), "");
    let reply: serde_json::Value = serde_json::from_str(&run.out).unwrap();
    assert_eq!((&reply["content"], &reply["tool_calls"][0]["name"]), (&serde_json::Value::Null, &"set_timer".into()));
    assert!(reply["tool_calls"][0]["arguments"]["minutes"].is_u64());
    let run = sconce(
        &[&["generate", "--tool-choice", "none", "--schema", PERSON, "--batch", "-"], &tools[..]].concat(),
        r#"{"prompt": "Ada is 36."}"#,
    );
    assert_valid(
        PERSON,
        serde_json::from_str::<serde_json::Value>(&run.out).unwrap()["output"]["content"].as_str().unwrap(),
    );
    assert_fails(
        &sconce(&["check", "--tools", "grammars/tools.json", "--tool-choice", "fly"], ""),
        2,
        &["get_weather, set_timer"],
    );
}

#[test]
fn a_refused_grammar_is_shown_with_its_place() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("my rules.gbnf"), "\u{feff}root ::= \"a\"\r\n  | missing\r\n").unwrap();
    assert_fails(
        &sconce_in(folder.path(), &["check", "--grammar", "my rules.gbnf"], ""),
        2,
        &["line 2, column 5", "| missing"],
    );
    assert_fails(&sconce(&["check", "--grammar", "README.md"], ""), 2, &[".gbnf or .lark"]);
    assert_fails(&sconce(&["check", "--regex", "a(b"], ""), 2, &["unclosed group"]);
    assert_fails(&sconce(&["check", "--regex", "ab+", "--text", "-"], "abc\n"), 1, &["byte 2: expected `b`"]);
}

#[test]
fn check_names_the_value_and_the_key_at_fault() {
    let schema = r#"{"items": {"additionalProperties": false, "properties": {"a/b": {"minItems": 2, "items": {"maximum": 5}}}}}"#;
    let check = |text| sconce(&["check", "--schema", schema, "--language", "default", "--text", "-"], text);
    assert_fails(&check(r#"[{}, {"a/b": [1, 9]}]"#), 1, &["byte 17, in /1/a~1b/1:", "0-5"]);
    assert_fails(&check(r#"[{"a/b": [1, 25]}]"#), 1, &["in /0/a~1b/1:", "the value 25 is not allowed"]);
    assert_fails(&check(r#"[{"a/b": [1 2]}]"#), 1, &["in /0/a~1b:"]);
    assert_fails(&sconce(&["check", "--schema", PERSON, "--text", "-"], r#"{"name": ""}"#), 1, &[r#"`,"age":0}`"#]);
    assert_fails(&check(r#"[{"a/b": [1]}]"#), 1, &["in /0/a~1b:", "`,`"]);
    assert_fails(&check(r#"[{"a\"": 1}]"#), 1, &["in /0:", r#"the key "a\"" is not allowed"#]);
    assert_fails(&sconce(&["check", "--json", "--text", "-"], r#"{"a": 1, "\u0061": 2}"#), 1, &["is repeated"]);
}

#[test]
fn samples_are_valid_and_a_seed_repeats_them() {
    let sample =
        || sconce(&["check", "--schema", "grammars/invoice.schema.json", "--sample", "30", "--seed", "1"], "").out;
    let documents = sample();
    assert!(documents == sample() && std::collections::HashSet::<_>::from_iter(documents.lines()).len() == 30);
    documents.lines().for_each(|document| assert_valid(include_str!("../grammars/invoice.schema.json"), document));
}

#[test]
fn samples_reach_every_choice() {
    let samples = sconce(
        &["check", "--schema", r#"{"enum": ["Paris", "東京", "other", null]}"#, "--sample", "60", "--seed", "1"],
        "",
    );
    assert!(["Paris", "東京", "other", "null"].iter().all(|value| samples.out.contains(value)), "{}", samples.out);
}

#[test]
fn generate_tells_of_keywords_that_assert_nothing() {
    let run = sconce(&["generate", "--model", MODEL, "--schema", r#"{"const": 1, "maxlength": 3}"#, "Go."], "");
    assert!(run.out == "1\n" && run.err.contains("`maxlength`"), "{}", run.err);
}

#[test]
fn a_schema_may_be_yaml_or_short() {
    let folder = tempfile::tempdir().unwrap();
    let yaml =
        "\u{feff}properties:\r\n\r\n  y: {const: no}\r\n  200: {$ref: gr%C3%B6%C3%9Fe.yml}\r\nrequired: [y, '200']\r\n";
    fs::write(folder.path().join("my schema.yaml"), yaml).unwrap();
    fs::write(folder.path().join("größe.yml"), "const: 12345678901234567890123").unwrap();
    let check = |schema, text| sconce_in(folder.path(), &["check", "--schema", schema, "--text", "-"], text);
    assert_eq!(check("my schema.yaml", r#"{"y": "no", "200": 12345678901234567890123}"#).out, "ok\n");
    for short in ["name, age int: in years", "name: first, then last\r\n\r\nage int"] {
        assert_eq!((check(short, r#"{"name": "", "age": 1}"#).status, check(short, r#"{"name": ""}"#).status), (0, 1));
    }
    assert_fails(&check("name, age integer", ""), 2, &["no file", "`integer`"]);
    assert_fails(&check("a, b.json", ""), 2, &["cannot read"]);
}

#[test]
fn explain_shows_where_the_mask_overrules_the_model() {
    let run = sconce(&["generate", "--model", MODEL, "--regex", "Rome[.!]", "--explain", "The capital of France?"], "");
    assert!(
        run.out.starts_with("Rome") && run.err.contains("removed") && run.err.contains("the model wanted"),
        "{}",
        run.err
    );
}

#[test]
fn every_help_has_an_example_and_shells_have_completions() {
    for command in ["help", "generate", "check", "serve", "run", "eval", "completions"] {
        let help = sconce(&[command, "--help"][usize::from(command == "help")..], "").out;
        assert!(help.contains("Example:") && !help.contains('\u{1b}'), "{help}");
    }
    assert!(sconce(&["completions", "zsh"], "").out.contains("--max-hops"));
}
