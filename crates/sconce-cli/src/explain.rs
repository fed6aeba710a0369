//! What `--explain` prints.

use crate::failure::notice;
use sconce::{Token, Vocabulary};
use sconce_candle::Step;

/// Where the mask removes more than this, the constraint fights the model.
const FIGHT: f32 = 0.5;

pub fn print(vocabulary: &Vocabulary, steps: &[Step]) {
    let shown = |token: Token| {
        let chunks = vocabulary.spelling(token).utf8_chunks();
        let visible = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() };
        let text = chunks.map(|chunk| {
            format!("{}{}", String::from_iter(chunk.valid().chars().map(visible)), chunk.invalid().escape_ascii())
        });
        format!("`{}`", String::from_iter(text))
    };
    notice(format_args!("{:<20} {:>7} {:>7}", "token", "allowed", "removed"));
    for step in steps {
        let remarks = [
            step.is_forced.then(|| "forced".to_owned()),
            step.is_forced_by_budget.then(|| "the budget chose it".to_owned()),
            step.wanted.map(|(token, share)| format!("the model wanted {} ({:.0}%)", shown(token), 100.0 * share)),
        ];
        let remarks = Vec::from_iter(remarks.into_iter().flatten()).join("; ");
        let line = format!("{:<20} {:>7} {:>6.1}%  {remarks}", shown(step.token), step.allowed, 100.0 * step.removed);
        notice(line.trim_end());
    }
    let count = |test: fn(&&Step) -> bool| steps.iter().filter(test).count();
    notice(format_args!(
        "{} tokens, {} of them forced. At {}, the mask removed more than half of the probability.",
        steps.len(),
        count(|step| step.is_forced),
        count(|step| step.removed > FIGHT)
    ));
}
