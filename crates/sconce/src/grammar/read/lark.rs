//! Lark's notation, with llguidance's additions. What is `%ignore`d may follow each terminal of a rule, and may start the text.

use super::{Result, Scanner, Table, class, regex::Allowance, rivals::Entries};
use crate::grammar::{
    GrammarError, Piece,
    error::Position,
    piece::{Expression, Logic},
};
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use serde_json::value::RawValue;

/// No rule can have this name.
const IGNORED: &str = "%ignore";

/// The terminals of Lark's `common` library.
fn common(name: &str) -> Option<String> {
    const DECIMAL: &str = r"(?:[0-9]+\.[0-9]*|\.[0-9]+)";
    const EXPONENT: &str = "(?:[eE][-+]?[0-9]+)";
    let pattern = match name {
        "DIGIT" => "[0-9]",
        "HEXDIGIT" => "[[:xdigit:]]",
        "INT" => "[0-9]+",
        "DECIMAL" => DECIMAL,
        "_EXP" => EXPONENT,
        "FLOAT" => return Some(format!("(?:[0-9]+{EXPONENT}|{DECIMAL}{EXPONENT}?)")),
        "NUMBER" => return Some(format!("(?:[0-9]+|{DECIMAL}){EXPONENT}?")),
        "SIGNED_INT" | "SIGNED_FLOAT" | "SIGNED_NUMBER" => {
            return Some(format!("[-+]?{}", common(&name["SIGNED_".len()..])?));
        }
        "ESCAPED_STRING" => r#""(?:[^"\\\n]|\\.)*""#,
        "LCASE_LETTER" => "[a-z]",
        "UCASE_LETTER" => "[A-Z]",
        "LETTER" => "[[:alpha:]]",
        "WORD" => "[[:alpha:]]+",
        "CNAME" => "[_[:alpha:]][[:word:]]*",
        "WS_INLINE" => r"[\t ]+",
        "WS" => r"[\t\n\f\r ]+",
        "CR" => r"\r",
        "LF" => r"\n",
        "NEWLINE" => r"(?:\n|\r\n)+",
        "SH_COMMENT" => "#.*",
        "CPP_COMMENT" => "//.*",
        "SQL_COMMENT" => "--.*",
        "C_COMMENT" => r"/\*(?:[^*]|\*+[^*/])*\*+/",
        _ => return None,
    };
    Some(pattern.to_owned())
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn is_terminal(name: &str) -> bool {
    name.trim_start_matches('_').starts_with(|c: char| c.is_ascii_uppercase())
}

/// An ASCII letter matches only its two cases, and not the signs that Unicode folds to it, such as `ſ`.
fn caseless(text: &str) -> Piece {
    Piece::sequence(text.chars().map(|c| {
        let mut cases =
            ClassUnicode::new([c.to_ascii_lowercase(), c.to_ascii_uppercase()].map(|c| ClassUnicodeRange::new(c, c)));
        if !c.is_ascii() {
            cases.case_fold_simple();
        }
        class(&cases)
    }))
}

struct Reader<'a> {
    scanner: Scanner<'a>,
    table: Table<'a>,
    ignored: Vec<Piece>,
    entries: Entries,
    allowance: Allowance,
    /// Whether a terminal is being read, inside which nothing is ignored and no rule may be named.
    is_in_terminal: bool,
}

impl<'a> Reader<'a> {
    /// Line ends count only outside brackets.
    fn skip(&mut self) {
        self.scanner.skip(&["//", "#"], self.scanner.depth > 0);
    }

    fn eat(&mut self, text: &str) -> bool {
        self.skip();
        self.scanner.eat(text)
    }

