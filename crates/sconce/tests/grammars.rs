//! Regexes and grammars: their languages against independent definitions, their masks against trying each token, and
//! what is refused.

use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use sconce::{Checker, Constraint, Error, GrammarErrorKind, Matcher, Piece, Token, Vocabulary, VocabularyOptions};
use serde_json::{Map, Value, json};
use std::{collections::BTreeSet, path::Path, sync::LazyLock};

const LETTERS: [&str; 16] = ["a", "a", "b", "z", "B", "1", " ", "\n", "\"", "é", "٣", "東", "{", "}", "[", "]"];
const SPECIAL: [&str; 3] = ["</s>", "<call>", "<think>"];

/// Tokens that cross every kind of boundary, and characters too. `<think>` is an added token that has bytes.
static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    let (mut random, mut texts) = (SmallRng::seed_from_u64(0), BTreeSet::from_iter((0..=255).map(|byte| vec![byte])));
    while texts.len() < 1500 {
        let text = String::from_iter((0..random.random_range(2..5)).map(|_| *LETTERS.choose(&mut random).unwrap()));
        texts.insert(
            text.as_bytes()
                [usize::from(random.random_ratio(1, 8))..text.len() - usize::from(random.random_ratio(1, 8))]
                .to_vec(),
        );
    }
    let unprintable = Vec::from_iter((0..=255).filter(|byte| !matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..)));
    let letter = |byte: &u8| {
        unprintable
            .iter()
            .position(|other| other == byte)
            .map_or((*byte).into(), |index| char::from_u32(256 + index as u32).unwrap())
    };
    let vocab = Map::from_iter(
        texts
            .iter()
            .filter(|text| !text.is_empty())
            .zip(3..)
            .map(|(text, id)| (text.iter().map(letter).collect(), id.into())),
    );
    let added = Value::from_iter(
        SPECIAL.iter().zip(0..).map(|(name, id)| json!({"id": id, "content": name, "special": id < 2})),
    );
    let file = json!({"model": {"vocab": vocab}, "added_tokens": added, "decoder": {"type": "ByteLevel"}});
    Vocabulary::from_json(&file.to_string(), VocabularyOptions::default()).unwrap()
});

fn accepts(piece: &Piece, text: &str) -> bool {
    Checker::new(piece).unwrap().check(text.as_bytes()).is_ok()
}

/// Compares the whole mask with the tokens that are accepted, one by one.
fn allowed(matcher: &mut Matcher, is_exact: bool, context: &str) -> Vec<Token> {
    let listed = matcher.allowed_tokens(usize::MAX).unwrap();
    for token in 0..VOCABULARY.width() as Token {
        let (is_set, fits) = (listed.binary_search(&token).is_ok(), matcher.fitting(&[token]) == 1);
        let name = VOCABULARY.bytes(token).escape_ascii();
        assert!(
            is_set == fits || (fits && !is_exact),
            "{context}: the mask has {is_set} for {token} `{name}`, {:?} left",
            matcher.tokens_left()
        );
    }
    assert!(!listed.is_empty(), "{context}: a dead end");
    listed
}

/// A random document under a budget, with the masks checked at each step. `None` if the budget is too small.
fn walk(piece: &Piece, random: &mut SmallRng, name: &str) -> Option<String> {
    let constraint = Constraint::new(&VOCABULARY, piece).unwrap();
    let (mut matcher, mut free, mut text) =
        (constraint.matcher_with_budget(random.random_range(3..14)).ok()?, constraint.matcher(), Vec::new());
    loop {
        let context = format!("{name} after `{}`", text.escape_ascii());
        allowed(&mut free, true, &context);
        let token = *allowed(&mut matcher, false, &context).choose(random).unwrap();
        if random.random_ratio(1, 4) {
            (matcher, free) = (matcher.fork(), free.fork());
        }
        matcher.accept(token).and(free.accept(token)).unwrap();
        if matcher.has_ended() {
            return Some(String::from_utf8(text).unwrap());
        }
        text.extend(if token < 2 { SPECIAL[token as usize].as_bytes() } else { VOCABULARY.bytes(token) });
    }
}

