//! Matchers for inference engines that never say "this token was accepted", and only show what each row holds now.
//!
//! Rows may be reordered, cut back or read again at any step. A matcher goes back to where its tokens part from the row's,
//! and on from there, so no history of the engine's moves is needed.

use crate::{
    array::{Array, Kind},
    matcher::Matcher,
    pool,
};
use pyo3::{exceptions::PyValueError, prelude::*};
use sconce::Token;
use std::collections::HashMap;

/// An id that no vocabulary has, for what engines pad with.
pub fn token(id: i64) -> Token {
    id.try_into().unwrap_or(Token::MAX)
}

struct Follower {
    /// It has accepted a prefix of `tokens`.
    matcher: sconce::Matcher,
    tokens: Vec<Token>,
}

impl Follower {
    /// Learns the tokens from `start` on. Later ones are kept unless these differ from what was known.
    fn learn(&mut self, start: usize, ids: &[i64]) {
        let Some(known) = self.tokens.get(start..) else { return };
        let same = known.iter().zip(ids).take_while(|(known, id)| **known == token(**id)).count();
        if same < ids.len() {
            self.go_back_to(start + same);
            self.tokens.truncate(start + same);
            self.tokens.extend(ids[same..].iter().copied().map(token));
        }
    }

    fn go_back_to(&mut self, len: usize) {
        self.matcher.rollback(self.matcher.len().saturating_sub(len)).ok();
    }

    /// Brings the matcher to the place after `len` tokens. False if the document has ended, or a token is refused.
    fn seek(&mut self, len: usize) -> bool {
        self.go_back_to(len);
        while self.matcher.len() < len && !self.matcher.has_ended() {
            if self.tokens.get(self.matcher.len()).is_none_or(|&token| self.matcher.accept(token).is_err()) {
                return false;
            }
        }
        !self.matcher.has_ended()
    }

    /// A row that is over, such as a dropped beam or a refused draft, gets the first end token: samplers fail on none.
    fn fill(&mut self, len: usize, mask: &mut [u32]) {
        if self.seek(len) {
            return self.matcher.fill_mask(mask);
        }
        mask.fill(0);
        self.matcher
            .vocabulary()
            .end_tokens()
            .iter()
            .take(1)
            .for_each(|&end| mask[end as usize / 32] = 1 << (end % 32));
    }
}

/// For an engine that shows whole rows, prompts included. The first rows that it sees are the prompts.
#[pyclass(module = "sconce._native")]
pub struct Sequences {
    fresh: sconce::Matcher,
    followers: Vec<Follower>,
    prompt_len: Option<usize>,
}

#[pymethods]
impl Sequences {
    #[new]
    fn new(matcher: &mut Matcher) -> Self {
        Self { fresh: matcher.0.fork(), followers: Vec::new(), prompt_len: None }
    }

    fn fill_masks(&mut self, py: Python, ids: &Bound<PyAny>, bitmask: &Bound<PyAny>) -> PyResult<()> {
        let (mut ids, mut bitmask) = (Array::new(ids, "the ids", &[Kind::Int64])?, Array::of_masks(bitmask)?);
        bitmask
            .check_width(self.fresh.vocabulary())
            .and(bitmask.check_rows(ids.rows))
            .and(bitmask.check_apart(&ids))?;
        let start = ids.columns.min(*self.prompt_len.get_or_insert(ids.columns));
        self.followers.resize_with(ids.rows, || Follower { matcher: self.fresh.fork(), tokens: Vec::new() });
        let mut work = Vec::from_iter(self.followers.iter_mut().zip(ids.rows::<i64>()).zip(bitmask.rows::<u32>()));
        py.detach(|| {
            pool::each(&mut work, |((follower, row), mask)| {
                follower.learn(0, &row[start..]);
                follower.fill(row.len() - start, mask);
            })
        });
        Ok(())
    }
}

/// For an engine that keeps each request in a numbered slot, and shows the last token of each row.
#[pyclass(module = "sconce._native")]
#[derive(Default)]
pub struct Slots(HashMap<i64, (Follower, usize)>);

#[pymethods]
impl Slots {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn clear(&mut self, slot: i64) {
        self.0.remove(&slot);
    }

    /// `written` is what the request wrote before it was preempted.
    fn start(&mut self, slot: i64, matcher: &mut Matcher, prompt_len: usize, written: Vec<Token>) {
        self.0.insert(slot, (Follower { matcher: matcher.0.fork(), tokens: written }, prompt_len));
    }

    fn has_any(&self, slots: Vec<i64>) -> bool {
        slots.iter().any(|slot| self.0.contains_key(slot))
    }

    /// A row is its slot, and the position and the id of its last token. A slot's drafts are further rows, in order.
    fn fill_masks(&mut self, py: Python, rows: &Bound<PyAny>, bitmask: &Bound<PyAny>) -> PyResult<()> {
        let (mut rows, mut bitmask) = (Array::new(rows, "the rows", &[Kind::Int64])?, Array::of_masks(bitmask)?);
        bitmask.check_rows(rows.rows).and(bitmask.check_apart(&rows))?;
        self.0.values().try_for_each(|slot| bitmask.check_width(slot.0.matcher.vocabulary()))?;
        let mut by_slot = HashMap::<_, Vec<_>>::new();
        for (row, mask) in rows.rows::<i64>().zip(bitmask.rows::<u32>()) {
            let &mut [slot, position, id] = row else {
                return Err(PyValueError::new_err("a row must have three numbers"));
            };
            match self.0.contains_key(&slot) {
                true => by_slot.entry(slot).or_default().push((usize::try_from(position + 1).unwrap_or(0), id, mask)),
                false => mask.fill(u32::MAX),
            }
        }
        let mut work = Vec::from_iter(self.0.iter_mut().filter_map(|(slot, own)| Some((own, by_slot.remove(slot)?))));
        py.detach(|| {
            pool::each(&mut work, |((follower, prompt_len), rows)| {
                for (len, id, mask) in rows {
                    let written = len.saturating_sub(*prompt_len);
                    written.checked_sub(1).into_iter().for_each(|last| follower.learn(last, &[*id]));
                    follower.fill(written, mask);
                }
            })
        });
        Ok(())
    }
}
