//! sconce inside an inference loop of your own. Any candle model would do in place of this Llama.
//!
//!     cargo run --release -p sconce-candle --example own_loop

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use sconce::{Constraint, Vocabulary};
use sconce_candle::{Sampler, Sampling};

const SCHEMA: &str =
    r#"{"properties": {"name": {"type": "string"}, "age": {"type": "integer"}}, "required": ["name", "age"]}"#;
const PROMPT: &str = "<|im_start|>user\nAda is 36. Give her name and age as JSON.<|im_end|>\n<|im_start|>assistant\n";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Your model, loaded as you always do.
    let repository = hf_hub::HFClientSync::new()?.model("HuggingFaceTB", "SmolLM2-135M-Instruct");
    let file = |name: &str| repository.download_file().filename(name).send();
    let config = serde_json::from_slice::<LlamaConfig>(&std::fs::read(file("config.json")?)?)?.into_config(false);
    let weights =
        VarBuilder::from_buffered_safetensors(std::fs::read(file("model.safetensors")?)?, DType::F32, &Device::Cpu)?;
    let (model, mut cache) = (Llama::load(weights, &config)?, Cache::new(true, DType::F32, &config, &Device::Cpu)?);

    // Once for the model, once for the schema, and once for the sequence.
    let vocabulary = Vocabulary::from_file(file("tokenizer.json")?)?;
    let constraint = Constraint::json_schema(&vocabulary, SCHEMA)?;
    let (mut matcher, mut sampler) = (constraint.matcher_with_budget(64)?, Sampler::new(Sampling::default())?);

    let mut tokens = vocabulary.encode_with_special(PROMPT)?;
    let (prompt, mut read) = (tokens.len(), 0);
    while !matcher.is_complete() {
        let logits = model.forward(&Tensor::new(&tokens[read..], &Device::Cpu)?.unsqueeze(0)?, read, &mut cache)?;
        read = tokens.len();
        tokens.push(sampler.sample(&logits, &mut matcher)?.token);
    }
    println!("{}", String::from_utf8(vocabulary.decode(&tokens[prompt..]))?);
    Ok(())
}
