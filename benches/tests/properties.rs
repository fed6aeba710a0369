//! Seeded property tests, through the `sconce-bench` command: random schemas from all keywords agree with the
//! `jsonschema` crate, whole masks equal the oracle's, and random walks end in valid documents.
//!
//! Set `SCONCE_TOKENIZERS` to a list of tokenizer files, written like `PATH`, to test masks on those as well.

use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Map, Value, json};
use std::{
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::NamedTempFile;

const LANGUAGES: [&str; 3] = ["exact", "ordered", "default"];

fn bench(arguments: &str, tokenizer: Option<&Path>, input: &str) -> String {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_sconce-bench"));
    command.args(arguments.split(' ')).args(tokenizer.iter().flat_map(|path| [Path::new("--tokenizer"), path]));
    let output = command.stdin(stdin).output().unwrap();
    assert!(output.status.success(), "{arguments} on {tokenizer:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn random_cases(count: usize, seed: usize) -> String {
    bench(&format!("random --count {count} --seed {seed}"), None, "")
}

/// Real tokenizers split text at punctuation. This one's tokens cross every kind of boundary, and characters too.
fn awkward_tokenizer() -> NamedTempFile {
    let pieces = [
        "\"",
        "\"",
        "\"",
        ",",
        ":",
        "{",
        "}",
        "[",
        "]",
        " ",
        "\n",
        "a",
        "b",
        "_",
        "é",
        "1",
        "0",
        "2",
        ".",
        "-",
        "e",
        "\\",
        "\\u00",
        "6",
        "\\/",
        "true",
        "nu",
        "ll",
        "\":",
        ",\"",
        "\"a\"",
        "\":1,\"",
        "                                 ",
    ];
    let mut random = SmallRng::seed_from_u64(7);
    let mut tokens: Vec<String> = (0..=255).map(|byte| format!("<0x{byte:02X}>")).collect();
    while tokens.len() < 5000 {
        tokens.push((0..random.random_range(2..6)).map(|_| *pieces.choose(&mut random).unwrap()).collect());
    }
    let vocab: Map<_, _> = tokens.into_iter().zip(0..).map(|(text, id)| (text, id.into())).collect();
    let file = NamedTempFile::new().unwrap();
    let added = json!([{"id": 5000, "content": "</s>", "special": true}]);
    serde_json::to_writer(&file, &json!({"model": {"vocab": vocab, "byte_fallback": true}, "added_tokens": added}))
        .unwrap();
    file
}

fn smollm2() -> PathBuf {
    let repository = hf_hub::HFClientSync::new().unwrap().model("HuggingFaceTB", "SmolLM2-135M-Instruct");
    repository.download_file().filename("tokenizer.json").send().unwrap()
}

fn documents(report: &str) -> usize {
    report.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["texts"].as_array().unwrap().len()).sum()
}

#[test]
fn random_schemas_agree_with_the_validator() {
    let report = bench("score - --floor 2950", Some(&smollm2()), &random_cases(3000, 1));
    assert!(report.contains(" 0 block a valid text, 0 accept an invalid text"), "{report}");
}

/// The first two are the ones that tie most conditions.
const TIED_KEYS: [&str; 14] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n"];

/// One or two keys that must be there, or have some values, or both.
fn key_condition(random: &mut SmallRng) -> Value {
    let values = [json!({"const": 1}), json!({"enum": [1, 2]}), json!({"minimum": 2}), json!({}), json!(false)];
    let (mut properties, mut required) = (Map::new(), Vec::<&str>::new());
    let tie = random.random_bool(0.4).then(|| &TIED_KEYS[random.random_range(0..2)]);
    for key in tie.into_iter().chain(TIED_KEYS[2..].choose(random)) {
        properties.extend(random.random_bool(0.6).then(|| (key.to_string(), values.choose(random).unwrap().clone())));
        required.extend(random.random_bool(0.6).then_some(*key));
    }
    json!({"properties": properties, "required": required})
}

#[test]
fn conditions_that_share_keys_agree_with_the_validator() {
    let (random, mut cases) = (&mut SmallRng::seed_from_u64(3), String::new());
    for _ in 0..200 {
        let conditions = Vec::from_iter((0..random.random_range(4..10)).map(|_| {
            let [a, b, c] = [(); 3].map(|()| key_condition(random));
            match random.random_range(0..8) {
                0..3 => json!({"if": a, "then": b}),
                3..5 => json!({"dependentSchemas": {*TIED_KEYS.choose(random).unwrap(): a}}),
                5 => json!({"if": a, "then": b, "else": c}),
                6 => json!({"anyOf": [a, b, c]}),
                _ => json!({"oneOf": [a, b]}),
            }
        }));
        let schema = json!({"type": "object", "allOf": conditions});
        let validator = jsonschema::validator_for(&schema).unwrap();
        let mut tests = Vec::from_iter((0..400).map(|_| {
            let members = TIED_KEYS.map(|key| (key.to_owned(), json!(random.random_range(-1..4))));
            let value = Value::Object(members.into_iter().filter(|member| member.1.as_i64() > Some(0)).collect());
            json!({"valid": validator.is_valid(&value), "text": value.to_string()})
        }));
        tests.sort_by_key(|test| test["valid"] == true);
        tests.drain(20..370);
        cases += &format!("{}\n", json!({"name": "tied", "schema": schema, "tests": tests}));
    }
    bench("score - --language exact --floor 200", Some(&smollm2()), &cases);
    for language in LANGUAGES {
        let report =
            bench(&format!("walk - --validate --max-tokens 40 --language {language}"), Some(&smollm2()), &cases);
        assert!(documents(&report) > 150);
    }
}

#[test]
fn masks_equal_the_oracles() {
    let (awkward, more) = (awkward_tokenizer(), std::env::var_os("SCONCE_TOKENIZERS"));
    let real = more.iter().flat_map(std::env::split_paths).chain([smollm2()]).map(|path| (path, 40));
    for (seed, (tokenizer, count)) in real.chain([(awkward.path().into(), 400)]).enumerate() {
        let cases = random_cases(count, 10 + seed);
        for language in LANGUAGES {
            let report = bench(
                &format!("walk - --oracle --validate --max-tokens 20 --language {language}"),
                Some(&tokenizer),
                &cases,
            );
            assert!(documents(&report) > count / 2);
        }
    }
}

#[test]
fn masks_equal_the_oracles_in_long_numbers() {
    let schemas = [
        json!({"minimum": 0, "maximum": 1}),
        json!({"exclusiveMinimum": -7.5, "maximum": 1e30, "multipleOf": 0.35}),
        json!({"minimum": 1000, "multipleOf": 420, "not": {"multipleOf": 9}}),
        json!({"exclusiveMinimum": 1e-40, "exclusiveMaximum": 2e-38}),
        json!({"minimum": 1e40, "not": {"multipleOf": 1}}),
    ];
    let case = |schema| json!({"name": "n", "schema": {"type": "number", "allOf": [schema]}}).to_string() + "\n";
    let (tokenizer, cases) = (awkward_tokenizer(), schemas.map(case).concat());
    for language in ["exact", "default"] {
        let arguments = format!("walk - --oracle --validate --walks 30 --max-tokens 60 --language {language}");
        assert_eq!(documents(&bench(&arguments, Some(tokenizer.path()), &cases)), 150);
    }
}

/// These keep some symbols beyond ASCII whole and split others. The last two differ in whether they can finish `\xD0`.
#[test]
fn masks_equal_the_oracles_in_classes_beyond_ascii() {
    let classes =
        [r"\w", r"\S", r"\s", r"\d", "[ぁ-ゟ一-鿿]", r#"[^"\\\x7F]"#, r"[^\u0400-\u043F]", r"[^\u0400-\u043E]"];
    let pairs = classes.iter().flat_map(|a| classes.map(|b| format!("{a}{{1,3}}{b}+")));
    let cases = String::from_iter(pairs.map(|regex| format!("{}\n", json!({"name": regex, "regex": regex}))));
    assert_eq!(documents(&bench("walk - --oracle --validate --max-tokens 7", Some(&smollm2()), &cases)), 64);
}

/// What may follow the quote depends on which of the two languages takes the text.
#[test]
fn masks_equal_the_oracles_where_strings_overlap() {
    let languages = [
        json!({}),
        json!({"maxLength": 1}),
        json!({"minLength": 2}),
        json!({"not": {"enum": ["", ")", "a"]}}),
        json!({"pattern": "^[^a]*$", "maxLength": 1}),
        json!({"pattern": "^[^b]*$", "maxLength": 9}),
        json!({"pattern": "^[a-z]*$"}),
    ];
    let string = |index: usize| json!({"type": "string", "allOf": [languages[index]]});
    let mut cases = String::new();
    for (a, b) in (0..49).map(|pair| (pair / 7, pair % 7)) {
        let alone = json!({"prefixItems": [string(a)], "items": false, "minItems": 1});
        let followed = json!({"prefixItems": [string(b), string(a)], "minItems": 2, "uniqueItems": a < b});
        cases += &format!("{}\n", json!({"name": "s", "schema": {"type": "array", "anyOf": [alone, followed]}}));
    }
    let report = bench("walk - --oracle --validate --walks 2 --max-tokens 12", Some(&smollm2()), &cases);
    assert_eq!(documents(&report), 98);
}

#[test]
fn walks_end_in_valid_documents_under_any_budget() {
    let (tokenizer, cases) = (smollm2(), random_cases(500, 2));
    for (language, budget) in LANGUAGES.into_iter().flat_map(|language| [(language, 8), (language, 60)]) {
        let report = bench(
            &format!("walk - --validate --walks 2 --max-tokens {budget} --language {language}"),
            Some(&tokenizer),
            &cases,
        );
        assert!(documents(&report) > 500);
    }
}

#[test]
fn large_schemas_compile_and_hold() {
    assert_eq!(
        bench("scale --only schemas", Some(&smollm2()), "").lines().filter(|line| line.contains(" / ")).count(),
        7
    );
}

#[test]
fn replay_reports_each_text_and_each_refusal() {
    let cases = r#"{"name": "a", "schema": {"maximum": 1.50}, "tests": [{"valid": true, "text": "1.5"}, {"valid": false, "text": "2"}]}

{"name": "b", "schema": false, "tests": []}"#;
    let report = bench("replay - --language exact", Some(&smollm2()), cases);
    let lines: Vec<Value> = report.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&lines[0]["accepted"], &lines[0]["refused"]), (&json!([true, false]), &Value::Null));
    assert_eq!((lines[0]["cold_us"].as_array().unwrap().len(), &lines[1]["unsatisfiable"]), (3, &json!(true)));
}
