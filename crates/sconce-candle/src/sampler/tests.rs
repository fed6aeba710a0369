//! The distribution of each filter, by the CPU's way of picking and by a GPU's.

use super::*;
use crate::decoder::tests::backends;
use candle_core::Device;

/// Every device, and whether it picks as a GPU does.
fn ways() -> Vec<(Device, bool)> {
    let by_operations = backends().into_iter().filter(|backend| backend.kernel.is_none());
    by_operations.map(|backend| (backend.device, true)).chain([(Device::Cpu, false)]).collect()
}

#[test]
fn each_filter_gives_its_distribution() {
    // Token 0 is the likeliest but not allowed. The allowed ones have the probabilities 0.5, 0.3, 0.15 and 0.05.
    let (mut logits, mut mask) = (vec![f32::NAN; 400], [u32::MAX; 14]);
    let tokens = [3, 133, 34, 399];
    tokens.iter().zip([0.5f32, 0.3, 0.15, 0.05]).for_each(|(&token, share)| logits[token] = share.ln());
    (logits[0], mask[0]) = (9.0, !1);
    let base = Sampling { seed: Some(1), ..Sampling::default() };
    for (sampling, weights) in [
        (base, [1.0, 0.0, 0.0, 0.0]),
        (Sampling { temperature: Some(1.0), ..base }, [0.5, 0.3, 0.15, 0.05]),
        (Sampling { temperature: Some(0.5), ..base }, [0.25, 0.09, 0.0225, 0.0025]),
        (Sampling { top_k: Some(2), ..base }, [0.5, 0.3, 0.0, 0.0]),
        (Sampling { top_p: Some(0.9), ..base }, [0.5, 0.3, 0.15, 0.0]),
        (Sampling { top_p: Some(0.52), ..base }, [0.5, 0.3, 0.0, 0.0]),
        (Sampling { top_p: Some(0.52), top_k: Some(3), ..base }, [1.0, 0.0, 0.0, 0.0]),
        (Sampling { min_p: Some(0.5), ..base }, [0.5, 0.3, 0.0, 0.0]),
    ] {
        for (device, as_gpu) in ways() {
            let (mut sampler, logits) = (Sampler::new(sampling).unwrap(), Tensor::new(&logits[..], &device).unwrap());
            let pick = if as_gpu { Sampler::pick_on_device } else { Sampler::pick };
            let draws: Vec<_> = (0..10_000).map(|_| pick(&mut sampler, &logits, &mask).unwrap() as usize).collect();
            assert!(draws.iter().all(|draw| tokens.contains(draw)));
            for (token, weight) in tokens.iter().zip(weights) {
                let share = draws.iter().filter(|&draw| draw == token).count() as f64 / 1e4;
                let is_near = (share - weight / weights.iter().sum::<f64>()).abs() < 0.016;
                assert!(is_near && (share == 0.0) == (weight == 0.0), "{sampling:?}, {as_gpu}: {share} for {token}");
            }
        }
    }
}

#[test]
fn a_mask_applies_to_each_float_type_and_to_logits_beyond_it() {
    let mask = [0x8000_0001, u32::MAX, 0, 0b0110];
    for (device, as_gpu) in ways() {
        for (dtype, width) in [(DType::F32, 99), (DType::F16, 140), (DType::BF16, 64)] {
            let mut logits = Tensor::ones((1, width), dtype, &device).unwrap().force_contiguous().unwrap();
            match as_gpu && device.is_cpu() {
                true => logits = device::masked(&logits, &mask).unwrap(),
                false => apply_mask(&logits, &mask).unwrap(),
            }
            let expected =
                (0..width as u32).map(|token| if sconce::allows(&mask, token) { 1.0 } else { f32::NEG_INFINITY });
            assert_eq!(logits.to_dtype(DType::F32).unwrap().to_vec2::<f32>().unwrap(), [Vec::from_iter(expected)]);
        }
        assert!(apply_mask(&Tensor::zeros((2, 4), DType::F32, &device).unwrap(), &mask).is_err());
    }
}

#[test]
fn each_row_of_a_batch_gets_its_best_allowed_token() {
    for (device, _) in ways() {
        let logits = Tensor::arange(0f32, 120.0, &device).unwrap().reshape((3, 40)).unwrap();
        assert_eq!(pick_greedy(&logits, &[0xFF, 0, u32::MAX, u32::MAX, 1, 0b10]).unwrap(), [7, 39, 33]);
    }
}
