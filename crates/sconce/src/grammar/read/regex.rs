//! Regexes, as `regex-syntax` reads them.

use super::{Result, Scanner, class};
use crate::grammar::{GrammarError, GrammarErrorKind, MAX_NESTING, Piece, piece::Expression};
use regex_syntax::{
    ast::{self, Ast, ClassSetItem, Flag, parse::ParserBuilder},
    hir::{Class, Hir, HirKind, Look, translate::Translator},
};

/// A class such as `\w` is two bytes of text, and some 14 KB of ranges.
const MAX_CLASSES: usize = 5_000;

/// Folding a class's case looks at each of its characters. This is all of Unicode about 90 times.
const MAX_FOLDED: usize = 100_000_000;

const ALL_CHARACTERS: usize = 0x11_0000;

/// What the regexes of one grammar have cost. It is counted before they are translated.
#[derive(Default)]
pub(super) struct Allowance {
    classes: usize,
    folded: usize,
    /// Whether the regex at hand has turned on the flag `i` so far.
    is_folding: bool,
}

impl Allowance {
    fn spend(&mut self, classes: usize, characters: usize) -> Result<()> {
        (self.classes, self.folded) =
            (self.classes + classes, self.folded + if self.is_folding { characters } else { 0 });
        match (self.classes > MAX_CLASSES, self.folded > MAX_FOLDED) {
            (true, _) => Err(GrammarError::too_large(MAX_CLASSES, "Unicode classes such as `\\w`")),
            (_, true) => Err(GrammarError::too_large(MAX_FOLDED, "characters in classes that ignore case")),
            _ => Ok(()),
        }
    }
}

impl ast::Visitor for &mut Allowance {
    type Output = ();
    type Err = GrammarError;

    fn finish(self) -> Result<()> {
        self.is_folding = false;
        Ok(())
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<()> {
        let flags = match ast {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            Ast::ClassPerl(_) => return self.spend(1, 0),
            Ast::ClassUnicode(_) => return self.spend(1, ALL_CHARACTERS / 8),
            _ => None,
        };
        self.is_folding |= flags.is_some_and(|flags| flags.flag_state(Flag::CaseInsensitive) == Some(true));
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<()> {
        match item {
            ClassSetItem::Range(range) => self.spend(0, (range.end.c as usize).saturating_sub(range.start.c as usize)),
            ClassSetItem::Perl(class) => self.spend(1, if class.negated { ALL_CHARACTERS } else { ALL_CHARACTERS / 8 }),
            ClassSetItem::Unicode(_) | ClassSetItem::Bracketed(_) => self.spend(1, ALL_CHARACTERS),
            ClassSetItem::Ascii(class) if class.negated => self.spend(0, ALL_CHARACTERS),
            _ => Ok(()),
        }
    }
}

/// `edges` tells whether the expression stands at the very start, and at the very end. An anchor there says nothing.
fn convert(hir: &Hir, edges: [bool; 2]) -> Result<Piece> {
    Ok(match hir.kind() {
        HirKind::Empty => Piece::literal(""),
        HirKind::Literal(literal) => Piece::literal(String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(unicode)) => class(unicode),
        HirKind::Class(Class::Bytes(bytes)) => {
            bytes.to_unicode_class().map_or(Piece::choice([]), |unicode| class(&unicode))
        }
        HirKind::Look(Look::Start | Look::StartLF | Look::StartCRLF) if edges[0] => Piece::literal(""),
        HirKind::Look(Look::End | Look::EndLF | Look::EndCRLF) if edges[1] => Piece::literal(""),
        HirKind::Look(Look::Start | Look::StartLF | Look::StartCRLF | Look::End | Look::EndLF | Look::EndCRLF) => {
            return Err(GrammarError::unsupported("`^` or `$` in the middle of a regex"));
        }
        HirKind::Look(_) => return Err(GrammarError::unsupported("a word boundary such as `\\b`")),
        HirKind::Repetition(repeat) => {
            let part = convert(&repeat.sub, edges.map(|edge| edge && repeat.max == Some(1)))?;
            Expression::Repeat(part, repeat.min as usize, repeat.max.map(|most| most as usize)).into()
        }
        HirKind::Capture(group) => convert(&group.sub, edges)?,
        HirKind::Concat(parts) => {
            let is_text = |part: &Hir| part.properties().maximum_len() != Some(0);
            let (first, last) =
                (parts.iter().position(is_text).unwrap_or(parts.len()), parts.iter().rposition(is_text).unwrap_or(0));
            let parts = parts
                .iter()
                .enumerate()
                .map(|(index, part)| convert(part, [edges[0] && index <= first, edges[1] && index >= last]));
            Piece::sequence(parts.collect::<Result<Vec<_>>>()?)
        }
        HirKind::Alternation(parts) => {
            Piece::choice(parts.iter().map(|part| convert(part, edges)).collect::<Result<Vec<_>>>()?)
        }
    })
}

impl Allowance {
    pub fn regex(&mut self, pattern: &str) -> Result<Piece> {
        let scanner = Scanner::new(pattern)?;
        let refusal = |kind, cause: &dyn std::fmt::Display, span: &ast::Span| {
            let mut scanner = scanner.clone();
            scanner.take(span.start.offset);
            GrammarError::new(kind, format!("the regex is refused: {cause}")).at(scanner.position)
        };
        let ast = ParserBuilder::new().nest_limit(MAX_NESTING as u32).build().parse(pattern).map_err(|error| {
            let kind = match error.kind() {
                ast::ErrorKind::UnsupportedBackreference | ast::ErrorKind::UnsupportedLookAround => {
                    GrammarErrorKind::Unsupported
                }
                ast::ErrorKind::NestLimitExceeded(_) => GrammarErrorKind::TooLarge,
                _ => GrammarErrorKind::Invalid,
            };
            refusal(kind, error.kind(), error.span())
        })?;
        ast::visit(&ast, self)?;
        let hir = Translator::new()
            .translate(pattern, &ast)
            .map_err(|error| refusal(GrammarErrorKind::Invalid, error.kind(), error.span()))?;
        convert(&hir, [true; 2])
    }
}

pub(in crate::grammar) fn regex(pattern: &str) -> Result<Piece> {
    Allowance::default().regex(pattern)
}
