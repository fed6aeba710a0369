//! What sets one architecture apart from another, read from a `config.json`.

use crate::decoder::Rotation;
use sconce_kernel::Activation;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Far above any model's. They keep a wrong file from claiming gigabytes, and products of sizes from overflowing.
const MOST_LAYERS: usize = 1 << 10;
const MOST_SIZE: usize = 1 << 22;

pub(crate) struct Config {
    pub vocabulary: usize,
    pub hidden: usize,
    pub intermediate: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub dimension: usize,
    pub context: usize,
    pub epsilon: f32,
    pub activation: Activation,
    /// For each layer, how many positions it sees, if not all.
    pub windows: Vec<Option<usize>>,
    /// For the layers without a window, and for those with one.
    pub rotations: [Rotation; 2],
    pub score_scale: f32,
    pub score_cap: Option<f32>,
    pub logit_cap: Option<f32>,
    pub is_tied: bool,
    /// Queries and keys are normalised.
    pub has_head_norms: bool,
    /// The embedding is scaled, and each block's output is normalised too.
    pub is_gemma: bool,
}

/// The fields of a JSON object, with errors that name them.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub &'a Value);

impl Fields<'_> {
    pub fn optional<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>, String> {
        serde_json::from_value(self.0[key].clone()).map_err(|_| format!("`{key}` cannot be {}", self.0[key]))
    }

    pub fn required<T: DeserializeOwned>(self, key: &str) -> Result<T, String> {
        self.optional(key)?.ok_or_else(|| format!("`{key}` is missing"))
    }

    fn size(self, key: &str, otherwise: Option<usize>, most: usize) -> Result<usize, String> {
        let size = self.optional(key)?.or(otherwise).map_or_else(|| self.required(key), Ok)?;
        (1..=most)
            .contains(&size)
            .then_some(size)
            .ok_or_else(|| format!("`{key}` must be from 1 to {most}, not {size}"))
    }
}

/// Puts the fields of `over` into `under`.
pub(crate) fn overlay(mut under: Value, over: &Value) -> Value {
    over.as_object().into_iter().flatten().for_each(|(key, value)| under[key] = value.clone());
    under
}