    fn name(&mut self) -> Result<(&'a str, Position)> {
        self.skip();
        let (rest, position) = (self.scanner.rest(), self.scanner.position);
        if !rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            return Err(self.scanner.expected("a name"));
        }
        let length = rest.find(|c| !is_in_name(c)).unwrap_or(rest.len());
        let name = self.scanner.take(length - usize::from(rest[length - 1..].starts_with("->")));
        let is_template = self
            .scanner
            .rest()
            .strip_prefix('{')
            .is_some_and(|rest| !rest.trim_start().starts_with(|c: char| c.is_ascii_digit() || c == ','));
        match () {
            () if is_template => Err(GrammarError::unsupported(format_args!("the template `{name}`")).at(position)),
            () if self.scanner.rest().starts_with("::") && !self.scanner.rest().starts_with("::=") => {
                Err(GrammarError::unsupported(format_args!("the parametric rule `{name}`")).at(position))
            }
            () => Ok((name, position)),
        }
    }

    fn json(&mut self) -> Result<&'a str> {
        self.scanner.skip(&[], true);
        let (rest, position) = (self.scanner.rest(), self.scanner.position);
        match serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next() {
            Some(Ok(value)) => Ok(self.scanner.take(value.get().len())),
            Some(Err(error)) => {
                let lines: usize = rest.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
                self.scanner.take(rest.floor_char_boundary(lines + error.column().saturating_sub(1)));
                let cause = error.to_string();
                let cause = cause.split(" at line ").next().unwrap_or_default();
                Err(GrammarError::invalid(format!("it is not JSON: {cause}")).at(self.scanner.position))
            }
            None => Err(GrammarError::invalid("expected JSON").at(position)),
        }
    }

    fn string(&mut self) -> Result<Piece> {
        let (position, text) = (self.scanner.position, self.scanner.string()?);
        if self.scanner.position.line > position.line {
            return Err(GrammarError::invalid("the string is not closed on its line").at(position));
        }
        if self.scanner.rest().strip_prefix('i').is_some_and(|rest| !rest.starts_with(is_in_name))
            && self.scanner.eat("i")
        {
            return Ok(caseless(&text));
        }
        if !self.eat("..") {
            return Ok(Piece::literal(text));
        }
        self.skip();
        match (text.parse::<char>(), self.scanner.string()?.parse::<char>()) {
            (Ok(first), Ok(last)) if first <= last => Ok(Expression::Class(vec![(first.into(), last.into())]).into()),
            _ => Err(GrammarError::invalid("a range needs two single characters, in order").at(position)),
        }
    }

    fn regex(&mut self) -> Result<Piece> {
        let (position, mut is_escaped) = (self.scanner.position, false);
        self.scanner.expect("/")?;
        let length = self.scanner.rest().find(|c| {
            let ends = !is_escaped && c == '/';
            is_escaped = !is_escaped && c == '\\';
            ends
        });
        let mut inside = self.scanner.clone();
        let pattern =
            self.scanner.take(length.ok_or_else(|| GrammarError::invalid("the regex is never closed").at(position))?);
        self.scanner.next();
        let flags = match self.scanner.take_while(|c| "imsux".contains(c)) {
            "" => String::new(),
            flags => format!("(?{flags})"),
        };
        self.allowance.regex(&format!("{flags}{pattern}")).map_err(|error| {
            inside.take(pattern.floor_char_boundary(error.offset().unwrap_or(0).saturating_sub(flags.len())));
            error.moved_to(inside.position)
        })
    }

    fn group(&mut self, closer: &str) -> Result<Piece> {
        self.scanner.enter()?;
        let group = self.alternatives()?;
        self.scanner.depth -= 1;
        self.scanner.expect(closer).map(|()| group)
    }

    fn as_terminal<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = std::mem::replace(&mut self.is_in_terminal, true);
        read(self).inspect(|_| self.is_in_terminal = before)
    }

    /// Lets what is ignored follow a terminal of a rule. A lazy one comes with the texts that end it.
    fn spaced(&mut self, mut terminal: Piece, ending: Option<Piece>) -> Piece {
        if self.is_in_terminal {
            return terminal;
        }
        let is_fixed = |piece: &Piece| {
            matches!(&*piece.0, Expression::Literal(_) | Expression::Tokens(_) | Expression::Schema(..))
        };
        if ending.is_some()
            || !(is_fixed(&terminal) || matches!(&*terminal.0, Expression::At(_, inner) if is_fixed(inner)))
        {
            let number = self.table.add(self.scanner.position, terminal);
            self.entries.terminals.insert(number, ending);
            terminal = Expression::Rule(number).into();
        }
        Piece::sequence([terminal, self.table.refer(IGNORED, self.scanner.position)])
    }

    fn atom(&mut self) -> Result<Piece> {
        self.skip();
        let position = self.scanner.position;
        let only_in_rules =
            |what: &str| GrammarError::invalid(format!("{what} cannot stand in a terminal")).at(position);
        let terminal = match self.scanner.peek() {
            _ if self.scanner.eat("(") => return self.group(")"),
            _ if self.scanner.eat("[") => return Ok(self.group("]")?.optional()),
            Some('"') => self.string()?,
            Some('/') => self.regex()?,
            Some('<') if self.is_in_terminal => return Err(only_in_rules("a special token")),
            Some('<') => self.scanner.token(false)?,
            _ if self.scanner.eat("~") => {
                self.scanner.enter()?;
                let negated = Piece::logic(Logic::Not, [self.as_terminal(Self::atom)?]).at(position);
                self.scanner.depth -= 1;
                negated
            }
            Some('%' | '@') => match self.scanner.take_while(|c| c == '%' || c == '@' || is_in_name(c)) {
                "%json" if self.is_in_terminal => return Err(only_in_rules("`%json`")),
                "%json" => Piece::schema(self.json()?).at(position),
                other => return Err(GrammarError::unsupported(format_args!("`{other}`")).at(position)),
            },
            Some(c) if c.is_ascii_alphabetic() || c == '_' => match self.name()?.0 {
                name if is_terminal(name) => self.table.refer(name, position),
                name if self.is_in_terminal => return Err(only_in_rules(&format!("the rule `{name}`"))),
                name => return Ok(self.table.refer(name, position)),
            },
            _ => return Err(self.scanner.expected("a string, a regex, a name or a group")),
        };
        Ok(self.spaced(terminal, None))
    }

    fn repeated(&mut self) -> Result<Piece> {
        let atom = self.atom()?;
        self.skip();
        let (position, mut ahead) = (self.scanner.position, self.scanner.clone());
        let has_tilde = ahead.eat("~");
        ahead.skip(&[], false);
        let Some(least) = ahead.number().filter(|_| has_tilde) else { return Ok(self.scanner.repeat(atom)?.0) };
        self.scanner = ahead;
        let has_range = self.eat("..");
        self.skip();
        let most =
            if has_range { self.scanner.number().ok_or_else(|| self.scanner.expected("a count"))? } else { least };
        Scanner::counted(atom, least, Some(most), position)
    }

    fn sequence(&mut self) -> Result<Piece> {
        let mut parts = Vec::new();
        loop {
            self.skip();
            if matches!(self.scanner.peek(), None | Some('\n' | '|' | '&' | ')' | ']' | '-')) {
                return Ok(Piece::sequence(parts));
            }
            parts.push(self.repeated()?);
        }
    }

    fn alternatives(&mut self) -> Result<Piece> {
        let mut alternatives = Vec::new();
        loop {
            let (position, mut operands) = (self.scanner.position, vec![self.sequence()?]);
            while self.scanner.peek() == Some('&') {
                if !self.is_in_terminal {
                    return Err(GrammarError::invalid("`&` can stand only in a terminal").at(self.scanner.position));
                }
                self.scanner.next();
                operands.push(self.sequence()?);
            }
            alternatives.push(if operands.len() > 1 {
                Piece::logic(Logic::All, operands).at(position)
            } else {
                Piece::sequence(operands)
            });
            // An alias only names a branch of the parse tree.
            if self.eat("->") {
                self.name()?;
            }
            let mut ahead = self.scanner.clone();
            ahead.skip(&["//", "#"], true);
            if !ahead.eat("|") {
                return Ok(Piece::choice(alternatives));
            }
            self.scanner = ahead;
        }
    }

    /// Reads a rule's options, up to the `]`. Gives the one that makes the rule a lazy terminal, with its value.
    fn options(&mut self) -> Result<Option<(&'a str, Option<Piece>)>> {
        let mut lazy = None;
        loop {
            let (name, position) = self.name()?;
            if !["capture", "stop_capture", "lazy", "stop", "suffix"].contains(&name) {
                return Err(GrammarError::unsupported(format_args!("the option `{name}`")).at(position));
            }
            let value = if self.eat("=") { Some(self.as_terminal(Self::atom)?) } else { None };
            match (name, &lazy) {
                ("stop" | "suffix", Some((_, Some(_)))) => {
                    return Err(GrammarError::invalid("a rule has one `stop` or `suffix`").at(position));
                }
                ("stop" | "suffix", _) => lazy = Some((name, Some(value.ok_or_else(|| self.scanner.expected("`=`"))?))),
                ("lazy", None) => lazy = Some((name, None)),
                _ => {}
            }
            if !self.eat(",") {
                return self.scanner.expect("]").map(|()| lazy);
            }
        }
    }

    fn rule(&mut self) -> Result<()> {
        // These marks and a priority only shape the parse tree.
        self.scanner.take_while(|c| c == '?' || c == '!');
        let (name, position) = self.name()?;
        let lazy = if self.eat("[") { self.options()? } else { None };
        if self.eat(".") {
            self.scanner.take_while(|c| c == '-' || c == '+' || c.is_ascii_digit());
        }
        if self.eat("::=") {
            return Err(GrammarError::invalid("`::=` is GBNF, and this grammar is read as Lark").at(position));
        }
        self.scanner.expect(":")?;
        let body = if is_terminal(name) || lazy.is_some() {
            self.as_terminal(Self::alternatives)?
        } else {
            self.alternatives()?
        };
        let Some((option, value)) = lazy else { return self.table.define(name, position, body) };
        let plain = value
            .as_ref()
            .and_then(|value| if let Expression::Literal(text) = &*value.0 { Some(text.clone()) } else { None });
        let (is_empty, number) = (plain.as_ref().is_some_and(String::is_empty), self.table.number(name, position));
        self.entries.stops.extend(plain.filter(|_| option == "stop").map(|stop| (number, stop)));
        let ended = Piece::sequence([body.clone()].into_iter().chain(value));
        let (ending, terminal) =
            if is_empty { (None, body) } else { (Some(ended.clone()), Piece::logic(Logic::Shortest, [ended])) };
        let body = if is_terminal(name) { terminal } else { self.spaced(terminal.at(position), ending) };
        self.table.define(name, position, body)
    }

    fn import(&mut self) -> Result<()> {
        self.skip();
        let position = self.scanner.position;
        let library = self.scanner.take_while(is_in_name);
        if library != "common" {
            return Err(GrammarError::unsupported("`%import` from anything but `common`").at(position));
        }
        let mut names = Vec::new();
        if self.eat("(") {
            self.scanner.enter()?;
            while names.is_empty() || self.eat(",") {
                names.push(self.name().map(|name| (name, name.0))?);
            }
            self.scanner.depth -= 1;
            self.scanner.expect(")")?;
        } else {
            self.scanner.expect(".")?;
            let name = self.name()?;
            names.push((name, if self.eat("->") { self.name()?.0 } else { name.0 }));
        }
        names.into_iter().try_for_each(|((name, position), alias)| {
            let pattern =
                common(name).ok_or_else(|| GrammarError::invalid(format!("`common` has no `{name}`")).at(position))?;
            self.table.define(alias, position, self.allowance.regex(&pattern)?)
        })
    }

    fn statement(&mut self) -> Result<()> {
        let position = self.scanner.position;
        match self.scanner.take_while(|c| c == '%' || c.is_ascii_alphabetic()) {
            "%ignore" => self.as_terminal(Self::alternatives).map(|ignored| self.ignored.push(ignored)),
            "%import" => self.import(),
            "%llguidance" => {
                let options: serde_json::Map<_, _> = serde_json::from_str(self.json()?)
                    .map_err(|_| GrammarError::invalid("expected an object").at(position))?;
                // Neither of these two changes which texts match here.
                let other = options.iter().find(|(key, value)| {
                    **value != false && !["no_forcing", "allow_initial_skip"].contains(&key.as_str())
                });
                other.map_or(Ok(()), |(key, _)| {
                    Err(GrammarError::unsupported(format_args!("the option `{key}`")).at(position))
                })
            }
            other => Err(GrammarError::unsupported(format_args!("`{other}`")).at(position)),
        }
    }
}

pub(in crate::grammar) fn lark(text: &str) -> Result<Piece> {
    let scanner = Scanner::new(text.trim_start_matches('\u{feff}'))?;
    let (start, mut reader) = (
        scanner.position,
        Reader {
            scanner,
            table: Table::default(),
            ignored: Vec::new(),
            entries: Entries::default(),
            allowance: Allowance::default(),
            is_in_terminal: false,
        },
    );
    loop {
        reader.scanner.skip(&["//", "#"], true);
        match reader.scanner.peek() {
            None => break,
            Some('%') => reader.statement()?,
            Some(_) => reader.rule()?,
        }
        if !reader.eat("\n") && reader.scanner.peek().is_some() {
            return Err(reader.scanner.expected("the end of the line"));
        }
    }
    let Reader { mut table, ignored, mut entries, .. } = reader;
    table.define(
        IGNORED,
        start,
        if ignored.is_empty() { Piece::literal("") } else { Piece::choice(ignored).repeat(..) },
    )?;
    entries.ignored = table.number(IGNORED, start);
    table.let_lazy_terminals_win(&entries, |name| !name.is_empty() && name != IGNORED && !is_terminal(name))?;
    let lead = table.refer(IGNORED, start);
    table.finish(Some(lead), "start")
}
