//! Compiles a pattern to the language of the strings in which it finds a match.
//!
//! A thread of the search is a place in a Thompson program plus its *duties*: the lookaheads that it has passed and
//! that the rest of the string must still bear out. Each duty is a state of the lookahead's own automaton.

use super::{
    ALL_CHARS, Automaton, CharRange, DEAD, Language, State,
    alphabet::Alphabet,
    syntax::{self, Ast, WORD},
    table::Table,
};
use crate::{
    UNBOUNDED, deeper,
    error::{Fault, Outcome},
    options::Meter,
};
use foldhash::{HashMap, HashSet, fast::RandomState};
use indexmap::IndexSet;
use quick_cache::{Weighter, sync::Cache};
use smallvec::SmallVec;
use std::sync::LazyLock;

/// Patterns recur across schemas, so the process keeps this many bytes of them.
const CACHE_BYTES: u64 = 32 << 20;

#[derive(Clone)]
struct Compiled {
    language: Option<Language>,
    /// Charged again on each use, so that a limit refuses the same schemas whatever the cache holds.
    work: u64,
}

#[derive(Clone)]
struct Bytes;

impl Weighter<(String, usize), Compiled> for Bytes {
    fn weight(&self, key: &(String, usize), compiled: &Compiled) -> u64 {
        let table = compiled.language.as_ref().map(|language| &language.automaton.table);
        (1024 + key.0.len() + table.map_or(0, |table| 4 * table.next.len() + 10 * table.len() + 40 * table.forks.len()))
            as u64
    }
}

/// The strings that `source` matches somewhere, or `None` if there are none.
pub(crate) fn pattern(source: &str, meter: &mut Meter) -> Outcome<Option<Language>> {
    static CACHE: LazyLock<Cache<(String, usize), Compiled, Bytes>> =
        LazyLock::new(|| Cache::with_weighter(4096, CACHE_BYTES, Bytes));
    let key = (source.to_owned(), meter.limits.automaton_states);
    if let Some(compiled) = CACHE.get(&key) {
        meter.spend(compiled.work as usize)?;
        return Ok(compiled.language);
    }
    let before = meter.spent;
    let language = compile(source, meter)?;
    CACHE.insert(key, Compiled { language: language.clone(), work: meter.spent - before });
    Ok(language)
}

pub(super) fn compile(source: &str, meter: &mut Meter) -> Outcome<Option<Language>> {
    meter.spend(10 * source.len())?;
    let mut ast = syntax::parse(source)?;
    let (min, max) = take_length(&mut ast);
    let mut program = Program::default();
    program.sets.extend([&ALL_CHARS[..], &[]]);
    program.steps.push(Step::Char { set: ANY_CHAR, next: MATCHED });
    let mut start = program.add(&ast, MATCHED, meter)?;
    if !matches!(&ast, Ast::Sequence(items) if matches!(items.first(), Some(Ast::Start))) {
        let (first, skip) = (start, program.steps.len() as u32);
        program.steps.extend([Step::Char { set: ANY_CHAR, next: skip + 1 }, Step::Split(first, skip)]);
        start = skip + 1;
    }
    let sets: Vec<&[CharRange]> = program.sets.iter().copied().chain(program.has_boundary.then_some(WORD)).collect();
    meter.spend(sets.len() * sets.iter().map(|set| set.len()).sum::<usize>() / 4)?;
    let alphabet = Alphabet::separating(&sets);
    let members = |set: &[CharRange]| -> Vec<bool> {
        let holds =
            |&code: &u32| set.get(set.partition_point(|range| range.1 < code)).is_some_and(|range| range.0 <= code);
        alphabet.samples.iter().map(holds).collect()
    };
    let words = members(if program.has_boundary { WORD } else { &[] });
    let (members, mut alike) = (Vec::from_iter(program.sets.iter().map(|set| members(set))), HashMap::default());
    let context = |class: usize| {
        let asked = Vec::from_iter(program.behind.iter().map(|&set| members[set as usize][class]));
        *alike.entry((words[class], asked)).or_insert(Context::After(class))
    };
    let mut search = Search {
        contexts: (0..words.len()).map(context).collect(),
        members,
        words,
        steps: &program.steps,
        likes: &program.likes,
        watchers: Vec::new(),
        known: HashMap::default(),
        duties: IndexSet::from_iter([Duties::new()]),
    };
    let table = match search.table(start, Context::Start, true, meter)? {
        Some(table) => Some(table),
        None => search.table(start, Context::Start, false, meter)?,
    };
    Language::new(table.and_then(|table| Automaton::new(alphabet, &table)), min, max, meter)
}

