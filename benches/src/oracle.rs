//! The slow, obvious way to a mask: try the bytes of every token.

use anyhow::{Result, ensure};
use rand::{Rng, seq::IndexedRandom};
use sconce::{Matcher, Token};

/// How many allowed tokens are followed to the end of the document at each step.
const SAMPLES: usize = 12;

/// A matcher without a budget that follows the same tokens as the one being checked.
pub struct Oracle(pub Matcher);

impl Oracle {
    /// `budgeted` is the mask of `matcher`.
    pub fn check(&mut self, matcher: &mut Matcher, budgeted: &[u32], random: &mut impl Rng) -> Result<()> {
        let (free, vocabulary) = (&mut self.0, matcher.vocabulary().clone());
        let name = |token| format!("token {token} `{}`", vocabulary.bytes(token).escape_ascii());
        let mut mask = vec![0; vocabulary.mask_words()];
        free.fill_mask(&mut mask);
        for token in 0..32 * mask.len() as Token {
            let (is_set, fits) = (sconce::allows(&mask, token), free.fitting(&[token]) == 1);
            ensure!(is_set == fits, "the mask has {is_set} for {}, and the oracle {fits}", name(token));
            ensure!(is_set || !sconce::allows(budgeted, token), "the budget adds {}", name(token));
        }
        for (matcher, mask) in [(free, &mask[..]), (matcher, budgeted)] {
            for &token in sconce::allowed(mask).collect::<Vec<_>>().sample(random, SAMPLES) {
                let mut fork = matcher.fork();
                let rest = fork.accept(token).ok().and_then(|()| fork.completion(1 << 20));
                let closes =
                    rest.is_some_and(|rest| rest.iter().all(|&token| fork.accept(token).is_ok()) && fork.may_end());
                ensure!(closes, "{} is a dead end, with {:?} tokens left", name(token), matcher.tokens_left());
            }
        }
        Ok(())
    }
}
