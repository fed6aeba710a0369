//! How a family of models writes its calls, from `models/tool-formats.json`.

use sconce::Piece;
use serde::Deserialize;
use std::sync::LazyLock;

/// A way to write tool calls.
///
/// A reply is `open start call (between call)* end`, and a call is `head NAME middle ARGUMENTS tail`. Where a field is a
/// list, any of its texts may stand.
#[derive(Debug, Deserialize)]
pub struct Format {
    name: String,
    /// It is the first format whose texts are all in the model's chat template, and whose size the model has.
    template_has: Vec<String>,
    hidden_size: Option<usize>,
    /// The texts that the model may have a special token for.
    markers: Vec<String>,
    /// What ends the free text. Without one, a reply is either text or calls from its start.
    pub(crate) open: String,
    /// Without an `open`: what free text may not start with, because the model would mean it as a call.
    #[serde(default)]
    pub(crate) never_text: Vec<String>,
    pub(crate) start: Vec<String>,
    pub(crate) head: String,
    pub(crate) middle: String,
    pub(crate) tail: String,
    /// Empty if a reply has one call at most.
    pub(crate) between: Vec<String>,
    pub(crate) end: Vec<String>,
    /// What may follow `open` to say that no tool is called.
    #[serde(default)]
    pub(crate) no_calls: Vec<String>,
    /// What surrounds an answer, if that is a JSON value.
    pub(crate) answer: Option<[String; 2]>,
    /// For a model whose chat template does not show it the tools.
    pub(crate) instructions: Option<String>,
}

impl Format {
    /// Every format. The last is the envelope, which serves any model.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Format>> = LazyLock::new(|| {
            serde_json::from_str(sconce_models::TOOL_FORMATS).expect("the built-in formats are valid")
        });
        &ALL
    }

    /// The format of this name.
    pub fn named(name: &str) -> Result<&'static Self, crate::Error> {
        let known = || Vec::from_iter(Self::all().iter().map(Self::name)).join(", ");
        let fault = || crate::Error::List(format!("there is no format `{name}`; the formats are {}", known()));
        Self::all().iter().find(|format| format.name == name).ok_or_else(fault)
    }

    /// The format of a model with this chat template and this `hidden_size`.
    pub fn of_model(template: &str, hidden_size: usize) -> &'static Self {
        // A template may hold its text in strings with escaped quotes.
        let template = template.replace("\\\"", "\"");
        let fits = |format: &&Self| {
            format.hidden_size.is_none_or(|size| size == hidden_size)
                && format.template_has.iter().all(|text| template.contains(text))
        };
        Self::all().iter().find(fits).unwrap_or(&Self::all()[Self::all().len() - 1])
    }

    /// Fails if a model with this chat template would never be shown the tools.
    pub fn suits(&'static self, template: &str) -> Result<&'static Self, crate::Error> {
        let fault = || {
            crate::Error::List(format!(
                "the format `{}` needs a chat template that shows tools, and this model's does not",
                self.name
            ))
        };
        (self.instructions.is_some() || template.contains("tools")).then_some(self).ok_or_else(fault)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A text, in which each marker may also be its special token.
    pub(crate) fn piece(&self, text: &str) -> Piece {
        match self.markers.iter().find_map(|marker| Some((text.split_once(marker)?, marker))) {
            Some(((before, after), marker)) => {
                Piece::sequence([self.piece(before), Piece::marker(marker), self.piece(after)])
            }
            None => Piece::literal(text),
        }
    }

    pub(crate) fn any_of(&self, texts: &[String]) -> Piece {
        Piece::choice(texts.iter().map(|text| self.piece(text)))
    }
}