/// Turns `^[class]{m,n}$` into `^[class]*$` and a length interval, which needs no state for each count. Lookaheads may
/// stand after the `^`, and may have that form themselves.
fn take_length(ast: &mut Ast) -> (u32, u32) {
    let Ast::Sequence(items) = ast else { return (0, UNBOUNDED) };
    let [Ast::Start, rest @ ..] = &mut items[..] else { return (0, UNBOUNDED) };
    let (aheads, rest) = rest.split_at_mut(rest.iter().take_while(|item| matches!(item, Ast::Ahead { .. })).count());
    let inner = aheads.iter_mut().filter_map(|ahead| {
        let Ast::Ahead { body, negated: false } = ahead else { return None };
        if let Ast::Sequence(items) = &mut **body { Some(&mut items[..]) } else { None }
    });
    inner.chain([rest]).fold((0, UNBOUNDED), |(least, most), whole| match whole {
        [Ast::Repeat { body, min, max }, Ast::End]
            if matches!(**body, Ast::Class(_)) && (*min > 1 || *max < UNBOUNDED) =>
        {
            (least.max(std::mem::replace(min, 0)), most.min(std::mem::replace(max, UNBOUNDED)))
        }
        _ => (least, most),
    })
}

/// Up to this many optional rounds of a repeat are not worth comparing.
const FEW_ROUNDS: u32 = 4;

/// The step after a match, which takes any rest.
const MATCHED: u32 = 0;
const ANY_CHAR: u32 = 0;
const NO_CHAR: u32 = 1;

#[derive(Clone, Copy)]
enum Step {
    Char { set: u32, next: u32 },
    Split(u32, u32),
    Start { next: u32 },
    Behind { set: u32, negated: bool, next: u32 },
    Duty { duty: Assertion, next: u32 },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Assertion {
    End,
    Boundary { negated: bool },
    Ahead { start: u32, negated: bool },
}

/// What came just before the current position.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Context {
    Start,
    /// A character of this class, or of one that no assertion tells from it.
    After(usize),
}

#[derive(Default)]
struct Program<'a> {
    steps: Vec<Step>,
    sets: IndexSet<&'a [CharRange], RandomState>,
    has_boundary: bool,
    /// The sets that a lookbehind asks for.
    behind: Vec<u32>,
    /// For a step in the optional rounds of counted repeats: its like in the last round of each, the innermost first.
    /// Earlier rounds have higher steps.
    likes: HashMap<u32, SmallVec<[u32; 2]>>,
}

impl<'a> Program<'a> {
    fn push(&mut self, step: Step, meter: &mut Meter) -> Outcome<u32> {
        meter.check_states(self.steps.len())?;
        self.steps.push(step);
        Ok(self.steps.len() as u32 - 1)
    }

