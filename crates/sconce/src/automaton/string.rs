//! Keys and strings, matched on their decoded characters.

use super::{
    Cursor, Decoded, Leaf, Machine, Partial, Phase, Spelling, Track,
    seen::Trail,
    sorted,
    stack::{Scalar, Thread},
};
use crate::ByteSet;
use sconce_schema::{
    normal::{Entry, Marks, ObjectShape},
    string::{CharRange, Language, Literals, Prefix, State, StringSet},
};
use std::hash::BuildHasher;

impl<'a> Machine<'a> {
    /// The thread that a key's leaf belongs to.
    #[inline]
    pub(super) fn thread(&self, cursor: &Cursor, leaf: &Leaf) -> Thread {
        self.stack.threads.get((cursor.frame.threads.start + leaf.owner) as usize)
    }

    /// The language of a regular leaf, and its state.
    #[inline]
    pub fn language(&self, cursor: &Cursor, leaf: &Leaf) -> Option<(&'a Language, State)> {
        let Track::Regular(state) = leaf.track else { return None };
        if cursor.phase == Phase::Key {
            return Some((self.object(&self.thread(cursor, leaf)).region(leaf.index as usize), state));
        }
        match &self.grammar.schema.node(leaf.owner).strings[leaf.index as usize] {
            StringSet::Regular(language) => Some((language, state)),
            StringSet::Listed(_) => None,
        }
    }

    /// The list of a listed leaf, and its place.
    #[inline]
    pub(super) fn literals(&self, cursor: &Cursor, leaf: &Leaf) -> Option<(&'a Literals, Prefix)> {
        let Track::Listed(prefix) = leaf.track else { return None };
        if cursor.phase == Phase::Key {
            return Some((self.object(&self.thread(cursor, leaf)).names(), prefix));
        }
        match &self.grammar.schema.node(leaf.owner).strings[leaf.index as usize] {
            StringSet::Listed(literals) => Some((literals, prefix)),
            StringSet::Regular(_) => None,
        }
    }

    /// Whether a leaf takes no needless escape.
    #[inline]
    pub fn is_plain(&self, cursor: &Cursor, leaf: &Leaf) -> bool {
        self.grammar.is_tidy && (cursor.phase == Phase::Key || matches!(leaf.track, Track::Listed(_)))
    }

    /// Whether any leaf is regular.
    #[inline]
    pub fn is_open(&self, cursor: &Cursor) -> bool {
        self.stack.leaves.slice(cursor.scalar.leaves).iter().any(|leaf| matches!(leaf.track, Track::Regular(_)))
    }

    pub(super) fn text(&self, scalar: &Scalar) -> &str {
        std::str::from_utf8(if scalar.is_kept { self.stack.text.slice(scalar.text) } else { &[] }).unwrap_or_default()
    }

    fn begin(&mut self, cursor: &mut Cursor, phase: Phase) {
        let (text, is_watched) = (self.stack.text.since(self.stack.text.len()), cursor.frame.is_watched);
        cursor.scalar = Scalar {
            text,
            among_strings: cursor.watch.strings,
            is_kept: is_watched || phase == Phase::Key,
            ..Scalar::default()
        };
        cursor.phase = phase;
    }

    pub(super) fn begin_string(&mut self, cursor: &mut Cursor) -> bool {
        let (start, mut is_free) = (self.stack.leaves.len(), true);
        for &owner in &self.wants(cursor) {
            for (index, set) in (0..).zip(&self.grammar.schema.node(owner).strings) {
                let (track, is_any) = match set {
                    StringSet::Listed(literals) => (Track::Listed(literals.all()), false),
                    StringSet::Regular(language) => (Track::Regular(0), language.is_any()),
                };
                is_free &= is_any;
                self.stack.leaves.push(Leaf { owner, index, track });
            }
        }
        self.begin(cursor, Phase::String);
        (cursor.scalar.leaves, cursor.scalar.is_free) = (self.stack.leaves.since(start), is_free);
        !cursor.scalar.leaves.is_empty()
    }

