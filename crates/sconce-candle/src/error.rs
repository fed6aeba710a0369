//! What can go wrong between a model's name and a document.

use std::path::PathBuf;

/// A failure to find, load or run a model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The vocabulary or the budget is refused.
    #[error(transparent)]
    Engine(#[from] sconce::Error),
    /// The name is neither a file, a folder nor a model that the hub gives out.
    #[error("cannot find the model `{name}`: {cause}")]
    UnknownModel {
        /// The name as it was given.
        name: String,
        /// What was tried.
        cause: String,
    },
    /// The hub could not be reached, or broke off.
    #[error("cannot download {file} of `{name}`: {cause}")]
    Download {
        /// The model's name.
        name: String,
        /// The file within the model.
        file: String,
        /// What the client said.
        cause: String,
    },
    /// A file of the model is malformed, or describes a model that cannot be run.
    #[error("cannot use {}: {cause}", path.display())]
    BadFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The model's chat template failed.
    #[error("the model's chat template failed: {0}")]
    Template(String),
    /// The prompt leaves no room for a document.
    #[error(
        "the prompt takes {prompt} tokens with the instructions, which leaves no room for a document in the model's context of {context}"
    )]
    PromptTooLong {
        /// The tokens of the whole prompt.
        prompt: usize,
        /// The most tokens that the model can attend to.
        context: usize,
    },
    /// A sampling parameter is out of range.
    #[error("{0}")]
    Sampling(&'static str),
    /// The logits are not one row as wide as the vocabulary, or give no allowed token a value.
    #[error("cannot sample: {0}")]
    Logits(String),
    /// The build lacks the device that was asked for.
    #[error(
        "this build has no {feature} support; on a machine with {needs}, build it with `--features {feature}`, as in \
         `cargo install --locked --path crates/sconce-cli --features {feature}`"
    )]
    MissingFeature {
        /// The Cargo feature.
        feature: &'static str,
        /// What building it needs.
        needs: &'static str,
    },
    /// The device or its threads cannot be used.
    #[error("cannot use the device: {0}")]
    Device(String),
    /// There is no memory for the weights.
    #[error("cannot get memory for the weights: {0}")]
    Memory(#[from] std::io::Error),
    /// A pass of the model failed, for every job in it.
    #[error("the model failed to run: {0}")]
    Pass(String),
    /// The document is valid, but the budget made the model close it sooner than it would have.
    #[error("the token budget closed the document before the model would have")]
    ClosedByBudget {
        /// The document.
        text: String,
    },
    /// The type refused a document that its own schema allows.
    #[error("the document satisfies the type's schema, but not the type: {cause}")]
    Deserialize {
        /// The document.
        text: String,
        /// What the type said.
        cause: serde_json::Error,
    },
    /// A tensor operation failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl Error {
    pub(crate) fn bad_file(path: impl Into<PathBuf>, cause: impl ToString) -> Self {
        Self::BadFile { path: path.into(), cause: cause.to_string() }
    }
}