    /// Adds the steps that match `ast` and go on to `next`, and returns the first.
    fn add(&mut self, ast: &'a Ast, next: u32, meter: &mut Meter) -> Outcome<u32> {
        meter.spend(4)?;
        let step = match *ast {
            Ast::Class(ref ranges) => Step::Char { set: self.sets.insert_full(ranges).0 as u32, next },
            Ast::Sequence(ref items) => {
                return items.iter().try_rfold(next, |next, item| deeper(|| self.add(item, next, meter)));
            }
            Ast::Choice(ref branches) => {
                let none = self.push(Step::Char { set: NO_CHAR, next }, meter)?;
                return branches.iter().try_fold(none, |others, branch| {
                    let first = deeper(|| self.add(branch, next, meter))?;
                    if others == none { Ok(first) } else { self.push(Step::Split(first, others), meter) }
                });
            }
            Ast::Repeat { ref body, min, max } => {
                let mut optional = next;
                if max == UNBOUNDED {
                    optional = self.push(Step::Split(next, next), meter)?;
                    self.steps[optional as usize] = Step::Split(self.add(body, optional, meter)?, next);
                }
                let last_round = self.steps.len() as u32;
                for _ in (min..max).take_while(|_| max < UNBOUNDED) {
                    let round = self.steps.len() as u32;
                    let once = self.add(body, optional, meter)?;
                    for step in (round..self.steps.len() as u32).take_while(|_| max - min > FEW_ROUNDS) {
                        self.likes.entry(step).or_default().push(last_round + step - round);
                    }
                    optional = self.push(Step::Split(once, next), meter)?;
                }
                return (0..min).try_fold(optional, |next, _| self.add(body, next, meter));
            }
            Ast::Start => Step::Start { next },
            Ast::End => Step::Duty { duty: Assertion::End, next },
            Ast::Boundary { negated } => {
                self.has_boundary = true;
                Step::Duty { duty: Assertion::Boundary { negated }, next }
            }
            Ast::Behind { ref class, negated } => {
                let set = self.sets.insert_full(class).0 as u32;
                self.behind.extend(Some(set).filter(|set| !self.behind.contains(set)));
                Step::Behind { set, negated, next }
            }
            Ast::Ahead { ref body, negated } => {
                Step::Duty { duty: Assertion::Ahead { start: self.add(body, MATCHED, meter)?, negated }, next }
            }
        };
        self.push(step, meter)
    }
}

/// Sorted pairs of a watcher and its state.
type Duties = SmallVec<[(u32, State); 2]>;

/// A step that reads a character, and an index into the interned duties.
type Thread = (u32, u32);

/// The sorted threads that are alive, and whether the string may end here.
type Threads = (SmallVec<[Thread; 4]>, bool);

struct Search<'a> {
    steps: &'a [Step],
    likes: &'a HashMap<u32, SmallVec<[u32; 2]>>,
    /// The context after each class.
    contexts: Vec<Context>,
    /// For each set of the program, which classes are in it.
    members: Vec<Vec<bool>>,
    words: Vec<bool>,
    /// Deterministic tables that accept the rests that bear out an assertion.
    watchers: Vec<Table>,
    known: HashMap<(Assertion, Context), Option<u32>>,
    duties: IndexSet<Duties, RandomState>,
}

