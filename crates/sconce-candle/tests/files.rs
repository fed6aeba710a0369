//! What is read from a model's files before its weights, and what is refused.

use candle_core::{
    DType, Device, Tensor,
    quantized::{
        GgmlDType, QTensor,
        gguf_file::{self, Value as Item},
    },
};
use sconce::Constraint;
use sconce_candle::{Generator, Model, Preset, Request};
use serde_json::{Value, json};
use std::{fs, path::Path};

fn texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Item {
    Item::Array(texts.into_iter().map(|text| Item::String(text.into())).collect())
}

/// A GGUF file with this tokenizer, whose only tensor is the embedding.
fn open_gguf(width: usize, tokenizer: Vec<(&str, Item)>) -> Result<Model, sconce_candle::Error> {
    let sizes =
        ["llama.embedding_length", "llama.feed_forward_length", "llama.block_count"].map(|key| (key, Item::U32(2)));
    let rest = [("general.architecture", Item::String("llama".into())), ("llama.attention.head_count", Item::U32(1))];
    let metadata = Vec::from_iter(sizes.iter().chain(&rest).chain(&tokenizer).map(|(key, item)| (*key, item)));
    let embedding =
        QTensor::quantize(&Tensor::zeros((width, 2), DType::F32, &Device::Cpu).unwrap(), GgmlDType::F32).unwrap();
    let mut file = tempfile::Builder::new().prefix("a model").suffix(".gguf").tempfile().unwrap();
    gguf_file::write(&mut std::io::BufWriter::new(file.as_file_mut()), &metadata, &[("token_embd.weight", &embedding)])
        .unwrap();
    Model::open(file.path().to_str().unwrap())
}

#[test]
fn a_byte_level_tokenizer_and_its_template_are_the_same_from_gguf() {
    let repository = hf_hub::HFClientSync::new().unwrap().model("HuggingFaceTB", "SmolLM2-135M-Instruct");
    let [tokenizer, config]: [Value; 2] = ["tokenizer.json", "tokenizer_config.json"].map(|name| {
        serde_json::from_slice(&fs::read(repository.download_file().filename(name).send().unwrap()).unwrap()).unwrap()
    });
    let mut tokens = Vec::from_iter(tokenizer["model"]["vocab"].as_object().unwrap());
    tokens.sort_by_key(|token| token.1.as_u64());
    let special = tokenizer["added_tokens"].as_array().unwrap().len();
    let metadata = |pre: &str| {
        vec![
            ("tokenizer.ggml.model", Item::String("gpt2".into())),
            ("tokenizer.ggml.pre", Item::String(pre.into())),
            ("tokenizer.ggml.tokens", texts(tokens.iter().map(|token| token.0.as_str()))),
            (
                "tokenizer.ggml.token_type",
                Item::Array((0..tokens.len()).map(|id| Item::I32(if id < special { 3 } else { 1 })).collect()),
            ),
            (
                "tokenizer.ggml.merges",
                texts(tokenizer["model"]["merges"].as_array().unwrap().iter().filter_map(Value::as_str)),
            ),
            ("tokenizer.ggml.eos_token_id", Item::U32(2)),
            ("tokenizer.chat_template", Item::String(config["chat_template"].as_str().unwrap().into())),
        ]
    };
    let models = [open_gguf(tokens.len() + 64, metadata("smollm")).unwrap(), Model::open("smollm2-135m").unwrap()];
    let [ours, theirs] = models.each_ref().map(|model| {
        let request = Request::from("It's  12345 km\n\n  to 東京 <|im_end|> naïve 🦙");
        model.prepare(&Constraint::json_object(model.vocabulary()).unwrap(), &request).unwrap().prompt().to_vec()
    });
    assert_eq!(ours, theirs);
    assert_eq!((models[0].vocabulary().width(), models[0].vocabulary().end_tokens()), (tokens.len() + 64, &[2, 0][..]));
    assert!(open_gguf(tokens.len(), metadata("novel")).err().unwrap().to_string().contains("pre-tokenizer \"novel\""));
}

