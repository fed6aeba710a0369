//! Random cases from all keywords. Names, strings and numbers come from small pools, so that keywords collide often.

use anyhow::Result;
use rand::{
    RngExt, SeedableRng,
    rngs::SmallRng,
    seq::{IndexedRandom, SliceRandom},
};
use serde_json::{Map, Value, json};
use std::io::Write;

const TEXTS: usize = 12;
const KEYS: [&str; 7] = ["a", "b", "c", "ab", "_", "", "é"];
const STRINGS: [&str; 14] = ["", "a", "b", "ab", "ba", "abc", "aaaa", "_", "1", "a b", "\"", "é", "😀\n", "2024-02-29"];
const NUMBERS: [&str; 14] = ["0", "1", "2", "3", "4", "6", "10", "12", "-1", "-3", "0.5", "1.5", "-0.25", "100"];
const PATTERNS: [&str; 13] = [
    "^a",
    "b$",
    "a",
    "^[ab]$",
    "^[a-c]*$",
    "^(ab)+$",
    "^.{2}$",
    "^(?!ab)",
    "^[^a]",
    "^(a|_|é)$",
    "[0-9]",
    "^a{1,3}b?$",
    "^\\S+$",
];
const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
const DRAFTS: [&str; 5] = [
    "http://json-schema.org/draft-04/schema#",
    "http://json-schema.org/draft-06/schema#",
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2019-09/schema",
    "https://json-schema.org/draft/2020-12/schema",
];

/// The keywords for numbers, strings, arrays and objects, and then those for any type.
const KEYWORDS: [&str; 5] = [
    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    "minLength maxLength pattern pattern format",
    "items items prefixItems minItems maxItems uniqueItems contains minContains maxContains unevaluatedItems",
    "properties properties required required additionalProperties patternProperties propertyNames minProperties \
     maxProperties dependentRequired dependentSchemas unevaluatedProperties",
    "type type type enum const allOf anyOf oneOf not if then else $ref",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// How many schemas to draw
    #[arg(long, default_value_t = 1000)]
    count: usize,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The number of the first case, to draw one again alone
    #[arg(long, default_value_t = 0)]
    first: u64,
}

struct Source {
    random: SmallRng,
    /// An index into `DRAFTS`.
    draft: usize,
}

impl Source {
    fn pick<T: Copy>(&mut self, pool: &[T]) -> T {
        pool[self.random.random_range(0..pool.len())]
    }

