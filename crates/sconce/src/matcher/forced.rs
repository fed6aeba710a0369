//! Text that must come next, as the tokens that the model's tokenizer would give it.

use super::{Recognizer, run::Run};
use crate::Token;

/// How many earlier tokens the tokenizer is shown, so that it splits the forced text as it would in a whole document.
const CONTEXT_TOKENS: usize = 8;

/// A longer forced text is handed out in several rounds.
const MOST_BYTES: usize = 1024;

impl<R: Recognizer> Run<R> {
    /// The text that must come next, and the place after it.
    fn forced_bytes(&mut self) -> (Vec<u8>, R::Place) {
        let (recognizer, mut place, mut forced) = (&mut self.recognizer, self.state.place, Vec::new());
        while forced.len() < MOST_BYTES && !recognizer.may_end(&place) && recognizer.named_tokens(&place).is_empty() {
            let mut options = recognizer.next_bytes(&place).filter(|&byte| recognizer.feed(&place, &[byte]).is_some());
            let (Some(byte), None) = (options.next(), options.next()) else { break };
            let Some(next) = recognizer.feed(&place, &[byte]) else { break };
            place = next;
            forced.push(byte);
        }
        (forced, place)
    }

    pub fn forced_tokens(&mut self) -> Vec<Token> {
        let ((forced, end), mut tokens) = (self.forced_bytes(), Vec::new());
        if forced.is_empty() {
            let recognizer = &mut self.recognizer;
            if let [only] = recognizer.named_tokens(&end)[..]
                && !recognizer.may_end(&end)
            {
                tokens.extend(
                    recognizer.next_bytes(&end).all(|byte| recognizer.feed(&end, &[byte]).is_none()).then_some(only),
                );
            }
        } else {
            let (vocabulary, mut start) = (self.recognizer.vocabulary().clone(), 0);
            let (forest, root) = (&vocabulary.tables().forest, vocabulary.tables().root);
            for token in self.tokenize_next(&forced) {
                let node = forced[start..].iter().try_fold(root, |node, &byte| forest.child(node, byte));
                let mut longer = node.into_iter().flat_map(|node| forest.children(node));
                if longer.any(|(byte, _)| self.recognizer.feed(&end, &[byte]).is_some()) {
                    break;
                }
                start += vocabulary.bytes(token).len();
                tokens.push(token);
            }
        }
        self.recognizer.restore(&self.state.place);
        tokens.truncate(self.fitting(&tokens));
        tokens
    }

    /// The tokenizer's tokens for a start of `next`. There are none if it would join that to the text before.
    fn tokenize_next(&self, next: &[u8]) -> Vec<Token> {
        let (vocabulary, len) = (self.recognizer.vocabulary(), self.history.len());
        let earlier = (len.saturating_sub(CONTEXT_TOKENS) + 1..len).map(|index| self.history.get(index).token);
        let mut text = vocabulary.decode(&Vec::from_iter(earlier.chain((len > 0).then_some(self.state.token))));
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
