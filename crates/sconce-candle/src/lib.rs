//! Constrained sampling and generation for [candle](https://github.com/huggingface/candle) models.
//!
//! [`Sampler`] works with any model that gives logits; the example `own_loop` shows it in an inference loop.
//! [`Model`] and [`Generator`] are a whole loop, from a model's name to a document:
//!
//! ```no_run
//! use sconce::Constraint;
//! use sconce_candle::{Generator, Model, Request};
//!
//! let schema = r#"{"properties": {"name": {"type": "string"}}, "required": ["name"]}"#;
//! let model = Model::open(sconce_candle::DEFAULT_MODEL)?;
//! let constraint = Constraint::json_schema(model.vocabulary(), schema)?;
//! let job = model.prepare(&constraint, &Request { prompt: "Ada lives in London.", schema: Some(schema), ..Request::default() })?;
//! let output = Generator::load(&model)?.run(job, |_piece| std::ops::ControlFlow::Continue(()))?;
//! println!("{}", output.text);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod decoder;
mod error;
mod generator;
mod model;
mod options;
mod sampler;

pub use error::Error;
pub use generator::{Batch, Event, Finish, Generator, Output, Queue, Step, Ticket};
pub use model::{Conversation, DEFAULT_MODEL, Job, Model, Preset, Request};
pub use options::{DeviceKind, GeneratorOptions, Quantization};
pub use sampler::{Choice, Sampler, Sampling, apply_mask, pick_greedy};
/// For deriving the schema of a type that [`Generator::generate_as`] makes.
pub use schemars;
