//! Running the tools that a model calls, safely: a [`Registry`] of tools, one [`Router`] that fails closed, and the loop
//! around them, [`Run`].

mod command;
mod hops;
mod mcp;
mod registry;
mod router;
mod sandbox;
mod score;
mod trace;

pub use hops::{Cap, Caps, Ending, LocalModel, Replier, Run, Turn, Written};
pub use registry::{Context, Failure, Policy, Registry};
pub use router::{Outcome, Router};
pub use score::{Case, Scores};
pub use tokio_util::sync::CancellationToken;
pub use trace::{Replay, Trace};