fn random_regex(random: &mut SmallRng, depth: u32) -> String {
    let atoms = [
        "a", "b", "ab", "é", "東", " ", ".", r"\w", r"\d", r"\S", "[a-z]", "[^a]", "[a-m1]", "(?i:b)", r"\pL",
        "[^\n\"]", r"\{", "",
    ];
    let mut part = || random_regex(random, depth - 1);
    match if depth == 0 { 0 } else { part().len() % 6 } {
        1 | 2 => part() + &part(),
        3 => format!("(?:{}|{})", part(), part()),
        4 | 5 => format!("(?:{}){}", part(), ["*", "+", "?", "{2}", "{0,3}", "{2,}", "{1,9}?"].choose(random).unwrap()),
        _ => atoms.choose(random).unwrap().to_string(),
    }
}

fn random_text(random: &mut SmallRng) -> String {
    (0..random.random_range(0..5)).map(|_| *LETTERS[..12].choose(random).unwrap()).collect()
}

#[test]
fn random_regexes_match_what_the_regex_crate_matches() {
    let mut random = SmallRng::seed_from_u64(1);
    for _ in 0..400 {
        let pattern = random_regex(&mut random, 3) + &random_regex(&mut random, 2);
        let (piece, theirs) = (
            Piece::regex(&pattern).unwrap(),
            regex::RegexBuilder::new(&format!("^(?:{pattern})$")).size_limit(1 << 30).build().unwrap(),
        );
        assert!(walk(&piece, &mut random, &pattern).is_none_or(|text| theirs.is_match(&text)), "{pattern}");
        let checker = Checker::new(&piece).unwrap();
        for text in (0..60).map(|_| random_text(&mut random)) {
            assert_eq!(checker.check(text.as_bytes()).is_ok(), theirs.is_match(&text), "{pattern} on {text:?}");
        }
    }
}

#[test]
fn lazy_negated_and_intersected_terminals_mean_what_they_say() {
    let mut random = SmallRng::seed_from_u64(2);
    for round in 0..300 {
        let patterns = [(); 2].map(|()| format!("(?:{})", random_regex(&mut random, 2)).replace('\n', "\\n"));
        let ([a, b], [first, second]) =
            (&patterns, patterns.each_ref().map(|pattern| regex::Regex::new(&format!("^{pattern}$")).unwrap()));
        let grammar = [format!("start: A\nA: /{a}+/ & ~/{b}/"), format!("start: a\na[lazy]: /{a}/")][round % 2].clone();
        let repeated = regex::Regex::new(&format!("^{a}+$")).unwrap();
        let expected = |text: &str| match round % 2 {
            0 => repeated.is_match(text) && !second.is_match(text),
            _ => first.is_match(text) && !text.char_indices().any(|(at, _)| first.is_match(&text[..at])),
        };
        let piece = Piece::lark(&grammar).unwrap();
        let checker = Checker::new(&piece).ok();
        for text in (0..40).map(|_| random_text(&mut random)) {
            assert_eq!(
                checker.as_ref().is_some_and(|checker| checker.check(text.as_bytes()).is_ok()),
                expected(&text),
                "{grammar} on {text:?}"
            );
        }
        assert!(
            checker.and_then(|_| walk(&piece, &mut random, &grammar)).is_none_or(|text| expected(&text)),
            "{grammar}"
        );
    }
}

/// For each rule, its alternatives. A symbol is a rule's number, or a letter.
type Productions = Vec<Vec<Vec<char>>>;

/// All texts of up to six letters that the first rule derives, as a least fixed point.
fn derived(rules: &Productions) -> BTreeSet<String> {
    let mut texts = vec![BTreeSet::<String>::new(); rules.len()];
    loop {
        let extend = |starts: BTreeSet<String>, symbol: &char| {
            let ends =
                symbol.to_digit(10).map_or_else(|| [symbol.to_string()].into(), |rule| texts[rule as usize].clone());
            starts
                .iter()
                .flat_map(|start| ends.iter().map(move |end| format!("{start}{end}")))
                .filter(|text| text.len() <= 6)
                .collect()
        };
        let next = Vec::from_iter(rules.iter().map(|rule| {
            BTreeSet::from_iter(rule.iter().flat_map(|symbols| symbols.iter().fold([String::new()].into(), extend)))
        }));
        if std::mem::replace(&mut texts, next) == texts {
            return texts.swap_remove(0);
        }
    }
}

