//! Reads a GGUF file's header, and restates its metadata as the `config.json` that it was converted from.

use super::{
    Config, Source,
    weights::{self, Weights},
};
use crate::Error;
use candle_core::quantized::gguf_file::{Content, Value as Item};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    io::{self, BufReader, Read, Seek, SeekFrom},
    path::PathBuf,
};

/// Keys below the architecture's name, and their names in a `config.json`.
const KEYS: [(&str, &str); 20] = [
    ("context_length", "max_position_embeddings"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("block_count", "num_hidden_layers"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.sliding_window", "sliding_window"),
    ("attn_logit_softcapping", "attn_logit_softcapping"),
    ("final_logit_softcapping", "final_logit_softcapping"),
    ("rope.freq_base", "rope_theta"),
    ("rope.freq_base_swa", "rope_local_base_freq"),
    ("rope.scaling.type", "rope_type"),
    ("rope.scaling.factor", "factor"),
    ("rope.scaling.original_context_length", "original_max_position_embeddings"),
    ("rope.scaling.attn_factor", "attention_factor"),
    ("rope.scaling.yarn_attn_factor", "attention_factor"),
    ("rope.scaling.yarn_beta_fast", "beta_fast"),
    ("rope.scaling.yarn_beta_slow", "beta_slow"),
];

pub(crate) struct Gguf {
    pub path: PathBuf,
    metadata: HashMap<String, Item>,
    pub weights: Weights,
}

fn to_json(item: &Item) -> Value {
    match item {
        Item::U8(number) => json!(number),
        Item::I8(number) => json!(number),
        Item::U16(number) => json!(number),
        Item::I16(number) => json!(number),
        Item::U32(number) => json!(number),
        Item::I32(number) => json!(number),
        Item::U64(number) => json!(number),
        Item::I64(number) => json!(number),
        Item::F32(number) => json!(number),
        Item::F64(number) => json!(number),
        Item::Bool(flag) => json!(flag),
        Item::String(text) => json!(text),
        Item::Array(items) => items.iter().map(to_json).collect(),
    }
}

/// Refuses an alignment of zero, by which candle would divide. candle reads a key, its type and its value in one call each.
struct Guarded<R> {
    reader: R,
    reads_since_key: usize,
}

impl<R: Read> Read for Guarded<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.reader.read_exact(bytes)?;
        let is_key = bytes.strip_prefix(b"general.alignment").is_some_and(|rest| rest.iter().all(|&byte| byte == 0));
        self.reads_since_key = if is_key { 0 } else { self.reads_since_key.saturating_add(1) };
        if self.reads_since_key == 2 && bytes.iter().all(|&byte| byte == 0) {
            return Err(io::Error::other("its `general.alignment` is 0"));
        }
        Ok(bytes.len())
    }
}

impl<R: Seek> Seek for Guarded<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.reader.stream_position()
    }
}

fn read(source: &Source, name: &str, weights: &mut Weights) -> Result<(PathBuf, Content), Error> {
    let file = weights::open(&source.required(name)?)?;
    // The reader asks for its position at every string, and a file's own cursor would make each a system call.
    let reader = BufReader::new(positioned_io::SizeCursor::new(&file.1));
    let content = Content::read(&mut Guarded { reader, reads_since_key: usize::MAX }).map_err(|cause| {
        let cause = cause.to_string();
        let advice = match cause.lines().next().unwrap_or_default() {
            cause if cause.contains("unknown dtype") => format!(
                "its quantisation is not supported ({cause}); F32, F16, BF16, Q8_0, Q4_0 to Q5_1 and Q2_K to Q6_K are"
            ),
            cause => format!("it is not a whole GGUF file: {cause}"),
        };
        Error::bad_file(&file.0, advice)
    })?;
    weights.add_gguf(&file, &content)?;
    Ok((file.0.clone(), content))
}

impl Gguf {
    /// A model that is split is opened by its first part, `NAME-00001-of-0000N.gguf`.
    pub fn open(source: &Source, name: &str) -> Result<Self, Error> {
        let mut weights = Weights::default();
        let (path, content) = read(source, name, &mut weights)?;
        let mut gguf = Self { path, metadata: content.metadata, weights };
        let parts = gguf.get("split.count").as_u64().unwrap_or(1);
        for part in 2..=parts {
            let stem = name.strip_suffix(&format!("-00001-of-{parts:05}.gguf"));
            let stem = stem.ok_or_else(|| gguf.fault(format!("it is one of {parts} parts; name the first")))?;
            read(source, &format!("{stem}-{part:05}-of-{parts:05}.gguf"), &mut gguf.weights)?;
        }
        Ok(gguf)
    }

    pub fn fault(&self, cause: impl ToString) -> Error {
        Error::bad_file(&self.path, cause)
    }

    /// Null if there is no such key.
    pub fn get(&self, key: &str) -> Value {
        self.metadata.get(key).map_or(Value::Null, to_json)
    }

    pub fn list(&self, key: &str) -> &[Item] {
        self.metadata.get(key).and_then(|item| item.to_vec().ok()).map_or(&[], Vec::as_slice)
    }

    /// Also tells the weights how their rows are ordered.
    pub fn config(&mut self) -> Result<Config, Error> {
        let architecture = self.get("general.architecture");
        let family = architecture.as_str().ok_or_else(|| self.fault("it names no architecture"))?;
        let own = |key: &str| self.get(&format!("{family}.{key}"));
        if own("expert_count").as_u64() > Some(0) {
            return Err(self.fault(format!("the architecture `{family}` with a mixture of experts is not supported")));
        }
        let mut file = json!({
            "model_type": family,
            "vocab_size": self.weights.find("token_embd.weight").map(|stored| stored.shape[0]),
            "tie_word_embeddings": true,
            "head_dim": null,
            "sliding_window": if family == "gemma2" { json!(4096) } else { Value::Null },
        });
        KEYS.iter().filter(|keys| !own(keys.0).is_null()).for_each(|keys| file[keys.1] = own(keys.0));
        match own("attention.sliding_window_pattern") {
            Value::Array(flags) => {
                let kind = |slides: &Value| if slides == true { "sliding_attention" } else { "full_attention" };
                file["layer_types"] = flags.iter().map(kind).collect();
            }
            Value::Null => {}
            period => file["sliding_window_pattern"] = period,
        }
        let number = |key: &str| file[key].as_f64().unwrap_or(1.0);
        let width = (number("hidden_size") / number("num_attention_heads")).floor();
        let dimension = file["head_dim"].as_f64().unwrap_or(width);
        // GGUF has no key for the scale of the scores. The 27B Gemmas, known by their depth, differ from the rest.
        let is_27b = [("gemma2", 46.0), ("gemma3", 62.0)].contains(&(family, number("num_hidden_layers")));
        file["query_pre_attn_scalar"] = json!(if is_27b { width } else { dimension });
        file["partial_rotary_factor"] =
            json!(own("rope.dimension_count").as_f64().map(|count| (count + 0.5) / dimension));
        let factors = [
            ("rope_freqs.weight", "factors", "short_factor"),
            ("rope_factors_short.weight", "longrope", "short_factor"),
            ("rope_factors_long.weight", "longrope", "long_factor"),
        ];
        for (tensor, kind, key) in factors {
            if let Some(stored) = self.weights.find(tensor) {
                (file["rope_type"], file[key]) = (json!(kind), json!(stored.to_vec()?));
            }
        }
        let config = Config::new(&file).map_err(|cause| self.fault(cause))?;
        if family == "llama" {
            self.weights.set_interleaved(config.dimension);
        }
        Ok(config)
    }
}
