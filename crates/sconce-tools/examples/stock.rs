//! A model answers a question with the help of a Rust function.

use sconce_candle::{Generator, Model};
use sconce_tools::{
    ToolChoice,
    run::{Failure, LocalModel, Policy, Registry, Router, Run, Trace},
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Query {
    /// The product's name.
    product: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut registry = Registry::default();
    registry.function("stock", "Count a product's units in stock", Policy::read_only(), async |query: Query, _| {
        if query.product.contains("lamp") { Ok(58) } else { Err(Failure::new("there is no such product")) }
    })?;
    let generator = Generator::load(&Model::open("smollm2-1.7b")?)?;
    let mut run = Run::new("How many brass lamps are in stock?");
    run.choice = ToolChoice::Required;
    let ending = run.start(&mut LocalModel::new(&generator), &Router::new(registry), &mut Trace::default()).await?;
    println!("{}", ending.answer.unwrap_or_default());
    Ok(())
}
