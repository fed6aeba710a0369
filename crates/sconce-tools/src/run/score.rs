//! A task whose right calls and answer are known, and how a run of it scores.

use super::{Ending, Failure, Policy, Registry, Run};
use crate::{Error, Tool};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    name: String,
    #[serde(default)]
    arguments: Value,
    #[serde(default)]
    result: Value,
}

/// One line of a file for `sconce eval`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// Names it in the scores.
    #[serde(default)]
    pub id: Value,
    prompt: String,
    #[serde(default)]
    system: String,
    schema: Option<Value>,
    tools: Option<Vec<Value>>,
    calls: Option<Vec<Expected>>,
    expected: Option<Value>,
}

/// Each is `None` if the case does not say what is right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Scores {
    /// The right tools were called, and no other.
    pub selection: Option<bool>,
    /// Each right call was made, with the right arguments.
    pub arguments: Option<bool>,
    /// The right tools were called in the right order, and no more often.
    pub trajectory: Option<bool>,
    /// The answer is right.
    pub outcome: Option<bool>,
}

/// Whether `found` has all that `expected` has. An object may have more keys.
fn covers(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(found), Value::Object(expected)) => {
            expected.iter().all(|(key, value)| found.get(key).is_some_and(|found| covers(found, value)))
        }
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(found, value)| covers(found, value))
        }
        (Value::Number(found), Value::Number(expected)) => found.as_f64() == expected.as_f64(),
        _ => found == expected,
    }
}

/// Whether `words` stand in `text`, and are not only a part of a longer word or number.
fn has_words(text: &str, words: &str) -> bool {
    let joins = |own: Option<char>, other: Option<char>| {
        [own, other].iter().all(|c| c.is_some_and(|c| c.is_ascii_alphanumeric()))
    };
    text.match_indices(words).any(|(at, _)| {
        !joins(words.chars().next(), text[..at].chars().next_back())
            && !joins(words.chars().next_back(), text[at + words.len()..].chars().next())
    })
}

impl Expected {
    fn is_met_by(&self, name: &str, arguments: &Value) -> bool {
        self.name == name && (self.arguments.is_null() || covers(arguments, &self.arguments))
    }
}

impl Case {
    /// The task, with the default caps.
    pub fn run(&self) -> Run {
        Run {
            system: self.system.clone(),
            schema: self.schema.as_ref().map(|schema| (schema.to_string(), Default::default())),
            ..Run::new(&self.prompt)
        }
    }

    /// If the case has tools of its own: stand-ins, which answer each right call with its `result`.
    pub fn registry(&self) -> Result<Option<Registry>, Error> {
        let (Some(tools), mut registry) = (&self.tools, Registry::default()) else { return Ok(None) };
        let calls = Arc::new(self.calls.clone().unwrap_or_default());
        for tool in tools {
            let (tool, calls) = (Tool::from_value(tool)?, calls.clone());
            let name = tool.name().to_owned();
            registry.add(tool, Policy::read_only(), move |arguments, _| {
                let known = calls.iter().find(|call| call.is_met_by(&name, &arguments));
                std::future::ready(
                    known
                        .map(|call| call.result.clone())
                        .ok_or_else(|| Failure::new("nothing was found for these arguments")),
                )
            })?;
        }
        Ok(Some(registry))
    }

    /// Fails if no model could get it right with these tools.
    pub fn check(&self, registry: &Registry) -> Result<(), Error> {
        let tools = registry.tools();
        if let Some(call) = self.calls.iter().flatten().find(|call| tools.iter().all(|tool| tool.name() != call.name)) {
            return Err(Error::List(format!("`calls` has `{}`, and there is no such tool", call.name)));
        }
        let compiled = self.run().schema.map(|(schema, options)| sconce::Checker::json_schema(&schema, options));
        Ok(compiled.transpose().map(drop)?)
    }

    /// With a schema, the answer must have the expected fields. Without, it must have the expected words, in any case.
    pub fn score(&self, ending: &Ending) -> Scores {
        let json = |text: &str| serde_json::from_str::<Value>(text).unwrap_or_default();
        let (made, calls) = (|| ending.outcomes.iter().map(|outcome| &outcome.call), self.calls.as_ref());
        let is_right = |expected: &Value, answer: &str| match &self.schema {
            Some(_) => covers(&json(answer), expected),
            None => {
                has_words(&answer.to_lowercase(), &expected.as_str().map_or(expected.to_string(), str::to_lowercase))
            }
        };
        Scores {
            selection: calls.map(|calls| {
                BTreeSet::from_iter(calls.iter().map(|call| &call.name)) == made().map(|call| &call.name).collect()
            }),
            arguments: calls.map(|calls| {
                calls.iter().all(|call| made().any(|own| call.is_met_by(&own.name, &json(&own.arguments))))
            }),
            trajectory: calls.map(|calls| calls.iter().map(|call| &call.name).eq(made().map(|call| &call.name))),
            outcome: self
                .expected
                .as_ref()
                .map(|expected| ending.answer.as_ref().is_some_and(|answer| is_right(expected, answer))),
        }
    }
}
