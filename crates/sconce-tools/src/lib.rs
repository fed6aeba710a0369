//! Tool calls that are valid by construction, in each model family's own format.
//!
//! A [`Protocol`] gives the language of a reply, to compile as a constraint, and a [`Parser`] that reads such a reply as
//! it streams.
//!
//! ```
//! use sconce_tools::{Format, Protocol, Tool, ToolChoice};
//!
//! let tools = Tool::list(r#"[{"name": "now", "parameters": {"properties": {"zone": {"type": "string"}}}}]"#)?;
//! let protocol = Protocol::new(Format::named("hermes")?, tools, ToolChoice::Auto)?;
//! let text = "One moment.\n<tool_call>\n{\"name\": \"now\", \"arguments\": {\"zone\": \"UTC\"}}\n</tool_call>";
//! assert!(sconce::Checker::new(&protocol.piece()).unwrap().check(text.as_bytes()).is_ok());
//!
//! let reply = protocol.parse(text);
//! assert_eq!(reply.content.as_deref(), Some("One moment."));
//! assert_eq!((&*reply.calls[0].name, &*reply.calls[0].arguments), ("now", r#"{"zone": "UTC"}"#));
//! # Ok::<(), sconce_tools::Error>(())
//! ```

mod format;
mod history;
mod parser;
mod protocol;
#[cfg(feature = "run")]
pub mod run;
mod tool;

pub use format::Format;
pub use parser::{Call, Delta, Parser, Reply};
pub use protocol::{Protocol, ToolChoice};
pub use tool::Tool;

/// Why some tools cannot be offered to a model, or a run failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The list is malformed, or does not have the tool that must be called.
    #[error("{0}")]
    List(String),
    /// A tool's schema is refused.
    #[error("a schema of the tool `{name}` is refused: {cause}")]
    Parameters {
        /// The tool.
        name: String,
        /// Why.
        cause: Box<sconce::Error>,
    },
    /// The model failed.
    #[cfg(feature = "run")]
    #[error(transparent)]
    Model(#[from] Box<sconce_candle::Error>),
    /// The trace cannot be written.
    #[error("cannot write the trace: {0}")]
    Trace(std::io::Error),
    /// The language of the reply cannot be compiled for another reason.
    #[error(transparent)]
    Engine(#[from] sconce::Error),
}
