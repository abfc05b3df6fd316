//! The rule language. Two readers, the literal parser and Starlark, hand their calls to one set of functions.

mod examples;
mod functions;
mod lexer;
mod literal;

pub(super) use examples::PathExample;
pub(super) use functions::check_host;
pub use literal::LiteralEvaluator;
pub(super) use literal::parse as parse_literal;
