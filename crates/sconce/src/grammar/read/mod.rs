//! Readers of the three notations, and the scanner and table of rules that the two grammars share.

mod gbnf;
mod lark;
mod regex;
mod rivals;

pub(super) use gbnf::gbnf;
pub(super) use lark::lark;
pub(super) use regex::regex;

use super::{
    GrammarError, MAX_NESTING, MAX_SOURCE_BYTES, Piece,
    error::Position,
    piece::{Expression, Rules, Tokens, Which},
};
use foldhash::HashMap;
use regex_syntax::hir::ClassUnicode;

type Result<T> = std::result::Result<T, GrammarError>;

fn class(class: &ClassUnicode) -> Piece {
    Expression::Class(class.iter().map(|range| (range.start().into(), range.end().into())).collect()).into()
}

#[derive(Clone)]
struct Scanner<'a> {
    text: &'a str,
    position: Position,
    depth: usize,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str) -> Result<Self> {
        if text.len() > MAX_SOURCE_BYTES {
            return Err(GrammarError::too_large(MAX_SOURCE_BYTES, "bytes"));
        }
        Ok(Self { text, position: Position { offset: 0, line: 1, column: 1 }, depth: 0 })
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position.offset..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, position) = (&self.rest()[..bytes], &mut self.position);
        for c in taken.chars() {
            (position.line, position.column) =
                if c == '\n' { (position.line + 1, 1) } else { (position.line, position.column + 1) };
        }
        position.offset += bytes;
        taken
    }

    fn next(&mut self) -> Option<char> {
        self.peek().inspect(|c| _ = self.take(c.len_utf8()))
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest().find(|c| !wanted(c)).unwrap_or(self.rest().len()))
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest().starts_with(text) && !self.take(text.len()).is_empty()
    }

    fn expected(&self, what: &str) -> GrammarError {
        let found = match self.peek() {
            None => "the end of the text".to_owned(),
            Some('\r' | '\n') => "the end of the line".to_owned(),
            Some(c) if c.is_ascii_graphic() => format!("`{c}`"),
            Some(c) => format!("`{}` (U+{:04X})", c.escape_debug(), u32::from(c)),
        };
        GrammarError::invalid(format!("expected {what}, not {found}")).at(self.position)
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    /// Passes over blanks, and comments that run from one of the `openers` to the end of the line.
    fn skip(&mut self, openers: &[&str], newlines: bool) {
        loop {
            self.take_while(|c| matches!(c, ' ' | '\t' | '\r' | '\x0C') || (newlines && c == '\n'));
            if !openers.iter().any(|opener| self.rest().starts_with(opener)) {
                return;
            }
            self.take_while(|c| c != '\n');
        }
    }

    fn enter(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            Err(GrammarError::too_large(MAX_NESTING, "nested groups").at(self.position))
        } else {
            Ok(())
        }
    }

    /// `None` if there is no digit. A number that is too large to hold is beyond every limit anyway.
    fn number(&mut self) -> Option<usize> {
        Some(self.take_while(|c| c.is_ascii_digit()))
            .filter(|digits| !digits.is_empty())
            .map(|digits| digits.parse().unwrap_or(usize::MAX))
    }

    fn counted(piece: Piece, least: usize, most: Option<usize>, position: Position) -> Result<Piece> {
        if most.is_some_and(|most| most < least) {
            return Err(GrammarError::invalid("the repeat's maximum is below its minimum").at(position));
        }
        Ok(Piece::from(Expression::Repeat(piece, least, most)).at(position))
    }

    /// Applies `*`, `+`, `?` or a count in braces. Gives the piece back if none of them is next.
    fn repeat(&mut self, piece: Piece) -> Result<(Piece, bool)> {
        let (position, blank) = (self.position, |scanner: &mut Self| scanner.skip(&[], false));
        let (least, most) = match self.peek() {
            Some('*') => (0, None),
            Some('+') => (1, None),
            Some('?') => (0, Some(1)),
            Some('{') => {
                self.next();
                blank(self);
                let least = self.number();
                blank(self);
                let most = if self.eat(",") {
                    blank(self);
                    self.number()
                } else {
                    Some(least.ok_or_else(|| self.expected("a count"))?)
                };
                blank(self);
                if self.peek() != Some('}') {
                    return Err(self.expected("`}`"));
                }
                (least.unwrap_or(0), most)
            }
            _ => return Ok((piece, false)),
        };
        self.next();
        Ok((Self::counted(piece, least, most, position)?, true))
    }

    fn hex(&mut self, digits: usize) -> Result<u32> {
        let text = self.rest().get(..digits).filter(|text| text.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let code = text.and_then(|text| u32::from_str_radix(text, 16).ok());
        code.inspect(|_| _ = self.take(digits)).ok_or_else(|| self.expected(&format!("{digits} hexadecimal digits")))
    }

    /// The character of an escape whose backslash has been read. A sign after it stands for itself.
    fn escape(&mut self) -> Result<char> {
        let position = self.position;
        let code = match self.next() {
            Some('x') => self.hex(2)?,
            Some('u') => match self.hex(4)? {
                high @ 0xD800..0xDC00 if self.eat("\\u") => 0x10000 + ((high - 0xD800) << 10) + (self.hex(4)? & 0x3FF),
                code => code,
            },
            Some('U') => self.hex(8)?,
            Some(c) if c.is_ascii_punctuation() || c == ' ' => c.into(),
            letter => match "tnrfb".chars().position(|known| Some(known) == letter) {
                Some(index) => b"\t\n\r\x0C\x08"[index].into(),
                None => {
                    return Err(
                        GrammarError::invalid(format!("`\\{}` is not an escape", letter.unwrap_or(' '))).at(position)
                    );
                }
            },
        };
        char::from_u32(code).ok_or_else(|| GrammarError::invalid("the escape is not a Unicode character").at(position))
    }

    /// The contents of a string in double quotes.
    fn string(&mut self) -> Result<String> {
        let (position, mut text) = (self.position, String::new());
        self.expect("\"")?;
        loop {
            self.eat("\r\n").then(|| text.push('\n'));
            match self.next() {
                Some('"') => return Ok(text),
                Some('\\') => text.push(self.escape()?),
                Some(c) => text.push(c),
                None => return Err(GrammarError::invalid("the string is never closed").at(position)),
            }
        }
    }

    /// `<name>`, or ids as in `<[1,5-9]>`, `<[^1]>` and `<[*]>`.
    fn token(&mut self, mut is_negated: bool) -> Result<Piece> {
        let position = self.position;
        let which = if self.eat("<[*]>") {
            is_negated = !is_negated;
            Which::Ids(Vec::new())
        } else if self.eat("<[") {
            is_negated ^= self.eat("^");
            let mut ranges = Vec::new();
            let id = |scanner: &mut Self| {
                scanner.skip(&[], false);
                scanner.number().and_then(|id| id.try_into().ok()).ok_or_else(|| scanner.expected("a token's id"))
            };
            while ranges.is_empty() || self.eat(",") {
                let first = id(self)?;
                ranges.push(first..=if self.eat("-") { id(self)? } else { first });
            }
            self.expect("]>")?;
            Which::Ids(ranges)
        } else {
            let name = self.take_while(|c| c != '>' && c != '\n');
            self.expect(">")?;
            Which::Named(format!("{name}>"))
        };
        Ok(Piece::from(Expression::Tokens(Tokens { which, is_negated })).at(position))
    }
}

