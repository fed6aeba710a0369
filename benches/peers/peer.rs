//! What every Rust peer shares: it reads a vocabulary and tokenized cases, and prints what `sconce-bench replay` prints.

#[path = "../src/timing.rs"]
pub mod timing;

use serde::Deserialize;
use std::io::BufRead;

/// The first line of the input. A special token has no bytes.
#[derive(Deserialize)]
pub struct Vocabulary {
    pub tokens: Vec<Vec<u8>>,
    #[allow(dead_code, reason = "not every peer has an end token")]
    pub end: u32,
}

/// `prepare` returns the engine and the width of its masks.
pub fn run<E: timing::Engine>(prepare: impl FnOnce(Vocabulary) -> (E, usize)) {
    let mut lines = std::io::stdin().lock().lines().map(Result::unwrap);
    let (engine, width) = prepare(serde_json::from_str(&lines.next().unwrap()).unwrap());
    let mut timer = timing::Timer::new(engine, width);
    for line in lines {
        println!("{}", serde_json::to_string(&timer.run(&serde_json::from_str(&line).unwrap())).unwrap());
    }
}
