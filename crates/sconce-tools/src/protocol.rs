//! What a model may reply, given its tools: the language, and what the model is told.

use crate::{Error, Format, Parser, Reply, Tool};
use sconce::{Checker, Constraint, Options, Piece, Vocabulary};
use serde_json::Value;
use std::{collections::HashSet, convert::Infallible, str::FromStr, sync::Arc};

/// Whether the model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ToolChoice {
    /// It may answer, or call tools.
    #[default]
    Auto,
    /// It calls at least one.
    Required,
    /// It answers.
    None,
    /// It calls this one, once.
    Named(String),
}

impl FromStr for ToolChoice {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text {
            "auto" => Self::Auto,
            "required" => Self::Required,
            "none" => Self::None,
            name => Self::Named(name.to_owned()),
        })
    }
}

impl std::fmt::Display for ToolChoice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Required => "required",
            Self::None => "none",
            Self::Named(name) => name,
        })
    }
}

/// The tools of one reply, and the form that the reply takes. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Protocol {
    pub(crate) format: &'static Format,
    pub(crate) tools: Arc<[Tool]>,
    pub(crate) choice: ToolChoice,
    is_parallel: bool,
    /// The schema's text, and its piece.
    pub(crate) answer: Option<(String, Piece)>,
}

impl Protocol {
    /// A reply may have several calls, if the format can write them. An answer is free text.
    pub fn new(format: &'static Format, tools: impl Into<Arc<[Tool]>>, choice: ToolChoice) -> Result<Self, Error> {
        let (tools, mut names) = (tools.into(), HashSet::new());
        if let Some(tool) = tools.iter().find(|tool| !names.insert(tool.name())) {
            return Err(Error::List(format!("two tools have the name `{}`", tool.name())));
        }
        match &choice {
            ToolChoice::Named(name) if !names.contains(&**name) => {
                let known = Vec::from_iter(tools.iter().take(20).map(Tool::name)).join(", ");
                Err(Error::List(format!(
                    "the tool choice `{name}` is not auto, required, none or one of the tools: {known}"
                )))
            }
            ToolChoice::Required if tools.is_empty() => {
                Err(Error::List("a tool call is required, but there are no tools".into()))
            }
            _ => Ok(Self { format, tools, choice, is_parallel: true, answer: None }),
        }
    }

    /// Allows one call at most.
    pub fn with_one_call(self) -> Self {
        Self { is_parallel: false, ..self }
    }

    /// An answer is then a JSON value of this schema, and calls have no text before them.
    pub fn with_answer(self, schema: &str, options: impl Into<Options>) -> Self {
        Self { answer: Some((schema.to_owned(), Piece::schema_with(schema, options))), ..self }
    }

    pub(crate) fn callable(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().filter(|tool| match &self.choice {
            ToolChoice::Named(name) => tool.name() == name,
            choice => *choice != ToolChoice::None,
        })
    }

    /// What follows the format's `open`. A tool's name selects the schema of its arguments.
    fn calls(&self) -> Piece {
        let format = self.format;
        let middle = format.piece(&format.middle);
        let call = |tool: &Tool| {
            Piece::sequence([Piece::literal(tool.name()), middle.clone(), Piece::schema(tool.parameters().to_string())])
        };
        let call = Piece::sequence([
            format.piece(&format.head),
            Piece::choice(self.callable().map(call)),
            format.piece(&format.tail),
        ]);
        let is_single = !self.is_parallel || matches!(self.choice, ToolChoice::Named(_)) || format.between.is_empty();
        let calls = if is_single { call } else { call.separated_by(format.any_of(&format.between)) };
        Piece::sequence([format.any_of(&format.start), calls, format.any_of(&format.end)])
    }

    /// The language of a reply.
    pub fn piece(&self) -> Piece {
        let (format, open) = (self.format, self.format.piece(&self.format.open));
        let answer = match (&format.answer, self.answer.as_ref().map(|answer| answer.1.clone())) {
            (Some([before, after]), answer) => {
                let value = answer.unwrap_or_else(|| Piece::schema(r#"{"type": "string"}"#));
                Piece::sequence([Piece::literal(before), value, Piece::literal(after)])
            }
            (None, Some(answer)) => answer,
            (None, None) if format.open.is_empty() => Piece::text_not_starting(&format.never_text),
            (None, None) => Piece::text_without(&format.open),
        };
        let is_free = format.answer.is_none() && self.answer.is_none() && !format.open.is_empty();
        match self.choice {
            _ if self.callable().next().is_none() => answer,
            ToolChoice::Auto if is_free => {
                let opened = Piece::sequence([open, Piece::choice([self.calls(), format.any_of(&format.no_calls)])]);
                Piece::sequence([answer, opened.optional()])
            }
            ToolChoice::Auto => Piece::choice([answer, Piece::sequence([open, self.calls()])]),
            _ => Piece::sequence([open, self.calls()]),
        }
    }

    /// Names the tool that a failure to compile is due to.
    fn blame(&self, cause: sconce::Error, options: &Options) -> Error {
        let refusal = |tool: &Tool| {
            let cause = Checker::json_schema(&tool.parameters().to_string(), options.clone()).err()?;
            Some(Error::Parameters { name: tool.name().to_owned(), cause: cause.into() })
        };
        self.callable().find_map(refusal).unwrap_or(cause.into())
    }

    /// Compiles the language of a reply. The options apply to the tools' schemas.
    pub fn constraint(&self, vocabulary: &Vocabulary, options: &Options) -> Result<Constraint, Error> {
        Constraint::new_with(vocabulary, &self.piece(), options.clone()).map_err(|cause| self.blame(cause, options))
    }

    /// Compiles it without a vocabulary.
    pub fn checker(&self, options: &Options) -> Result<Checker, Error> {
        Checker::new_with(&self.piece(), options.clone()).map_err(|cause| self.blame(cause, options))
    }

    fn is_shown(&self) -> bool {
        self.callable().next().is_some() || self.format.answer.is_some()
    }

    /// The tools for the model's chat template. There are none if [`instructions`](Self::instructions) shows them.
    pub fn template_tools(&self) -> Vec<Value> {
        self.callable().filter(|_| self.format.instructions.is_none()).map(Tool::to_value).collect()
    }

    /// Text for the system message, if the model's chat template cannot show it the tools.
    pub fn instructions(&self) -> Option<String> {
        let tools = Value::from_iter(self.callable().map(Tool::to_value));
        Some(self.format.instructions.as_ref().filter(|_| self.is_shown())?.replace("{tools}", &tools.to_string()))
    }

    /// A reader of one reply.
    pub fn parser(&self) -> Parser {
        Parser::new(self.clone())
    }

    /// Reads a whole reply that is in the [language](Self::piece).
    pub fn parse(&self, text: &str) -> Reply {
        let mut parser = self.parser();
        parser.push(text);
        parser.finish().1
    }
}
