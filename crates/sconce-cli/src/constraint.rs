//! The constraint on the command line: how it is read, compiled for a model, and explained to that model.

use crate::{
    failure::{Failure, notice},
    schema::{Schema, read_text},
};
use sconce::{Checker, Constraint, Error, Language, Limits, Options, Piece};
use sconce_candle::{Conversation, Model};
use sconce_tools::{Format, Protocol, Tool, ToolChoice};
use serde_json::Value;
use std::{fs::File, path::Path};

/// How many notes a command prints before it runs a model.
pub const FEW_NOTES: usize = 3;

/// The longest grammar or list of tools that is read.
const FILE_BYTES: usize = 32 << 20;

#[derive(clap::Args)]
#[group(id = "constraint", multiple = false)]
struct Choice {
    /// A JSON Schema: a JSON or YAML file, the schema itself, a short form such as "name, age int", or with --schemas its
    /// NAME@VERSION
    #[arg(long, value_name = "FILE|INLINE")]
    schema: Option<String>,
    /// Any JSON object
    #[arg(long)]
    json: bool,
    /// A regex that the whole output matches
    #[arg(long, value_name = "R", allow_hyphen_values = true)]
    regex: Option<String>,
    /// A text that the output may be. Give it once for each
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    choice: Vec<String>,
    /// A grammar: a .gbnf or .lark file
    #[arg(long, value_name = "FILE")]
    grammar: Option<String>,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// Tools to call: OpenAI's `tools` array, or an MCP `tools/list` result. With --schema, that is the final answer's
    #[arg(long, value_name = "FILE", conflicts_with_all = ["regex", "choice", "grammar"])]
    tools: Option<String>,
    /// auto, required, none, or a tool's name [default: auto]
    #[arg(long, value_name = "CHOICE", requires = "tools")]
    tool_choice: Option<ToolChoice>,
    /// How calls are written: hermes, llama3, mistral, mistral-args, smollm2 or envelope [default: the model's own]
    #[arg(long, value_name = "NAME", requires = "tools", value_parser = Format::named)]
    tool_format: Option<&'static Format>,
    /// A folder of versioned schemas
    #[arg(long, value_name = "DIR")]
    schemas: Option<std::path::PathBuf>,
    /// Change a limit of compiling a schema: schema_bytes, nesting, number_digits, automaton_states or work
    #[arg(long, value_name = "NAME=N", value_parser = limit)]
    limit: Vec<(String, usize)>,
}

fn limit(text: &str) -> Result<(String, usize), &'static str> {
    let (name, value) =
        text.split_once('=').and_then(|(name, value)| Some((name, value.parse().ok()?))).ok_or("expected NAME=N")?;
    Limits::default().set(name, value)?;
    Ok((name.to_owned(), value))
}

/// Names up to `most` of the keywords and formats that assert nothing, since the user may have meant them to.
pub fn print_notes(checker: &Checker, most: usize) {
    for note in checker.notes().iter().take(most) {
        notice(format_args!("note: at #{}: {}, so it is not enforced", note.pointer, note.message));
    }
    if checker.notes().len() > most {
        notice(format_args!("note: `sconce check` lists {} more", checker.notes().len() - most));
    }
}

/// The text of a regex or a grammar, for pointing at its faults.
struct Source {
    name: String,
    text: String,
}

impl Source {
    fn blame(&self, error: Error) -> Failure {
        let offset = if let Error::Grammar(error) = &error { error.offset() } else { None };
        offset
            .into_iter()
            .fold(Failure::usage(error), |failure, at| failure.pointing(&self.name, &self.text, at..at + 1))
    }
}

/// A constraint that is known to compile, before there is a model.
pub struct Loaded<'a> {
    arguments: &'a Arguments,
    options: Options,
    kind: Kind,
}

enum Kind {
    Json(Schema),
    Text(Piece, Checker, Source),
    /// With the schema of the final answer.
    Tools(Vec<Tool>, Checker, Option<Schema>),
}

impl Arguments {
    pub fn is_given(&self) -> bool {
        let Choice { schema, json, regex, choice, grammar } = &self.choice;
        *json || !choice.is_empty() || [schema, regex, grammar, &self.tools].iter().any(|given| given.is_some())
    }

    pub fn options(&self, language: Language) -> Options {
        let mut options = Options::from(language);
        self.limit.iter().for_each(|(name, value)| _ = options.limits.set(name, *value));
        options
    }

    fn protocol(&self, tools: &[Tool], schema: Option<&Schema>, own: &'static Format) -> Result<Protocol, Failure> {
        let protocol =
            Protocol::new(self.tool_format.unwrap_or(own), tools, self.tool_choice.clone().unwrap_or_default())?;
        Ok(schema
            .into_iter()
            .fold(protocol, |protocol, schema| protocol.with_answer(&schema.text, schema.options.clone())))
    }

