//! The decoder's logits against those of transformers, for the models that `tests/families/make.py` made.

use super::*;
use crate::{
    DeviceKind,
    model::{Gguf, Source},
};
use candle_core::{
    DType, Device,
    quantized::{GgmlDType, QTensor, gguf_file},
};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sconce_kernel::Kernel;
use std::path::{Path, PathBuf};

/// Each instruction set, candle's operations on the CPU, and the GPU that the build is for.
pub(crate) fn backends() -> Vec<Backend> {
    let on_cpu = Kernel::all().map(Some).chain([None]).map(|kernel| Backend { device: Device::Cpu, kernel });
    let gpus = [DeviceKind::Cuda, DeviceKind::Metal].into_iter().filter(|kind| kind.check().is_ok());
    on_cpu.chain(gpus.map(|kind| Backend::new(kind.open().unwrap()))).collect()
}

struct Family {
    name: String,
    config: Arc<Config>,
    weights: Weights,
    tokens: Vec<Token>,
    /// Of the first tokens alone, and of all.
    logits: [Vec<Vec<f32>>; 2],
}

fn families() -> Vec<Family> {
    let folders = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/families")).unwrap();
    let mut families = Vec::new();
    for folder in folders.map(|entry| entry.unwrap().path()).filter(|path| path.join("config.json").exists()) {
        let source = Source::folder(&folder);
        let config = Config::new(&source.optional_json("config.json").unwrap()).unwrap();
        let mut formats =
            vec![(Weights::from_safetensors(&source.weights().unwrap(), config.is_gemma).unwrap(), config)];
        if source.local("model.gguf").is_some() {
            let mut gguf = Gguf::open(&source, "model.gguf").unwrap();
            let config = gguf.config().unwrap();
            formats.push((gguf.weights, config));
        }
        let expected = candle_core::safetensors::load(folder.join("expected.safetensors"), &Device::Cpu).unwrap();
        families.extend(formats.into_iter().map(|(weights, config)| Family {
            name: format!("{:?}, GGUF {}", folder.file_name().unwrap(), weights.is_gguf),
            config: config.into(),
            weights,
            tokens: expected["tokens"].to_dtype(DType::U32).unwrap().to_vec1().unwrap(),
            logits: ["short", "whole"].map(|kind| expected[kind].to_vec2().unwrap()),
        }));
    }
    assert_eq!(families.len(), 17);
    families
}

/// The logits after every token of the feeds.
fn read(decoder: &Decoder, cache: &mut Cache, feeds: &mut [Feed]) -> Vec<Vec<f32>> {
    let asked = Vec::from_iter(0..feeds.iter().map(|feed| feed.tokens.len() as u32).sum());
    decoder.pass(cache, feeds, &asked, None).unwrap().unwrap().to_vec2().unwrap()
}

/// The root mean square of the differences, over that of the expected values.
fn error(found: &[Vec<f32>], expected: &[Vec<f32>]) -> f32 {
    assert_eq!((found.len(), found[0].len()), (expected.len(), expected[0].len()));
    let pairs = || found.iter().flatten().zip(expected.iter().flatten());
    (pairs().map(|(a, b)| (a - b).powi(2)).sum::<f32>() / pairs().map(|(_, b)| b * b).sum::<f32>()).sqrt()
}

fn sequence(is_long: bool) -> Sequence {
    let mut sequence = Sequence::default();
    sequence.is_long = is_long;
    sequence
}

