//! What a caller chooses about compilation, and the meter that holds compilation to it.

use crate::error::{Fault, Outcome};

/// The order in which an object's keys may be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum KeyOrder {
    /// Any order.
    #[default]
    Free,
    /// No key comes before a required key that is declared before it.
    RequiredFirst,
    /// Declared keys in declared order, then the others.
    Declared,
}

/// Bounds on compilation. Past one of them, a schema is refused with [`ErrorKind::Limit`](crate::ErrorKind::Limit).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of text in one schema document.
    pub schema_bytes: usize,
    /// Levels of `{` and `[` in one schema document.
    pub nesting: usize,
    /// Digits of one number in a schema, written without an exponent.
    pub number_digits: usize,
    /// States in the automaton of one pattern, or of one array with `contains`.
    pub automaton_states: usize,
    /// Steps of work in all. A step takes about 10 ns.
    pub work: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            schema_bytes: 32 << 20,
            nesting: 1_000,
            number_digits: 2_000,
            automaton_states: 200_000,
            work: 100_000_000,
        }
    }
}

impl Limits {
    /// Sets the field of this name. The error lists the names.
    pub fn set(&mut self, name: &str, value: usize) -> Result<(), &'static str> {
        match name {
            "schema_bytes" => self.schema_bytes = value,
            "nesting" => self.nesting = value,
            "number_digits" => self.number_digits = value,
            "automaton_states" => self.automaton_states = value,
            "work" => self.work = value as u64,
            _ => return Err("the limits are schema_bytes, nesting, number_digits, automaton_states and work"),
        }
        Ok(())
    }
}

/// How to compile a schema. The default keeps every value that the specification calls valid.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The order in which keys may be written.
    pub key_order: KeyOrder,
    /// Keep only what the schema's author meant: described types, declared keys and plain numbers.
    pub narrow: bool,
    /// Bounds on compilation.
    pub limits: Limits,
    /// The URI of the schema itself, against which its relative references resolve.
    pub base_uri: Option<String>,
    /// Other documents that references may name, as pairs of URI and JSON text.
    pub documents: Vec<(String, String)>,
    /// Collect a [`Note`](crate::Note) for each unknown keyword and format.
    pub notes: bool,
}

/// The work spent so far on one schema.
pub(crate) struct Meter {
    pub limits: Limits,
    pub spent: u64,
}

impl Meter {
    pub fn new(limits: Limits) -> Self {
        Self { limits, spent: 0 }
    }

    pub fn spend(&mut self, steps: usize) -> Outcome<()> {
        self.spent = self.spent.saturating_add(steps as u64);
        if self.spent > self.limits.work {
            let advice =
                "let fewer branches or patterns overlap, for instance by giving each branch a required `const`";
            return Err(Fault::limit("work", format!("this takes more than {} steps; {advice}", self.limits.work)));
        }
        Ok(())
    }

    pub fn check_states(&self, states: usize) -> Outcome<()> {
        let most = self.limits.automaton_states;
        if states > most {
            return Err(Fault::limit(
                "automaton_states",
                format!("this needs more than {most} states; use smaller counts"),
            ));
        }
        Ok(())
    }
}