/// The values that transformers gives the fields that a file leaves out.
fn defaults(family: &str) -> Result<Value, String> {
    let gemma = json!({
        "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
        "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "sliding_window": 4096,
        "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true,
    });
    let qwen = json!({"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28});
    let own = match family {
        "llama" => json!({"max_position_embeddings": 2048}),
        "mistral" => json!({"max_position_embeddings": 131_072, "num_key_value_heads": 8, "sliding_window": 4096}),
        "qwen2" => qwen,
        "qwen3" => overlay(qwen, &json!({"head_dim": 128})),
        "phi3" => {
            json!({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5})
        }
        "gemma2" => overlay(
            gemma,
            &json!({
                "vocab_size": 256_000, "max_position_embeddings": 8192, "sliding_window_pattern": 2,
                "attn_logit_softcapping": 50, "final_logit_softcapping": 30,
            }),
        ),
        "gemma3" => overlay(
            gemma,
            &json!({
                "vocab_size": 262_208, "max_position_embeddings": 131_072, "sliding_window_pattern": 6,
                "rope_theta": 1e6, "rope_local_base_freq": 1e4,
            }),
        ),
        _ => {
            return Err(format!(
                "the architecture `{family}` is not supported; llama, mistral, qwen2, qwen3, phi3, gemma2 and gemma3 are"
            ));
        }
    };
    Ok(overlay(json!({"rms_norm_eps": 1e-6, "rope_theta": 1e4, "hidden_act": "silu"}), &own))
}

fn windows(family: &str, fields: Fields) -> Result<Vec<Option<usize>>, String> {
    let is_qwen = family.starts_with("qwen");
    let may_slide = family != "llama" && (!is_qwen || fields.0["use_sliding_window"] == true);
    let window = fields.optional("sliding_window")?.filter(|&window| window > 0 && may_slide);
    let (listed, period) = (fields.optional::<Vec<String>>("layer_types")?, fields.optional("sliding_window_pattern")?);
    let first = if is_qwen { fields.required("max_window_layers")? } else { 0 };
    let slides = |layer: usize| match &listed {
        Some(kinds) => kinds.get(layer).is_some_and(|kind| kind == "sliding_attention"),
        None => layer >= first && period.is_none_or(|period| !(layer + 1).is_multiple_of(period)),
    };
    Ok((0..fields.size("num_hidden_layers", None, MOST_LAYERS)?)
        .map(|layer| window.filter(|_| slides(layer)))
        .collect())
}

/// Older files have the rotation's parameters at the top and in `rope_scaling`; newer ones in `rope_parameters`.
fn rotations(family: &str, file: &Value, dimension: usize) -> Result<[Rotation; 2], String> {
    let given = [&file["rope_scaling"], &file["rope_parameters"]].into_iter().find(|given| given.is_object());
    let (mut global, given) = (file.clone(), given.unwrap_or(&Value::Null));
    global = overlay(global, given.get("full_attention").unwrap_or(given));
    if family == "phi3" && (global["type"] == "yarn" || global["rope_type"] == "yarn") {
        global["rope_type"] = "longrope".into();
    }
    let local = match family {
        "gemma3" => overlay(json!({"rope_theta": file["rope_local_base_freq"]}), &given["sliding_attention"]),
        _ => global.clone(),
    };
    Ok([Rotation::new(Fields(&global), dimension)?, Rotation::new(Fields(&local), dimension)?])
}

impl Config {
    pub fn new(file: &Value) -> Result<Self, String> {
        let kind: String = Fields(file).required("model_type")?;
        let family = if kind == "gemma3_text" { "gemma3" } else { &kind };
        // A model that also sees images keeps its decoder's fields apart.
        let file = overlay(defaults(family)?, file.get("text_config").unwrap_or(file));
        let (fields, is_gemma) = (Fields(&file), family.starts_with("gemma"));
        if let Some(method) = file["quantization_config"]["quant_method"].as_str() {
            return Err(format!(
                "weights quantised with `{method}` are not supported; use the original, or a GGUF file"
            ));
        }
        if file["use_bidirectional_attention"] == true {
            return Err("it attends in both directions, so it cannot generate text".into());
        }
        let size = |key, otherwise| fields.size(key, otherwise, MOST_SIZE);
        let (hidden, heads) = (size("hidden_size", None)?, size("num_attention_heads", None)?);
        let key_heads = size("num_key_value_heads", Some(heads))?;
        let dimension = fields.size("head_dim", Some(hidden / heads), 1 << 12)?;
        if heads % key_heads != 0 {
            return Err(format!("its {heads} heads cannot share {key_heads} key heads evenly"));
        }
        let activation = match &*fields.required::<String>(if is_gemma { "hidden_activation" } else { "hidden_act" })? {
            "silu" | "swish" => Activation::Silu,
            "gelu_pytorch_tanh" | "gelu_new" => Activation::Gelu,
            other => return Err(format!("the activation `{other}` is not supported")),
        };
        let cap = |key| fields.optional::<f32>(key).map(|cap| cap.filter(|&cap| cap > 0.0));
        Ok(Self {
            vocabulary: size("vocab_size", None)?,
            hidden,
            intermediate: size("intermediate_size", None)?,
            heads,
            key_heads,
            dimension,
            context: fields.size("max_position_embeddings", None, u32::MAX as usize)?,
            epsilon: fields.required("rms_norm_eps")?,
            activation,
            windows: windows(family, fields)?,
            rotations: rotations(family, &file, dimension)?,
            score_scale: fields.optional("query_pre_attn_scalar")?.unwrap_or(dimension as f32).sqrt().recip(),
            score_cap: cap("attn_logit_softcapping")?,
            logit_cap: cap("final_logit_softcapping")?,
            is_tied: file["tie_word_embeddings"] == true,
            has_head_norms: ["qwen3", "gemma3"].contains(&family),
            is_gemma,
        })
    }
}
