//! Times glrmask with its default strategy.

#[path = "../../peer.rs"]
mod peer;

use glrmask::{CompileOptions, Constraint, ConstraintState, Grammar, Vocab};
use peer::timing::{Engine, Refused};

struct Glrmask(Vocab);

impl Engine for Glrmask {
    type Compiled = Constraint;
    type State<'a> = ConstraintState<'a>;

    fn compile(&self, schema: &str) -> Result<Constraint, Refused> {
        let options = CompileOptions::default();
        Grammar::from_json_schema(schema)
            .and_then(|g| g.compile_with(&self.0, options))
            .map_err(|e| e.to_string().into())
    }
    fn start<'a>(compiled: &'a Constraint) -> ConstraintState<'a> {
        compiled.start()
    }
    fn fill(state: &mut ConstraintState<'_>, mask: &mut [u32]) -> bool {
        state.fill_mask(mask);
        true
    }
    fn commit(state: &mut ConstraintState<'_>, token: u32) -> bool {
        state.commit_token(token)
    }
    fn is_accepting(state: &mut ConstraintState<'_>) -> bool {
        state.is_accepting()
    }
}

fn main() {
    peer::run(|vocabulary| {
        let ordinary: Vec<_> = (0..).zip(vocabulary.tokens).filter(|(_, bytes)| !bytes.is_empty()).collect();
        let width = ordinary.last().map_or(0, |(id, _)| *id as usize + 1);
        (Glrmask(Vocab::new(ordinary)), width)
    });
}
