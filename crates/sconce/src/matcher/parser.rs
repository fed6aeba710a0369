//! Follows a text through a grammar: with the chart, and with a follower for each JSON value that may be under way.

use super::{
    Planner, Recognizer,
    json::{self, Follower},
};
use crate::{
    ByteSet, Span, Token, Vocabulary,
    automaton::{Log, Partial},
    constraint::Rules,
    grammar::{At, Chart, DEAD, Item, KernelId},
    mask::{self, Allowed, Sweep},
};
use smallvec::SmallVec;
use std::{hash::BuildHasher, sync::Arc};

/// A JSON value that may be under way, and where the grammar goes on after it.
#[derive(Clone, Copy)]
struct Thread {
    follower: usize,
    place: json::Place,
    then: Item,
}

type Threads = SmallVec<[Thread; 1]>;

#[derive(Clone)]
pub(crate) struct Parser {
    rules: Arc<Rules>,
    chart: Chart,
    planner: Planner,
    items: Log<Item>,
    threads: Log<Thread>,
    /// One for each value that was ever begun. Forks share those that are finished.
    followers: Vec<Arc<Follower>>,
    /// The last sweep and its hash. Most steps in free text use it again.
    last: Option<(u64, Arc<Allowed>)>,
    scratch: Vec<u32>,
}

/// Its spans end their logs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    items: Span,
    /// The kernel of those items, for as long as the chart's epoch is this one.
    kernel: (u32, KernelId),
    partial: Partial,
    threads: Span,
    followers: u32,
}

impl Parser {
    pub fn start(rules: &Arc<Rules>) -> (Self, Place) {
        let (chart, planner) =
            (Chart::new(rules.network.clone(), rules.hasher.clone()), Planner::new(&rules.vocabulary));
        let (items, threads, start) = (Log::with_capacity(256), Log::with_capacity(0), chart.start());
        let mut parser = Self {
            rules: rules.clone(),
            chart,
            planner,
            items,
            threads,
            followers: Vec::new(),
            last: None,
            scratch: Vec::new(),
        };
        let at = At { kernel: parser.chart.intern(&[start]), ..At::default() };
        let place = parser.keep(&Place::default(), at, &[]);
        (parser, place)
    }

    #[inline]
    fn at(&mut self, place: &Place) -> At {
        if place.kernel.0 == self.chart.epoch() {
            return At { kernel: place.kernel.1, partial: place.partial };
        }
        let kernel = self.chart.intern(self.items.slice(place.items));
        self.chart.closure(kernel);
        At { kernel, partial: place.partial }
    }

    #[inline]
    fn keep(&mut self, from: &Place, at: At, threads: &[Thread]) -> Place {
        let kernel = (self.chart.epoch(), at.kernel);
        let items = if kernel == from.kernel { from.items } else { self.items.extend(self.chart.items(at.kernel)) };
        Place {
            items,
            kernel,
            partial: at.partial,
            threads: self.threads.extend(threads),
            followers: self.followers.len() as u32,
        }
    }

    fn threads(&self, place: &Place) -> Threads {
        self.threads.slice(place.threads).into()
    }

    fn follower(&mut self, thread: &Thread) -> &mut Follower {
        Arc::make_mut(&mut self.followers[thread.follower])
    }

    fn with_item(&mut self, kernel: KernelId, item: Item) -> KernelId {
        let items = [self.chart.items(kernel), &[item]].concat();
        self.chart.intern(&items)
    }

    /// One byte, where a value may be under way or about to begin.
    fn step_with_values(&mut self, at: At, threads: &mut Threads, byte: u8) -> At {
        for edge in self.chart.closure(at.kernel).values.range().filter(|_| at.partial.is_none()) {
            let (value, then) = self.chart.edge(edge);
            if self.rules.network.values[value].first_bytes.contains(byte) {
                let (follower, place) = Follower::start(&self.rules.network.values[value].json);
                threads.push(Thread { follower: self.followers.len(), place, then });
                self.followers.push(Arc::new(follower));
            }
        }
        let mut next = self.chart.after(at, byte);
        threads.retain(|thread| {
            let follower = self.follower(thread);
            let Some(place) = follower.feed(&thread.place, &[byte]) else { return false };
            let (may_end, is_done) = (follower.may_end(&place), follower.is_done(&place));
            if may_end {
                next.kernel = self.with_item(next.kernel, thread.then);
            }
            thread.place = place;
            !is_done
        });
        next
    }

    fn walk(&mut self, from: &Place, bytes: &[u8]) -> (At, Threads) {
        self.restore(from);
        self.chart.trim();
        let (mut at, mut threads) = (self.at(from), self.threads(from));
        for &byte in bytes {
            at = match self.rules.network.values.is_empty() {
                true => self.chart.after_in_text(at, byte),
                false => self.step_with_values(at, &mut threads, byte),
            };
        }
        (at, threads)
    }