    /// A thread's listed leaf comes before its regular ones. It stays while a region does, even if none of its keys may
    /// be written, since the region must not take those keys either.
    pub(super) fn begin_key(&mut self, cursor: &mut Cursor) -> bool {
        self.begin(cursor, Phase::Key);
        let (start, seen) = (self.stack.leaves.len(), self.stack.memories.get(cursor.frame.memory as usize).seen);
        let mut is_free = true;
        for (owner, index) in (0..).zip(cursor.frame.threads.range()) {
            let thread = self.stack.threads.get(index);
            let (object, first) = (self.object(&thread), self.stack.leaves.len());
            let names = object.names().all();
            if names.end > 0 {
                self.stack.leaves.push(Leaf { owner, index: 0, track: Track::Listed(names) });
            }
            let regions = self.stack.leaves.len();
            for region in 0..object.region_count() {
                if self.may_write(&thread, Entry::Other(region))
                    && self.has_new_key(object, object.region(region), (0, 0), "", seen, None)
                {
                    is_free &= object.region(region).is_any();
                    self.stack.leaves.push(Leaf { owner, index: region as u32, track: Track::Regular(0) });
                }
            }
            if self.stack.leaves.len() > regions
                || object.candidates(thread.progress).any(|key| self.may_write(&thread, Entry::Named(key)))
            {
                is_free &= names.end == 0;
            } else {
                self.stack.leaves.truncate(first);
            }
        }
        cursor.scalar = Scalar { leaves: self.stack.leaves.since(start), among_keys: seen, is_free, ..cursor.scalar };
        !cursor.scalar.leaves.is_empty()
    }

    #[inline]
    pub(super) fn may_write(&self, thread: &Thread, entry: Entry) -> bool {
        self.object(thread).may_write(entry, thread.progress, self.stack.marks.slice(thread.marks))
    }

    /// Whether `text`, which has led to a state and a length, and to `seen`, can become a key that is neither named
    /// nor seen.
    #[inline]
    pub(super) fn has_new_key(
        &self,
        object: &ObjectShape,
        language: &Language,
        (state, length): (State, u32),
        text: &str,
        seen: Trail,
        first: Option<&[CharRange]>,
    ) -> bool {
        let taken = u64::from(object.names().all().end) + if seen.exists() { self.stack.seen.len() as u64 } else { 0 };
        let is_new = |rest: String| {
            !seen.holds(rest.chars().map(u32::from), &self.stack.seen)
                && !object.names().contains(&format!("{text}{rest}"))
        };
        (first.is_none() && language.has_more_than(state, length, taken))
            || language.completions(state, length, first).any(is_new)
    }

    #[inline]
    pub(super) fn string_byte(&mut self, cursor: &mut Cursor, byte: u8) -> bool {
        match cursor.scalar.partial.feed(byte) {
            Decoded::Char(c, spelling) => self.string_char(cursor, c, spelling),
            Decoded::More(partial) => {
                cursor.scalar.partial = partial;
                self.can_finish(cursor, partial)
            }
            Decoded::Quote => self.end_string(cursor, false),
            Decoded::Invalid => false,
        }
    }

    #[inline]
    fn string_char(&mut self, cursor: &mut Cursor, c: char, spelling: Spelling) -> bool {
        let (is_watched, bytes, scalar) = (cursor.frame.is_watched, cursor.scalar.text.len(), &mut cursor.scalar);
        self.keep(scalar, c);
        (scalar.partial, scalar.chars) = (Partial::default(), scalar.chars.saturating_add(1));
        if scalar.is_kept {
            scalar.among_keys = scalar.among_keys.follow(c as u32, &self.stack.seen);
            scalar.among_strings = scalar.among_strings.follow(c as u32, &self.stack.seen);
            if is_watched && !scalar.among_strings.exists() {
                cursor.watch.novel_depth = cursor.frame.depth;
            }
        }
        (scalar.is_free && spelling == Spelling::Plain) || self.move_leaves(cursor, bytes, c, spelling)
    }

    /// `bytes` is the length of the text before `c`.
    fn move_leaves(&mut self, cursor: &mut Cursor, bytes: usize, c: char, spelling: Spelling) -> bool {
        let (start, scalar, is_key) = (self.stack.leaves.len(), &cursor.scalar, cursor.phase == Phase::Key);
        let (mut is_viable, mut is_free, mut named) = (false, true, None);
        for index in scalar.leaves.range() {
            let leaf = self.stack.leaves.get(index);
            if !self.grammar.escapes.permits(c, spelling, self.is_plain(cursor, &leaf)) {
                continue;
            }
            if let Some((literals, prefix)) = self.literals(cursor, &leaf) {
                let Some(prefix) = literals.narrow(prefix, bytes, c) else { continue };
                let is_open = |thread: Thread| self.object(&thread).region_count() > 0;
                let is_needed = is_key && is_open(self.thread(cursor, &leaf));
                let is_writable = !(is_needed && is_viable) && self.has_writable(cursor, &leaf, prefix);
                if is_writable || is_needed {
                    (is_viable, is_free, named) = (is_viable || is_writable, false, Some(leaf.owner));
                    self.stack.leaves.push(Leaf { track: Track::Listed(prefix), ..leaf });
                }
            } else if let Some((language, state)) = self.language(cursor, &leaf) {
                let is_contested = is_key && (named == Some(leaf.owner) || scalar.among_keys.exists());
                for &state in language.automaton().step(state, c as u32) {
                    let (next, at) = (Leaf { track: Track::Regular(state), ..leaf }, (state, scalar.chars));
                    let has_new_key = || {
                        self.has_new_key(
                            self.object(&self.thread(cursor, &leaf)),
                            language,
                            at,
                            self.text(scalar),
                            scalar.among_keys,
                            None,
                        )
                    };
                    let is_twin = || self.stack.leaves.slice(self.stack.leaves.since(start)).contains(&next);
                    if language.is_viable(state, scalar.chars)
                        && (!is_contested || has_new_key())
                        && (language.automaton().is_deterministic() || !is_twin())
                    {
                        (is_viable, is_free) = (true, is_free && language.is_any());
                        self.stack.leaves.push(next);
                    }
                }
            }
        }
        let moved = self.stack.leaves.since(start);
        if self.stack.leaves.slice(moved) == self.stack.leaves.slice(scalar.leaves) {
            self.stack.leaves.truncate(start);
        } else {
            cursor.scalar.leaves = moved;
        }
        cursor.scalar.is_free = is_free;
        is_viable
    }

