//! One message and an exit status for each way of failing.

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};
use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    ops::Range,
    process::ExitCode,
};

/// Longer lines, as in a minified schema, are not worth showing.
const SHOWN_BYTES: usize = 400;

pub struct Failure {
    status: u8,
    message: String,
}

/// Writes a line to standard error. If that is closed, there is nobody to tell.
pub fn notice(line: impl Display) {
    writeln!(io::stderr(), "{line}").ok();
}

impl Failure {
    pub fn running(message: impl Display) -> Self {
        Self { status: 1, message: message.to_string() }
    }

    pub fn usage(message: impl Display) -> Self {
        Self { status: 2, message: message.to_string() }
    }

    pub fn interrupted(state: impl Display) -> Self {
        Self { status: crate::interrupt::STATUS, message: format!("interrupted; {state}") }
    }

    /// Adds the place in a text: its line and column, and the line itself.
    pub fn pointing(mut self, name: &str, text: &str, span: Range<usize>) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(span.start));
        let start = before.rsplit('\n').next().unwrap_or_default();
        let around = before.rsplit('\n').take(2).chain(after.lines().take(2));
        if around.map(str::len).sum::<usize>() > SHOWN_BYTES {
            let (line, column) = (before.matches('\n').count() + 1, start.chars().count() + 1);
            self.message += &format!("\n  in {name}:{line}:{column}");
            return self;
        }
        let span = before.len()..text.ceil_char_boundary(span.end);
        let diagnostic = MietteDiagnostic::new("").with_label(LabeledSpan::underline(span));
        let report = Report::new(diagnostic).with_source_code(NamedSource::new(name, text.to_owned()));
        let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let theme = if has_colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        let mut snippet = String::new();
        GraphicalReportHandler::new_themed(theme)
            .with_context_lines(1)
            .render_report(&mut snippet, report.as_ref())
            .ok();
        // The first line is the report's own heading, which is empty.
        snippet.lines().skip(1).for_each(|line| self.message += &format!("\n{line}"));
        self
    }

    pub fn report(self) -> ExitCode {
        if self.status != 0 {
            notice(format_args!("error: {}", self.message));
        }
        self.status.into()
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

/// A failure to write the result. A reader that has left wanted no more of it.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self {
            status: (error.kind() != io::ErrorKind::BrokenPipe).into(),
            message: format!("cannot write the output: {error}"),
        }
    }
}

impl From<sconce_tools::Error> for Failure {
    fn from(error: sconce_tools::Error) -> Self {
        match error {
            sconce_tools::Error::Model(_) | sconce_tools::Error::Trace(_) => Self::running(error),
            _ => Self::usage(error),
        }
    }
}

impl From<sconce_candle::Error> for Failure {
    fn from(error: sconce_candle::Error) -> Self {
        use sconce_candle::Error::*;
        match error {
            Engine(sconce::Error::BudgetTooSmall { .. }) => Self::usage(format!("{error}; raise --max-tokens")),
            Engine(_)
            | UnknownModel { .. }
            | BadFile { .. }
            | PromptTooLong { .. }
            | Sampling(_)
            | MissingFeature { .. }
            | Device(_) => Self::usage(error),
            _ => Self::running(error),
        }
    }
}
