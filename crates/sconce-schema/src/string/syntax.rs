//! Parses ECMA-262 patterns, as with the `u` flag, plus the loose forms of its Annex B whose meaning is clear.

use super::CharRange;
use crate::{
    UNBOUNDED, deeper,
    error::{Fault, Outcome},
};
use regex_syntax::hir::{self, ClassUnicode, ClassUnicodeRange};

const MAX_GROUP_DEPTH: usize = 250;

const DIGIT: &[CharRange] = &[(0x30, 0x39)];
pub(super) const WORD: &[CharRange] = &[(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)];
const LINE_END: &[CharRange] = &[(0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)];
const SPACE: &[CharRange] = &[
    (0x09, 0x0D),
    (0x20, 0x20),
    (0xA0, 0xA0),
    (0x1680, 0x1680),
    (0x2000, 0x200A),
    (0x2028, 0x2029),
    (0x202F, 0x202F),
    (0x205F, 0x205F),
    (0x3000, 0x3000),
    (0xFEFF, 0xFEFF),
];

#[derive(Debug)]
pub(super) enum Ast {
    Class(Vec<CharRange>),
    Sequence(Vec<Ast>),
    Choice(Vec<Ast>),
    Repeat { body: Box<Ast>, min: u32, max: u32 },
    Start,
    End,
    Boundary { negated: bool },
    Ahead { body: Box<Ast>, negated: bool },
    Behind { class: Vec<CharRange>, negated: bool },
}

enum Atom {
    Char(u32),
    Set(ClassUnicode),
}

impl Atom {
    fn into_class(self) -> ClassUnicode {
        match self {
            Self::Char(code) => class(&[(code, code)], false),
            Self::Set(set) => set,
        }
    }
}

/// Surrogates are left out: no string holds a lone one.
fn class(ranges: &[CharRange], negated: bool) -> ClassUnicode {
    let halves = ranges.iter().flat_map(|&(first, last)| [(first, last.min(0xD7FF)), (first.max(0xE000), last)]);
    let chars =
        halves.filter(|(first, last)| first <= last).filter_map(|(a, b)| char::from_u32(a).zip(char::from_u32(b)));
    let mut class = ClassUnicode::new(chars.map(|(first, last)| ClassUnicodeRange::new(first, last)));
    if negated {
        class.negate();
    }
    class
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    dot_all: bool,
}

struct Parser<'a> {
    pattern: &'a str,
    rest: &'a str,
    flags: Flags,
    depth: usize,
}

pub(super) fn parse(pattern: &str) -> Outcome<Ast> {
    let mut parser = Parser { pattern, rest: pattern, flags: Flags::default(), depth: 0 };
    let ast = parser.choice()?;
    if parser.rest.is_empty() { Ok(ast) } else { Err(parser.invalid("this `)` closes no group")) }
}

