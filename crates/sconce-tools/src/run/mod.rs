//! Running the tools that a model calls, safely: a [`Registry`] of tools, one [`Router`] that fails closed, and the loop
//! around them, [`Run`].

mod calls;
mod command;
mod hops;
mod mcp;
mod registry;
mod replier;
mod router;
mod sandbox;
mod score;
mod trace;

pub use hops::{Cap, Caps, Ending, Run};
pub use registry::{Context, Failure, Policy, Registry};
pub use replier::{LocalModel, Replier, Turn, Written};
pub use router::{Outcome, Router};
pub use score::{Case, Scores};
pub use tokio_util::sync::CancellationToken;
pub use trace::{Replay, Trace};
