//! Guesses a document's next token, and how likely the guess is.
//!
//! Each source of text proposes what followed the document's last bytes there. How far to trust a proposal is learnt
//! from how such proposals have fared. A guess is always verified, so all this changes only the speed.

use sconce::{Matcher, Token, Vocabulary};
use std::collections::{HashMap, VecDeque};

/// Stands before each text, so that the start of a document matches the start of another. UTF-8 never has it.
const START: u8 = 0xFF;

/// A longer match is no more convincing.
const MOST_MATCHED: usize = 32;

/// How many places in a source are asked, the best matches first.
const VOTERS: usize = 12;

const EARLIER_DOCUMENTS: usize = 32;
const EARLIER_BYTES: usize = 32 << 10;

/// A schema whose shortest document is longer gets no sample.
const SAMPLE_TOKENS: usize = 1024;

/// The weight of the newest outcome in a rate, once it has seen enough of them.
const LEAST_WEIGHT: f32 = 0.02;

/// Tokens, with their bytes.
#[derive(Clone)]
pub(super) struct Text {
    bytes: Vec<u8>,
    /// Each token, and where it starts.
    tokens: Vec<(Token, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Prompt,
    /// A short document of the schema.
    Sample,
    Own,
    Earlier,
}

/// What is known of a proposal before it is verified.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Situation {
    source: Source,
    /// The logarithm of the match's length.
    match_size: u8,
    /// 0 if the places disagree, 1 if there is only one, 2 if several agree.
    agreement: u8,
    /// Whether most tokens are allowed, as in a string.
    is_open: bool,
}

#[derive(Default)]
pub(super) struct Guess {
    /// The likeliest proposal, and its chance.
    pub best: Option<(Token, f32)>,
    proposals: Vec<(Situation, Token)>,
}

/// The texts of one sequence.
pub(super) struct Texts {
    prompt: Text,
    sample: Text,
    pub own: Text,
}

#[derive(Default)]
pub(super) struct Drafter {
    /// The newest first.
    earlier: VecDeque<Text>,
    /// The share of proposals that were right, and their number.
    rates: HashMap<Situation, (f32, f32)>,
}

impl Text {
    fn new(vocabulary: &Vocabulary, tokens: &[Token]) -> Self {
        let mut text = Self { bytes: vec![START], tokens: Vec::new() };
        text.extend(vocabulary, tokens);
        text
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    pub fn extend(&mut self, vocabulary: &Vocabulary, tokens: &[Token]) {
        for &token in tokens {
            self.tokens.push((token, self.bytes.len() as u32));
            self.bytes.extend(vocabulary.bytes(token));
        }
    }

    pub fn truncate(&mut self, tokens: usize) {
        self.bytes.truncate(self.tokens.get(tokens).map_or(usize::MAX, |token| token.1 as usize));
        self.tokens.truncate(tokens);
    }

    /// The places that follow an end of `document`, the last first, with the length of that end.
    fn matches<'a>(&'a self, document: &'a [u8]) -> impl Iterator<Item = (usize, &'a Self, usize)> {
        memchr::memrchr_iter(document[document.len() - 1], &self.bytes[..self.bytes.len() - 1]).map(move |last| {
            let pairs = self.bytes[..=last].iter().rev().zip(document.iter().rev()).take(MOST_MATCHED);
            let length = pairs.take_while(|(theirs, ours)| theirs == ours).count();
            (if length == document.len() { MOST_MATCHED } else { length }, self, last + 1)
        })
    }

    /// The token that starts at a byte, or else one that starts the rest of the token there.
    fn token_at(&self, vocabulary: &Vocabulary, at: usize) -> Option<Token> {
        let (token, start) = self.tokens[self.tokens.partition_point(|token| token.1 as usize <= at) - 1];
        match at - start as usize {
            0 => Some(token),
            done => vocabulary.encode_shortest(&vocabulary.bytes(token)[done..])?.first().copied(),
        }
    }
}

