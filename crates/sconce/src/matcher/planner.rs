//! Closes a grammar's document, and counts the tokens that this takes.
//!
//! A state fits a budget if any one of its items does, so a state with more items never fits less well.

use super::{Recognizer, json::Follower};
use crate::{
    Token, Vocabulary,
    grammar::{At, Chart, Item, Step},
};
use foldhash::HashMap;

/// How many counts are remembered.
const COUNTS: usize = 1 << 14;

#[derive(Clone)]
pub(crate) struct Planner {
    vocabulary: Vocabulary,
    /// By an item's hash: the tokens that it takes, or a number of tokens that are too few.
    counts: HashMap<u64, Result<usize, usize>>,
}

impl Planner {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        Self { vocabulary: vocabulary.clone(), counts: HashMap::default() }
    }

    /// Appends the fewest tokens for some text, with a reserved one spelled out.
    pub fn spell(&self, chart: &Chart, text: &[u8], tokens: &mut Vec<Token>) -> Option<()> {
        for token in self.vocabulary.encode_shortest(text)? {
            match chart.network.reserved.contains(&token) {
                true => self.vocabulary.bytes(token).chunks(1).try_for_each(|byte| self.spell(chart, byte, tokens))?,
                false => tokens.push(token),
            }
        }
        Some(())
    }

    /// A short way from an item to the end of the document, unless it takes more than `most`.
    pub fn completion(&self, chart: &Chart, item: Item, most: usize) -> Option<Vec<Token>> {
        let (network, mut text, mut tokens) = (&chart.network, Vec::new(), Vec::new());
        for step in chart.way_out(item) {
            match step {
                Step::Character(class) => {
                    text.extend(network.classes[class as usize].sample?.encode_utf8(&mut [0; 4]).bytes())
                }
                Step::Token(set) => {
                    self.spell(chart, &std::mem::take(&mut text), &mut tokens)?;
                    tokens.push(network.token_sets[set as usize][0]);
                }
                Step::Value(value) => {
                    let (mut follower, place) = Follower::start(&network.values[value as usize].json);
                    text.extend(self.vocabulary.decode(&follower.completion(&place, most)?));
                }
            }
            if tokens.len() + text.len() / self.vocabulary.tables().longest_token.max(1) > most {
                return None;
            }
        }
        self.spell(chart, &text, &mut tokens)?;
        (tokens.len() <= most).then_some(tokens)
    }

    /// How many of `tokens` are left for what comes before an item, if its completion fits in them.
    pub fn left_after(&mut self, chart: &Chart, item: Item, tokens: usize) -> Option<usize> {
        if self.counts.len() >= COUNTS {
            self.counts.clear();
        }
        let hash = chart.item_hash(item);
        let known = self.counts.get(&hash).copied().filter(|known| known.err().is_none_or(|too_few| too_few >= tokens));
        let count =
            known.unwrap_or_else(|| self.completion(chart, item, tokens).map(|found| found.len()).ok_or(tokens));
        self.counts.insert(hash, count);
        tokens.checked_sub(count.ok()?)
    }

    /// The items of a state, the cheapest first, each with the bytes that finish its character.
    pub fn ways(chart: &Chart, at: At) -> Vec<(Vec<u8>, Item)> {
        let mut ways: Vec<_> = match at.partial.is_none() {
            true => chart.items(at.kernel).iter().map(|&item| (Vec::new(), item)).collect(),
            false => chart
                .finishers(at.kernel, at.partial.utf8_range())
                .map(|(c, item)| (c.to_string().into_bytes().split_off(at.partial.written()), item))
                .collect(),
        };
        ways.sort_by_cached_key(|way| chart.item_cost(way.1));
        ways
    }

    pub fn fits(&mut self, chart: &Chart, at: At, tokens: usize) -> bool {
        let mut fits = |rest: usize, item| self.left_after(chart, item, tokens).is_some_and(|left| left >= rest);
        match at.partial.is_none() {
            _ if chart.cost_at(at) as usize <= tokens => true,
            true => chart.items(at.kernel).iter().any(|&item| fits(0, item)),
            false => chart
                .finishers(at.kernel, at.partial.utf8_range())
                .any(|(c, item)| fits(c.len_utf8() - at.partial.written(), item)),
        }
    }
}
