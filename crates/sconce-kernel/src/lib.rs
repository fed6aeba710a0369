//! The CPU kernels of sconce's decoder: matrix products on packed weights, and attention over a paged cache.
//!
//! The vector instructions are chosen at run time. A row's result depends only on that row: not on the rows beside it,
//! nor on the number of threads. Work is shared out on the current rayon pool.
//!
//! This crate serves `sconce-candle`, which checks the shapes. A slice of the wrong length is a panic here.

mod arena;
mod attention;
mod block;
mod lanes;
mod math;
mod matrix;
mod product;

pub use arena::Arena;
pub use attention::{Attention, PAGE, Pages, Run};
pub use lanes::Kernel;
pub use matrix::{Encoding, Matrix};
pub use product::Wanted;

/// The activation of a gated feed-forward layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// `x` times its sigmoid.
    Silu,
    /// GELU, in its approximation by tanh.
    Gelu,
}
