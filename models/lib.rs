//! The data files of this folder, as a crate, so that an installed program has them too.

/// Short names for models on the Hugging Face hub, as JSON.
pub const PRESETS: &str = include_str!("presets.json");
