//! Times masks on logits, and sampling under a mask beside candle's own sampling without one.
//!
//!     cargo bench -p sconce-candle [--features cuda]

use candle_core::{DType, Device, Tensor};
use candle_transformers::generation::{self, LogitsProcessor};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sconce_candle::{DeviceKind, Sampler, Sampling, apply_mask, pick_greedy};
use std::{hint::black_box, time::Instant};

const WIDTH: usize = 128_256;

fn median<T>(mut action: impl FnMut() -> T) -> String {
    let once = |_| {
        let clock = Instant::now();
        black_box(action());
        clock.elapsed()
    };
    let mut times: Vec<_> = (0..501).map(once).collect();
    times.sort_unstable();
    format!("{:.1}", times[250].as_secs_f64() * 1e6)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut random = SmallRng::seed_from_u64(0);
    let logits = Tensor::from_iter(
        (0..WIDTH).map(|_| (0..4).map(|_| random.random_range(-3f32..3.0)).sum::<f32>()),
        &Device::Cpu,
    )?;
    let masks = [1.0, 0.96, 0.01].map(|share| {
        Vec::from_iter(
            (0..WIDTH / 32).map(|_| (0..32).fold(0, |word, _| word << 1 | u32::from(random.random_bool(share)))),
        )
    });
    println!(
        "| µs for {WIDTH} logits | all allowed | 96% allowed | 1% allowed | candle, no mask |\n|---|---|---|---|---|"
    );
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        let logits = logits.to_dtype(dtype)?.copy()?;
        println!(
            "| `apply_mask`, {dtype:?} | {} | |",
            masks.each_ref().map(|mask| median(|| apply_mask(&logits, mask))).join(" | ")
        );
    }
    for (name, top_k, theirs) in [
        ("greedy", None, generation::Sampling::ArgMax),
        ("top-k 40", Some(40), generation::Sampling::TopK { k: 40, temperature: 1.0 }),
    ] {
        let (mut ours, mut theirs) =
            (Sampler::new(Sampling { top_k, ..Sampling::default() })?, LogitsProcessor::from_sampling(0, theirs));
        let times = masks.each_ref().map(|mask| median(|| ours.pick(&logits, mask)));
        println!("| {name} | {} | {} |", times.join(" | "), median(|| theirs.sample(&logits)));
    }
    let device = DeviceKind::Auto.open()?;
    if device.is_cpu() {
        println!("\nThere is no GPU in this build or on this machine, so none was timed.");
        return Ok(());
    }
    println!("\n| µs for a step on the GPU | greedy, masked | greedy, no mask | top-k 40, masked |\n|---|---|---|---|");
    for rows in [1, 256] {
        let (logits, all) =
            (logits.to_device(&device)?.broadcast_left(rows)?.force_contiguous()?, masks[1].repeat(rows));
        let mut sampler = Sampler::new(Sampling { top_k: Some(40), ..Sampling::default() })?;
        let (masked, plain) = (median(|| pick_greedy(&logits, &all)), median(|| logits.argmax(1)?.to_vec1::<u32>()));
        let sampled = median(|| (0..rows).try_for_each(|row| sampler.pick(&logits.get(row)?, &masks[1]).map(drop)));
        println!("| batch {rows} | {masked} | {plain} | {sampled} |");
    }
    Ok(())
}
