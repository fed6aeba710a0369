#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| sconce_fuzz::try_grammar(text, sconce::Piece::lark));
