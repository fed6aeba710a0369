//! Short names for models, from `models/presets.json`.

use serde::Deserialize;
use std::sync::LazyLock;

/// A short name for a model on the Hugging Face hub.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Preset {
    /// The short name.
    pub name: String,
    /// The model's name on the hub.
    pub hub: String,
    pub(crate) quantize_on_cpu: String,
}

impl Preset {
    /// Every preset.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Preset>> =
            LazyLock::new(|| serde_json::from_str(sconce_models::PRESETS).expect("the built-in presets are valid"));
        &ALL
    }

    /// By either of its names.
    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        Self::all()
            .iter()
            .find(|preset| preset.name.eq_ignore_ascii_case(name) || preset.hub.eq_ignore_ascii_case(name))
    }
}
