//! What makes generation fast must not change what it writes. These tests download SmolLM2-135M-Instruct.

use super::*;
use crate::{Sampling, decoder::tests::backends};
use std::{num::NonZeroUsize, sync::LazyLock};

static MODEL: LazyLock<Model> = LazyLock::new(|| Model::open("smollm2-135m").unwrap());

const PERSON: &str = r#"{"properties": {"name": {"type": "string"}, "age": {"type": "integer"}, "city": {"type": "string"}}, "required": ["name", "age", "city"]}"#;
const TOOLS: &str = r#"{"type": "array", "items": {"properties": {"tool": {"enum": ["hammer", "saw", "spirit level"]}}, "required": ["tool"]}, "minItems": 2, "maxItems": 3}"#;

fn job(schema: &str, prompt: &str, max_tokens: usize, temperature: Option<f32>) -> Job {
    let sampling = Sampling { temperature, seed: Some(7), ..Sampling::default() };
    let request = Request { prompt, schema: Some(schema), max_tokens: Some(max_tokens), sampling, system: None };
    MODEL.prepare(&Constraint::json_schema(MODEL.vocabulary(), schema).unwrap(), &request).unwrap()
}

fn jobs() -> Vec<Job> {
    vec![
        job(PERSON, "Ada Lovelace, 36, lives in London.", 60, None),
        job(TOOLS, "We need a saw and a spirit level.", 60, None),
        job(PERSON, "Grace Hopper lives in New York and is 85.", 60, None),
        job(r#"{"const": [1, 2]}"#, "Count.", 20, None),
        job(PERSON, "Ada Lovelace, 36, lives in London.", 19, None),
        job(TOOLS, "Pack a hammer.", 40, Some(1.0)),
    ]
}

fn generate(generator: &Generator) -> Vec<Output> {
    generator.run_all(jobs()).map(Result::unwrap).collect()
}

fn documents(outputs: &[Output]) -> Vec<(&str, Finish, usize)> {
    outputs.iter().map(|output| (&*output.text, output.finish, output.tokens)).collect()
}

#[test]
fn drafts_batching_prefix_reuse_and_sparse_output_change_nothing() {
    let plain = GeneratorOptions {
        device: crate::DeviceKind::Cpu,
        batch_size: NonZeroUsize::new(1),
        drafts: false,
        prefix_reuse: false,
        sparse_output: false,
        ..Default::default()
    };
    let run = |options| generate(&Generator::load_with(&MODEL, options).unwrap());
    let expected = run(plain);
    assert!(expected.iter().all(|output| output.drafted_tokens + output.reused_tokens == 0));
    assert_eq!((expected[0].finish, expected[4].finish), (Finish::Stop, Finish::Budget));
    for options in [
        GeneratorOptions { drafts: true, ..plain },
        GeneratorOptions { prefix_reuse: true, ..plain },
        GeneratorOptions { sparse_output: true, threads: NonZeroUsize::new(1), ..plain },
        GeneratorOptions { batch_size: NonZeroUsize::new(4), ..plain },
        GeneratorOptions { device: plain.device, ..Default::default() },
    ] {
        let outputs = run(options);
        assert_eq!(documents(&outputs), documents(&expected), "{options:?}");
        assert_eq!(outputs.iter().any(|output| output.drafted_tokens > 0), options.drafts);
        assert_eq!(outputs[2].reused_tokens > 32, options.prefix_reuse);
    }
}

#[test]
fn an_explained_job_writes_the_same_and_has_a_step_for_each_token() {
    let generator = Generator::load(&MODEL).unwrap();
    for (job, expected) in jobs().into_iter().zip(generate(&generator)) {
        let (mut batch, mut steps) = (generator.batch(), Vec::new());
        batch.push(job.explained());
        while !batch.is_empty() {
            for (_, event) in batch.step() {
                match event {
                    Event::Step(step) => steps.push(step),
                    Event::Done(output) => {
                        assert_eq!(documents(&[output.unwrap()]), documents(std::slice::from_ref(&expected)))
                    }
                    _ => {}
                }
            }
        }
        assert_eq!(steps.iter().filter(|step| step.is_forced).count(), expected.forced_tokens);
        assert_eq!(steps.iter().any(|step| step.is_forced_by_budget), expected.finish == Finish::Budget);
        assert!(steps.len() == expected.tokens && steps.iter().all(|step| step.allowed > 0));
        assert!(
            steps
                .iter()
                .all(|step| step.wanted.is_none_or(|wanted| wanted.1 <= step.removed + 1e-6) && step.removed <= 1.0)
        );
    }
}

#[test]
fn each_device_writes_the_same_greedy_documents() {
    let options = GeneratorOptions { quantize: Some(Quantization::None), ..Default::default() };
    let backends =
        backends().into_iter().enumerate().filter(|(index, backend)| *index == 0 || backend.kernel.is_none());
    let outputs =
        Vec::from_iter(backends.map(|(_, backend)| generate(&Generator::load_on(&MODEL, options, backend).unwrap())));
    assert!(outputs.len() >= 2);
    outputs.iter().for_each(|found| assert_eq!(documents(&found[..5]), documents(&outputs[0][..5])));
}

#[test]
fn a_cancelled_job_leaves_the_others_as_they_were_and_frees_its_pages() {
    let options = GeneratorOptions { prefix_reuse: false, batch_size: NonZeroUsize::new(2), ..Default::default() };
    let generator = Generator::load_with(&MODEL, options).unwrap();
    let alone = generator.run(jobs().remove(1), |_| ControlFlow::Continue(())).unwrap();
    let (mut batch, mut streamed) = (generator.batch(), String::new());
    let tickets = Vec::from_iter(jobs().into_iter().take(3).map(|job| batch.push(job)));
    let mut events = batch.step();
    for ticket in [tickets[0], tickets[2]] {
        assert_eq!(batch.cancel(ticket).unwrap().finish, Finish::Cancelled);
        assert!(batch.cancel(ticket).is_none());
    }
    while !batch.is_empty() {
        events.extend(batch.step());
    }
    for (_, event) in events.into_iter().filter(|event| event.0 == tickets[1]) {
        match event {
            Event::Tokens(_) | Event::Step(_) => {}
            Event::Reasoning(piece) | Event::Text(piece) => streamed += &piece,
            Event::Done(output) => assert_eq!(output.unwrap().text, streamed),
        }
    }
    assert_eq!(streamed, alone.text);
    drop(batch);
    let broken_off = generator.run(jobs().remove(0), |_| ControlFlow::Break(())).unwrap();
    assert!(broken_off.finish == Finish::Cancelled && broken_off.tokens < 10);
    assert_eq!(generator.memory.lock().unwrap().as_ref().unwrap().cache.pages_in_use(), 0);
}

#[test]
fn idle_prefixes_are_bounded_and_a_shared_one_outlives_the_rest() {
    let generator = Generator::load(&MODEL).unwrap();
    let once = |index: usize| job("{\"type\": \"boolean\"}", &format!("{index} {}", "so ".repeat(200)), 8, None);
    let person = |prompt| job(PERSON, prompt, 24, None);
    let jobs = [person("Ada."), person("Grace.")].into_iter().chain((0..9).map(once));
    assert_eq!(generator.run_all(jobs).map(Result::unwrap).count(), 11);
    assert!(generator.memory.lock().unwrap().as_ref().unwrap().cache.pages_in_use() < 90);
    assert!(generator.run(person("Alan."), |_| ControlFlow::Continue(())).unwrap().reused_tokens >= 32);
}