#[test]
fn random_grammars_derive_exactly_their_texts() {
    let (mut random, mut walks) = (SmallRng::seed_from_u64(3), 0);
    let all = Vec::from_iter((1..128u32).map(|bits| format!("{bits:b}")[1..].replace('0', "a").replace('1', "b")));
    for _ in 0..400 {
        let mut symbols = || {
            Vec::from_iter(
                (0..random.random_range(0..4))
                    .map(|_| *['0', '1', '2', '3', 'a', 'b', 'a'].choose(&mut random).unwrap()),
            )
        };
        let rules: Productions = (0..4).map(|rule| (0..2 + rule % 2).map(|_| symbols()).collect()).collect();
        let written =
            |symbol: &char| if symbol.is_ascii_digit() { format!("r{symbol} ") } else { format!("\"{symbol}\" ") };
        let body = |rule: &Vec<Vec<char>>| {
            Vec::from_iter(rule.iter().map(|symbols| String::from_iter(symbols.iter().map(written)))).join("| ")
        };
        let grammar = rules
            .iter()
            .enumerate()
            .fold("root ::= r0\n".to_owned(), |text, (index, rule)| format!("{text}r{index} ::= {}\n", body(rule)));
        let (piece, expected) = (Piece::gbnf(&grammar).unwrap(), derived(&rules));
        let checker = Checker::new(&piece).ok();
        let found =
            all.iter().filter(|text| checker.as_ref().is_some_and(|checker| checker.check(text.as_bytes()).is_ok()));
        assert_eq!(BTreeSet::from_iter(found.cloned()), expected, "{grammar}");
        if let Some(text) = checker.and_then(|_| walk(&piece, &mut random, &grammar)) {
            assert!(text.len() > 6 || expected.contains(&text), "{grammar}: {text}");
            walks += 1;
        }
    }
    assert!(walks > 250, "{walks}");
}

fn random_piece(random: &mut SmallRng, depth: u32) -> Piece {
    let schemas = [
        r#"{"type": "integer"}"#,
        r#"{"type": "string", "maxLength": 3}"#,
        r#"{"type": "object"}"#,
        r#"{"items": {"enum": [1, "a"]}}"#,
        "true",
    ];
    match random.random_range(if depth == 0 { 3..9 } else { 0..5 }) {
        0 | 1 => Piece::sequence([random_piece(random, depth - 1), random_piece(random, depth - 1)]),
        2 => Piece::choice([random_piece(random, depth - 1), random_piece(random, depth - 1)]),
        3 if depth > 0 => random_piece(random, depth - 1).repeat(random.random_range(0..2)..),
        3 | 4 => Piece::schema(*schemas.choose(random).unwrap()),
        5 => Piece::regex(&random_regex(random, 2)).unwrap(),
        6 => Piece::until(["<call>", "<think>", "ab", "}"].choose(random).unwrap()),
        7 => Piece::token(*SPECIAL[1..].choose(random).unwrap()),
        _ => Piece::literal(random_text(random)),
    }
}

#[test]
fn composed_pieces_have_the_masks_of_the_oracle() {
    let mut random = SmallRng::seed_from_u64(4);
    let walked = (0..500).filter(|_| {
        let piece = random_piece(&mut random, 3);
        walk(&piece, &mut random, &format!("{piece:?}"))
            .inspect(|text| assert!(accepts(&piece, text), "{piece:?}: {text}"))
            .is_some()
    });
    assert!(walked.count() > 350);
}

