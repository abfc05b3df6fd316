//! Everything that the engine needs from the world.

use std::pin::Pin;

/// What an asynchronous port call returns.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
