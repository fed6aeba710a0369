//! Times sconce and its peers in one run, on the cases that both pass.

use crate::{
    Input,
    figures::{self, Figures},
    replay::{self, Verdict},
    timing::{Outcome, Tokenized, micros},
};
use anyhow::{Context, Result, ensure};
use sconce::{Token, Vocabulary};
use std::{
    hint::black_box,
    io::{BufRead, BufReader, BufWriter, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Peer {
    Llguidance,
    Glrmask,
    Xgrammar,
    Outlines,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Half {
    /// The first, third, fifth... case, for tuning
    Tune,
    /// The others, for reporting
    Report,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// The peers to run. With none, only sconce is timed
    #[arg(long, value_delimiter = ',', num_args = 0.., default_value = "llguidance,glrmask")]
    peers: Vec<Peer>,
    /// The folder that holds the peers' packages
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/peers"), hide_default_value = true)]
    peers_dir: PathBuf,
    /// Use half of the cases
    #[arg(long)]
    half: Option<Half>,
    /// Use only every Nth of the cases
    #[arg(long, default_value = "1", value_name = "N")]
    every: std::num::NonZeroUsize,
    /// Also print rows for each group of cases whose names are the same up to a slash
    #[arg(long)]
    by_name: bool,
    /// Draw the distributions to this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

impl Peer {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn command(self, folder: &Path) -> Command {
        let is_python = matches!(self, Self::Xgrammar | Self::Outlines);
        let mut command = Command::new(if is_python { "python3" } else { "cargo" });
        if is_python {
            command.arg(folder.join("packages.py")).arg(self.name());
        } else {
            command
                .args(["run", "--release", "--locked", "--quiet", "--manifest-path"])
                .arg(folder.join(self.name()).join("Cargo.toml"));
        }
        command.env("RAYON_NUM_THREADS", "1");
        command
    }

    /// Input and output go through files, so that nothing else runs while the peer is timed.
    fn run(self, folder: &Path, vocabulary: &Vocabulary, cases: &[Tokenized]) -> Result<Vec<Outcome>> {
        let (mut input, mut output) = (BufWriter::new(tempfile::tempfile()?), tempfile::tempfile()?);
        let tokens: Vec<_> = (0..vocabulary.width() as Token).map(|token| vocabulary.bytes(token)).collect();
        let end = vocabulary.end_tokens().last().context("the tokenizer has no end token")?;
        writeln!(input, "{}", serde_json::json!({"tokens": tokens, "end": end}))?;
        cases
            .iter()
            .try_for_each(|case| Ok::<_, anyhow::Error>(writeln!(input, "{}", serde_json::to_string(case)?)?))?;
        input.rewind()?;
        let status = self.command(folder).stdin(input.into_inner()?).stdout(Stdio::from(output.try_clone()?)).status();
        ensure!(status.with_context(|| format!("cannot start {}", self.name()))?.success(), "{} failed", self.name());
        output.rewind()?;
        BufReader::new(output).lines().map(|line| Ok(serde_json::from_str(&line?)?)).collect()
    }
}

/// The median time to copy one mask, timed as a step is.
fn floor(words: usize) -> f64 {
    let (source, mut target) = (vec![1u32; words], vec![0u32; words]);
    let mut copy = || {
        let clock = Instant::now();
        black_box(&mut target).copy_from_slice(black_box(&source));
        micros(clock)
    };
    figures::quantile(&figures::sorted((0..10_001).map(|_| copy())), 0.5)
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let (vocabulary, cases) = arguments.input.open()?;
    let (skipped, step) = arguments.half.map_or((0, 1), |half| (half as usize, 2));
    let cases =
        cases.skip(skipped).step_by(step * arguments.every.get()).map(|case| replay::tokenize(&vocabulary, case?));
    let cases = cases.collect::<Result<Vec<_>>>()?;
    let mut timer = replay::timer(&vocabulary, arguments.input.language);
    let ours: Vec<_> = cases.iter().map(|case| timer.run(case)).collect();
    let passes = |outcomes: &[Outcome], index: usize| {
        outcomes[index].refused.is_none() && replay::verdict(&cases[index], &outcomes[index]) == Verdict::Pass
    };
    let of = |outcomes: &[Outcome], chosen: &[usize]| Figures::new(chosen.iter().map(|&index| &outcomes[index]));
    let own: Vec<_> = (0..cases.len()).filter(|&index| passes(&ours, index)).collect();
    let mut curves = vec![("sconce".to_owned(), of(&ours, &own))];
    writeln!(
        out,
        "Microseconds. Copying one mask takes {:.2}.\n\n{}",
        floor(vocabulary.mask_words()),
        figures::HEADER
    )?;
    writeln!(out, "| sconce, all that it passes | {} of {} | {} |", own.len(), cases.len(), curves[0].1.row())?;
    for peer in &arguments.peers {
        let (name, theirs) = (peer.name(), peer.run(&arguments.peers_dir, &vocabulary, &cases)?);
        ensure!(theirs.len() == cases.len(), "{name} answered {} of {} cases", theirs.len(), cases.len());
        let (both, only_ours): (Vec<_>, Vec<_>) = own.iter().partition(|&&index| passes(&theirs, index));
        let group = |index: usize| cases[index].name.split('/').next().unwrap_or_default();
        for alike in both.chunk_by(|&a, &b| group(a) == group(b)).filter(|_| arguments.by_name) {
            let (ours, theirs, label) = (of(&ours, alike), of(&theirs, alike), group(alike[0]));
            writeln!(
                out,
                "| {label}: sconce | {} | {} |\n| {label}: {name} | | {} |",
                alike.len(),
                ours.row(),
                theirs.row()
            )?;
            writeln!(out, "| **{label}: times faster** | | {} |", ours.ratios(&theirs))?;
        }
        let (ours_on_both, theirs_on_both) = (of(&ours, &both), of(&theirs, &both));
        let is_unsound =
            |(case, outcome): &(&Tokenized, &Outcome)| replay::verdict(case, outcome) == Verdict::AcceptsInvalid;
        let unsound = cases.iter().zip(&theirs).filter(is_unsound).count();
        writeln!(
            out,
            "| {name}, which accepts an invalid text in {unsound} | {} | {} |",
            both.len(),
            theirs_on_both.row()
        )?;
        writeln!(out, "| sconce on the same | {} | {} |", both.len(), ours_on_both.row())?;
        writeln!(out, "| **times faster than {name}** | | {} |", ours_on_both.ratios(&theirs_on_both))?;
        if !only_ours.is_empty() {
            writeln!(out, "| sconce where {name} fails | {} | {} |", only_ours.len(), of(&ours, &only_ours).row())?;
        }
        curves.push((name, theirs_on_both));
    }
    arguments.plot.as_ref().map_or(Ok(()), |path| figures::plot(path, &curves))
}