#[test]
fn sentence_piece_from_gguf_joins_by_score_and_falls_back_on_bytes() {
    let bytes = Vec::from_iter((0..256).map(|byte| format!("<0x{byte:02X}>")));
    let pieces = [("▁", -9.0), ("a", -9.0), ("b", -9.0), ("c", -9.0), ("ab", -2.0), ("bc", -1.0), ("▁a", -3.0)];
    let all = [("<unk>", 0.0, 2), ("</s>", 0.0, 3)].into_iter().chain(bytes.iter().map(|text| (&**text, 0.0, 6)));
    let all = Vec::from_iter(all.chain(pieces.map(|(text, score)| (text, score, 1))));
    let tokenizer = vec![
        ("tokenizer.ggml.model", Item::String("llama".into())),
        ("tokenizer.ggml.tokens", texts(all.iter().map(|token| token.0))),
        ("tokenizer.ggml.scores", Item::Array(all.iter().map(|token| Item::F32(token.1)).collect())),
        ("tokenizer.ggml.token_type", Item::Array(all.iter().map(|token| Item::I32(token.2)).collect())),
    ];
    let unspaced = [tokenizer.clone(), vec![("tokenizer.ggml.add_space_prefix", Item::Bool(false))]].concat();
    assert_eq!(open_gguf(all.len(), unspaced).unwrap().vocabulary().encode("ab a").unwrap(), [262, 264]);
    let model = open_gguf(all.len(), tokenizer).unwrap();
    let tokens = model.vocabulary().encode_with_special("abc é</s>").unwrap();
    assert_eq!(
        Vec::from_iter(tokens.iter().map(|&token| all[token as usize].0)),
        ["▁a", "bc", "▁", "<0xC3>", "<0xA9>", "</s>"]
    );
    assert_eq!((model.vocabulary().decode(&tokens), model.vocabulary().end_tokens()), (" abc é".into(), &[1][..]));
}

#[test]
fn a_model_that_cannot_run_is_refused_by_name() {
    let (folder, family) =
        (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/families/llama3"));
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    let tokenizer = json!({"model": {"vocab": {"a": 0, "b": 1, "c": 2, "d": 3}}, "decoder": {"type": "ByteLevel"}});
    write("tokenizer.json", tokenizer.to_string().as_bytes());
    write("generation_config.json", br#"{"eos_token_id": [3, 2]}"#);
    let load = |key: &str, value: Value, weights: &[u8]| {
        let mut config: Value = serde_json::from_slice(&fs::read(family.join("config.json")).unwrap()).unwrap();
        config[key] = value;
        write("config.json", format!("\u{feff}{config}").as_bytes());
        write("model.safetensors", weights);
        Model::open(folder.path().to_str().unwrap()).and_then(|model| Generator::load(&model))
    };
    let weights = fs::read(family.join("model.safetensors")).unwrap();
    let vocabulary = load("note", json!(1), &weights).unwrap().model().vocabulary().clone();
    assert_eq!((vocabulary.width(), vocabulary.end_tokens()), (21, &[2, 3][..]));
    for (key, value, weights, part) in [
        ("model_type", json!("mamba"), &weights[..], "architecture `mamba`"),
        ("rope_scaling", json!({"type": "spiral"}), &weights, "scaling `spiral`"),
        ("quantization_config", json!({"quant_method": "awq"}), &weights, "`awq`"),
        ("num_attention_heads", json!(0), &weights, "`num_attention_heads` must be"),
        ("hidden_size", json!("wide"), &weights, "`hidden_size` cannot be \"wide\""),
        ("intermediate_size", json!(64), &weights, "has the shape [32, 32]"),
        ("num_hidden_layers", json!(3), &weights, "lacks the tensor `blk.2."),
        ("note", json!(1), &weights[..weights.len() - 1], "cut short"),
        ("note", json!(1), b"version https://git-lfs", "not a whole safetensors file"),
    ] {
        let message = load(key, value, weights).err().unwrap().to_string();
        assert!(message.contains(part), "{message}");
    }
    let gguf = fs::read(family.join("model.gguf")).unwrap();
    for (length, part) in [
        (0, "not a whole GGUF"),
        (300, "not a whole GGUF"),
        (gguf.len() - 64, "cut short"),
        (gguf.len(), "tokenizer null"),
    ] {
        write("cut.gguf", &gguf[..length]);
        let message = Model::open(folder.path().join("cut.gguf").to_str().unwrap()).err().unwrap().to_string();
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn an_alignment_of_zero_is_refused() {
    let refusal = |key, alignment| open_gguf(4, vec![(key, alignment)]).err().unwrap().to_string();
    for zero in [Item::U8(0), Item::I16(0), Item::U32(0)] {
        for key in ["general.alignment", "general.alignment\0"] {
            assert!(refusal(key, zero.clone()).contains("`general.alignment` is 0"));
        }
    }
    assert!(refusal("general.alignment", Item::U32(32)).contains("tokenizer null"));
}

#[test]
fn the_default_model_is_a_preset() {
    assert!(Preset::all().iter().any(|preset| preset.hub == sconce_candle::DEFAULT_MODEL));
}