    fn text(&self, options: &Options) -> Result<Kind, Failure> {
        let source = |name: &str, text: &str| Source { name: name.to_owned(), text: text.to_owned() };
        let (source, piece) = match &self.choice {
            Choice { regex: Some(regex), .. } => (source("--regex", regex), Piece::regex(regex)),
            Choice { grammar: Some(name), .. } => {
                let read = match Path::new(name).extension().map(|extension| extension.to_ascii_lowercase()) {
                    Some(extension) if extension == "gbnf" => Piece::gbnf,
                    Some(extension) if extension == "lark" => Piece::lark,
                    _ => {
                        return Err(Failure::usage(format!(
                            "the name of a grammar must end in .gbnf or .lark, and {name} does not"
                        )));
                    }
                };
                let text = read_text(File::open(name), name, FILE_BYTES)?.replace("\r\n", "\n");
                (source(name, &text), read(&text))
            }
            Choice { choice, .. } if !choice.is_empty() => {
                (source("--choice", &choice.join("\n")), Ok(Piece::choice(choice.iter().map(Piece::literal))))
            }
            _ => {
                return Err(Failure::usage(
                    "a constraint is required: give --schema, --json, --regex, --choice, --grammar or --tools",
                ));
            }
        };
        let piece = piece.map_err(|error| source.blame(error))?;
        let checker = Checker::new_with(&piece, options.clone()).map_err(|error| source.blame(error))?;
        Ok(Kind::Text(piece, checker, source))
    }

    pub fn load(&self, language: Language) -> Result<Loaded<'_>, Failure> {
        let (options, given) = (
            self.options(language),
            self.choice.schema.as_deref().or(self.choice.json.then_some(r#"{"type": "object"}"#)),
        );
        let schema = given.map(|given| Schema::load(given, self.schemas.as_deref(), options.clone())).transpose()?;
        let kind = match &self.tools {
            Some(name) => {
                let tools = Tool::list(&read_text(File::open(name), name, FILE_BYTES)?)
                    .map_err(|cause| Failure::usage(format!("cannot use {name}: {cause}")))?;
                let checker = self.protocol(&tools, schema.as_ref(), Format::of_model("", 0))?.checker(&options)?;
                Kind::Tools(tools, checker, schema)
            }
            None => schema.map_or_else(|| self.text(&options), |schema| Ok(Kind::Json(schema)))?,
        };
        Ok(Loaded { arguments: self, options, kind })
    }
}

/// What an output is.
#[derive(Clone)]
pub enum Form {
    Json,
    Text,
    Tools(Protocol),
}

impl Form {
    /// An output as JSON on one line.
    pub fn json_line(&self, text: &str) -> String {
        match self {
            // JSON has line breaks only between its tokens.
            Self::Json => text.split(['\n', '\r']).map(str::trim_ascii).collect(),
            Self::Text => Value::from(text).to_string(),
            Self::Tools(protocol) => Self::Json.json_line(&protocol.parse(text).to_json()),
        }
    }
}

/// A constraint for one model.
pub struct Compiled {
    pub constraint: Constraint,
    pub form: Form,
    /// A conversation without a user, which has only what the model is told.
    told: Conversation,
}

impl Compiled {
    pub fn schema(model: &Model, schema: &str, options: Options) -> Result<Self, Failure> {
        let (constraint, mut told) =
            (Constraint::json_schema_with(model.vocabulary(), schema, options), Conversation::default());
        told.ask_for_json(Some(schema));
        Ok(Self { constraint: constraint.map_err(Failure::usage)?, form: Form::Json, told })
    }

    pub fn tell(&self, conversation: &mut Conversation) {
        self.told
            .messages
            .iter()
            .for_each(|system| conversation.instruct(system["content"].as_str().unwrap_or_default()));
        conversation.tools = self.told.tools.clone();
    }
}

impl Loaded<'_> {
    pub fn is_json(&self) -> bool {
        matches!(self.kind, Kind::Json(_))
    }

    pub fn checker(&self) -> &Checker {
        let (Kind::Json(Schema { checker, .. }) | Kind::Text(_, checker, ..) | Kind::Tools(_, checker, _)) = &self.kind;
        checker
    }

    pub fn compile(self, model: &Model) -> Result<Compiled, Failure> {
        let (vocabulary, mut told) = (model.vocabulary(), Conversation::default());
        if let Kind::Json(schema) | Kind::Tools(.., Some(schema)) = &self.kind {
            // A referenced document is shown by its name, without the folders of this machine.
            for (uri, text) in &schema.options.documents {
                told.show_schema(&format!("The schema refers to {}", uri.rsplit('/').next().unwrap_or_default()), text);
            }
        }
        let (constraint, form) = match &self.kind {
            Kind::Text(piece, _, source) => {
                match &self.arguments.choice {
                    Choice { regex: Some(pattern), .. } => told.ask_for_regex(pattern),
                    Choice { grammar: Some(_), .. } => told.ask_for_grammar(&source.text),
                    Choice { choice, .. } => told.ask_for_choice(choice),
                }
                (
                    Constraint::new_with(vocabulary, piece, self.options).map_err(|error| source.blame(error))?,
                    Form::Text,
                )
            }
            Kind::Tools(tools, _, schema) => {
                let protocol = self.arguments.protocol(
                    tools,
                    schema.as_ref(),
                    Format::of_model(model.chat_template(), model.hidden_size()),
                )?;
                self.arguments.tool_format.map(|format| format.suits(model.chat_template())).transpose()?;
                protocol.tell(&mut told);
                (protocol.constraint(vocabulary, &self.options)?, Form::Tools(protocol))
            }
            Kind::Json(schema) => {
                told.ask_for_json(Some(&*schema.text).filter(|_| !self.arguments.choice.json));
                (
                    Constraint::json_schema_with(vocabulary, &schema.text, schema.options.clone())
                        .map_err(Failure::usage)?,
                    Form::Json,
                )
            }
        };
        Ok(Compiled { constraint, form, told })
    }
}
