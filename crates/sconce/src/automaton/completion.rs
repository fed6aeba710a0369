//! Finds a short way to finish a document, or the item of a unique array.
//!
//! The search tries the cheapest move first, and runs each move through the automaton. Only a repeated key or item can
//! make it turn back.

use super::{
    Cursor, Leaf, Machine, Phase,
    stack::{Container, Frame, Thread},
};
use foldhash::HashMap;
use sconce_schema::{
    deeper,
    normal::{Entry, INFINITE, NodeId, string_size, text_size},
    number::Section,
};
use smallvec::SmallVec;
use std::{
    ops::{
        ControlFlow::{self, Break, Continue},
        Range,
    },
    rc::Rc,
};

/// No more endings are kept than this.
const ENDING_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Document,
    /// The end of the current item of the array at this depth.
    Item(u32),
}

/// How long a completion may be.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub bytes: usize,
    pub commas: usize,
}

impl Room {
    pub(super) const ANY: Self = Self { bytes: usize::MAX, commas: usize::MAX };
}

/// `Break(true)` when the goal is reached, `Break(false)` when the text has grown too long.
type Flow = ControlFlow<bool>;

/// For each thread of a frame, about how many bytes it and the frames around it still owe.
type Debts = SmallVec<[u64; 4]>;

/// The ends of earlier completions, by the signature of the state after a value. The completions that one mask asks for
/// soon join one another.
#[derive(Default)]
pub(crate) struct Endings {
    known: HashMap<u64, Range<usize>>,
    texts: Vec<u8>,
}

struct Search<'m, 'a> {
    machine: &'m mut Machine<'a>,
    goal: Goal,
    most: Room,
    text: Vec<u8>,
    endings: &'m Endings,
    /// The states after a value on the way that was found: the signature of each, and the length of the text there.
    passed: Vec<(u64, usize)>,
    /// Those of the enclosing frames, by their index.
    ledgers: HashMap<u32, Ledger>,
    /// For a leaf whose first values were refused as repeats, the values after the last that was tried. Starting over
    /// for each new item would take quadratic time.
    resumed: HashMap<(Leaf, Phase, u32), Box<dyn Iterator<Item = String> + 'a>>,
}

impl Machine<'_> {
    /// Bytes that finish the document, unless there would be more than `most` allows.
    pub fn completion(&mut self, cursor: &Cursor, most: Room, endings: &mut Endings) -> Option<Vec<u8>> {
        let height = self.stack.height();
        let is_whole = self.may_end(cursor);
        self.stack.cut(height);
        if is_whole { Some(Vec::new()) } else { self.complete(cursor, Goal::Document, most, endings) }
    }

    pub(super) fn complete(
        &mut self,
        cursor: &Cursor,
        goal: Goal,
        most: Room,
        endings: &mut Endings,
    ) -> Option<Vec<u8>> {
        let height = self.stack.height();
        let mut search = Search {
            machine: self,
            goal,
            most,
            text: Vec::with_capacity(128),
            endings,
            passed: Vec::new(),
            ledgers: HashMap::default(),
            resumed: HashMap::default(),
        };
        let is_found = search.from(cursor) == Break(true);
        let Search { text, passed, .. } = search;
        self.stack.cut(height);
        if !passed.is_empty() && endings.texts.len() < ENDING_BYTES {
            let (start, end) = (endings.texts.len(), endings.texts.len() + text.len());
            endings.known.extend(passed.into_iter().map(|(signature, at)| (signature, start + at..end)));
            endings.texts.extend(&text);
        }
        is_found.then_some(text)
    }

    fn owed(&self, frame: &Frame, thread: &Thread) -> u64 {
        let sizes = self.grammar.schema.sizes();
        match frame.container {
            Container::Document => 0,
            Container::Array => self.array(thread).owed(thread.progress, sizes),
            Container::Object => {
                self.object(thread).owed(thread.progress, self.stack.marks.slice(thread.marks), sizes).0
            }
        }
    }
}

/// For each node that a frame's threads want, the least that is owed once a value has satisfied it.
type Ledger = Rc<HashMap<NodeId, u64>>;