#[test]
fn each_family_has_the_logits_of_transformers_however_it_is_fed() {
    for (family, backend) in
        families().iter().flat_map(|family| backends().into_iter().map(move |backend| (family, backend)))
    {
        let (Family { tokens, logits: [short, whole], .. }, name) =
            (family, format!("{} on {}", family.name, backend.name()));
        // The cache is f16, and a GPU also multiplies in 16 bits.
        let (tolerance, is_exact) = (if backend.device.is_cpu() { 2e-3 } else { 4e-2 }, backend.kernel.is_some());
        let decoder = &Decoder::load(family.config.clone(), &family.weights, backend, Quantization::None).unwrap();
        let (cache, is_long) = (&mut decoder.cache(), tokens.len() > decoder.short_limit());
        let mut first = sequence(is_long);
        let at_once = read(decoder, cache, &mut [Feed { sequence: &mut first, tokens }]);
        let check = |found: &[Vec<f32>], start: usize, how: &str| {
            let error = error(found, &whole[start..][..found.len()]);
            assert!(error < tolerance, "{name}, {how}: {error}");
            assert!(!is_exact || found == &at_once[start..][..found.len()], "{name}, {how}: not as in one pass");
        };
        check(&at_once, 0, "in one pass");

        let mut second = sequence(is_long);
        for (start, token) in tokens.chunks(1).enumerate() {
            check(&read(decoder, cache, &mut [Feed { sequence: &mut second, tokens: token }]), start, "step by step");
        }

        cache.cut(&mut second, 13);
        read(decoder, cache, &mut [Feed { sequence: &mut second, tokens: &tokens[..9] }]);
        cache.cut(&mut second, 13);
        check(&read(decoder, cache, &mut [Feed { sequence: &mut second, tokens: &tokens[13..30] }]), 13, "after a cut");

        // The third shares a page and a part of one with the first, and writes other tokens after them.
        let (mut third, mut fourth) = (sequence(is_long), sequence(false));
        cache.adopt(&mut third, first.pages()[0], 16);
        cache.adopt(&mut third, first.pages()[1], 5);
        let other = [tokens[21], tokens[22], 3, 3, 3, 3];
        cache.cut(&mut first, 39);
        let feeds = [
            (&mut third, &other[..]),
            (&mut first, &tokens[39..]),
            (&mut fourth, &tokens[..24]),
            (&mut second, &tokens[30..]),
        ];
        let batch = read(decoder, cache, &mut feeds.map(|(sequence, tokens)| Feed { sequence, tokens }));
        check(&batch[..2], 21, "in a batch, on shared pages");
        check(&batch[6..7], 39, "in a batch, beside a writer to its page");
        check(&batch[31..], 30, "in a batch");
        assert!(error(&batch[7..31], short) < tolerance, "{name}, short");

        [first, second, third, fourth].iter_mut().for_each(|sequence| cache.cut(sequence, 0));
        assert_eq!(cache.pages_in_use(), 0);
    }
}

#[test]
fn quantising_on_loading_changes_the_logits_a_little() {
    let family = families().into_iter().find(|family| family.name.contains("llama3")).unwrap();
    for backend in backends() {
        for (quantize, most) in [(Quantization::Q8_0, 0.05), (Quantization::Q4_0, 0.4), (Quantization::Q4K, 0.4)] {
            let decoder = Decoder::load(family.config.clone(), &family.weights, backend.clone(), quantize).unwrap();
            let feed = Feed { sequence: &mut sequence(false), tokens: &family.tokens };
            let error = error(&read(&decoder, &mut decoder.cache(), &mut [feed]), &family.logits[1]);
            assert!((most / 20.0..most).contains(&error), "{quantize:?} on {}: {error}", backend.name());
        }
    }
}

#[test]
fn each_stored_format_multiplies_as_its_values_do() {
    use GgmlDType::*;
    let (mut random, folder) = (SmallRng::seed_from_u64(0), tempfile::tempdir().unwrap());
    let mut floats = |rows| {
        Tensor::from_iter((0..rows * 512).map(|_| random.random_range(-1f32..2.0)), &Device::Cpu)
            .unwrap()
            .reshape((rows, 512))
            .unwrap()
    };
    let (values, inputs) = (floats(37), floats(11));
    for format in [F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2K, Q3K, Q4K, Q5K, Q6K] {
        let (stored, name) = (QTensor::quantize(&values, format).unwrap(), PathBuf::from(format!("{format:?}.gguf")));
        gguf_file::write(&mut std::fs::File::create(folder.path().join(&name)).unwrap(), &[], &[("w.weight", &stored)])
            .unwrap();
        let weights = &Gguf::open(&Source::folder(folder.path()), name.to_str().unwrap()).unwrap().weights;
        let exact = stored.dequantize(&Device::Cpu).unwrap();
        let product = inputs.matmul(&exact.t().unwrap()).unwrap().to_vec2().unwrap();
        for backend in &backends() {
            let loader = Loader { weights, backend, arena: Default::default(), needs_range: false };
            let linear = loader.linear(&[("w".into(), 37)], 512, Quantization::None).unwrap();
            let found = linear.apply(backend, &inputs.to_device(&backend.device).unwrap(), None).unwrap();
            let rows = linear.embed(&Vec::from_iter(0..37), &backend.device).unwrap();
            let errors = [
                error(&found.to_vec2().unwrap(), &product),
                error(&rows.to_vec2().unwrap(), &exact.to_vec2().unwrap()),
            ];
            assert!(errors.iter().all(|&error| error < 6e-3), "{format:?} on {}: {errors:?}", backend.name());
        }
    }
}
