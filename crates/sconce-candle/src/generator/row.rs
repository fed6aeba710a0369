//! One document that is being written: what it sends through the next pass, and what it makes of the logits.
//!
//! Drafts never change the text. At each place the same thing happens as without them: forced tokens are taken if there
//! are any, and otherwise the sampler picks one token. A draft only has the logits of later places computed early.

use super::{
    Event, Finish, Output, Step,
    draft::{Drafter, Guess, Texts},
    prefixes::Place,
    transcript::Transcript,
};
use crate::{Choice, Error, Job, Sampler, decoder::Sequence, model::Thought};
use candle_core::Tensor;
use sconce::{Matcher, Token, Vocabulary};
use std::time::{Duration, Instant};

pub(super) struct Row {
    /// The prompt, the document so far, and during a pass the draft.
    pub tokens: Vec<Token>,
    pub prompt_len: usize,
    pub sequence: Sequence,
    /// `None` until it has looked for a prefix to reuse.
    pub place: Option<Place>,
    /// Where the next pass gives logits. The first is the end of the document so far.
    pub asks: Vec<Ask>,
    pub texts: Option<Texts>,
    pub output: Output,
    pub is_done: bool,
    vocabulary: Vocabulary,
    /// Of the reasoning while there is an `answer` to come, and then of the answer.
    matcher: Matcher,
    answer: Option<Matcher>,
    /// Where the answer starts among the tokens, once it has.
    answer_start: Option<usize>,
    sampler: Sampler,
    /// Of the reasoning, and of the answer, with how many tokens they have been given.
    transcripts: ([Transcript; 2], usize),
    started: Instant,
    explaining: Option<Explaining>,
}

/// To be explained, forced tokens go through the model one by one, like any other.
#[derive(Default)]
struct Explaining {
    /// The next one is last.
    forced: Vec<Token>,
    steps: Vec<Step>,
}

pub(super) struct Ask {
    /// The number of tokens before the one that is to be picked.
    pub len: usize,
    pub mask: Vec<u32>,
    guess: Guess,
}

impl Row {
    pub fn new(job: Job, drafts: bool) -> Self {
        let Job { prompt, thought, mut matcher, is_json, sampler, is_explained } = job;
        let texts = (drafts && !is_explained).then(|| Texts::new(&prompt, &mut matcher));
        let (matcher, answer, closer) = match thought {
            Some(Thought { matcher: reasoning, closer }) => (reasoning, Some(matcher), closer),
            None => (matcher, None, String::new()),
        };
        let output = Output {
            text: String::new(),
            reasoning: String::new(),
            reasoning_tokens: 0,
            finish: Finish::Stop,
            tokens: 0,
            forced_tokens: 0,
            drafted_tokens: 0,
            prompt_tokens: prompt.len(),
            reused_tokens: 0,
            passes: 0,
            prompt_time: Duration::ZERO,
            output_time: Duration::ZERO,
        };
        let mut row = Self {
            texts,
            transcripts: ([Transcript::new(true, closer), Transcript::new(is_json, String::new())], prompt.len()),
            answer_start: answer.is_none().then_some(prompt.len()),
            answer,
            prompt_len: prompt.len(),
            tokens: prompt,
            sequence: Sequence::default(),
            place: None,
            asks: Vec::new(),
            output,
            is_done: false,
            vocabulary: matcher.vocabulary().clone(),
            matcher,
            sampler,
            started: Instant::now(),
            explaining: is_explained.then(Explaining::default),
        };
        row.settle();
        row
    }

    pub fn is_greedy(&self) -> bool {
        self.sampler.is_greedy()
    }

    pub fn is_explained(&self) -> bool {
        self.explaining.is_some()
    }

    /// Appends a token that the matcher has accepted.
    fn push(&mut self, token: Token) {
        self.tokens.push(token);
        self.texts.iter_mut().for_each(|texts| texts.own.extend(&self.vocabulary, &[token]));
    }

    /// Where only the budget stops a text, the model is still asked, to learn whether it would have gone on.
    fn is_complete(&mut self) -> bool {
        self.matcher.is_complete_without_budget()
            || (self.vocabulary.end_tokens().is_empty() && self.matcher.must_end())
    }

    /// Takes what is forced, and goes on from the reasoning to the answer.
    fn settle(&mut self) {
        let forced = self.take_forced();
        self.output.forced_tokens += if self.answer.is_none() { forced } else { 0 };
        self.is_done = self.is_complete();
        if let Some(answer) = self.answer.take_if(|_| self.is_done) {
            (self.matcher, self.answer_start) = (answer, Some(self.tokens.len()));
            self.settle();
        }
    }

    fn take_forced(&mut self) -> usize {
        let before = self.tokens.len();
        while !self.is_complete() && !self.is_explained() {
            let mut forced = self.matcher.forced_tokens();
            forced.retain(|&token| self.matcher.accept(token).is_ok());
            if forced.is_empty() {
                break;
            }
            forced.into_iter().for_each(|token| self.push(token));
        }
        self.tokens.len() - before
    }

    fn go_back_to(&mut self, len: usize) {
        let count = self.tokens.len() - len;
        self.matcher.rollback(count).ok();
        self.texts.iter_mut().for_each(|texts| texts.own.truncate(texts.own.len() - count));
        self.tokens.truncate(len);
    }

