//! The whole rule language, through the `starlark` crate.

use std::cell::RefCell;
use std::future;
use std::path::Path;
use std::sync::LazyLock;

use starlark::any::ProvidesStaticType;
use starlark::environment::{Globals, GlobalsBuilder, Module};
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::syntax::{AstModule, Dialect};
use starlark::values::Value as StarlarkValue;
use starlark::values::list::ListRef;
use starlark::values::none::NoneType;
use strum::VariantNames;

use super::functions::{Builder, Call, Function, Value};
use super::lexer::TAB;
use crate::ports::{BoxFuture, RuleEvaluator};
use crate::rules::{RuleError, RuleFile};

/// Function calls and turns of loops.
const MAX_STEPS: u64 = 10_000_000;

static GLOBALS: LazyLock<Globals> = LazyLock::new(|| GlobalsBuilder::standard().with(functions).build());

/// Evaluates any rule file, in this process: with the literal parser if that can tell, else with Starlark.
///
/// Runaway loops and recursion are errors, but memory and the depth of nesting are not bounded, and a hostile file can
/// abort the process. Evaluate files that you do not trust in a child process under resource limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct StarlarkEvaluator;

impl RuleEvaluator for StarlarkEvaluator {
    fn evaluate<'a>(&'a self, path: &'a Path, text: &'a str) -> BoxFuture<'a, Result<RuleFile, RuleError>> {
        Box::pin(future::ready(match RuleFile::parse_literal(path, text) {
            Err(error) if error.needs_starlark() => evaluate(path, text),
            decided => decided,
        }))
    }
}

#[derive(ProvidesStaticType)]
struct Collected(RefCell<Builder>);

pub(super) fn evaluate(path: &Path, text: &str) -> Result<RuleFile, RuleError> {
    let collected = Collected(RefCell::new(Builder::new(path, text)?));
    let run = || -> starlark::Result<()> {
        let dialect = Dialect { enable_f_strings: true, ..Dialect::Extended };
        let ast = AstModule::parse(&path.to_string_lossy(), text.to_owned(), &dialect)?;
        Module::with_temp_heap(|module| {
            let mut evaluator = Evaluator::new(&module);
            evaluator.extra = Some(&collected);
            evaluator.set_max_tick_count(MAX_STEPS)?;
            evaluator.eval_module(ast, &GLOBALS).map(drop)
        })
    };
    run().map_err(|error| describe(path, text, &error))?;
    collected.0.into_inner().finish(text)
}

fn describe(path: &Path, text: &str, error: &starlark::Error) -> RuleError {
    let mut message = error.without_diagnostic().to_string();
    let mut offset = error.span().map(|place| place.span.begin().get() as usize);
    if message.ends_with("tabs are not allowed") {
        // Starlark points at the end of the line before the tab.
        message = TAB.to_owned();
        offset = offset.map(|start| start + text.get(start..).and_then(|rest| rest.find('\t')).unwrap_or(0));
    } else if !Function::VARIANTS.iter().any(|name| text.contains(&format!("{name}("))) {
        message +=
            r#" (a rule file holds calls such as prefix_rule(pattern=["git", "status"]), not YAML, TOML or prose)"#;
    }
    let error = RuleError::new(path, message);
    match offset {
        Some(offset) => error.at(text, offset),
        None => error,
    }
}

/// Lists nest twice at most in a valid argument, and one that holds itself must not be followed for ever.
fn convert<'v>(value: StarlarkValue<'v>, lists_left: u8) -> Value<'v> {
    if let Some(text) = value.unpack_str() {
        Value::String(text.into())
    } else if let Some(flag) = value.unpack_bool() {
        Value::Bool(flag)
    } else if let Some(list) = ListRef::from_value(value).filter(|_| lists_left > 0) {
        Value::List(list.iter().map(|element| convert(element, lists_left - 1)).collect())
    } else {
        Value::Other(value.get_type())
    }
}

fn call<'v>(
    function: Function,
    given: &[Option<StarlarkValue<'v>>],
    evaluator: &Evaluator<'v, '_, '_>,
) -> anyhow::Result<NoneType> {
    let arguments = std::array::from_fn(|place| given.get(place).copied().flatten().map(|value| convert(value, 2)));
    // A call made by a built-in, as in `sorted(patterns, key=prefix_rule)`, has only its caller's place.
    let place = (0..evaluator.call_stack_count()).find_map(|frame| evaluator.call_stack_nth_location(frame));
    let (line, bytes) = place.map_or((0, 0..0), |place| {
        (place.file.find_line(place.span.begin()), place.span.begin().get()..place.span.end().get())
    });
    let collected = evaluator.extra.and_then(|extra| extra.downcast_ref::<Collected>()).expect("set by `evaluate`");
    collected.0.borrow_mut().call(Call { function, arguments }, line as u32 + 1, bytes).map_err(anyhow::Error::msg)?;
    Ok(NoneType)
}

#[starlark_module]
fn functions(builder: &mut GlobalsBuilder) {
    fn prefix_rule<'v>(
        pattern: StarlarkValue<'v>,
        decision: Option<StarlarkValue<'v>>,
        r#match: Option<StarlarkValue<'v>>,
        not_match: Option<StarlarkValue<'v>>,
        justification: Option<StarlarkValue<'v>>,
        canonical_matching: Option<StarlarkValue<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        let given = [Some(pattern), decision, r#match, not_match, justification, canonical_matching];
        call(Function::PrefixRule, &given, eval)
    }

    fn network_rule<'v>(
        host: StarlarkValue<'v>,
        protocol: StarlarkValue<'v>,
        decision: StarlarkValue<'v>,
        justification: Option<StarlarkValue<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        call(Function::NetworkRule, &[Some(host), Some(protocol), Some(decision), justification], eval)
    }

    fn host_executable<'v>(
        name: StarlarkValue<'v>,
        paths: StarlarkValue<'v>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<NoneType> {
        call(Function::HostExecutable, &[Some(name), Some(paths)], eval)
    }
}
