//! Everything that the engine needs from the world.

mod evaluator;

use std::pin::Pin;

pub use evaluator::RuleEvaluator;

/// What an asynchronous port call returns.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