#[test]
fn the_example_grammars_judge_their_examples_however_they_are_saved() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../grammars");
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    let (examples, mut random) =
        (serde_json::from_str::<Map<_, _>>(&read("examples.json")).unwrap(), SmallRng::seed_from_u64(5));
    assert_eq!(examples.len(), 5);
    for (name, texts) in examples {
        let parse = if name.ends_with(".gbnf") { Piece::gbnf } else { Piece::lark };
        for piece in [read(&name), format!("\u{feff}\r\n{}", read(&name).replace('\n', " \r\n\r\n"))]
            .map(|text| parse(&text).unwrap())
        {
            for (label, text) in ["valid", "invalid"]
                .into_iter()
                .flat_map(|label| texts[label].as_array().unwrap().iter().map(move |text| (label, text)))
            {
                assert_eq!(accepts(&piece, text.as_str().unwrap()), label == "valid", "{name}: {text}");
            }
            (0..8).filter_map(|_| walk(&piece, &mut random, &name)).for_each(|text| assert!(accepts(&piece, &text)));
        }
    }
}

#[test]
fn each_notation_has_its_meaning() {
    let (gbnf, lark) = (Piece::gbnf as fn(&str) -> _, Piece::lark as fn(&str) -> _);
    for (read, grammar, valid, invalid) in [
        (gbnf, "root ::= | [^-a\\]]{2,} # no \"\n  \"\\x41\\u00e9\"?\nb ::= .", "éxAé", "a-"),
        (gbnf, "root ::= <think> !</think>* </think> x{,1}\nx ::= [+-]", "<think>a</think>-", "a</think>"),
        (lark, "?start: \"a\"..\"c\"~2..3 -> x\n  | \"sk\"i B~2\nB.2: /x\\/y/i", "SkX/yx/Y", "ſkx/yx/y"),
        (lark, "start: INT+\n%import common (INT, WS)\n%ignore WS\n%llguidance {}", " 1 \n22\n", "1 x"),
        (lark, "start: a \";\" b\na[stop=\";\"]: /.*/\nb[capture, suffix=\"!\"]: /.+/", "x;;y!", "x;y!z!"),
        (lark, "start: <call> %json {\"type\": \"array\",\n\"maxItems\": 1} \"]\"", "<call>[[]]]", "<call> []]"),
        (
            lark,
            "start: call* TEXT\ncall: head /[0-9]/ \">\"\nhead[lazy]: TEXT \"<f\"\nTEXT: /(.|\\n)*/",
            "a<f1>b<",
            "a<f1><fx>",
        ),
        (
            lark,
            "start: \"T\" sp a \"B\" sp b\nsp: \" \"\na[suffix=\".\"]: /.*/\nb[suffix=\"!\"]: /.*/",
            "T x.B y.z!",
            "T x.y.B z!",
        ),
        (lark, "start: \"A\" (h \"1\" | w) | \"B\" w\nw: /[a-z;]+/\nh[lazy]: /[a-z]*;/", "Ba;b", "Aa;b"),
        (lark, "start: calls TEXT\ncalls: (h /[0-9]/)*\nh[lazy]: TEXT \"<\"\nTEXT: /.*/", "a<1b<2c", "a<1b<c"),
        (lark, "start: name \"Age\"\nname[stop=\"\\n\"]: /.*/", "Bo\nAge", "BoAge"),
        (
            lark,
            &(0..100).fold("TEXT: /.*/\nstart: \"\"".to_owned(), |text, n| {
                format!("h{n}[lazy]: TEXT \"<f{n}>\"\n{text} | h{n} \"{n}\"")
            }),
            "a<f77>77",
            "a<f7><f8>8",
        ),
        (Piece::regex, "^(a$|b)$", "a", "ab"),
    ] {
        let piece = read(grammar).unwrap();
        assert!(accepts(&piece, valid) && !accepts(&piece, invalid), "{grammar}");
    }
}

#[test]
fn a_named_token_is_no_text_and_is_forced_where_it_is_alone() {
    let piece = Piece::gbnf("root ::= <call> .* <think> \"a\"").unwrap();
    let mut matcher = Constraint::new(&VOCABULARY, &piece).unwrap().matcher();
    assert_eq!(matcher.forced_tokens(), [1]);
    matcher.accept(1).and_then(|()| matcher.accept(2)).unwrap();
    assert_eq!(VOCABULARY.decode(&matcher.allowed_tokens(9).unwrap()), b"a");
}

