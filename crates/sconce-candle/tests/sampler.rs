//! The sampler under a budget.

use candle_core::{Device, Tensor};
use sconce::{Constraint, Vocabulary};
use sconce_candle::{Sampler, Sampling};

fn row(logits: &[f32]) -> Tensor {
    Tensor::new(logits, &Device::Cpu).unwrap()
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