impl Texts {
    pub fn new(prompt: &[Token], matcher: &mut Matcher) -> Self {
        let vocabulary = &matcher.vocabulary().clone();
        let short = vocabulary.decode(&matcher.completion(SAMPLE_TOKENS).unwrap_or_default());
        // Models indent their JSON, and leave few strings empty.
        let sample = serde_json::from_slice::<serde_json::Value>(&short)
            .map(|value| format!("{value:#}").replace("\"\"", "\"_\""));
        let sample = sample.ok().and_then(|sample| vocabulary.encode(&sample).ok()).unwrap_or_default();
        Self {
            prompt: Text::new(vocabulary, prompt),
            sample: Text::new(vocabulary, &sample),
            own: Text::new(vocabulary, &[]),
        }
    }
}

impl Situation {
    /// The chance before any outcome is known: structure repeats in documents, and values are copied from the prompt.
    fn prior(self) -> f32 {
        let by_match_size = match (self.source, self.is_open) {
            (Source::Prompt, true) => [0.1, 0.35, 0.6, 0.65, 0.65, 0.65],
            (Source::Prompt, false) => [0.3, 0.55, 0.7, 0.7, 0.7, 0.7],
            (Source::Sample, true) => [0.02; 6],
            (Source::Own | Source::Earlier, true) => [0.05, 0.1, 0.15, 0.2, 0.3, 0.4],
            (_, false) => [0.4, 0.7, 0.75, 0.8, 0.8, 0.8],
        };
        by_match_size[usize::from(self.match_size)] * if self.agreement == 0 { 0.6 } else { 1.0 }
    }
}

impl Drafter {
    pub fn guess(&self, texts: &Texts, vocabulary: &Vocabulary, mask: &[u32]) -> Guess {
        let is_open = mask.iter().map(|word| word.count_ones() as usize).sum::<usize>() > vocabulary.width() / 2;
        let (earlier, (mut guess, mut places)) = (Vec::from_iter(&self.earlier), (Guess::default(), Vec::new()));
        let sources: [(_, &[_]); 4] = [
            (Source::Prompt, &[&texts.prompt]),
            (Source::Sample, &[&texts.sample]),
            (Source::Own, &[&texts.own]),
            (Source::Earlier, &earlier),
        ];
        for (source, searched) in sources {
            places.clear();
            places.extend(searched.iter().flat_map(|text| text.matches(&texts.own.bytes)));
            places.sort_by_key(|place| MOST_MATCHED - place.0);
            let allowed = places.iter().take(4 * VOTERS).filter_map(|&(length, text, at)| {
                Some((
                    length.ilog2() as u8,
                    text.token_at(vocabulary, at).filter(|&token| sconce::allows(mask, token))?,
                ))
            });
            let mut votes: Vec<_> = allowed.take(VOTERS).collect();
            let Some(&(match_size, _)) = votes.first() else { continue };
            votes.retain(|vote| vote.0 == match_size);
            let counted = votes.iter().map(|vote| (votes.iter().filter(|other| *other == vote).count(), vote.1));
            let Some((count, token)) = counted.min_by_key(|counted| VOTERS - counted.0) else { continue };
            let agreement = if count < votes.len() { 0 } else { count.min(2) as u8 };
            let situation = Situation { source, match_size, agreement, is_open };
            let chance = self.rates.get(&situation).map_or(situation.prior(), |rate| rate.0);
            guess.best = guess.best.filter(|best| best.1 >= chance).or(Some((token, chance)));
            guess.proposals.push((situation, token));
        }
        guess
    }

    /// Takes note of the token that was picked where this was guessed.
    pub fn learn(&mut self, guess: &Guess, picked: Token) {
        for &(situation, token) in &guess.proposals {
            // The prior counts as two outcomes.
            let (rate, count) = self.rates.entry(situation).or_insert((situation.prior(), 2.0));
            *count += 1.0;
            *rate += (f32::from(token == picked) - *rate) * count.recip().max(LEAST_WEIGHT);
        }
    }

    pub fn remember(&mut self, document: Text) {
        self.earlier.push_front(document);
        let sums =
            self.earlier.iter().scan(0, |sum, text| Some(*sum + text.bytes.len()).inspect(|&total| *sum = total));
        self.earlier.truncate(sums.take_while(|&sum| sum <= EARLIER_BYTES).count().min(EARLIER_DOCUMENTS));
    }
}
