//! Text that must come next, as the tokens that the model's tokenizer would give it.

use super::Matcher;
use crate::{
    Token,
    automaton::{Cursor, Machine},
};

/// How many earlier tokens the tokenizer is shown, so that it splits the forced text as it would in a whole document.
const CONTEXT_TOKENS: usize = 8;

/// A longer forced text is handed out in several rounds.
const MOST_BYTES: usize = 1024;

fn forced_bytes(machine: &mut Machine, cursor: &mut Cursor) -> Vec<u8> {
    let mut forced = Vec::new();
    while forced.len() < MOST_BYTES && !machine.may_end(cursor) {
        let mut options = machine.candidates(cursor).filter(|&byte| machine.after(cursor, byte).is_some());
        let (Some(byte), None) = (options.next(), options.next()) else { break };
        machine.step(cursor, byte);
        forced.push(byte);
    }
    forced
}

impl Matcher {
    /// Tokens that can be accepted without asking the model, because no other text can come next. None is accepted yet.
    ///
    /// The last tokens of the forced text are held back where a longer token could reach past its end.
    pub fn forced_tokens(&mut self) -> Vec<Token> {
        let (forced, mut tokens) = (self.probe(|machine, mut cursor| forced_bytes(machine, &mut cursor)), Vec::new());
        if forced.is_empty() {
            return tokens;
        }
        let (vocabulary, mut start) = (self.vocabulary().clone(), 0);
        let (forest, root) = (&vocabulary.tables().forest, vocabulary.tables().root);
        for token in self.tokenize_next(&forced) {
            let node = forced[start..].iter().try_fold(root, |node, &byte| forest.child(node, byte));
            let reaches_past = |machine: &mut Machine, mut cursor| {
                let mut longer = node.into_iter().flat_map(|node| forest.children(node));
                node.is_some()
                    && machine.feed(&mut cursor, &forced)
                    && longer.any(|(byte, _)| machine.after(&cursor, byte).is_some())
            };
            if self.probe(reaches_past) {
                break;
            }
            start += vocabulary.bytes(token).len();
            tokens.push(token);
        }
        let fitting = self.fitting(&tokens);
        tokens.truncate(fitting);
        tokens
    }

    /// The tokenizer's tokens for a start of `next`. There are none if it would join that to the text before.
    fn tokenize_next(&self, next: &[u8]) -> Vec<Token> {
        let vocabulary = self.vocabulary();
        let earlier =
            (self.len().saturating_sub(CONTEXT_TOKENS) + 1..self.len()).map(|index| self.history.get(index).token);
        let mut text =
            vocabulary.decode(&Vec::from_iter(earlier.chain((!self.is_empty()).then_some(self.state.token))));
        text.drain(..text.iter().take_while(|&&byte| byte & 0xC0 == 0x80).count());
        let context = text.len();
        text.extend(next);
        let whole = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let mut tokens = vocabulary.encode(whole).unwrap_or_default();
        // Counting from the end passes over a space that the tokenizer puts in front.
        let wanted = whole.as_bytes().get(context..).unwrap_or_default();
        let (mut first, mut length) = (tokens.len(), 0);
        while first > 0 && length < wanted.len() {
            first -= 1;
            length += vocabulary.bytes(tokens[first]).len();
        }
        tokens.drain(..first);
        if vocabulary.decode(&tokens) == wanted { tokens } else { Vec::new() }
    }
}