    #[inline]
    fn has_writable(&self, cursor: &Cursor, leaf: &Leaf, prefix: Prefix) -> bool {
        if cursor.phase != Phase::Key {
            return true;
        }
        let thread = self.thread(cursor, leaf);
        let (object, marks) = (self.object(&thread), self.stack.marks.slice(thread.marks));
        prefix.indices().any(|key| object.may_write(Entry::Named(key), thread.progress, marks))
    }

    /// Whether some leaf can go on with a character that `partial` may become.
    fn can_finish(&self, cursor: &Cursor, partial: Partial) -> bool {
        let scalar = &cursor.scalar;
        if scalar.is_free && (partial.is_utf8() || cursor.phase == Phase::String) {
            return true;
        }
        self.stack.leaves.slice(scalar.leaves).iter().any(|leaf| {
            let ranges = self.grammar.escapes.ranges(partial, self.is_plain(cursor, leaf));
            if let Some((literals, prefix)) = self.literals(cursor, leaf) {
                let mut parts = ranges.iter().filter_map(|&range| literals.narrow_to(prefix, scalar.text.len(), range));
                return parts.any(|part| self.has_writable(cursor, leaf, part));
            }
            self.language(cursor, leaf).is_some_and(|(language, state)| {
                let has_new_key = || {
                    let object = self.object(&self.thread(cursor, leaf));
                    self.has_new_key(
                        object,
                        language,
                        (state, scalar.chars),
                        self.text(scalar),
                        scalar.among_keys,
                        Some(&ranges),
                    )
                };
                ranges.iter().any(|&range| language.admits(state, scalar.chars, range))
                    && (cursor.phase != Phase::Key
                        || (language.automaton().is_total(state) && language.is_endless(state))
                        || has_new_key())
            })
        })
    }

    /// Closes the string as if it had gone on to some text that its regular leaves accept and that nothing else knows.
    pub fn end_unknown_string(&mut self, cursor: &mut Cursor) -> bool {
        cursor.scalar.hash = self.grammar.hasher.hash_one((cursor.watch.items, cursor.scalar.hash, cursor.frame.depth));
        (cursor.scalar.among_keys, cursor.scalar.among_strings) = Default::default();
        self.end_string(cursor, true) && (cursor.frame.guard <= cursor.watch.novel_depth || self.can_be_new(cursor))
    }

    /// Whether a leaf takes the text as it stands. For a list, also which entry it is.
    #[inline]
    fn takes(&self, cursor: &Cursor, leaf: &Leaf, is_unknown: bool) -> Option<Entry> {
        if let Some((literals, prefix)) = self.literals(cursor, leaf).filter(|_| !is_unknown) {
            return literals.complete(prefix, cursor.scalar.text.len()).map(Entry::Named);
        }
        let accepts = |(language, state): (&Language, _)| is_unknown || language.accepts(state, cursor.scalar.chars);
        self.language(cursor, leaf).is_some_and(accepts).then_some(Entry::Other(leaf.index as usize))
    }

    fn end_string(&mut self, cursor: &mut Cursor, is_unknown: bool) -> bool {
        let scalar = cursor.scalar;
        if cursor.frame.is_watched && !scalar.among_strings.is_entry() {
            cursor.watch.novel_depth = cursor.frame.depth;
            cursor.watch.strings =
                if is_unknown { cursor.watch.strings } else { self.with_text(cursor.watch.strings, &scalar) };
        }
        if cursor.phase == Phase::Key {
            return !scalar.among_keys.is_entry() && self.end_key(cursor, is_unknown);
        }
        let taking = self
            .stack
            .leaves
            .slice(scalar.leaves)
            .iter()
            .filter(|leaf| scalar.is_free || self.takes(cursor, leaf, is_unknown).is_some());
        let met = sorted(taking.map(|leaf| leaf.owner));
        self.end_value(cursor, &met, !scalar.hash)
    }