    /// Asks for the next token's logits, and drafts on, up to `most` tokens in all, while that is likely to pay.
    ///
    /// A right guess saves `gain`, in units of what one more token adds to a pass. A wrong one wastes its tokens.
    pub fn draft(&mut self, drafter: &Drafter, gain: f32, most: usize) {
        let mut chance = 1.0;
        loop {
            let (len, mut mask) = (self.tokens.len(), vec![0; self.vocabulary.mask_words()]);
            self.matcher.fill_mask_without_budget(&mut mask);
            let guess =
                self.texts.as_ref().map(|texts| drafter.guess(texts, &self.vocabulary, &mask)).unwrap_or_default();
            let best = guess.best;
            self.asks.push(Ask { len, mask, guess });
            let Some((token, own_chance)) = best.filter(|best| self.matcher.accept(best.0).is_ok()) else { return };
            chance *= own_chance;
            self.push(token);
            let cost = 1 + self.take_forced();
            if chance * gain < (1.0 - chance) * cost as f32 || self.tokens.len() > most || self.is_complete() {
                return self.go_back_to(len);
            }
        }
    }

    /// Has the matcher accept the next token. Gives it, and whether the budget forced it.
    fn choose(&mut self, ask: &Ask, logits: &Tensor, best: Option<Token>) -> Result<(Token, bool), Error> {
        let forced = self.explaining.as_mut().and_then(|Explaining { forced, .. }| {
            if forced.is_empty() {
                forced.extend(self.matcher.forced_tokens().into_iter().rev());
            }
            forced.pop().filter(|&token| self.matcher.accept(token).is_ok())
        });
        let mut sample = || self.sampler.sample_knowing(logits, &mut self.matcher, best);
        let Choice { token, is_forced_by_budget } =
            forced.map_or_else(&mut sample, |token| Ok(Choice { token, is_forced_by_budget: false }))?;
        if let Some(Explaining { steps, .. }) = self.explaining.as_mut().filter(|_| self.answer.is_none()) {
            steps.push(Step {
                is_forced: forced.is_some(),
                is_forced_by_budget,
                ..Step::new(token, logits, &ask.mask)?
            });
            self.output.forced_tokens += usize::from(forced.is_some());
        }
        Ok((token, is_forced_by_budget))
    }

    /// Picks tokens from the logits of the asks, for as long as they are the draft's. `best` may know the greedy picks.
    ///
    /// Gives the number of tokens that the model has read and that still stand.
    pub fn verify(&mut self, drafter: &mut Drafter, logits: &Tensor, best: &[Token]) -> Result<usize, Error> {
        let asks = std::mem::take(&mut self.asks);
        let drafted: Vec<_> = asks.iter().map(|ask| self.tokens.get(ask.len).copied()).collect();
        self.go_back_to(asks[0].len);
        if self.output.prompt_time.is_zero() {
            self.output.prompt_time = self.started.elapsed();
        }
        self.output.passes += 1;
        for (index, ask) in asks.iter().enumerate() {
            let (token, is_forced_by_budget) = self.choose(ask, &logits.get(index)?, best.get(index).copied())?;
            drafter.learn(&ask.guess, token);
            if is_forced_by_budget && self.answer.is_none() {
                self.output.finish = Finish::Budget;
            }
            if !self.matcher.has_ended() {
                self.push(token);
            }
            self.settle();
            if self.is_done || drafted[index] != Some(token) || asks[index + 1].len != self.tokens.len() {
                return Ok(ask.len);
            }
            self.output.drafted_tokens += usize::from(self.answer.is_none());
        }
        Ok(asks[0].len)
    }

    /// The reasoning and the text that have been written since the last call.
    pub fn take_events(&mut self) -> impl Iterator<Item = Event> + use<> {
        let (([thinking, writing], given), len) = (&mut self.transcripts, self.tokens.len());
        let (new, seam) = (&self.tokens[*given..], self.answer_start.unwrap_or(len).saturating_sub(*given));
        let reasoning = thinking.push(&self.vocabulary, &new[..seam], self.answer.is_none());
        let text = writing.push(&self.vocabulary, &new[seam..], self.is_done);
        let count = len - std::mem::replace(given, len);
        self.output.reasoning.push_str(&reasoning);
        self.output.text.push_str(&text);
        let steps = self.explaining.as_mut().map(|own| std::mem::take(&mut own.steps)).unwrap_or_default();
        [
            (count > 0).then_some(Event::Tokens(count)),
            (!reasoning.is_empty()).then_some(Event::Reasoning(reasoning)),
            (!text.is_empty()).then_some(Event::Text(text)),
        ]
        .into_iter()
        .flatten()
        .chain(steps.into_iter().map(Event::Step))
    }

    pub fn into_output(self) -> Output {
        let (output_time, seam) =
            (self.started.elapsed() - self.output.prompt_time, self.answer_start.unwrap_or(self.tokens.len()));
        Output {
            tokens: self.tokens.len() - seam,
            reasoning_tokens: seam - self.prompt_len,
            output_time,
            ..self.output
        }
    }
}
