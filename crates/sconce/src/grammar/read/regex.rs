//! Regexes, as `regex-syntax` reads them.

use super::{Result, Scanner, class};
use crate::grammar::{GrammarError, GrammarErrorKind, MAX_NESTING, Piece, piece::Expression};
use regex_syntax::{
    ParserBuilder, ast,
    hir::{Class, Hir, HirKind, Look},
};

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

pub(in crate::grammar) fn regex(pattern: &str) -> Result<Piece> {
    let mut scanner = Scanner::new(pattern)?;
    let hir = ParserBuilder::new().nest_limit(MAX_NESTING as u32).build().parse(pattern).map_err(|error| {
        let (kind, message, offset) = match &error {
            regex_syntax::Error::Parse(error) => {
                let kind = match error.kind() {
                    ast::ErrorKind::UnsupportedBackreference | ast::ErrorKind::UnsupportedLookAround => {
                        GrammarErrorKind::Unsupported
                    }
                    ast::ErrorKind::NestLimitExceeded(_) => GrammarErrorKind::TooLarge,
                    _ => GrammarErrorKind::Invalid,
                };
                (kind, error.kind().to_string(), error.span().start.offset)
            }
            regex_syntax::Error::Translate(error) => {
                (GrammarErrorKind::Invalid, error.kind().to_string(), error.span().start.offset)
            }
            other => (GrammarErrorKind::Invalid, other.to_string(), 0),
        };
        scanner.take(offset);
        GrammarError::new(kind, format!("the regex is refused: {message}")).at(scanner.position)
    })?;
    convert(&hir, [true; 2])
}