    fn with_text(&mut self, trie: Trail, scalar: &Scalar) -> Trail {
        let text = std::str::from_utf8(self.stack.text.slice(scalar.text)).unwrap_or_default();
        trie.with(text.chars().map(u32::from), &mut self.stack.seen)
    }

    fn end_key(&mut self, cursor: &mut Cursor, is_unknown: bool) -> bool {
        let (start, scalar) = (self.stack.threads.len(), cursor.scalar);
        let (mut named, mut is_other) = (None, false);
        for index in scalar.leaves.range() {
            let leaf = self.stack.leaves.get(index);
            let Some(entry) = self.takes(cursor, &leaf, is_unknown).filter(|_| named != Some(leaf.owner)) else {
                continue;
            };
            let thread = self.thread(cursor, &leaf);
            match entry {
                Entry::Named(_) => named = Some(leaf.owner),
                Entry::Other(_) => is_other = true,
            }
            if matches!(entry, Entry::Other(_)) || self.may_write(&thread, entry) {
                let marks = Marks::from_slice(self.stack.marks.slice(thread.marks));
                self.object(&thread).write(entry, thread.progress, &marks, |want, progress, after| {
                    let marks = if *marks == *after { thread.marks } else { self.stack.marks.extend(after) };
                    self.stack.threads.push(Thread { want, progress, marks, ..thread });
                });
            }
        }
        let is_other = is_other && !is_unknown;
        if is_other || cursor.frame.is_watched {
            self.update_memory(&mut cursor.frame, |memory, machine| {
                memory.key = scalar.hash;
                if is_other {
                    memory.seen = machine.with_text(memory.seen, &scalar);
                    memory.seen_hash = memory.seen_hash.wrapping_add(machine.grammar.hasher.hash_one(scalar.hash));
                }
            });
        }
        (cursor.frame.threads, cursor.phase) = (self.stack.threads.since(start), Phase::Colon);
        !cursor.frame.threads.is_empty()
    }

    /// Whether the text so far starts an enum value, a named key, or a key or a string that was seen.
    #[inline]
    pub fn is_tracked(&self, cursor: &Cursor) -> bool {
        let (scalar, is_listed) = (&cursor.scalar, |leaf: &Leaf| matches!(leaf.track, Track::Listed(_)));
        scalar.among_keys.exists()
            || scalar.among_strings.exists()
            || (!scalar.is_free && self.stack.leaves.slice(scalar.leaves).iter().any(is_listed))
    }

    /// Whether the text so far is one of those.
    #[inline]
    pub fn is_known(&self, cursor: &Cursor) -> bool {
        let scalar = &cursor.scalar;
        let is_entry = |leaf| {
            self.literals(cursor, leaf).is_some_and(|(list, prefix)| list.complete(prefix, scalar.text.len()).is_some())
        };
        scalar.among_keys.is_entry()
            || scalar.among_strings.is_entry()
            || self.stack.leaves.slice(scalar.leaves).iter().any(is_entry)
    }

    /// A superset of the bytes after which the text is still [tracked](Self::is_tracked).
    #[inline]
    pub fn tracked_bytes(&self, cursor: &Cursor) -> ByteSet {
        let scalar = &cursor.scalar;
        if !scalar.partial.is_none() && !scalar.partial.is_utf8() {
            return const { ByteSet::of(b"\"\\/bfnrtu0123456789acdeABCDEF") };
        }
        let (mut bytes, written) = (const { ByteSet::of(b"\\") }, scalar.partial.written());
        let mut add = |code| {
            bytes.insert(
                char::from_u32(code)
                    .and_then(|c| c.encode_utf8(&mut [0; 4]).as_bytes().get(written).copied())
                    .unwrap_or(b'\\'),
            )
        };
        scalar.among_keys.symbols(&self.stack.seen, &mut add);
        scalar.among_strings.symbols(&self.stack.seen, &mut add);
        for (literals, prefix) in
            self.stack.leaves.slice(scalar.leaves).iter().filter_map(|leaf| self.literals(cursor, leaf))
        {
            let prefix = if written == 0 {
                Some(prefix)
            } else {
                literals.narrow_to(prefix, scalar.text.len(), scalar.partial.ranges()[0])
            };
            prefix
                .into_iter()
                .for_each(|prefix| literals.next_bytes(prefix, scalar.text.len() + written, |byte| bytes.insert(byte)));
        }
        bytes
    }
}