    fn some(&mut self, pool: &[&'static str], most: usize) -> Vec<&'static str> {
        let count = self.random.random_range(1..=most);
        pool.sample(&mut self.random, count).copied().collect()
    }

    fn number(&mut self, pool: &[&str]) -> Value {
        self.pick(pool).parse().unwrap_or_default()
    }

    /// Mostly of the type with the index `theme`.
    fn value(&mut self, depth: u32, theme: usize) -> Value {
        let kind = if self.random.random_ratio(2, 3) { theme } else { self.random.random_range(0..5) };
        let inner = self.random.random_range(0..5);
        match kind {
            0 => self.number(&NUMBERS),
            2 if depth > 0 => (0..self.random.random_range(0..4)).map(|_| self.value(depth - 1, inner)).collect(),
            3 if depth > 0 => {
                self.some(&KEYS, 4).into_iter().skip(1).map(|key| (key, self.value(depth - 1, inner))).collect()
            }
            4 => self.pick(&["null", "true", "false"]).parse().unwrap_or_default(),
            _ => self.pick(&STRINGS).into(),
        }
    }

    /// `is_inside` says that a property or an item has been entered, so that a reference cannot loop in place.
    fn schema(&mut self, depth: u32, theme: usize, is_inside: bool) -> Value {
        if self.draft > 0 && self.random.random_ratio(1, 12) {
            return self.random.random_bool(0.5).into();
        }
        let mut schema = Map::new();
        for _ in 0..self.random.random_range(1..=depth + 2) {
            let group = if self.random.random_bool(0.6) { theme } else { 4 };
            let keyword = self.pick(&KEYWORDS[group].split_whitespace().collect::<Vec<_>>());
            schema.extend(self.keyword(keyword, depth, theme, is_inside).map(|(name, value)| (name.to_owned(), value)));
        }
        schema.into()
    }

    fn keyword(
        &mut self,
        name: &'static str,
        depth: u32,
        theme: usize,
        is_inside: bool,
    ) -> Option<(&'static str, Value)> {
        let below = depth.checked_sub(1);
        let child = |source: &mut Self| {
            let theme = source.random.random_range(0..5);
            Some(source.schema(below?, theme, true))
        };
        let branch = |source: &mut Self| Some(source.schema(below?, theme, is_inside));
        let count = self.random.random_range(1..4);
        let value = match name {
            "type" => json!(if count == 1 { self.some(&TYPES, 3) } else { vec![TYPES[[count, 4, 5, 6, 1][theme]]] }),
            "enum" => (0..=count).map(|_| self.value(1, theme)).collect(),
            "const" => self.value(2, theme),
            "exclusiveMinimum" | "exclusiveMaximum" if self.draft == 0 => return None,
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => self.number(&NUMBERS),
            "multipleOf" => self.number(&["2", "3", "0.5", "1.5", "0.25", "10"]),
            "pattern" => self.pick(&PATTERNS).into(),
            "format" => if self.draft >= 2 { self.pick(&["date", "ipv4", "json-pointer"]) } else { "ipv4" }.into(),
            "uniqueItems" => true.into(),
            "required" => json!(self.some(&KEYS, 2)),
            "prefixItems" => (0..count).map(|_| child(self)).collect::<Option<_>>()?,
            "properties" => {
                self.some(&KEYS, 3).into_iter().map(|key| Some((key, child(self)?))).collect::<Option<_>>()?
            }
            "patternProperties" => {
                self.some(&PATTERNS, 2).into_iter().map(|key| Some((key, child(self)?))).collect::<Option<_>>()?
            }
            "dependentRequired" => {
                self.some(&KEYS, 3).into_iter().map(|key| (key, json!(self.some(&KEYS, 2)))).collect()
            }
            "dependentSchemas" => {
                self.some(&KEYS, 3).into_iter().map(|key| Some((key, branch(self)?))).collect::<Option<_>>()?
            }
            "propertyNames" => self.schema(below?, 1, false),
            "allOf" | "anyOf" | "oneOf" => (0..=count.min(2)).map(|_| branch(self)).collect::<Option<_>>()?,
            "not" | "if" | "then" | "else" => branch(self)?,
            "$ref" => is_inside.then(|| self.pick(&["#", "#/definitions/shared"]))?.into(),
            _ if name.starts_with("min") || name.starts_with("max") => self.random.random_range(0..4).into(),
            _ => child(self)?,
        };
        let name = match name {
            "prefixItems" if self.draft < 4 => "items",
            "unevaluatedItems" if self.draft < 3 => "additionalItems",
            "dependentRequired" | "dependentSchemas" if self.draft < 3 => "dependencies",
            name => name,
        };
        Some((name, value))
    }

    fn space(&mut self) -> &'static str {
        self.pick(&["", "", "", " ", "\n  "])
    }

    /// One of the many spellings of a value.
    fn spell(&mut self, value: &Value) -> String {
        match value {
            Value::Number(number) if self.random.random_ratio(1, 4) => match number.to_string() {
                text if text.contains('.') || text == "0" => text + self.pick(&["e0", "E+00"]),
                text => text + self.pick(&[".0", "0e-1", ".00e0"]),
            },
            Value::String(text) if self.random.random_ratio(1, 4) => {
                format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect::<String>())
            }
            Value::Array(items) => format!(
                "[{}]",
                items.iter().map(|item| self.space().to_owned() + &self.spell(item)).collect::<Vec<_>>().join(",")
            ),
            Value::Object(members) => {
                let member = |(key, value): (&String, _)| {
                    format!("{}:{}{}", self.spell(&key.as_str().into()), self.spell(value), self.space())
                };
                let mut members: Vec<_> = members.iter().map(member).collect();
                members.shuffle(&mut self.random);
                format!("{{{}}}", members.join(","))
            }
            _ => value.to_string(),
        }
    }
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    for index in (arguments.first..).take(arguments.count) {
        let mut source = Source { random: SmallRng::seed_from_u64(arguments.seed << 32 | index), draft: 0 };
        let (theme, depth) = (source.pick(&[0, 1, 2, 2, 3, 3, 3]), source.pick(&[1, 2, 2, 3]));
        source.draft = source.pick(&[0, 1, 2, 3, 4, 4, 4]);
        let mut schema = source.schema(depth, theme, false);
        if let Some(members) = schema.as_object_mut() {
            members.insert("$schema".into(), DRAFTS[source.draft].into());
            members.insert("definitions".into(), json!({"shared": source.schema(1, theme, false)}));
        }
        // Draft 4 forbids an enum that repeats a value, and the validator refuses such a schema.
        let Ok(validator) = jsonschema::options().should_validate_formats(true).build(&schema) else { continue };
        let mut tests = Vec::new();
        for _ in 0..TEXTS {
            let value = source.value(3, theme);
            let text = source.spell(&value);
            tests.push(json!({"valid": validator.is_valid(&serde_json::from_str(&text)?), "text": text}));
        }
        writeln!(
            out,
            "{}",
            json!({"name": format!("random/{}/{index}", arguments.seed), "schema": schema, "tests": tests})
        )?;
    }
    Ok(())
}
