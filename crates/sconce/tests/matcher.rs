//! The matcher's API, on a vocabulary of bytes and a few longer tokens.

use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use sconce::{Constraint, Error, Language, Matcher, Refusal, Token, Vocabulary, VocabularyOptions};
use serde_json::json;

const LONGER: [&str; 8] = ["{\"", "\":", "\",\"", "\"}", "name", "ab", "12", "  "];
const ENDS: [Token; 2] = [270, 271];

fn vocabulary_without(missing: &[u8]) -> Vocabulary {
    let bytes = (0..=255).map(|byte| if missing.contains(&byte) { vec![] } else { vec![byte] });
    Vocabulary::from_tokens(bytes.chain(LONGER.map(Vec::from)), &ENDS).unwrap()
}

fn constraint(schema: &str, language: Language) -> Constraint {
    Constraint::json_schema_with(&vocabulary_without(&[]), schema, language).unwrap()
}

fn feed(matcher: &mut Matcher, text: &str) {
    text.bytes().for_each(|byte| matcher.accept(byte.into()).unwrap());
}

fn allowed(matcher: &mut Matcher) -> Vec<Token> {
    matcher.allowed_tokens(usize::MAX).unwrap()
}

#[test]
fn a_refusal_leaves_the_matcher_as_it_was() {
    let mut matcher =
        constraint(r#"{"properties": {"name": {"type": "integer"}}, "required": ["name"]}"#, Language::Default)
            .matcher();
    feed(&mut matcher, "{\"name");
    let before = allowed(&mut matcher);
    assert_eq!(before, [u32::from(b'"'), 257]);
    for token in [258, 259, ENDS[0], 269, Token::MAX] {
        assert_eq!(matcher.accept(token), Err(Refusal::NotAllowed(token)));
    }
    assert_eq!(matcher.rollback(7), Err(Refusal::TooFarBack { asked: 7, accepted: 6 }));
    assert_eq!(matcher.fitting(&[257, 262, 259, 262]), 2);
    assert_eq!((allowed(&mut matcher), matcher.len(), matcher.allowed_tokens(1)), (before, 6, None));
}

#[test]
fn may_end_differs_from_must_end() {
    let mut matcher = constraint(r#"{"enum": [1, 12]}"#, Language::Default).matcher();
    assert!(!matcher.may_end());
    feed(&mut matcher, "1");
    assert!(matcher.may_end() && !matcher.must_end());
    assert_eq!(allowed(&mut matcher), [b'2'.into(), ENDS[0], ENDS[1]]);
    feed(&mut matcher, "2");
    assert!(matcher.must_end());
    matcher.rollback(1).unwrap();
    matcher.accept(ENDS[1]).unwrap();
    assert!(matcher.must_end() && matcher.accept(b'2'.into()).is_err());
    assert_eq!(allowed(&mut matcher), ENDS);
}

#[test]
fn a_mask_of_any_length_is_filled() {
    let mut matcher = constraint(r#"{"type": "string"}"#, Language::Default).matcher();
    feed(&mut matcher, "\"");
    let (mut short, mut long) = ([7; 2], [7; 12]);
    matcher.fill_mask(&mut short);
    matcher.fill_mask(&mut long);
    assert_eq!((short, &long[..2], &long[9..]), ([0, u32::MAX], &short[..], &[0; 3][..]));
}

#[test]
fn forks_and_rollbacks_agree_with_a_fresh_matcher() {
    let constraint = constraint(
        r#"{"additionalProperties": {"type": "array", "uniqueItems": true}, "type": "object", "minProperties": 30}"#,
        Language::Exact,
    );
    let (mut random, mut paths) = (SmallRng::seed_from_u64(1), vec![(constraint.matcher(), Vec::new())]);
    let likely: Vec<Token> = b"\"\",,::[]]{}a1".iter().map(|&byte| byte.into()).chain(256..263).collect();
    for _ in 0..4000 {
        let index = random.random_range(0..paths.len());
        let (matcher, tokens) = &mut paths[index];
        match random.random_range(0..40) {
            0 => {
                let fork = (matcher.fork(), tokens.clone());
                paths.truncate(3);
                paths.push(fork);
            }
            1 => {
                let count = random.random_range(0..=tokens.len().min(12));
                matcher.rollback(count).unwrap();
                tokens.truncate(tokens.len() - count);
            }
            2 => {
                let mut fresh = constraint.matcher();
                tokens.iter().for_each(|&token| fresh.accept(token).unwrap());
                assert_eq!((allowed(matcher), matcher.completion(999)), (allowed(&mut fresh), fresh.completion(999)));
            }
            _ => tokens.extend(likely.sample(&mut random, likely.len()).find(|&&token| matcher.accept(token).is_ok())),
        }
    }
    assert!(paths.iter().all(|path| path.1.len() > 200));
    paths[0].0.reset();
    assert_eq!(allowed(&mut paths[0].0), allowed(&mut constraint.matcher()));
}

#[test]
fn threads_share_a_constraint_whose_cache_is_tiny() {
    let options = sconce::Options { cache_bytes: 2000, ..Language::Exact.into() };
    let constraint =
        Constraint::json_schema_with(&vocabulary_without(&[]), r#"{"items": {"pattern": "^a{0,40}$"}}"#, options)
            .unwrap();
    let masks = || {
        let mut matcher = constraint.matcher();
        Vec::from_iter(
            format!("[\"{}\"]", "a".repeat(40))
                .bytes()
                .map(|byte| (allowed(&mut matcher), matcher.accept(byte.into()).unwrap())),
        )
    };
    std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(masks)).into_iter().for_each(|thread| assert_eq!(thread.join().unwrap(), masks()))
    });
}

#[test]
fn a_batch_gets_each_matcher_its_own_mask() {
    let constraint = constraint(r#"{"type": "string", "maxLength": 50}"#, Language::Default);
    let mut matchers = vec![constraint.matcher(); 51];
    matchers.iter_mut().enumerate().for_each(|(length, matcher)| feed(matcher, &format!("\"{}", "a".repeat(length))));
    let mut masks = vec![0; 51 * 10];
    sconce::fill_masks(&mut matchers, &mut masks);
    for (matcher, mask) in matchers.iter_mut().zip(masks.chunks(10)) {
        assert_eq!(sconce::allowed(mask).collect::<Vec<_>>(), allowed(matcher));
    }
}

#[test]
fn a_warm_step_allocates_nothing() {
    let schema =
        r#"{"properties": {"a": {"items": {"maximum": 99}}, "b": {"format": "date"}, "c": {"enum": ["x", null]}}}"#;
    let (constraint, mut mask) = (constraint(schema, Language::Exact), [0; 9]);
    let mut run = |mut matcher: Matcher| {
        allocation_counter::measure(|| {
            for byte in r#"{"a": [1, 2.5, true], "other": {"k": "é"}, "b": "2024-02-29", "c": "x"}"#.bytes() {
                matcher.fill_mask(&mut mask);
                matcher.accept(byte.into()).unwrap();
            }
        })
    };
    assert!(run(constraint.matcher()).count_total > 0);
    assert_eq!(run(constraint.matcher()).count_total, 0);
}

#[test]
fn a_budget_is_refused_if_too_small_and_changes_nothing_while_ample() {
    let constraint = constraint(
        r#"{"required": ["name"], "properties": {"name": {"minLength": 2, "type": "string"}}}"#,
        Language::Default,
    );
    assert!(matches!(constraint.matcher_with_budget(6), Err(Error::BudgetTooSmall { budget: 6, needed: Some(7) })));
    let (mut free, mut ample, mut tight) =
        (constraint.matcher(), constraint.matcher_with_budget(40).unwrap(), constraint.matcher_with_budget(7).unwrap());
    for token in [256, 260, 257, 34, 261, 261, 259] {
        assert_eq!(allowed(&mut ample), allowed(&mut free));
        [&mut free, &mut ample].into_iter().for_each(|matcher| matcher.accept(token).unwrap());
    }
    [256, 260, 257, 34, 261, 261].into_iter().for_each(|token| tight.accept(token).unwrap());
    assert_eq!((tight.accept(261), allowed(&mut tight)), (Err(Refusal::OverBudget(261)), vec![259]));
    for endless in [
        r#"{"type": "string", "minLength": 1000000000}"#,
        r#"{"type": "object", "minProperties": 1000000000}"#,
        r#"{"type": "array", "uniqueItems": true, "minItems": 1000000, "items": {"type": "integer"}}"#,
        r#"{"type": "array", "contains": {"const": 1}, "minContains": 50000}"#,
    ] {
        let refusal = self::constraint(endless, Language::Default).matcher_with_budget(4096);
        assert!(matches!(refusal, Err(Error::BudgetTooSmall { needed: None, .. })), "{endless}");
    }
}

#[test]
fn a_missing_byte_is_written_as_an_escape() {
    let vocabulary = vocabulary_without(&[b'z', 0xA9]);
    let mut matcher = Constraint::json_schema(&vocabulary, r#"{"const": "zé"}"#).unwrap().matcher();
    assert_eq!(vocabulary.decode(&matcher.completion(99).unwrap()), br#""\u007a\u00e9""#);
    feed(&mut matcher, "\"\\u007a");
    assert_eq!(allowed(&mut matcher), [u32::from(b'\\')]);
    assert!(matches!(Constraint::json_object(&vocabulary_without(b"}")), Err(Error::MissingByte('}'))));
}

#[test]
fn deep_output_is_followed_and_closed() {
    let constraint = constraint(r##"{"type": "array", "items": {"$ref": "#"}}"##, Language::Exact);
    let mut matcher = constraint.matcher();
    feed(&mut matcher, &"[".repeat(100_000));
    assert_eq!(matcher.completion(100_000), Some(vec![b']'.into(); 100_000]));
}

#[test]
fn tokenizer_files_give_bytes_and_keep_special_tokens_out() {
    let added = json!([{"id": 3, "content": "</s>", "special": true}, {"id": 4, "content": "<tool>", "special": true}]);
    let read = |vocab, decoder| {
        let file = json!({"model": {"vocab": vocab}, "decoder": decoder, "added_tokens": added});
        Vocabulary::from_json(&format!("\u{feff}{file}"), VocabularyOptions { width: Some(40), ..Default::default() })
    };
    let byte_level = read(json!({"Ġa": 0, "Ċ": 1, "Ã©": 2}), json!({"type": "ByteLevel"})).unwrap();
    let pieces = read(json!([["▁a", 0.0], ["<0x0A>", 0.0], ["é", 0.0]]), json!({"type": "ByteFallback"})).unwrap();
    for vocabulary in [byte_level, pieces] {
        assert_eq!(vocabulary.decode(&[0, 1, 2, 3, 4, 39, 99]), " a\né".as_bytes());
        assert_eq!((vocabulary.end_tokens(), vocabulary.mask_words()), (&[3][..], 2));
    }
    assert!(matches!(read(json!({"##a": 0}), json!({"type": "WordPiece"})), Err(Error::Tokenizer(_))));
}