#[test]
fn a_character_that_the_vocabulary_cannot_write_is_no_dead_end() {
    let vocabulary = Vocabulary::from_tokens((1..128).map(|byte| vec![byte]), &[127]).unwrap();
    let mut matcher = Constraint::regex(&vocabulary, "aé|b|c\\x00").unwrap().matcher();
    assert_eq!(vocabulary.decode(&matcher.allowed_tokens(9).unwrap()), b"b");
    assert!(Constraint::regex(&vocabulary, "é").unwrap_err().to_string().contains("the vocabulary can write"));
}

#[test]
fn a_refusal_has_a_kind_a_cause_and_a_place() {
    use GrammarErrorKind::*;
    let (gbnf, lark) = (Piece::gbnf as fn(&str) -> _, Piece::lark as fn(&str) -> _);
    for (read, grammar, kind, part, place) in [
        (gbnf, "root ::= a\n\na ::= \"é\" b", Invalid, "`b` is not defined", Some((3, 11))),
        (gbnf, "a ::= \"x\"", Invalid, "no rule `root`", None),
        (gbnf, "root ::= \"x\" root", Empty, "empty", Some((1, 1))),
        (gbnf, "root ::= (\"x\"\nb ::= [a", Invalid, "expected `)`", Some((2, 1))),
        (gbnf, "root ::= <nothing>", Invalid, "no token `<nothing>`", Some((1, 10))),
        (gbnf, "root ::= \"a\"{3000000}", TooLarge, "2000000 states", Some((1, 13))),
        (gbnf, &format!("root ::= {}", "(".repeat(100_000)), TooLarge, "nested", Some((1, 211))),
        (gbnf, &format!("root ::= \"a\"{}", "+".repeat(100_000)), TooLarge, "nested", Some((1, 213))),
        (lark, "start: a\na[max_tokens=5]: /x/", Unsupported, "`max_tokens`", Some((2, 3))),
        (lark, "start: list{a}", Unsupported, "template `list`", Some((1, 8))),
        (lark, "%declare X", Unsupported, "`%declare`", Some((1, 1))),
        (lark, "start: %regex {}", Unsupported, "`%regex`", Some((1, 8))),
        (lark, "start: /a(?=b)/", Unsupported, "look-around", Some((1, 10))),
        (lark, "start: A\nA: a\na: \"x\"", Invalid, "the rule `a`", Some((2, 4))),
        (lark, "start: A\nA: ~(\"x\" A)", Invalid, "recursive", Some((2, 4))),
        (lark, "start:  %json {\"type\": 1}", Invalid, "#/type", Some((1, 9))),
        (lark, "start: a\na[lazy]: /[ab]*a[ab]{30}/", TooLarge, "limit", Some((2, 1))),
        (Piece::regex, &r"\w".repeat(300_000), TooLarge, "Unicode classes", None),
        (Piece::regex, &r"(?i)[\s\S]".repeat(300), TooLarge, "ignore case", None),
        (Piece::regex, r"a\b", Unsupported, "word boundary", None),
        (Piece::regex, "ab(", Invalid, "unclosed group", Some((1, 3))),
        (Piece::regex, "[a&&b]", Empty, "empty", None),
    ] {
        let Err(Error::Grammar(error)) = read(grammar).and_then(|piece| Constraint::new(&VOCABULARY, &piece)) else {
            panic!("{grammar}")
        };
        assert!(
            error.kind() == kind && error.to_string().contains(part) && error.line_and_column() == place,
            "{error}"
        );
    }
}

#[test]
fn long_and_deep_texts_and_pieces_need_no_stack() {
    let nested = "(".repeat(100_000) + &")".repeat(100_000);
    assert!(accepts(&Piece::gbnf("root ::= (\"(\" root \")\")?").unwrap(), &nested));
    for grammar in ["root ::= \"a\" root?", "root ::= root? \"a\"", "root ::= ((\"a\"{100}){100}){100}"] {
        assert!(accepts(&Piece::gbnf(grammar).unwrap(), &"a".repeat(1_000_000)));
    }
    let chain = (0..100_000).fold(Piece::literal(""), |piece, _| Piece::sequence([piece, Piece::literal("a")]));
    assert!(accepts(&chain, &"a".repeat(100_000)));
}
