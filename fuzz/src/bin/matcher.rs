//! After any sequence of calls, a matcher agrees with a new one that was given the same tokens, and can still close.
#![no_main]

use sconce::{Constraint, Language, Matcher, Piece, Token, Vocabulary};
use std::sync::LazyLock;

const WORDS: &str =
    r#"{" ": ", "} "] ":" "," "}, [{" ]} }} 12 .5 e1 00 true null ab abc é \" \u00 \n SELECT FROM (( )) a, 20 -0"#;
const SCHEMAS: [&str; 6] = [
    include_str!("../../../grammars/invoice.schema.json"),
    "true",
    r#"{"type": "array", "uniqueItems": true, "minItems": 2, "items": {"enum": [1, 12, "a", [], {}]}}"#,
    r#"{"patternProperties": {"^a": {"multipleOf": 2.5, "maximum": 99}}, "minProperties": 2, "type": "object"}"#,
    r##"{"oneOf": [{"pattern": "b$", "maxLength": 3}, {"items": {"$ref": "#"}, "contains": {"const": "ab"}}]}"##,
    r#"{"if": {"required": ["a"]}, "then": {"required": ["ab"]}, "propertyNames": {"maxLength": 2}}"#,
];
const GRAMMARS: [&str; 5] = [
    include_str!("../../../grammars/sql.lark"),
    include_str!("../../../grammars/script.lark"),
    include_str!("../../../grammars/json.gbnf"),
    r#"root ::= root root | "(" root ")" | [a-c]{1,3}"#,
    "start: text %json {\"maxItems\": 2} \"ab\"\ntext[lazy]: /.*a,/",
];

static CONSTRAINTS: LazyLock<Vec<Constraint>> = LazyLock::new(|| {
    let tokens =
        Vec::from_iter((0..=255).map(|byte| vec![byte]).chain(WORDS.split(' ').chain(["  ", " \""]).map(Vec::from)));
    let vocabulary = &Vocabulary::from_tokens(tokens.clone(), &[tokens.len() as Token]).unwrap();
    let languages =
        |schema| [Language::Exact, Language::Default].map(|own| Constraint::json_schema_with(vocabulary, schema, own));
    let grammars = GRAMMARS.map(|text| Constraint::new(vocabulary, &Piece::grammar(text)?));
    SCHEMAS.into_iter().flat_map(languages).chain(grammars).map(Result::unwrap).collect()
});

fn allowed(matcher: &mut Matcher) -> Vec<Token> {
    matcher.allowed_tokens(usize::MAX).unwrap()
}

libfuzzer_sys::fuzz_target!(|input: (u8, Option<u8>, Vec<(u8, u16)>)| {
    let (index, budget, calls) = input;
    let constraint = &CONSTRAINTS[usize::from(index) % CONSTRAINTS.len()];
    let start = || budget.map_or(Ok(constraint.matcher()), |budget| constraint.matcher_with_budget(budget.into()));
    let (Ok(mut matcher), mut tokens, mut other) = (start(), Vec::new(), None) else { return };
    for (call, number) in calls.into_iter().map(|(call, number)| (call % 16, usize::from(number))) {
        let (next, any) = (allowed(&mut matcher), (number % (constraint.vocabulary().width() + 1)) as Token);
        match call {
            0 => {
                let is_taken = matcher.accept(any).inspect(|()| tokens.push(any)).is_ok();
                assert!(is_taken == next.contains(&any) || (is_taken && budget.is_some()));
            }
            1 if matcher.rollback(number % 4).is_ok() => tokens.truncate(matcher.len()),
            2 => other = Some((matcher.fork(), tokens.clone())),
            3 if other.is_some() => (matcher, tokens) = other.replace((matcher, tokens)).unwrap(),
            4 => {
                let forced = matcher.forced_tokens();
                assert_eq!(matcher.fitting(&forced), forced.len());
            }
            5 => _ = (matcher.must_end(), matcher.is_complete(), matcher.fitting(&[any, any])),
            _ => {
                tokens.push(next[number % next.len()]);
                matcher.accept(tokens[tokens.len() - 1]).unwrap();
            }
        }
    }
    let mut replayed = start().unwrap();
    tokens.iter().for_each(|&token| replayed.accept(token).unwrap());
    assert_eq!(allowed(&mut matcher), allowed(&mut replayed));
    matcher.completion(10_000).unwrap().into_iter().for_each(|token| matcher.accept(token).unwrap());
    assert!(matcher.may_end());
});
