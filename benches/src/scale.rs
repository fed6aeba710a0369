//! Checks that speed is wide: long and deep documents, large schemas, forks, batches and memory.

use crate::{
    figures::{quantile, sorted},
    timing::micros,
};
use anyhow::{Result, ensure};
use sconce::{Constraint, Language, Matcher, Token, Vocabulary};
use serde_json::{Map, Value, json};
use std::{hint::black_box, io::Write, path::PathBuf, time::Instant};

const LANGUAGES: [Language; 2] = [Language::Exact, Language::Default];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Table {
    Documents,
    Schemas,
    Operations,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// A tokenizer.json
    #[arg(long, value_name = "FILE")]
    tokenizer: PathBuf,
    /// Print only this table
    #[arg(long)]
    only: Option<Table>,
}

fn list(count: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

fn members(count: usize, member: impl Fn(usize) -> (String, Value)) -> Value {
    Map::from_iter((0..count).map(member)).into()
}

fn megabytes() -> f64 {
    memory_stats::memory_stats().map_or(f64::NAN, |stats| stats.physical_mem as f64 / 1e6)
}

/// The time of each step, up to the first token that is refused.
fn steps(matcher: &mut Matcher, tokens: &[Token]) -> Vec<f64> {
    let mut mask = vec![0; matcher.vocabulary().mask_words()];
    let step = |&token: &Token| {
        let clock = Instant::now();
        matcher.fill_mask(&mut mask);
        (sconce::allows(&mask, token) && matcher.accept(token).is_ok()).then(|| micros(clock))
    };
    tokens.iter().map_while(step).collect()
}

fn mean(times: &[f64]) -> f64 {
    times.iter().sum::<f64>() / times.len() as f64
}

fn documents(vocabulary: &Vocabulary, out: &mut impl Write) -> Result<()> {
    let word = |i: usize| format!("item_{}", i * 7919 % 50_000);
    let unique = |items| json!({"type": "array", "uniqueItems": true, "items": items});
    let point = json!({"properties": {"id": {"type": "integer"}, "tag": {"type": "string"}}, "required": ["id"]});
    let rows = [
        ("bounded string", json!({"maxLength": 1_000_000}), json!("the quick brown fox, ".repeat(12_000))),
        ("non-Latin text", json!({"minLength": 1}), json!("今日は晴れです。Привет, мир! ".repeat(6_000))),
        (
            "items of a 50,000-value enum",
            json!({"items": {"enum": list(50_000, |i| word(i).into())}}),
            list(14_000, |i| word(i).into()),
        ),
        ("map", json!({"additionalProperties": {"type": "integer"}}), members(12_000, |i| (word(i), i.into()))),
        ("unique strings", unique(json!({"type": "string"})), list(14_000, |i| word(i).into())),
        ("unique integers", unique(json!({"type": "integer"})), list(20_000, |i| (i * 7919 % 50_000).into())),
        ("unique objects", unique(point), list(8_000, |i| json!({"id": i, "tag": "x"}))),
    ];
    writeln!(out, "| mean cold step, µs | exact: early / late | default: early / late |\n|---|---|---|")?;
    let mut row = |name: &str, schema: &Value, text: String, windows: &dyn Fn(usize) -> [usize; 2]| {
        let (tokens, mut cells) = (vocabulary.encode(&text)?, String::new());
        for language in LANGUAGES {
            let times =
                steps(&mut Constraint::json_schema_with(vocabulary, &schema.to_string(), language)?.matcher(), &tokens);
            ensure!(times.len() == tokens.len(), "{name} is refused at token {}", times.len());
            let [early, late] = windows(times.len()).map(|start| mean(&times[start..times.len().min(start + 1000)]));
            cells += &format!(" {early:.2} / {late:.2} |");
        }
        Ok(writeln!(out, "| {name} |{cells}")?)
    };
    for (name, schema, document) in rows {
        row(name, &schema, document.to_string(), &|count| [50, 50_000.min(count - 1000)])?;
    }
    let (level, items) = (|depth| ("[".repeat(depth), "]".repeat(depth)), r#"{"a":"text"},"#.repeat(600));
    let ((open, close), tree) = (level(198), json!({"anyOf": [{"items": {"$ref": "#"}}, {"required": ["a"]}]}));
    row("depth 2, then depth 200", &tree, format!("[{items}{open}{items}[]{close}]"), &|count| [50, count - 1500])
}

fn schemas(vocabulary: &Vocabulary, out: &mut impl Write) -> Result<()> {
    let condition = |i| {
        let test = json!({"properties": {format!("k{i}"): {"const": 1}}, "required": [format!("k{i}")]});
        json!({"if": test, "then": {"required": [format!("v{i}")]}})
    };
    let tool = |i| json!({"type": "object", "properties": {"name": {"const": format!("t{i}")}, "n": {"maximum": i}}, "required": ["name"]});
    let keys = members(3000, |i| (format!("k{i}"), json!({"maximum": i})));
    let rows = [
        (
            "enum of 50,000 strings",
            json!({"enum": list(50_000, |i| format!("v{i}").into())}),
            r#""v49999""#,
            r#""v50000""#,
        ),
        ("enum of 50,000 numbers", json!({"enum": list(50_000, |i| (2 * i).into())}), "99998", "99997"),
        ("3,000 optional keys", json!({"properties": keys}), r#"{"k2999":9,"k1":1}"#, r#"{"k1":2}"#),
        ("maxLength of a billion", json!({"maxLength": 1_000_000_000, "pattern": "^a+$"}), r#""aa""#, r#""ab""#),
        (
            "40 independent ifs",
            json!({"type": "object", "allOf": list(40, condition)}),
            r#"{"k39":1,"v39":0}"#,
            r#"{"k39":1}"#,
        ),
        (
            "oneOf of 500 tools",
            json!({"oneOf": list(500, tool)}),
            r#"{"name":"t499","n":499}"#,
            r#"{"name":"t498","n":499}"#,
        ),
    ];
    writeln!(out, "| ms, exact / default | compile | slowest step |\n|---|---|---|")?;
    for (name, schema, valid, invalid) in rows {
        let (schema, mut compile, mut slowest) = (schema.to_string(), Vec::new(), Vec::new());
        for language in LANGUAGES {
            let clock = Instant::now();
            let constraint = Constraint::json_schema_with(vocabulary, &schema, language)?;
            compile.push(format!("{:.1}", micros(clock) / 1e3));
            for (text, is_valid) in [(valid, true), (invalid, false)] {
                let (mut matcher, tokens) = (constraint.matcher(), vocabulary.encode(text)?);
                let times = steps(&mut matcher, &tokens);
                ensure!((times.len() == tokens.len() && matcher.may_end()) == is_valid, "{name} misjudges {text}");
                slowest.extend(is_valid.then(|| format!("{:.2}", times.into_iter().fold(0.0, f64::max) / 1e3)));
            }
        }
        writeln!(out, "| {name} | {} | {} |", compile.join(" / "), slowest.join(" / "))?;
    }
    Ok(())
}

fn operations(vocabulary: &Vocabulary, out: &mut impl Write) -> Result<()> {
    let median = |action: &mut dyn FnMut() -> f64| quantile(&sorted((0..2001).map(|_| action())), 0.5);
    let timed = |action: &mut dyn FnMut()| {
        let clock = Instant::now();
        action();
        micros(clock)
    };
    let schema = |i: usize| {
        json!({"items": {"properties": {"id": {"maximum": i}, "tag": {"pattern": format!("^a{i}[a-z]*$")}}}})
            .to_string()
    };
    let document =
        |i: usize, count| vocabulary.encode(&list(count, |_| json!({"id": i, "tag": format!("a{i}text")})).to_string());
    let (constraint, tokens) = (Constraint::json_schema(vocabulary, &schema(1))?, document(1, 10_000)?);
    for length in [50, 50_000] {
        let mut matcher = constraint.matcher();
        steps(&mut matcher, &tokens[..length]);
        let fork = median(&mut || timed(&mut || drop(black_box(matcher.fork()))));
        let rollback = median(&mut || {
            tokens[length..][..4].iter().for_each(|&token| _ = matcher.accept(token));
            timed(&mut || _ = matcher.rollback(4))
        });
        writeln!(out, "| fork / roll back 4 tokens, at token {length} | {fork:.2} / {rollback:.2} µs |")?;
    }
    for threads in [1, rayon::current_num_threads()] {
        let (mut matchers, mut masks) = (vec![constraint.matcher(); 256], vec![0; 256 * vocabulary.mask_words()]);
        matchers.iter_mut().enumerate().for_each(|(length, matcher)| _ = steps(matcher, &tokens[..length]));
        let mut batch = || {
            matchers.iter_mut().for_each(|matcher| _ = matcher.accept(tokens[matcher.len()]));
            timed(&mut || sconce::fill_masks(&mut matchers, &mut masks))
        };
        let time = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| median(&mut batch));
        writeln!(out, "| 256 masks of one constraint, threads: {threads} | {time:.0} µs |")?;
    }
    let invoice = json!({"invoice_number": "A-77", "supplier": "Northfield Paper Mill", "date": "2026-11-02", "currency": "USD",
        "items": [{"description": "notebook, ruled", "quantity": 10, "unit_price": 3.25}]});
    let tokens = vocabulary.encode(&invoice.to_string())?;
    for budget in [usize::MAX, 1024, 256] {
        let constraint = Constraint::json_schema(vocabulary, include_str!("../../grammars/invoice.schema.json"))?;
        let pass = || Ok::<_, sconce::Error>(mean(&steps(&mut constraint.matcher_with_budget(budget)?, &tokens)));
        let (cold, warm, name) =
            (pass()?, pass()?, if budget == usize::MAX { "unbounded".into() } else { budget.to_string() });
        writeln!(out, "| mean step of an invoice, cold / warm, budget {name} | {cold:.2} / {warm:.2} µs |")?;
    }
    let mut sizes = Vec::new();
    for index in 1..=100_000 {
        steps(&mut Constraint::json_schema(vocabulary, &schema(index))?.matcher(), &document(index, 1)?);
        sizes.extend((index % 25_000 == 0).then(|| format!("{:.0}", megabytes())));
    }
    Ok(writeln!(out, "| memory of the process after each 25,000 different schemas | {} MB |", sizes.join(" / "))?)
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let (vocabulary, wants) =
        (Vocabulary::from_file(&arguments.tokenizer)?, |table| arguments.only.is_none_or(|only| only == table));
    if wants(Table::Operations) {
        let tokens: Vec<_> = (0..vocabulary.width() as Token).map(|token| vocabulary.bytes(token).to_vec()).collect();
        let prepare = || Vocabulary::from_tokens(tokens.clone(), vocabulary.end_tokens());
        // The first copies fill the memory that reading the file left free, so the later ones are measured.
        let first = [prepare()?, prepare()?, prepare()?];
        let (clock, before) = (Instant::now(), megabytes());
        let later = [prepare()?, prepare()?];
        let (time, size) = (micros(clock) / 2e3, (megabytes() - before) / 2.0);
        writeln!(
            out,
            "| operation | |\n|---|---|\n| preparing {} tokens | {time:.0} ms, {size:.0} MB |",
            tokens.len()
        )?;
        drop((first, later));
        operations(&vocabulary, out)?;
    }
    for (table, print) in [(Table::Documents, documents as fn(_, &mut _) -> _), (Table::Schemas, schemas)] {
        if wants(table) {
            writeln!(out)?;
            print(&vocabulary, out)?;
        }
    }
    Ok(())
}
