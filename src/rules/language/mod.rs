//! The rule language. Two readers, the literal parser and Starlark, hand their calls to one set of functions.

mod examples;
mod functions;
mod lexer;
mod literal;
#[cfg(feature = "starlark")]
#[allow(clippy::too_many_arguments, reason = "in the code that `starlark_module` generates")]
#[allow(
    unsafe_code,
    reason = "the crate's derive implements its own unsafe marker trait, for a type without lifetimes"
)]
mod starlark;
#[cfg(all(test, feature = "starlark"))]
mod tests;

#[cfg(feature = "starlark")]
pub use self::starlark::StarlarkEvaluator;
pub(super) use examples::PathExample;
pub(super) use functions::{Size, check_host};
pub use literal::LiteralEvaluator;
pub(super) use literal::parse as parse_literal;
