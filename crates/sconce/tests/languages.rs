//! Which texts each language takes. In a row, texts before the `|` are taken and those after it are not.

use sconce::{Checker, Language, Options};

#[track_caller]
fn judge(options: impl Into<Options> + Clone, rows: &[(&str, &str)]) {
    for (schema, texts) in rows {
        let checker = Checker::json_schema(schema, options.clone()).unwrap_or_else(|error| panic!("{schema}: {error}"));
        let (taken, refused) = texts.split_once(" | ").unwrap();
        for (texts, is_valid) in [(taken, true), (refused, false)] {
            texts
                .split_whitespace()
                .for_each(|text| assert_eq!(checker.check(text.as_bytes()).is_ok(), is_valid, "{schema}: {text}"));
        }
    }
}

/// Checks where each text first has no valid completion: at its last byte.
#[track_caller]
fn dies_at_the_end(language: Language, rows: &[(&str, &str)]) {
    for (schema, text) in rows {
        let mismatch = Checker::json_schema(schema, language).unwrap().check(text.as_bytes()).unwrap_err();
        assert_eq!(mismatch.offset, text.len() - 1, "{schema}: {text}");
    }
}

const ABC: &str = r#"{"properties": {"a": {}, "b": {}, "c": {}}, "required": ["b"]}"#;

