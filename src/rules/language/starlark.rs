//! The whole rule language, through the `starlark` crate.

use std::cell::RefCell;
use std::future;
use std::path::Path;
use std::sync::LazyLock;

use starlark::ErrorKind;
use starlark::any::ProvidesStaticType;
use starlark::environment::{Globals, GlobalsBuilder, Module};
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::syntax::{AstModule, Dialect};
use starlark::values::Value as StarlarkValue;
use starlark::values::list::ListRef;
use starlark::values::none::NoneType;

use super::functions::{Builder, Call, Function, Value};
use super::lexer::{TAB, stray};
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
    run(path, text, &collected).map_err(|error| describe(path, text, error))?;
    collected.0.into_inner().finish(text)
}

fn run(path: &Path, text: &str, collected: &Collected) -> starlark::Result<()> {
    let dialect = Dialect { enable_f_strings: true, ..Dialect::Extended };
    let ast = AstModule::parse(&path.to_string_lossy(), text.to_owned(), &dialect)?;
    Module::with_temp_heap(|module| {
        let mut evaluator = Evaluator::new(&module);
        evaluator.extra = Some(collected);
        evaluator.set_max_tick_count(MAX_STEPS)?;
        evaluator.eval_module(ast, &GLOBALS).map(drop)
    })
}

fn describe(path: &Path, text: &str, mut error: starlark::Error) -> RuleError {
    let offset_of = |error: &starlark::Error| error.span().map(|place| place.span.begin().get() as usize);
    let said = error.without_diagnostic().to_string();
    let tab = said.ends_with("tabs are not allowed");
    // Text in another language fails to compile, and before any call. YAML's `key: 1` reads as a type annotation.
    let foreign = (matches!(error.kind(), ErrorKind::Parser(_) | ErrorKind::Scope(_))
        || said.contains("type expression"))
        && offset_of(&error).is_some_and(|offset| !Function::is_called_in(through_line(text, offset)));
    if foreign && !tab {
        error = offset_of(&error).and_then(|offset| earlier_error(path, text, offset)).unwrap_or(error);
    }
    let (mut message, mut offset) = (error.without_diagnostic().to_string(), offset_of(&error));
    if tab {
        // Starlark points at the end of the line before the tab.
        message = TAB.to_owned();
        offset = offset.map(|start| start + text.get(start..).and_then(|rest| rest.find('\t')).unwrap_or(0));
    } else if let (ErrorKind::Parser(_), Some(cause)) = (error.kind(), offset.and_then(|at| stray(text.get(at..)?))) {
        message = cause.to_owned();
    } else if foreign {
        message +=
            r#" (a rule file holds calls such as prefix_rule(pattern=["git", "status"]), not YAML, TOML or prose)"#;
    } else if message.ends_with("ticks has been exceeded") {
        message = format!("evaluating it takes more than {MAX_STEPS} steps: look for a runaway loop");
    } else if matches!(error.kind(), ErrorKind::StackOverflow(_)) {
        message += ": look for runaway recursion";
    }
    let error = RuleError::new(path, message);
    match offset {
        Some(offset) => error.at(text, offset),
        None => error,
    }
}

/// `text` up to the end of the line that holds `offset`.
fn through_line(text: &str, offset: usize) -> &str {
    let offset = text.floor_char_boundary(offset);
    text[offset..].find('\n').map_or(text, |distance| &text[..offset + distance])
}

/// Starlark reports a syntax error before an unknown name on an earlier line, such as TOML's `[[rule]]`.
fn earlier_error(path: &Path, text: &str, offset: usize) -> Option<starlark::Error> {
    let before = &text[..text[..text.floor_char_boundary(offset)].rfind('\n')?];
    // The unknown name at the end makes compiling fail in any case, so nothing runs.
    let probe = format!("{before}\nend_of_the_probe");
    let error = run(path, &probe, &Collected(RefCell::new(Builder::new(path, "").ok()?))).err()?;
    let is_earlier = (error.span()?.span.begin().get() as usize) < before.len();
    (is_earlier && matches!(error.kind(), ErrorKind::Scope(_))).then_some(error)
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
    collected
        .0
        .borrow_mut()
        .call(&mut Call { function, arguments }, line as u32 + 1, bytes)
        .map_err(anyhow::Error::msg)?;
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
