//! The data files of this folder, as a crate, so that an installed program has them too.

/// Short names for models on the Hugging Face hub, as JSON.
pub const PRESETS: &str = include_str!("presets.json");

/// How each family of models writes tool calls, as JSON.
pub const TOOL_FORMATS: &str = include_str!("tool-formats.json");