impl Parser<'_> {
    fn invalid(&self, cause: &str) -> Box<Fault> {
        let read = self.pattern[..self.pattern.len() - self.rest.len()].chars().count();
        Fault::invalid(format!("the pattern is not valid ECMA-262 near character {}: {cause}", read.max(1)))
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn char(&mut self, missing: &str) -> Outcome<char> {
        let c = self.rest.chars().next().ok_or_else(|| self.invalid(missing))?;
        self.rest = &self.rest[c.len_utf8()..];
        Ok(c)
    }

    fn until(&mut self, end: char) -> Outcome<String> {
        let (text, rest) = self.rest.split_once(end).ok_or_else(|| self.invalid(&format!("a `{end}` is missing")))?;
        self.rest = rest;
        Ok(text.to_owned())
    }

    fn choice(&mut self) -> Outcome<Ast> {
        let mut branches = vec![self.sequence()?];
        while self.eat("|") {
            branches.push(self.sequence()?);
        }
        Ok(if branches.len() == 1 { branches.remove(0) } else { Ast::Choice(branches) })
    }

    fn sequence(&mut self) -> Outcome<Ast> {
        let mut items = Vec::new();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
            let mut item = self.term()?;
            if let Some((min, max)) = self.quantifier() {
                if min > max {
                    return Err(self.invalid("the counts are in the wrong order"));
                }
                self.eat("?");
                item = Ast::Repeat { body: Box::new(item), min, max };
            }
            items.push(item);
        }
        Ok(if items.len() == 1 { items.remove(0) } else { Ast::Sequence(items) })
    }

    /// A `{` that starts no count is left in place, to be read as itself.
    fn quantifier(&mut self) -> Option<(u32, u32)> {
        for (mark, counts) in [("*", (0, UNBOUNDED)), ("+", (1, UNBOUNDED)), ("?", (0, 1))] {
            if self.eat(mark) {
                return Some(counts);
            }
        }
        let inside = self.rest.strip_prefix('{')?;
        let (counts, rest) = inside.split_at(inside.find(|c: char| !c.is_ascii_digit() && c != ',')?);
        let count = |text: &str| (!text.is_empty() && !text.contains(',')).then(|| text.parse().unwrap_or(UNBOUNDED));
        let counts = match counts.split_once(',') {
            Some((min, "")) => (count(min)?, UNBOUNDED),
            Some((min, max)) => (count(min)?, count(max)?),
            None => (count(counts)?, count(counts)?),
        };
        self.rest = rest.strip_prefix('}')?;
        Some(counts)
    }

    fn term(&mut self) -> Outcome<Ast> {
        if self.quantifier().is_some() {
            return Err(self.invalid("there is nothing to repeat"));
        }
        let (mut set, negated) = match self.char("it ends early")? {
            '^' => return Ok(Ast::Start),
            '$' => return Ok(Ast::End),
            '(' => return self.group(),
            '\\' if self.eat("b") => return Ok(Ast::Boundary { negated: false }),
            '\\' if self.eat("B") => return Ok(Ast::Boundary { negated: true }),
            '\\' => (self.escape()?.into_class(), false),
            '.' => (class(if self.flags.dot_all { &[] } else { LINE_END }, false), true),
            '[' => {
                let negated = self.eat("^");
                (self.bracket()?, negated)
            }
            c => (Atom::Char(c as u32).into_class(), false),
        };
        if self.flags.ignore_case {
            set.case_fold_simple();
        }
        if negated {
            set.negate();
        }
        Ok(Ast::Class(set.ranges().iter().map(|range| (range.start() as u32, range.end() as u32)).collect()))
    }

    fn group(&mut self) -> Outcome<Ast> {
        let outer = self.flags;
        let look = ["?=", "?!", "?<=", "?<!"].into_iter().find(|mark| self.eat(mark));
        if look.is_none() {
            if self.eat("?<") || self.eat("?P<") {
                self.until('>')?;
            } else if self.eat("?") && self.modifiers()? == ')' {
                return Ok(Ast::Sequence(Vec::new()));
            }
        }
        self.depth += 1;
        if self.depth > MAX_GROUP_DEPTH {
            return Err(Fault::unsupported(format!(
                "the pattern nests groups more than {MAX_GROUP_DEPTH} deep; flatten it"
            )));
        }
        let body = deeper(|| self.choice())?;
        (self.flags, self.depth) = (outer, self.depth - 1);
        self.char("a group is not closed")?;
        match (look.map(|mark| (mark.contains('<'), mark.ends_with('!'))), body) {
            (None, body) => Ok(body),
            (Some((false, negated)), body) => Ok(Ast::Ahead { body: Box::new(body), negated }),
            (Some((true, negated)), Ast::Class(class)) => Ok(Ast::Behind { class, negated }),
            _ => Err(Fault::unsupported(
                "a lookbehind in a pattern can hold only one character or class; match the text before it instead",
            )),
        }
    }

    /// Reads the flags of `(?i:` or `(?i)`, and returns the character after them.
    fn modifiers(&mut self) -> Outcome<char> {
        let mut on = true;
        loop {
            match self.char("a group is not closed")? {
                'i' => self.flags.ignore_case = on,
                's' => self.flags.dot_all = on,
                '-' => on = false,
                end @ (':' | ')') => return Ok(end),
                'm' => {
                    return Err(Fault::unsupported("the `m` flag in a pattern is not supported; match `\\n` instead"));
                }
                _ => return Err(self.invalid("this kind of group is unknown")),
            }
        }
    }

    fn bracket(&mut self) -> Outcome<ClassUnicode> {
        let mut ranges = Vec::new();
        while !self.eat("]") {
            let mut atoms = vec![self.bracket_atom()?];
            if !self.rest.starts_with("-]") && self.eat("-") {
                match (&atoms[0], self.bracket_atom()?) {
                    (&Atom::Char(first), Atom::Char(last)) if first > last => {
                        return Err(self.invalid("a range runs backwards"));
                    }
                    (&Atom::Char(first), Atom::Char(last)) => atoms.push(Atom::Set(class(&[(first, last)], false))),
                    (_, last) => atoms.extend([Atom::Char('-' as u32), last]),
                }
            }
            atoms.into_iter().for_each(|atom| ranges.extend_from_slice(atom.into_class().ranges()));
        }
        Ok(ClassUnicode::new(ranges))
    }

    fn bracket_atom(&mut self) -> Outcome<Atom> {
        match self.char("a `[` is not closed")? {
            '\\' if self.eat("b") => Ok(Atom::Char(8)),
            '\\' => self.escape(),
            c => Ok(Atom::Char(c as u32)),
        }
    }

    fn escape(&mut self) -> Outcome<Atom> {
        let letter = self.char("it ends in a backslash")?;
        let shorthand = |ranges| Ok(Atom::Set(class(ranges, letter.is_ascii_uppercase())));
        Ok(Atom::Char(match letter {
            'd' | 'D' => return shorthand(DIGIT),
            'w' | 'W' => return shorthand(WORD),
            's' | 'S' => return shorthand(SPACE),
            'p' | 'P' if self.eat("{") => return shorthand(&self.property()?),
            't' => 0x09,
            'n' => 0x0A,
            'v' => 0x0B,
            'f' => 0x0C,
            'r' => 0x0D,
            '0' if !self.rest.starts_with(|c: char| c.is_ascii_digit()) => 0,
            'c' if self.rest.starts_with(|c: char| c.is_ascii_alphabetic()) => self.char("")? as u32 % 32,
            'x' => self.hex(2)?,
            'u' => self.unicode()?,
            '1'..='9' | 'k' => {
                return Err(Fault::unsupported(
                    "a back-reference in a pattern cannot be enforced; list the alternatives instead",
                ));
            }
            c if c.is_ascii_alphanumeric() => return Err(self.invalid(&format!("`\\{c}` is not an escape"))),
            c => c as u32,
        }))
    }

    fn hex(&mut self, count: usize) -> Outcome<u32> {
        let digits = self.rest.get(..count).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let code =
            digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()).filter(|&code| code <= char::MAX as u32);
        let code = code.ok_or_else(|| self.invalid("an escape needs the hexadecimal digits of a character"))?;
        self.rest = &self.rest[count..];
        Ok(code)
    }

    fn unicode(&mut self) -> Outcome<u32> {
        if self.eat("{") {
            let code = self.hex(self.rest.find('}').unwrap_or(0))?;
            self.eat("}");
            return Ok(code);
        }
        let (high, after) = (self.hex(4)?, self.rest);
        if (0xD800..0xDC00).contains(&high)
            && self.eat("\\u")
            && let Ok(low @ 0xDC00..0xE000) = self.hex(4)
        {
            return Ok(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00));
        }
        self.rest = after;
        Ok(high)
    }

    fn property(&mut self) -> Outcome<Vec<CharRange>> {
        let name = self.until('}')?;
        match regex_syntax::parse(&format!("\\p{{{name}}}")).map(hir::Hir::into_kind) {
            Ok(hir::HirKind::Class(hir::Class::Unicode(set))) => {
                Ok(set.iter().map(|r| (r.start() as u32, r.end() as u32)).collect())
            }
            Ok(hir::HirKind::Literal(only)) => {
                Ok(String::from_utf8_lossy(&only.0).chars().map(|c| (c as u32, c as u32)).collect())
            }
            _ => Err(self.invalid(&format!("`{name}` is not a Unicode property"))),
        }
    }
}
