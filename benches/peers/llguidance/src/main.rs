//! Times llguidance with its default slices.

#[path = "../../peer.rs"]
mod peer;

use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory, api::TopLevelGrammar};
use peer::timing::{Engine, Grammar, Refused};
use std::sync::Arc;

struct Llguidance(ParserFactory);

impl Llguidance {
    fn matcher(&self, grammar: TopLevelGrammar) -> Result<Matcher, Refused> {
        let matcher = Matcher::new(self.0.create_parser(grammar));
        matcher.get_error().map_or(Ok(matcher), |error| Err(error.into()))
    }
}

impl Engine for Llguidance {
    type Compiled = Matcher;
    type State<'a> = Matcher;

    fn compile(&self, schema: &str) -> Result<Matcher, Refused> {
        let schema = serde_json::from_str(schema).map_err(|e| e.to_string())?;
        self.matcher(TopLevelGrammar::from_json_schema(schema))
    }
    fn compile_grammar(&self, grammar: &Grammar) -> Result<Matcher, Refused> {
        match (&grammar.regex, &grammar.lark) {
            (Some(regex), _) => self.matcher(TopLevelGrammar::from_regex(regex)),
            (_, Some(lark)) => self.matcher(TopLevelGrammar::from_lark(lark.clone())),
            _ => Err("it reads GBNF only as Lark".to_owned().into()),
        }
    }
    fn start(compiled: &Matcher) -> Matcher {
        compiled.clone() // shares the lexer's cache
    }
    fn fill(state: &mut Matcher, mask: &mut [u32]) -> bool {
        state.compute_mask_or_eos().map(|bits| mask.copy_from_slice(&bits.as_slice()[..mask.len()])).is_ok()
    }
    fn commit(state: &mut Matcher, token: u32) -> bool {
        state.consume_token(token).is_ok()
    }
    fn is_accepting(state: &mut Matcher) -> bool {
        state.is_accepting().unwrap_or(false)
    }
}

fn main() {
    peer::run(|peer::Vocabulary { mut tokens, end }| {
        for (id, special) in tokens.iter_mut().enumerate().filter(|(_, bytes)| bytes.is_empty()) {
            special.push(TokTrie::SPECIAL_TOKEN_MARKER);
            special.extend(format!("<|{id}|>").bytes());
        }
        let trie = TokTrie::from(&TokRxInfo::new(tokens.len() as u32, end), &tokens);
        let env: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&env).unwrap();
        factory.quiet();
        (Llguidance(factory), tokens.len())
    });
}