/// The rules of one grammar, numbered as they are first named.
#[derive(Default)]
struct Table<'a> {
    numbers: HashMap<&'a str, usize>,
    /// Each name, where it is first named or else defined, and its body.
    rules: Vec<(&'a str, Position, Option<Piece>)>,
}

impl<'a> Table<'a> {
    fn number(&mut self, name: &'a str, position: Position) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            self.rules.push((name, position, None));
            self.rules.len() - 1
        })
    }

    fn refer(&mut self, name: &'a str, position: Position) -> Piece {
        Expression::Rule(self.number(name, position)).into()
    }

    /// A rule that has no name, and is used in one place.
    fn add(&mut self, position: Position, body: Piece) -> usize {
        self.rules.push(("", position, Some(body)));
        self.rules.len() - 1
    }

    fn define(&mut self, name: &'a str, position: Position, body: Piece) -> Result<()> {
        let number = self.number(name, position);
        match std::mem::replace(&mut self.rules[number], (name, position, Some(body.at(position)))).2 {
            Some(_) => Err(GrammarError::invalid(format!("`{name}` is defined twice")).at(position)),
            None => Ok(()),
        }
    }

    /// `lead` comes before the rule that is named `start`.
    fn finish(mut self, lead: Option<Piece>, start: &'a str) -> Result<Piece> {
        let missing = || GrammarError::invalid(format!("the grammar has no rule `{start}` to start from"));
        let position = self.rules[*self.numbers.get(start).ok_or_else(missing)?].1;
        let start = Piece::sequence(lead.into_iter().chain([self.refer(start, position)]));
        let bodies = self.rules.into_iter().map(|(name, position, body)| {
            body.ok_or_else(|| GrammarError::invalid(format!("`{name}` is not defined")).at(position))
        });
        Ok(Piece::from(Expression::Rules(Rules { bodies: bodies.collect::<Result<_>>()?, start })).at(position))
    }
}
