//! Sets of numbers in exact decimal arithmetic, and the JSON texts that spell their members.

mod decimal;
mod interval;
mod numeral;
mod set;
mod shape;
mod spelling;

pub(crate) use decimal::Decimal;
pub(crate) use interval::{Bound, Interval};
pub use numeral::{Section, value_hash};
pub(crate) use set::{Form, NumberSet};
pub use shape::NumberShape;
