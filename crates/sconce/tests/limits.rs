//! Refusals and their places, large schemas, and absurd ones.

use sconce::{Checker, Error, Language, SchemaError, SchemaErrorKind as Kind};
use serde_json::{Map, Value, json};

fn refusal(schema: &str) -> SchemaError {
    match Checker::json_schema(schema, Language::Exact) {
        Err(Error::Schema(error)) => error,
        other => panic!("{schema:.200}: {:?}", other.err()),
    }
}

#[test]
fn a_refusal_has_a_kind_and_a_place() {
    for (schema, kind, pointer, shown) in [
        (r#"{"items": {"type": "text"}}"#, Kind::Invalid, "/items/type", r#""text""#),
        (r#"{"properties": {"a/b": {"minLength": -1}}}"#, Kind::Invalid, "/properties/a~1b/minLength", "-1"),
        (r#"{"anyOf": [{}, {"pattern": "(?<=ab)"}]}"#, Kind::Unsupported, "/anyOf/1/pattern", r#""(?<=ab)""#),
        (r##"{"not": {"$ref": "#/no"}}"##, Kind::Invalid, "/not/$ref", r##""#/no""##),
        (
            r#"{"$ref": "file:///etc/hosts"}"#,
            Kind::MissingDocument("file:///etc/hosts".into()),
            "/$ref",
            r#""file:///etc/hosts""#,
        ),
        (
            r#"{"type": "array", "minItems": 1, "items": {"enum": [1], "minimum": 2}}"#,
            Kind::Unsatisfiable,
            "/items",
            r#"{"enum": [1], "minimum": 2}"#,
        ),
        (
            r#"{"prefixItems": [{}, {}, false], "not": {"uniqueItems": true}}"#,
            Kind::Unsupported,
            "",
            r#"{"prefixItems": [{}, {}, false], "not": {"uniqueItems": true}}"#,
        ),
        (r#"{"minLength": 5000000000}"#, Kind::Unsupported, "/minLength", "5000000000"),
        (r#"{"maximum": 1e999999999}"#, Kind::Limit("number_digits"), "/maximum", "1e999999999"),
        (
            r#"{"pattern": "((a{999}){999}){999}"}"#,
            Kind::Limit("automaton_states"),
            "/pattern",
            r#""((a{999}){999}){999}""#,
        ),
    ] {
        let error = refusal(schema);
        assert_eq!((error.kind(), error.pointer(), &schema[error.span().unwrap()]), (&kind, Some(pointer), shown));
    }
    assert!(refusal(r##"{"anyOf": [{"$ref": "#"}, {}]}"##).to_string().contains("never ends"));
}

#[test]
fn a_schema_without_values_is_unsatisfiable() {
    for schema in [
        "false",
        r#"{"type": "string", "pattern": "^(ab)*$", "minLength": 3, "maxLength": 3}"#,
        r#"{"type": "integer", "minimum": 8, "maximum": 13, "multipleOf": 7}"#,
        r#"{"type": "array", "items": {"type": "boolean"}, "uniqueItems": true, "minItems": 3}"#,
        r#"{"type": "object", "propertyNames": {"pattern": "^[ab]$"}, "minProperties": 3}"#,
        r##"{"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}"##,
        r#"{"oneOf": [{"minimum": 1}, {"minimum": 1.0}]}"#,
    ] {
        assert_eq!(refusal(schema).kind(), &Kind::Unsatisfiable, "{schema}");
    }
}

fn members(count: usize, member: impl Fn(usize) -> (String, Value)) -> Value {
    Map::from_iter((0..count).map(member)).into()
}

#[test]
fn independent_parts_are_not_multiplied_out() {
    let condition = |i| json!({"if": {"required": [format!("k{i}")]}, "then": {"properties": {format!("v{i}"): {}}}});
    let (keys, conditions) = (members(40, |i| (format!("k{i}"), json!({}))), Vec::from_iter((0..40).map(condition)));
    let closed = json!({"properties": keys, "allOf": conditions, "unevaluatedProperties": false});
    let constants = json!({"oneOf": Vec::from_iter((0..20_000).map(|i| json!({"const": format!("c{i}")})))});
    for (schema, valid, invalid) in
        [(closed, r#"{"v7":0,"k7":0}"#, r#"{"v7":0,"k8":0}"#), (constants, r#""c7""#, r#""c""#)]
    {
        let checker = Checker::json_schema(&schema.to_string(), Language::Exact).unwrap();
        assert!(checker.check(valid.as_bytes()).is_ok() && checker.check(invalid.as_bytes()).is_err());
    }
}

#[test]
fn conditions_on_one_key_are_not_multiplied_out() {
    let key = |i: usize| format!("k{i}");
    let flagged =
        |i| json!({"if": {"properties": {key(i): {"const": 1}}, "required": [key(i)]}, "then": {"required": ["id"]}});
    let kinds = |i: usize| (key(i), json!({"properties": {"id": {"enum": [i / 3, i / 3 + i % 2]}}}));
    for (schema, invalid) in [
        (json!({"dependentRequired": members(100, |i| (key(i), json!(["id"])))}), r#"{"k7":1}"#),
        (json!({"allOf": Vec::from_iter((0..100).map(flagged))}), r#"{"k7":1}"#),
        (json!({"dependentSchemas": members(100, kinds)}), r#"{"k6":1,"k7":1,"id":3}"#),
    ] {
        for language in [Language::Exact, Language::Default] {
            let checker = Checker::json_schema(&schema.to_string(), language).unwrap();
            assert!(checker.check(br#"{"k6":1,"k7":1,"id":2}"#).is_ok() && checker.check(invalid.as_bytes()).is_err());
        }
    }
}

/// As Pydantic writes it when the tag has a default: open branches, and a tag that is not required.
#[test]
fn a_union_with_an_optional_tag_is_exact_and_generated_with_the_tag() {
    let branch = |i: usize| {
        let mut keys = members(4, |field| (format!("k{i}_{field}"), json!({"type": "integer"})));
        (keys["kind"], keys["note"]) = (json!({"const": i}), json!({"type": "string"}));
        json!({"type": "object", "properties": keys, "required": [format!("k{i}_0")]})
    };
    let schema = json!({"oneOf": Vec::from_iter((0..20).map(branch)), "discriminator": {"propertyName": "kind"}});
    let verdicts = |schema: &Value, language| {
        let checker = Checker::json_schema(&schema.to_string(), language).unwrap();
        [r#"{"k3_0":1,"kind":3}"#, r#"{"k3_0":1}"#, r#"{"k3_0":1,"k4_0":1}"#, r#"{"k3_0":1,"kind":4}"#]
            .map(|text| checker.check(text.as_bytes()).is_ok())
    };
    assert_eq!(verdicts(&schema, Language::Exact), [true, true, false, false]);
    assert_eq!(verdicts(&schema, Language::Default), [true, false, false, false]);
    let (mut two, rest) = (schema.clone(), json!({"additionalProperties": true}));
    two["oneOf"] = json!([branch(3), branch(4)]);
    assert!(!verdicts(&json!({"not": two, "allOf": [rest]}), Language::Default)[1]);
}

#[test]
fn one_key_can_meet_several_negated_conditions() {
    let has = |pattern: &str| json!({"not": {"propertyNames": {"not": {"pattern": pattern}}}});
    let schema =
        json!({"allOf": [has("a"), has("b"), has("c")], "propertyNames": {"maxLength": 2}, "maxProperties": 2});
    let checker = Checker::json_schema(&schema.to_string(), Language::Exact).unwrap();
    assert!(checker.check(br#"{"ca":1,"b_":1}"#).is_ok());
    assert_eq!(checker.check(br#"{"a_":1,"b_":1}"#).unwrap_err().offset, 10);
    let others = Vec::from_iter((0..12).map(|i| json!({"not": {"additionalProperties": {"const": i}}})));
    let listed = json!({"propertyNames": {"enum": ["a"]}, "maxProperties": 1, "allOf": others});
    assert!(Checker::json_schema(&listed.to_string(), Language::Exact).unwrap().check(br#"{"a":99}"#).is_ok());
}

#[test]
fn absurd_schemas_are_compiled_or_refused() {
    let nested = |depth| format!("{}true{}", r#"{"not":"#.repeat(depth), "}".repeat(depth));
    assert_eq!(refusal(&nested(100_000)).kind(), &Kind::Limit("nesting"));
    assert!(Checker::json_schema(&nested(998), Language::Exact).is_ok());
    let chain = |count, link: &dyn Fn(Value) -> Value| {
        let mut links = members(count, |i| (i.to_string(), link(json!({"$ref": format!("#/$defs/{}", i + 1)}))));
        links[count.to_string()] = json!({"type": "null"});
        Checker::json_schema(&json!({"$defs": links, "$ref": "#/$defs/0"}).to_string(), Language::Exact)
            .unwrap()
            .check(b"null")
            .is_ok()
    };
    assert!(chain(60, &|next| json!({"allOf": [next, next]})));
    assert!(chain(60, &|next| json!({"anyOf": [next, next]})));
    assert!(!chain(60, &|next| json!({"type": "array", "prefixItems": [next, next], "minItems": 2})));
    assert!(chain(50_000, &|next| json!({"not": {"not": next}})));
    let tangle = |i: usize| json!({"required": [format!("k{i}"), format!("k{}", (i * 7 + 1) % 60), format!("k{}", (i * 11 + 3) % 60)]});
    assert_eq!(
        refusal(&json!({"oneOf": Vec::from_iter((0..60).map(tangle))}).to_string()).kind(),
        &Kind::Limit("work")
    );
}

#[test]
fn samples_have_all_the_digits_and_items_that_are_asked_for() {
    let sample =
        |schema: Value| Checker::json_schema(&schema.to_string(), Language::Default).unwrap().sample(|| 7 << 20);
    let number = sample(serde_json::from_str(r#"{"type": "number", "multipleOf": 2e1416, "minimum": 1}"#).unwrap());
    assert!(number.unwrap().ends_with(&"0".repeat(1416)));
    let list = sample(json!({"type": "array", "minItems": 20_000, "items": {"type": "string", "minLength": 20}}));
    assert_eq!(serde_json::from_str::<Vec<String>>(&list.unwrap()).unwrap().len(), 20_000);
}
