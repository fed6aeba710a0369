//! Masks on logits, and the distribution of the sampler.

use candle_core::{DType, Device, Tensor};
use sconce::{Constraint, Vocabulary};
use sconce_candle::{Sampler, Sampling, apply_mask};

fn row(logits: &[f32]) -> Tensor {
    Tensor::new(logits, &Device::Cpu).unwrap()
}

#[test]
fn a_mask_applies_to_each_float_type_and_to_logits_beyond_it() {
    let mask = [0x8000_0001, u32::MAX, 0, 0b0110];
    for (dtype, width) in [(DType::F32, 99), (DType::F16, 140), (DType::BF16, 64)] {
        let logits = row(&vec![1.0; width]).to_dtype(dtype).unwrap().unsqueeze(0).unwrap();
        apply_mask(&logits, &mask).unwrap();
        let expected: Vec<_> =
            (0..width as u32).map(|token| if sconce::allows(&mask, token) { 1.0 } else { f32::NEG_INFINITY }).collect();
        assert_eq!(logits.to_dtype(DType::F32).unwrap().to_vec2::<f32>().unwrap(), [expected]);
    }
    assert!(apply_mask(&Tensor::zeros((2, 4), DType::F32, &Device::Cpu).unwrap(), &mask).is_err());
}

#[test]
fn each_filter_gives_its_distribution() {
    // Token 0 is the likeliest but not allowed. The allowed ones have the probabilities 0.5, 0.3, 0.15 and 0.05.
    let mut logits = vec![f32::NAN; 70];
    let tokens = [3, 33, 34, 69];
    tokens.iter().zip([0.5f32, 0.3, 0.15, 0.05]).for_each(|(&token, share)| logits[token] = share.ln());
    logits[0] = 9.0;
    let base = Sampling { seed: Some(1), ..Sampling::default() };
    for (sampling, weights) in [
        (base, [1.0, 0.0, 0.0, 0.0]),
        (Sampling { temperature: Some(1.0), ..base }, [0.5, 0.3, 0.15, 0.05]),
        (Sampling { temperature: Some(0.5), ..base }, [0.25, 0.09, 0.0225, 0.0025]),
        (Sampling { top_k: Some(2), ..base }, [0.5, 0.3, 0.0, 0.0]),
        (Sampling { top_p: Some(0.9), ..base }, [0.5, 0.3, 0.15, 0.0]),
        (Sampling { min_p: Some(0.5), ..base }, [0.5, 0.3, 0.0, 0.0]),
    ] {
        let (mut sampler, logits) = (Sampler::new(sampling).unwrap(), row(&logits));
        let draws: Vec<_> =
            (0..20_000).map(|_| sampler.pick(&logits, &[!1, u32::MAX, u32::MAX]).unwrap() as usize).collect();
        assert!(draws.iter().all(|draw| tokens.contains(draw)));
        for (token, weight) in tokens.iter().zip(weights) {
            let (share, expected) =
                (draws.iter().filter(|&draw| draw == token).count() as f64 / 2e4, weight / weights.iter().sum::<f64>());
            assert!(
                (share - expected).abs() < 0.012 && (share == 0.0) == (weight == 0.0),
                "{sampling:?}: {share} for {token}"
            );
        }
    }
}

#[test]
fn the_budget_is_reported_only_when_it_changes_the_pick() {
    let vocabulary = Vocabulary::from_tokens((0..=255).map(|byte| vec![byte]), &[256]).unwrap();
    let constraint = Constraint::json_schema(&vocabulary, r#"{"type": "string"}"#).unwrap();
    for (wanted, written, is_shaped) in [("\"ab\"", "\"ab\"", false), ("\"abc\"", "\"ab\"", true)] {
        let (mut matcher, mut sampler) =
            (constraint.matcher_with_budget(4).unwrap(), Sampler::new(Sampling::default()).unwrap());
        let mut pick = |byte| {
            sampler
                .sample(&row(&Vec::from_iter((0..257).map(|token| f32::from(token == u32::from(byte))))), &mut matcher)
                .unwrap()
        };
        let choices: Vec<_> = wanted.bytes().take(4).map(&mut pick).collect();
        assert_eq!(choices.iter().map(|choice| choice.token as u8).collect::<Vec<_>>(), written.as_bytes());
        assert_eq!(choices.iter().any(|choice| choice.is_forced_by_budget), is_shaped);
    }
}
