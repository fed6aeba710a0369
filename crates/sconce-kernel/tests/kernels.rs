//! Each instruction set that this processor has, against plain arithmetic.

use half::{bf16, f16};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use sconce_kernel::{Activation, Arena, Attention, Encoding, Kernel, Matrix, PAGE, Pages, Run};
use std::io;

const SHAPE: [usize; 2] = [45, 96];

fn floats(seed: u64, count: usize) -> Vec<f32> {
    let mut random = SmallRng::seed_from_u64(seed);
    (0..count).map(|_| random.random_range(-1.0..1.0)).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32], share: f32, kernel: Kernel) {
    let differences = Vec::from_iter(found.iter().zip(expected).map(|(a, b)| a - b));
    let error = (dot(&differences, &differences) / dot(expected, expected)).sqrt();
    assert!(found.len() == expected.len() && error < share, "{}: {error}", kernel.name());
}

fn matrix(kernel: Kernel, encoding: Encoding, bytes: &[u8]) -> Matrix {
    let width = bytes.len() / SHAPE[0];
    let read = |rows: std::ops::Range<usize>, buffer: &mut Vec<u8>| {
        bytes[rows.start * width..rows.end * width].clone_into(buffer);
        io::Result::Ok(())
    };
    kernel.pack(&Arena::default(), SHAPE, encoding, false, read).unwrap()
}

#[test]
fn products_are_right_for_any_number_of_rows_and_do_not_depend_on_it() {
    let values = floats(0, SHAPE[0] * SHAPE[1]);
    let blocks = |size: usize, byte: fn(&f32) -> u8| {
        let block = |values: &[f32]| {
            Vec::from_iter(f16::from_f32(values[0]).to_le_bytes().into_iter().chain(values[..size].iter().map(byte)))
        };
        Vec::from_iter(values.chunks(32).flat_map(block))
    };
    let encodings = [
        (Encoding::F32, values.iter().flat_map(|value| value.to_le_bytes()).collect(), 1e-5),
        (Encoding::F16, values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect(), 1e-5),
        (Encoding::Bf16, values.iter().flat_map(|&value| bf16::from_f32(value).to_le_bytes()).collect(), 1e-5),
        (Encoding::Q8_0, blocks(32, |value| value.to_bits() as u8 ^ (value * 99.0) as u8), 1e-2),
        // The largest weights, which the first inputs meet with the largest sums.
        (Encoding::Q8_0, blocks(32, |_| 127), 1e-2),
        (Encoding::Q4_0, blocks(16, |value| (value * 128.0 + 128.0) as u8), 1e-2),
    ];
    let inputs = [vec![1.0; SHAPE[1]], vec![-1.0; SHAPE[1]], floats(1, 17 * SHAPE[1])].concat();
    for kernel in Kernel::all() {
        println!("testing {}", kernel.name());
        for (encoding, bytes, share) in &encodings {
            let (parts, mut weights) =
                ([matrix(kernel, *encoding, bytes), matrix(kernel, *encoding, bytes)], Vec::new());
            parts.iter().for_each(|part| (0..SHAPE[0]).for_each(|row| part.read_row(row, &mut weights)));
            let expected =
                inputs.chunks(SHAPE[1]).flat_map(|input| weights.chunks(SHAPE[1]).map(|row| dot(row, input)));
            let all = kernel.multiply(&parts, &inputs, None);
            assert_near(&all, &Vec::from_iter(expected), *share, kernel);
            for count in 1..10 {
                assert_eq!(kernel.multiply(&parts, &inputs[..count * SHAPE[1]], None), all[..count * 2 * SHAPE[0]]);
            }
            let sparse = kernel.multiply(&parts[..1], &inputs[..2 * SHAPE[1]], Some(&[&[1 << 20, 0], &[0, 1 << 3]]));
            assert_eq!([sparse[20], sparse[SHAPE[0] + 35], sparse[35]], [all[20], all[2 * SHAPE[0] + 35], 0.0]);
        }
    }
}

#[test]
fn attention_is_a_softmax_over_the_window() {
    let (tokens, heads, key_heads, dimension) = (41, 6, 2, 20);
    let exact = |values: Vec<f32>| Vec::from_iter(values.into_iter().map(|value| f16::from_f32(value).to_f32()));
    let [keys, values] = [2, 3].map(|seed| exact(floats(seed, tokens * key_heads * dimension)));
    let (queries, mut pages) = (floats(4, tokens * heads * dimension), Pages::new(2, key_heads, dimension));
    let runs = [Run { pages: &[2, 0, 1], start: 0, len: tokens }];
    pages.reserve(tokens.div_ceil(PAGE));
    pages.store(1, &runs, &keys, &values);
    for (window, cap) in [(None, None), (Some(18), Some(1.5f32))] {
        let (attention, mut expected) = (Attention { layer: 1, heads, scale: 2.0, cap, window }, Vec::new());
        for (row, query) in queries.chunks(dimension).enumerate() {
            let (token, head) = (row / heads, row % heads / (heads / key_heads));
            let seen = (attention.horizon(token)..=token).map(|position| (position * key_heads + head) * dimension);
            let scores = seen.map(|start| (start, 2.0 * dot(query, &keys[start..])));
            let weights = Vec::from_iter(
                scores.map(|(start, score)| (start, cap.map_or(score, |cap| cap * (score / cap).tanh()).exp())),
            );
            let total: f32 = weights.iter().map(|weight| weight.1).sum();
            expected.extend(
                (0..dimension)
                    .map(|at| weights.iter().map(|(start, weight)| weight * values[start + at]).sum::<f32>() / total),
            );
        }
        Kernel::all().for_each(|kernel| {
            assert_near(&kernel.attend(&pages, &attention, &runs, &queries), &expected, 1e-5, kernel)
        });
    }
}

#[test]
fn activations_hold_over_the_whole_range() {
    let gates = [-1e30, -200.0, -7.0, -0.3, 0.0, 0.8, 4.0, 90.0, 1e12];
    let row = [gates, [2.0; 9]].concat();
    for (kernel, activation) in
        Kernel::all().flat_map(|kernel| [(kernel, Activation::Silu), (kernel, Activation::Gelu)])
    {
        for (found, x) in kernel.gate(activation, &row, 9).into_iter().zip(gates.map(f64::from)) {
            let expected = match activation {
                Activation::Silu => 2.0 * x / (1.0 + (-x).exp()),
                Activation::Gelu => {
                    x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
                }
            };
            assert!(
                (f64::from(found) - expected).abs() < 1e-6 * expected.abs().max(1.0),
                "{activation:?} of {x}: {found}"
            );
        }
    }
}
