//! The tools on the command line, what they are permitted, and the caps on a run.

use crate::{
    failure::{Failure, notice},
    schema::read_text,
};
use sconce_candle::Generator;
use sconce_tools::{
    Call, Format,
    run::{CancellationToken, Caps, LocalModel, Registry, Router},
};
use std::{
    fs::File,
    io::{self, IsTerminal},
    num::NonZeroUsize,
    path::PathBuf,
};

const FILE_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
#[group(id = "toolbox")]
#[command(next_help_heading = "Tools")]
pub struct Arguments {
    /// A TOML file that declares programs as tools
    #[arg(long, value_name = "FILE")]
    commands: Option<PathBuf>,
    /// A command that starts an MCP server on its standard input and output. Give it once for each
    #[arg(long, value_name = "COMMAND")]
    mcp: Vec<String>,
    /// Believe the MCP servers' hints that a tool is read-only or idempotent
    #[arg(long)]
    trust_mcp: bool,
    /// A tool that changes nothing, and so needs no confirmation
    #[arg(long, value_name = "TOOL")]
    read_only: Vec<String>,
    /// A tool that may change things without asking
    #[arg(long, value_name = "TOOL")]
    allow: Vec<String>,
    /// A scope to grant
    #[arg(long, value_name = "SCOPE")]
    scope: Vec<String>,
    /// How calls are written [default: the model's own format]
    #[arg(long, value_name = "NAME", value_parser = Format::named)]
    tool_format: Option<&'static Format>,
    /// Let the model reason for up to this many tokens before each reply
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    think: usize,
    /// The most replies of the model. The last must be the answer [default: 8]
    #[arg(long, value_name = "N")]
    max_hops: Option<NonZeroUsize>,
    /// The most tokens of all replies together [default: 4096]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// The most wall time [default: 600]
    #[arg(long, value_name = "N")]
    max_seconds: Option<u32>,
    /// How often a tool may be called with the same arguments [default: 2]
    #[arg(long, value_name = "N")]
    max_repeats: Option<NonZeroUsize>,
}

/// Without a terminal there is nobody to ask, and the answer is no.
fn is_confirmed(call: &Call, cancel: &CancellationToken) -> bool {
    // What the model wrote must not be able to redraw the question.
    let shown = |c: char| if c.is_ascii_graphic() || c == ' ' { c.to_string() } else { c.escape_debug().to_string() };
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        notice(format_args!(
            "note: a call of `{0}` was denied, since it may change something; permit it with --allow {0}",
            call.name
        ));
        return false;
    }
    let arguments = serde_json::from_str::<serde_json::Value>(&call.arguments).unwrap_or_default();
    // What was typed before the question is no answer to it.
    #[cfg(unix)]
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).ok();
    notice(format_args!("Run {} {}? [y/N]", call.name, String::from_iter(arguments.to_string().chars().map(shown))));
    let answer = std::thread::spawn(|| io::stdin().lines().next()?.ok());
    while !answer.is_finished() && !cancel.is_cancelled() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let is_yes = |line: String| ["y", "yes"].contains(&&*line.trim().to_lowercase());
    !cancel.is_cancelled() && answer.join().is_ok_and(|line| line.is_some_and(is_yes))
}

impl Arguments {
    pub fn has_tools(&self) -> bool {
        self.commands.is_some() || !self.mcp.is_empty()
    }

    pub fn caps(&self, caps: Caps) -> Caps {
        Caps {
            hops: self.max_hops.map_or(caps.hops, usize::from),
            tokens: self.max_tokens.unwrap_or(caps.tokens),
            seconds: self.max_seconds.unwrap_or(caps.seconds),
            repeats: self.max_repeats.map_or(caps.repeats, usize::from),
        }
    }

    pub fn model<'a>(&self, generator: &'a Generator) -> Result<LocalModel<'a>, Failure> {
        let mut model = LocalModel::new(generator);
        (model.format, model.think) =
            (self.tool_format.unwrap_or(model.format).suits(generator.model().chat_template())?, self.think);
        Ok(model)
    }

    pub async fn router(&self, cancel: &CancellationToken) -> Result<Router, Failure> {
        let mut registry = Registry::default();
        for command in &self.mcp {
            registry
                .mcp(
                    &shlex::split(command)
                        .ok_or_else(|| Failure::usage(format!("a quote is never closed in --mcp {command}")))?,
                    self.trust_mcp,
                )
                .await?;
        }
        if let Some(path) = &self.commands {
            let (name, folder) = (path.display().to_string(), path.parent().unwrap_or(path));
            registry
                .commands(&read_text(File::open(path), &name, FILE_BYTES)?, folder)
                .map_err(|cause| Failure::usage(format!("cannot use {name}: {cause}")))?;
        }
        self.read_only.iter().try_for_each(|name| registry.change(name, |policy| policy.is_mutating = false))?;
        self.allow.iter().try_for_each(|name| registry.change(name, |_| {}))?;
        let (allowed, cancel) = (self.allow.clone(), cancel.clone());
        Ok(Router::new(registry)
            .grant(&self.scope)
            .confirm(move |call| allowed.contains(&call.name) || is_confirmed(call, &cancel)))
    }
}
