//! GBNF, the notation of llama.cpp.

use super::{Result, Scanner, Table, class};
use crate::grammar::{GrammarError, Piece};
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

struct Reader<'a> {
    scanner: Scanner<'a>,
    table: Table<'a>,
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

impl Reader<'_> {
    fn skip(&mut self) {
        self.scanner.skip(&["#"], true);
    }

    /// A rule runs on over line ends until the next one starts.
    fn is_at_rule(&self) -> bool {
        let mut ahead = self.scanner.clone();
        let has_name = !ahead.take_while(is_in_name).is_empty();
        ahead.skip(&["#"], true);
        has_name && ahead.eat("::=")
    }

    fn class(&mut self) -> Result<Piece> {
        let (start, scanner, mut ranges) = (self.scanner.position, &mut self.scanner, Vec::new());
        scanner.expect("[")?;
        let is_negated = scanner.eat("^");
        let character = |scanner: &mut Scanner| match scanner.next() {
            Some('\\') => scanner.escape(),
            other => other.ok_or_else(|| GrammarError::invalid("the class is never closed").at(start)),
        };
        while !scanner.eat("]") {
            let (position, first) = (scanner.position, character(scanner)?);
            let last = if !scanner.rest().starts_with("-]") && scanner.eat("-") { character(scanner)? } else { first };
            if last < first {
                return Err(GrammarError::invalid("the range ends before it starts").at(position));
            }
            ranges.push(ClassUnicodeRange::new(first, last));
        }
        let mut characters = ClassUnicode::new(ranges);
        if is_negated {
            characters.negate();
        }
        Ok(class(&characters))
    }

    /// `None` at the end of a sequence.
    fn atom(&mut self) -> Result<Option<Piece>> {
        let position = self.scanner.position;
        Ok(Some(match self.scanner.peek() {
            None | Some('|' | ')') => return Ok(None),
            Some('"') => Piece::literal(self.scanner.string()?),
            Some('[') => self.class()?,
            Some('<') => self.scanner.token(false)?,
            _ if self.scanner.rest().starts_with("!<") && self.scanner.eat("!") => self.scanner.token(true)?,
            _ if self.scanner.eat(".") => Piece::any_character(),
            _ if self.scanner.eat("(") => {
                self.scanner.enter()?;
                let group = self.alternatives()?;
                self.scanner.depth -= 1;
                self.scanner.expect(")").map(|()| group)?
            }
            _ if self.is_at_rule() => return Ok(None),
            Some(c) if is_in_name(c) => self.table.refer(self.scanner.take_while(is_in_name), position),
            _ => return Err(self.scanner.expected("a string, a class, a rule's name or a group")),
        }))
    }

    fn alternatives(&mut self) -> Result<Piece> {
        let mut alternatives = Vec::new();
        while alternatives.is_empty() || self.scanner.eat("|") {
            let mut parts = Vec::new();
            self.skip();
            while let Some(mut part) = self.atom()? {
                let (mut is_repeated, depth) = (true, self.scanner.depth);
                while is_repeated {
                    self.skip();
                    self.scanner.enter()?;
                    (part, is_repeated) = self.scanner.repeat(part)?;
                }
                self.scanner.depth = depth;
                parts.push(part);
            }
            alternatives.push(Piece::sequence(parts));
        }
        Ok(Piece::choice(alternatives))
    }
}

pub(in crate::grammar) fn gbnf(text: &str) -> Result<Piece> {
    let mut reader = Reader { scanner: Scanner::new(text.trim_start_matches('\u{feff}'))?, table: Table::default() };
    reader.skip();
    while reader.scanner.peek().is_some() {
        let (position, name) = (reader.scanner.position, reader.scanner.take_while(is_in_name));
        if name.is_empty() {
            return Err(reader.scanner.expected("a rule's name"));
        }
        reader.skip();
        reader.scanner.expect("::=")?;
        let body = reader.alternatives()?;
        reader.table.define(name, position, body)?;
    }
    reader.table.finish(None, "root")
}
