//! A schema is refused with a place inside its text, or a random document of each language is valid in `exact`.
#![no_main]

use sconce::{Checker, Error, Language, Options};

fn compile(text: &str, language: Language) -> Result<Checker, Error> {
    let mut options = Options::from(language);
    options.limits.work = 1_000_000;
    Checker::json_schema(text, options)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let exact = match compile(text, Language::Exact) {
        Ok(exact) => exact,
        Err(Error::Schema(error)) => return assert!(error.span().is_none_or(|span| span.end <= text.len() + 1)),
        Err(error) => panic!("{error}"),
    };
    let narrower = [Language::Ordered, Language::Default].map(|language| compile(text, language).ok());
    for checker in narrower.iter().flatten().chain([&exact]) {
        for sample in checker.sample(sconce_fuzz::random(text)).iter() {
            assert_eq!(exact.check(sample.as_bytes()), Ok(()), "{sample}");
        }
    }
    exact.check(text.as_bytes()).err().map(|mismatch| mismatch.to_string());
});