    /// The sets of tokens that may come next for their own sake, each with the item that it leads to.
    #[inline]
    fn token_edges(&mut self, at: At) -> impl Iterator<Item = (&[Token], Item)> {
        let edges = if at.partial.is_none() { self.chart.closure(at.kernel).tokens.range() } else { 0..0 };
        edges.map(|edge| self.chart.edge(edge)).map(|(set, next)| (&self.rules.network.token_sets[set][..], next))
    }

    /// With a budget, it is worked out anew.
    fn sweep(
        &mut self,
        hash: u64,
        budget: Option<usize>,
        run: impl FnOnce(Sweep, &mut [Arc<Follower>]) -> Allowed,
    ) -> &Allowed {
        let Self { rules, chart, planner, followers, last, .. } = self;
        let make = || {
            chart.explore(|chart| {
                run(Sweep::new(chart, &rules.vocabulary, budget.map(|tokens| (planner, tokens))), followers)
            })
        };
        let entry = match budget {
            Some(_) => (!hash, Arc::new(make())),
            None => last.take_if(|last| last.0 == hash).unwrap_or_else(|| (hash, rules.sweeps.get_or(hash, make))),
        };
        &last.insert(entry).1
    }

    /// Writes the mask. Gives bytes that are enough to finish the document after any of its tokens.
    fn write(&mut self, place: &Place, mask: &mut [u32], budget: Option<usize>) -> u64 {
        let (at, mut peak) = (self.at(place), 0);
        if at.kernel != DEAD {
            let hash = self.rules.hasher.hash_one((self.chart.hash(at.kernel), at.partial));
            let allowed = self.sweep(hash, budget, |sweep, _| sweep.kernel(at));
            allowed.tokens.write(mask);
            peak = allowed.peak.into();
        }
        for (index, thread) in self.threads(place).iter().enumerate() {
            let mut scratch = std::mem::take(&mut self.scratch);
            let is_first = index == 0 && at.kernel == DEAD;
            scratch.resize(if is_first { scratch.len() } else { mask.len() }, 0);
            let target = if is_first { &mut *mask } else { &mut scratch };
            match budget.map(|tokens| self.planner.left_after(&self.chart, thread.then, tokens)) {
                None => self.follower(thread).fill(&thread.place, target),
                Some(Some(left)) => _ = self.follower(thread).fill_within(&thread.place, target, left),
                Some(None) => target.fill(0),
            }
            mask::or(mask, if is_first { &[] } else { &scratch });
            self.scratch = scratch;
            let (cursor, most_opened) = (&thread.place.cursor, self.rules.vocabulary.tables().most_opened);
            let inside = self.follower(thread).json.grammar.reserve(cursor.frame.depth as usize + 1 + most_opened);
            peak = peak.max(inside.saturating_add(self.chart.item_cost(thread.then).into()));
            let signature = self.follower(thread).signature(&thread.place);
            let allowed = self.sweep(
                self.rules.hasher.hash_one((signature, self.chart.item_hash(thread.then))),
                budget,
                |sweep, followers| {
                    let (json, mut machine) = Arc::make_mut(&mut followers[thread.follower]).machine();
                    sweep.crossing(json, &mut machine, cursor, thread.then)
                },
            );
            allowed.tokens.add_to(mask);
            peak = peak.max(allowed.peak.into());
        }
        if !self.rules.network.token_sets.is_empty() {
            mask::clear(mask, &self.rules.network.reserved);
            let at = self.at(place);
            for edge in self.chart.closure(at.kernel).tokens.range().filter(|_| at.partial.is_none()) {
                let (set, next) = self.chart.edge(edge);
                peak = peak.max(self.chart.item_cost(next).into());
                if budget.is_none_or(|tokens| self.planner.left_after(&self.chart, next, tokens).is_some()) {
                    mask::set(mask, &self.rules.network.token_sets[set]);
                }
            }
        }
        peak
    }
}

impl Recognizer for Parser {
    type Place = Place;

    #[inline]
    fn vocabulary(&self) -> &Vocabulary {
        &self.rules.vocabulary
    }

    #[inline]
    fn restore(&mut self, place: &Place) {
        self.items.truncate(place.items.end as usize);
        self.threads.truncate(place.threads.end as usize);
        self.followers.truncate(place.followers as usize);
        self.threads(place).iter().for_each(|thread| self.follower(thread).restore(&thread.place));
    }

    fn feed(&mut self, from: &Place, bytes: &[u8]) -> Option<Place> {
        let (at, threads) = self.walk(from, bytes);
        (at.kernel != DEAD || !threads.is_empty()).then(|| self.keep(from, at, &threads))
    }