impl Search<'_> {
    /// With `together`, a state is a set of threads and the table is deterministic; `None` if that grows too fast.
    fn table(&mut self, start: u32, context: Context, together: bool, meter: &mut Meter) -> Outcome<Option<Table>> {
        let (mut pending, mut visited) = (vec![(start, 0)], HashSet::default());
        let first = self.settle(&mut pending, &mut visited, context, meter)?;
        let most =
            if together { (4_000 + 4 * self.steps.len()).min(meter.limits.automaton_states) } else { usize::MAX };
        Table::explore(
            first,
            self.words.len(),
            most,
            meter,
            |threads| threads.1,
            |(threads, _), class, found, meter| {
                meter.spend(threads.len() / 4)?;
                for &(at, duties) in threads {
                    if let Step::Char { set, next } = self.steps[at as usize]
                        && self.members[set as usize][class]
                    {
                        pending.extend(self.advance(duties, class).map(|duties| (next, duties)));
                    }
                }
                if !pending.is_empty() {
                    let after = self.settle(&mut pending, &mut visited, self.contexts[class], meter)?;
                    if together {
                        found.push(after);
                    } else {
                        found.extend(
                            after.0.into_iter().map(|thread| (smallvec::smallvec![thread], self.may_end(thread))),
                        );
                    }
                }
                Ok(())
            },
        )
    }

    fn may_end(&self, (at, duties): Thread) -> bool {
        let is_met = |&(watcher, state): &(u32, State)| self.watchers[watcher as usize].accepting[state as usize];
        at == MATCHED && self.duties[duties as usize].iter().all(is_met)
    }

    /// The duties after a character of `class`, unless it breaks one.
    fn advance(&mut self, duties: u32, class: usize) -> Option<u32> {
        if duties == 0 {
            return Some(0);
        }
        let step = |&(watcher, state): &(u32, State)| {
            Some((watcher, *self.watchers[watcher as usize].targets(state, class).first()?))
        };
        let moved = self.duties[duties as usize].iter().map(step).collect::<Option<_>>()?;
        Some(self.intern(moved))
    }

    fn intern(&mut self, mut duties: Duties) -> u32 {
        duties.retain(|&mut (watcher, state)| {
            let table = &self.watchers[watcher as usize];
            !table.accepting[state as usize] || (0..table.classes).any(|class| table.targets(state, class) != [state])
        });
        duties.sort_unstable();
        duties.dedup();
        self.duties.insert_full(duties).0 as u32
    }

    /// Follows the steps that read nothing, until each thread waits for a character.
    fn settle(
        &mut self,
        pending: &mut Vec<Thread>,
        visited: &mut HashSet<Thread>,
        context: Context,
        meter: &mut Meter,
    ) -> Outcome<Threads> {
        let mut threads = SmallVec::<[Thread; 4]>::new();
        visited.clear();
        while let Some(thread @ (at, duties)) = pending.pop() {
            meter.spend(2 + self.duties[duties as usize].len())?;
            match self.steps[at as usize] {
                Step::Char { .. } => threads.push(thread),
                _ if !visited.insert(thread) => {}
                Step::Split(a, b) => pending.extend([(a, duties), (b, duties)]),
                Step::Start { next } => pending.extend((context == Context::Start).then_some((next, duties))),
                Step::Behind { set, negated, next } => {
                    let holds = matches!(context, Context::After(class) if self.members[set as usize][class]);
                    pending.extend((holds != negated).then_some((next, duties)));
                }
                Step::Duty { duty, next } => {
                    if let Some(watcher) = self.watcher(duty, context, meter)? {
                        let more = self.duties[duties as usize].iter().copied().chain([(watcher, 0)]).collect();
                        pending.push((next, self.intern(more)));
                    }
                }
            }
        }
        threads.sort_unstable();
        threads.dedup();
        if threads.first() == Some(&(MATCHED, 0)) {
            threads.truncate(1);
        }
        if threads.len() > 2 && !self.likes.is_empty() {
            self.drop_later_rounds(&mut threads);
        }
        let may_end = threads.iter().any(|&thread| self.may_end(thread));
        Ok((threads, may_end))
    }

    /// Of two threads at the same place in a counted repeat, the one with more rounds left matches all that the other does.
    fn drop_later_rounds(&self, threads: &mut SmallVec<[Thread; 4]>) {
        let mut seen = HashSet::default();
        threads.reverse();
        threads.retain(|&mut (at, duties)| {
            let likes = self.likes.get(&at).into_iter().flatten().enumerate();
            likes.filter(|&like| !seen.insert((like, duties))).count() == 0
        });
        threads.reverse();
    }

    /// The watcher of an assertion made after `context`, unless no rest can bear it out.
    fn watcher(&mut self, assertion: Assertion, context: Context, meter: &mut Meter) -> Outcome<Option<u32>> {
        let context = if assertion == Assertion::End { Context::Start } else { context };
        if let Some(&known) = self.known.get(&(assertion, context)) {
            return Ok(known);
        }
        let classes = self.words.len();
        let table = |next, accepting| Table { classes, next, forks: Vec::new(), accepting };
        let table = match assertion {
            Assertion::End => table(vec![DEAD; classes], vec![true]),
            Assertion::Boundary { negated } => {
                let wants_word = matches!(context, Context::After(class) if self.words[class]) == negated;
                let first = self.words.iter().map(|&is_word| if is_word == wants_word { 1 } else { DEAD });
                table(first.chain(vec![1; classes]).collect(), vec![!wants_word, true])
            }
            Assertion::Ahead { start, negated } => {
                let body = deeper(|| self.table(start, context, true, meter))?;
                let body = body.ok_or_else(|| {
                    Fault::unsupported("a lookahead in this pattern needs too many states; simplify it")
                })?;
                if negated { body.complement() } else { body }
            }
        };
        let watcher = table.reduce().map(|table| {
            self.watchers.push(table);
            self.watchers.len() as u32 - 1
        });
        self.known.insert((assertion, context), watcher);
        Ok(watcher)
    }
}