#[test]
fn exact_takes_every_spelling() {
    judge(
        Language::Exact,
        &[
            (ABC, r#"{"c":1,"x":1,"b":1} {"\u0062":1} 7 | {"b":1,"b":1} {"b":1,"\u0062":1} {"b":1,"x":1,"\u0078":1}"#),
            (
                r#"{"type": "integer", "maximum": 5}"#,
                "5.0 50e-1 0.05E+2 -0 -1e999999999999999999999 | 42e-1 6 1e-999999999999999999999 05",
            ),
            (
                r#"{"multipleOf": 0.01, "minimum": 1e-2}"#,
                "19.99 0.07 123456789012345678901234567890.12 | 0.001 0 1.005",
            ),
            (r#"{"const": 9007199254740993}"#, "9007199254740993 9.007199254740993e15 | 9007199254740992"),
            (r#"{"$schema": "http://json-schema.org/draft-04/schema#", "type": "integer"}"#, "1 -0 | 1.0 1e0"),
            (
                r#"{"type": "string", "nullable": true, "maxLength": 1}"#,
                r#"null "\ud83d\ude00" "😀" | "\ud83d" "\ude00" "ab""#,
            ),
            (
                r#"{"uniqueItems": true}"#,
                r#"[1,"1",[1],{"a":1},true] | [1,1.0] [0,-0.0] ["a","\u0061"] [{"a":1,"b":2},{"b":2,"a":10e-1}]"#,
            ),
            // Where a format is not known exactly, a string is blocked by the format and by its negation.
            (r#"{"not": {"format": "hostname"}}"#, r#""a_b" | "a.b" "xn--4gbwdl""#),
            (r#"{"oneOf": [{"format": "time"}, {"enum": ["15:59:60-08:00", "x"]}]}"#, r#""x" | "15:59:60-08:00""#),
            (
                r#"{"oneOf": [{"propertyNames": {"format": "hostname"}}, {"required": ["xn--4gbwdl"]}]}"#,
                r#"{"a":1} | {"xn--4gbwdl":1}"#,
            ),
            (
                r#"{"uniqueItems": true}"#,
                "[1e99999999999999999,1e99999999999999998] | [1e99999999999999999,10e99999999999999998]",
            ),
            (
                r#"{"uniqueItems": true, "minItems": 2, "items": {"enum": [1, 2]}, "contains": {"const": 1}}"#,
                "[2,1] | [1] [2,2]",
            ),
            (r#"{"not": {"uniqueItems": true}}"#, "[1,2,1] | [] [1,2] 3"),
            (r#"{"pattern": "^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"}"#, r#""-1.5" "007" | "" "+." "1.2.3""#),
            (r#"{"pattern": "^(?=.{2,5}$)(?!_)\\w+(?<!_)$"}"#, r#""a_b" "abcde" | "a" "_a" "a_" "abcdef""#),
            (r#"{"pattern": "(?<=[$€])\\d"}"#, r#""a€1" "$1" | "1" "$a1""#),
            (r#"{"pattern": "^(\\w+-*){1,7}$"}"#, r#""a-b-c-d-e-f-g-" "abcdefghij" | "a-b-c-d-e-f-g-h" "-""#),
            (
                r#"{"uniqueItems": true, "if": {"contains": {"const": 1}}, "then": {"contains": {"const": 2}}}"#,
                "[1,3,2] [3] | [1] [1,2,2]",
            ),
            (r#"{"pattern": "\\bé|^.$|[\\w-.]{9}"}"#, r#""aé" "😀" "a-b.c_d-e" | "éé" "\n" "\u2028""#),
        ],
    );
}

#[test]
fn ordered_keeps_the_declared_order() {
    judge(Language::Ordered, &[(ABC, r#"{"a":1,"b":1,"y":1,"x":1} {"b":1e0} | {"b":1,"a":1} {"b":1,"x":1,"c":1}"#)]);
}

#[test]
fn default_takes_what_the_author_meant() {
    judge(
        Language::Default,
        &[
            (ABC, r#"{"a":1,"b":1} {"b":1,"c":1,"a":1} | {"c":1,"b":1} {"b":1,"x":1} {"\u0062":1} 7"#),
            (
                r#"{"anyOf": [{"properties": {"t": {}}}, {"nullable": true}], "discriminator": {"propertyName": "t"}}"#,
                r#"{"t":1} null | [1,]"#,
            ),
            (
                r#"{"properties": {"a": {}}, "patternProperties": {"^x": {}}, "required": ["r"]}"#,
                r#"{"r":1,"x1":1} | {"r":1,"y":1}"#,
            ),
            (r#"{"properties": {"a": {}}, "minProperties": 2}"#, r#"{"a":1,"y":1} | {"a":1}"#),
            (r#"{"type": "integer", "maximum": 5}"#, "5 -12345678901234567890 | 5.0 50e-1 -0 -123456789012345678901"),
            (r#"{"type": "number"}"#, "1.5e-7 -0.0 | 1e400"),
            (r#"{"minimum": 1e-30, "maximum": 2e-30}"#, "1.5e-30 | 15e-31 1.5e-030"),
            (r#"{"type": "integer", "format": "uint8"}"#, "0 255 | 256 -1"),
            (r#"{"enum": ["a/\n", 1.50]}"#, r#""a/\n" 1.5 | "a\/\n" "a/\u000a" 15e-1"#),
            (r#"{"anyOf": [{}, {"type": "null"}]}"#, r#"null 1 "a" [] | 01"#),
            (r#"{"anyOf": [{"enum": ["a"]}, {"required": ["k"]}]}"#, r#""a" {"k":1} | "b" 1"#),
            (r#"{"if": {"minimum": 5}, "then": {"multipleOf": 2}}"#, "3 6 | 7"),
            (
                r#"{"allOf": [{"if": {"properties": {"k": {"const": 1}}}, "then": {"required": ["n"]}}],
                    "properties": {"r": {}, "k": {}, "n": {}}, "required": ["r", "k"]}"#,
                r#"{"r":0,"k":1,"n":0} {"r":0,"k":2} | {"k":1,"r":0,"n":0}"#,
            ),
            // Narrowing changes no logic, and empties nothing.
            (r#"{"type": "object", "not": {"properties": {"a": {"type": "null"}}}}"#, r#"{"a":1} | {} {"a":null}"#),
            (r#"{"type": "integer", "format": "int8", "minimum": 300}"#, "300 | 299"),
            (r##"{"properties": {"a": {"$ref": "#"}}, "required": ["a"]}"##, r#"{"a":1} | {}"#),
        ],
    );
    let checker = Checker::json_schema("{}", Language::Default).unwrap();
    let spaced = |count| checker.check(format!("[{}1]", " ".repeat(count)).as_bytes()).is_ok();
    assert!(spaced(32) && !spaced(33));
}

#[test]
fn a_byte_with_no_completion_is_refused_at_once() {
    dies_at_the_end(
        Language::Exact,
        &[
            (r#"{"pattern": "^(aaa|b)*$", "maxLength": 4}"#, "\"bba"),
            (
                r#"{"uniqueItems": true, "maxItems": 3, "contains": {"const": 1}, "allOf": [{"contains": {"const": 2}}]}"#,
                "[true,n",
            ),
            (r#"{"pattern": "^(aaa)*$|^b+$", "minLength": 4, "maxLength": 5}"#, "\"a"),
            (r#"{"items": {"enum": ["ab", "ac", "x"]}, "uniqueItems": true}"#, r#"["ab","ac","a"#),
            (r#"{"items": {"type": "boolean"}, "uniqueItems": true}"#, "[true,false,"),
            (
                r#"{"items": {"type": "object", "properties": {"x": {"const": 1}}, "additionalProperties": false}, "uniqueItems": true}"#,
                r#"[{"x":1},{""#,
            ),
            (r#"{"multipleOf": 7, "minimum": 10, "maximum": 30}"#, "3"),
            (r#"{"propertyNames": {"pattern": "^[ab]$"}}"#, r#"{"a":1,"\u0061"#),
            (r#"{"required": ["a"], "maxProperties": 1}"#, "{\"b"),
            (r#"{"contains": {"const": 1}, "maxItems": 2}"#, "[2,2"),
        ],
    );
    dies_at_the_end(Language::Default, &[(r#"{"maximum": 5}"#, "42"), (r#"{"minimum": 0}"#, "-")]);
}

#[test]
fn references_reach_the_documents_that_are_given() {
    let documents = vec![(
        "https://example.com/defs.json".to_owned(),
        r#"{"$defs": {"n": {"$anchor": "n", "maximum": 3}}}"#.to_owned(),
    )];
    let options =
        Options { base_uri: Some("https://example.com/main.json".into()), documents, ..Language::Exact.into() };
    judge(
        options,
        &[
            (r#"{"items": {"$ref": "defs.json#n"}}"#, "[3] | [4]"),
            (r#"{"$ref": "http://json-schema.org/draft-07/schema#"}"#, r#"{"type":"null"} | {"type":1}"#),
            (
                r##"{"$defs": {"unreached": {"$ref": "#/no", "items": {"$ref": "absent.json"}}}, "$ref": "defs.json#/$defs/n"}"##,
                "3 | 4",
            ),
        ],
    );
}