impl<'a> Search<'_, 'a> {
    /// What is the same for all threads is left out.
    fn debts(&mut self, frame: &Frame) -> Debts {
        let threads = self.machine.stack.threads.slice(frame.threads);
        if threads.len() == 1 {
            return smallvec::smallvec![0];
        }
        let outer = threads.iter().any(|thread| thread.node != threads[0].node).then(|| {
            self.ledgers.get(&frame.parent).cloned().unwrap_or_else(|| {
                let ledger = deeper(|| self.ledger(&self.machine.stack.frames.get(frame.parent as usize).0));
                self.ledgers.entry(frame.parent).or_insert(ledger).clone()
            })
        });
        let around =
            |thread: &Thread| outer.as_ref().map_or(0, |ledger| ledger.get(&thread.node).copied().unwrap_or(INFINITE));
        let threads = self.machine.stack.threads.slice(frame.threads);
        threads.iter().map(|thread| self.machine.owed(frame, thread).saturating_add(around(thread))).collect()
    }

    fn ledger(&mut self, frame: &Frame) -> Ledger {
        let (debts, mut ledger) = (self.debts(frame), HashMap::default());
        for (thread, debt) in self.machine.stack.threads.slice(frame.threads).iter().zip(debts) {
            ledger.entry(thread.want).and_modify(|least: &mut u64| *least = debt.min(*least)).or_insert(debt);
        }
        Rc::new(ledger)
    }

    fn from(&mut self, cursor: &Cursor) -> Flow {
        let is_reached = match self.goal {
            Goal::Document => cursor.phase == Phase::Done,
            Goal::Item(depth) => cursor.frame.depth == depth && cursor.phase == Phase::Comma,
        };
        if is_reached || self.text.len() > self.most.bytes {
            return Break(self.text.len() <= self.most.bytes);
        }
        deeper(|| match cursor.phase {
            Phase::Value => self.value(cursor),
            // Until a value is resumed, the search goes on as one that starts here would.
            Phase::Comma if self.goal == Goal::Document && self.resumed.is_empty() => self.join(cursor),
            Phase::FirstItem | Phase::FirstKey | Phase::Comma => self.close_or_go_on(cursor),
            Phase::NextKey => self.write(cursor, b"\""),
            Phase::Colon => self.write(cursor, b":"),
            Phase::Word(word, written) => {
                self.write(cursor, &sconce_schema::normal::WORDS[usize::from(word)].as_bytes()[written.into()..])
            }
            Phase::Key => self.key(cursor),
            Phase::String | Phase::Number(_) => self.scalar(cursor),
            Phase::Done => Continue(()),
        })
    }

    fn write(&mut self, cursor: &Cursor, bytes: &[u8]) -> Flow {
        self.write_then(cursor, bytes, |_, _| true)
    }

    /// Tries `bytes`, followed by a move that writes nothing.
    fn write_then(
        &mut self,
        cursor: &Cursor,
        bytes: &[u8],
        then: impl FnOnce(&mut Machine, &mut Cursor) -> bool,
    ) -> Flow {
        let (mut next, length) = (*cursor, self.text.len());
        if bytes.iter().all(|&byte| self.machine.advance(&mut next, byte)) && then(self.machine, &mut next) {
            self.text.extend_from_slice(bytes);
            self.from(&next)?;
            self.text.truncate(length);
        }
        Continue(())
    }

    /// Takes the ending that is known from here, or finds it.
    fn join(&mut self, cursor: &Cursor) -> Flow {
        let (signature, length) = (self.machine.signature(cursor, 0), self.text.len());
        if let Some(known) = self.endings.known.get(&signature) {
            self.text.extend(&self.endings.texts[known.clone()]);
            return Break(self.text.len() <= self.most.bytes);
        }
        let flow = self.close_or_go_on(cursor);
        self.passed.extend((flow == Break(true)).then_some((signature, length)));
        flow
    }

    fn close_or_go_on(&mut self, cursor: &Cursor) -> Flow {
        let (debts, machine, frame) = (self.debts(&cursor.frame), &*self.machine, &cursor.frame);
        let threads = machine.stack.threads.slice(frame.threads).iter().zip(debts);
        let closes_first =
            threads.map(|(thread, debt)| (debt, !machine.may_close(frame, thread))).min().is_some_and(|best| !best.1);
        [closes_first, !closes_first].into_iter().try_for_each(|closes| match (closes, cursor.phase) {
            (true, _) => self.write(cursor, if frame.container == Container::Array { b"]" } else { b"}" }),
            (false, Phase::FirstItem) => self.write_then(cursor, b"", |machine, next| machine.expect_item(next)),
            (false, Phase::FirstKey) => self.write(cursor, b"\""),
            (false, _) => {
                self.most.commas = self.most.commas.checked_sub(1).map_or(Break(false), Continue)?;
                self.write(cursor, b",")?;
                self.most.commas += 1;
                Continue(())
            }
        })
    }

    fn value(&mut self, cursor: &Cursor) -> Flow {
        let (debts, machine, schema) = (self.debts(&cursor.frame), &*self.machine, &self.machine.grammar.schema);
        let mut starts = [&b""[..], b"\"", b"[", b"{", b"null", b"true", b"false"].map(|start| (INFINITE, start));
        for (thread, debt) in machine.stack.threads.slice(cursor.frame.threads).iter().zip(debts) {
            let (node, sizes) = (schema.node(thread.want), schema.sizes());
            let word = |bit: u8, size| (node.words >> bit & 1 == 1).then_some(size);
            let each = [
                node.numbers.iter().map(|shape| shape.size()).min(),
                node.strings.iter().map(string_size).min(),
                node.arrays.iter().map(|shape| shape.owed(shape.start(), sizes) + 1).min(),
                node.objects.iter().map(|shape| shape.owed(shape.start().0, shape.start().1, sizes).0 + 1).min(),
                word(0, 4),
                word(1, 4),
                word(2, 5),
            ];
            for (start, size) in starts.iter_mut().zip(each) {
                start.0 = start.0.min(size.map_or(INFINITE, |size| size.saturating_add(debt).min(INFINITE - 1)));
            }
        }
        starts.sort_by_key(|start| start.0);
        let mut possible = starts.into_iter().filter(|start| start.0 != INFINITE);
        possible.try_for_each(|(_, start)| {
            self.write_then(cursor, start, |machine, next| !start.is_empty() || machine.enter_number(next))
        })
    }

    /// The entries of a listed leaf that the character being written leaves.
    fn entries(&self, cursor: &Cursor, leaf: &Leaf) -> Vec<usize> {
        let (machine, scalar) = (&*self.machine, &cursor.scalar);
        let Some((literals, prefix)) = machine.literals(cursor, leaf) else { return Vec::new() };
        if scalar.partial.is_none() {
            return prefix.indices().collect();
        }
        let ranges = machine.grammar.escapes.ranges(scalar.partial, machine.is_plain(cursor, leaf));
        ranges
            .iter()
            .filter_map(|&range| literals.narrow_to(prefix, scalar.text.len(), range))
            .flat_map(|part| part.indices())
            .collect()
    }

    fn scalar(&mut self, cursor: &Cursor) -> Flow {
        let ledger = (cursor.frame.threads.len() > 1).then(|| self.ledger(&cursor.frame));
        let (machine, scalar) = (&*self.machine, &cursor.scalar);
        let mut options = Vec::new();
        for &leaf in machine.stack.leaves.slice(scalar.leaves) {
            let debt = ledger.as_ref().and_then(|ledger| ledger.get(&leaf.owner)).copied().unwrap_or(0);
            if let Some((literals, _)) = machine.literals(cursor, &leaf) {
                let size = |entry| text_size(&literals.get(entry)[scalar.text.len()..]);
                options.extend(
                    self.entries(cursor, &leaf)
                        .into_iter()
                        .map(|entry| (debt.saturating_add(size(entry)), leaf, Some(entry))),
                );
            } else {
                let needs = machine
                    .language(cursor, &leaf)
                    .map(|(language, state)| u64::from(language.needs(state, scalar.chars)) + 2);
                options.push((debt.saturating_add(needs.unwrap_or_else(|| machine.number(&leaf).size())), leaf, None));
            }
        }
        self.cheapest_first(cursor, options)
    }

    fn key(&mut self, cursor: &Cursor) -> Flow {
        let (debts, machine, scalar) = (self.debts(&cursor.frame), &*self.machine, &cursor.scalar);
        let sizes = machine.grammar.schema.sizes();
        let mut options = Vec::new();
        for &leaf in machine.stack.leaves.slice(scalar.leaves) {
            let thread = machine.thread(cursor, &leaf);
            let (object, debt) = (machine.object(&thread), debts[leaf.owner as usize]);
            let due = object.owed(thread.progress, machine.stack.marks.slice(thread.marks), sizes).1;
            // A key that is not the one due adds to the debt, or at best waits its turn.
            let cost = |entry| debt.saturating_add(if due == Some(entry) { 0 } else { object.extra(entry, sizes) });
            if machine.language(cursor, &leaf).is_some() {
                options.push((cost(Entry::Other(leaf.index as usize)), leaf, None));
            }
            let mut keys = self.entries(cursor, &leaf);
            if let Some(entry @ Entry::Named(key)) = due.filter(|_| scalar.chars == 0 && scalar.partial.is_none()) {
                keys.retain(|&other| other == key || !object.may_lead(entry));
            }
            keys.retain(|&key| machine.may_write(&thread, Entry::Named(key)));
            options.extend(keys.into_iter().map(|key| (cost(Entry::Named(key)), leaf, Some(key))));
        }
        self.cheapest_first(cursor, options)
    }

    /// Each option is a cost, a leaf, and an entry if the leaf is listed.
    fn cheapest_first(&mut self, cursor: &Cursor, mut options: Vec<(u64, Leaf, Option<usize>)>) -> Flow {
        options.sort_by_key(|option| option.0);
        options.into_iter().try_for_each(|(_, leaf, entry)| {
            let (machine, scalar) = (&*self.machine, &cursor.scalar);
            if let Some(((literals, _), entry)) = machine.literals(cursor, &leaf).zip(entry) {
                return self.finish_string(cursor, &literals.get(entry)[scalar.text.len()..]);
            }
            let Some((language, state)) = machine.language(cursor, &leaf) else {
                return self.finish_number(cursor, &leaf);
            };
            if language.needs(state, scalar.chars) as usize > self.most.bytes {
                return Break(false);
            }
            if scalar.chars == 0 && scalar.partial.is_none() {
                return self.fresh(
                    cursor,
                    leaf,
                    || Box::new(language.completions(state, 0, None)),
                    Self::finish_string,
                );
            }
            let first = (!scalar.partial.is_none())
                .then(|| machine.grammar.escapes.ranges(scalar.partial, machine.is_plain(cursor, &leaf)));
            language
                .completions(state, scalar.chars, first.as_deref())
                .try_for_each(|rest| self.finish_string(cursor, &rest))
        })
    }

    fn finish_string(&mut self, cursor: &Cursor, rest: &str) -> Flow {
        let (mut bytes, mut partial) = (Vec::with_capacity(rest.len() + 1), cursor.scalar.partial);
        for c in rest.chars() {
            self.machine.grammar.escapes.finish(std::mem::take(&mut partial), c, &mut bytes);
        }
        bytes.push(b'"');
        self.write(cursor, &bytes)
    }

    fn finish_number(&mut self, cursor: &Cursor, leaf: &Leaf) -> Flow {
        let (shape, Phase::Number(section)) = (self.machine.number(leaf), cursor.phase) else { return Continue(()) };
        if !cursor.scalar.is_kept {
            return self.write_number(cursor, if section.is_complete() { "" } else { "0" });
        }
        if section == Section::Start {
            return self.fresh(cursor, *leaf, || shape.completions(b""), Self::write_number);
        }
        let text = self.machine.stack.text.slice(cursor.scalar.text).to_vec();
        shape.completions(&text).try_for_each(|rest| self.write_number(cursor, &rest))
    }

    fn write_number(&mut self, cursor: &Cursor, rest: &str) -> Flow {
        self.write_then(cursor, rest.as_bytes(), |machine, next| match next.phase {
            Phase::Number(section) => machine.end_number(next, section),
            _ => false,
        })
    }

    /// Tries the `values` of a leaf of which nothing is written yet.
    fn fresh(
        &mut self,
        cursor: &Cursor,
        leaf: Leaf,
        values: impl Fn() -> Box<dyn Iterator<Item = String> + 'a>,
        write: fn(&mut Self, &Cursor, &str) -> Flow,
    ) -> Flow {
        // A key's leaf means something only within its object.
        let key = (leaf, cursor.phase, if cursor.phase == Phase::Key { cursor.frame.parent } else { 0 });
        if !self.resumed.contains_key(&key) {
            let mut all = values();
            all.next().into_iter().try_for_each(|first| write(self, cursor, &first))?;
            self.resumed.entry(key).or_insert(all);
        }
        // The search within may have drawn from the same values, so none is left out in the end.
        let is_shared = cursor.frame.is_watched;
        while let Some(value) = self.resumed.get_mut(&key).and_then(Iterator::next) {
            write(self, cursor, &value)?;
        }
        values().take_while(|_| is_shared).try_for_each(|value| write(self, cursor, &value))
    }
}
