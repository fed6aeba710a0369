//! Counts the cases that pass, and holds the count to a floor.

use crate::{
    Input,
    replay::{self, Verdict},
};
use anyhow::{Result, ensure};
use std::io::Write;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Fail if fewer cases pass, or if any accepts an invalid text
    #[arg(long)]
    floor: Option<usize>,
    /// List the cases that do not pass
    #[arg(long)]
    list: bool,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let (vocabulary, cases) = arguments.input.open()?;
    let (mut timer, mut counts) = (replay::timer(&vocabulary, arguments.input.language), [0; 4]);
    for case in cases {
        let case = replay::tokenize(&vocabulary, case?)?;
        let outcome = timer.run(&case);
        let verdict = replay::verdict(&case, &outcome);
        counts[verdict as usize] += 1;
        if verdict == Verdict::AcceptsInvalid || (arguments.list && verdict != Verdict::Pass) {
            writeln!(out, "{verdict:?} {} {}", case.name, outcome.refused.unwrap_or_default())?;
        }
    }
    let [passed, refused, blocking, unsound] = counts;
    let total: usize = counts.iter().sum();
    writeln!(
        out,
        "{}: {passed} of {total} pass ({:.2}%), {refused} refused, {blocking} block a valid text, {unsound} accept an invalid text",
        arguments.input.cases.file_name().unwrap_or_default().display(),
        100.0 * passed as f64 / total.max(1) as f64,
    )?;
    if let Some(floor) = arguments.floor {
        ensure!(unsound == 0, "{unsound} cases accept an invalid text");
        ensure!(passed >= floor, "{passed} cases pass, and the floor is {floor}");
    }
    Ok(())
}