    fn take(&mut self, from: &Place, token: Token) -> Option<Place> {
        let rules = self.rules.clone();
        let (bytes, is_reserved) = (rules.vocabulary.bytes(token), rules.network.reserved.contains(&token));
        let (mut at, mut threads) = self.walk(from, if is_reserved { &[] } else { bytes });
        if is_reserved || bytes.is_empty() {
            (at, threads) = Default::default();
        }
        if !rules.network.token_sets.is_empty() {
            let before = self.at(from);
            let taken = self.token_edges(before).filter(|edge| edge.0.binary_search(&token).is_ok()).map(|edge| edge.1);
            for next in SmallVec::<[Item; 2]>::from_iter(taken) {
                // As a token it ends here, so it cannot also be the start of a character.
                at = At {
                    kernel: self.with_item(if at.partial.is_none() { at.kernel } else { DEAD }, next),
                    ..At::default()
                };
            }
        }
        (at.kernel != DEAD || !threads.is_empty()).then(|| self.keep(from, at, &threads))
    }

    fn next_bytes(&mut self, place: &Place) -> ByteSet {
        let at = self.at(place);
        let mut bytes = if at.partial.is_none() { self.chart.closure(at.kernel).first_bytes } else { ByteSet::ALL };
        self.threads(place).iter().for_each(|thread| bytes.add(self.follower(thread).next_bytes(&thread.place)));
        bytes
    }

    fn named_tokens(&mut self, place: &Place) -> Vec<Token> {
        let at = self.at(place);
        let mut tokens = Vec::from_iter(self.token_edges(at).flat_map(|edge| edge.0.iter().take(2)).copied());
        tokens.dedup();
        tokens.truncate(2);
        tokens
    }

    #[inline]
    fn may_end(&mut self, place: &Place) -> bool {
        let at = self.at(place);
        at.partial.is_none() && self.chart.closure(at.kernel).may_end
    }

    fn fill(&mut self, place: &Place, mask: &mut [u32]) {
        self.write(place, mask, None);
    }

    fn fill_within(&mut self, place: &Place, mask: &mut [u32], tokens: usize) -> bool {
        let is_narrowed = self.write(place, mask, None) > tokens as u64;
        if is_narrowed {
            self.write(place, mask, Some(tokens));
        }
        is_narrowed
    }

    /// A grammar has no useful bound on what one token can open, but its `fits` is quick.
    fn is_tight(&self, _: &Place, _: usize) -> bool {
        true
    }

    fn fits(&mut self, place: &Place, tokens: usize) -> bool {
        let at = self.at(place);
        let fits = |thread: &Thread, parser: &mut Self| {
            let bytes = parser
                .follower(thread)
                .json
                .bytes_left(&thread.place.cursor)
                .saturating_add(parser.chart.item_cost(thread.then));
            bytes as usize <= tokens
                || parser
                    .planner
                    .left_after(&parser.chart, thread.then, tokens)
                    .is_some_and(|left| parser.follower(thread).fits(&thread.place, left))
        };
        (at.kernel != DEAD && self.planner.fits(&self.chart, at, tokens))
            || self.threads(place).iter().any(|thread| fits(thread, self))
    }

    fn completion(&mut self, place: &Place, tokens: usize) -> Option<Vec<Token>> {
        let (at, vocabulary) = (self.at(place), self.vocabulary().clone());
        let from_items = Planner::ways(&self.chart, at).into_iter().find_map(|(rest, item)| {
            let rest =
                rest.chunks(1).map(|byte| vocabulary.encode_shortest(byte)).collect::<Option<Vec<_>>>()?.concat();
            let then = self.planner.completion(&self.chart, item, tokens.checked_sub(rest.len())?)?;
            Some([rest, then].concat())
        });
        from_items.or_else(|| {
            self.threads(place).iter().find_map(|thread| {
                let (then, mut closing) = (self.planner.completion(&self.chart, thread.then, tokens)?, Vec::new());
                let own = self.follower(thread).completion(&thread.place, tokens - then.len())?;
                self.planner.spell(&self.chart, &vocabulary.decode(&own), &mut closing)?;
                Some([closing, then].concat()).filter(|all| all.len() <= tokens)
            })
        })
    }

    fn fork(&mut self, place: &Place) -> Self {
        let live = Vec::from_iter(
            self.threads(place).iter().map(|thread| (thread.follower, self.follower(thread).fork(&thread.place))),
        );
        let mut followers = self.followers.clone();
        live.into_iter().for_each(|(index, follower)| followers[index] = Arc::new(follower));
        let (chart, planner) = (self.chart.fork(), Planner::new(self.vocabulary()));
        let (items, threads, last) = (self.items.fork(), self.threads.fork(), self.last.clone());
        Self { rules: self.rules.clone(), chart, planner, items, threads, followers, last, scratch: Vec::new() }
    }
}
