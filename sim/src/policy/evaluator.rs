//! Evaluates rule files so that none can hang or abort this process: literal files here, others in a limited child.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, future, thread};

use anyhow::anyhow;
use permitsim_engine::ports::{BoxFuture, RuleEvaluator};
use permitsim_engine::rules::{RuleError, RuleFile, StarlarkEvaluator};
use rlimit::Resource;

use crate::helpers::files;

/// The hidden subcommand that the child runs.
pub(crate) const SUBCOMMAND: &str = "evaluate-rule-file";

const CPU_SECONDS: u64 = 3;
const MEMORY_MIB: u64 = 1024;
const STACK_BYTES: usize = 16 << 20;
/// Rules that share a long justification in the child each get a copy on their way here.
const ANSWER_BYTES: usize = 192 << 20;
/// What the child's last words hold when an allocation failed, or a value was too large for Starlark to try.
const OUT_OF_MEMORY: [&str; 4] = ["alloc", "memory", "capacity overflow", "must not exceed u32::MAX"];

pub(crate) fn evaluator() -> Arc<dyn RuleEvaluator> {
    Arc::new(OnThisThread)
}

struct OnThisThread;

impl RuleEvaluator for OnThisThread {
    fn evaluate<'a>(&'a self, path: &'a Path, text: &'a str) -> BoxFuture<'a, Result<RuleFile, RuleError>> {
        Box::pin(future::ready(evaluate(path, text)))
    }
}

/// The same for a tokio runtime that has connections to serve meanwhile.
pub(crate) fn off_thread() -> Arc<dyn RuleEvaluator> {
    Arc::new(OffThread)
}

struct OffThread;

impl RuleEvaluator for OffThread {
    fn evaluate<'a>(&'a self, path: &'a Path, text: &'a str) -> BoxFuture<'a, Result<RuleFile, RuleError>> {
        let owned = (path.to_owned(), text.to_owned());
        let evaluated = tokio::task::spawn_blocking(move || evaluate(&owned.0, &owned.1));
        Box::pin(async move { evaluated.await.map_err(|cause| RuleError::new(path, cause))? })
    }
}

/// What [`evaluator`] does, for callers that need no port.
pub(crate) fn evaluate(path: &Path, text: &str) -> Result<RuleFile, RuleError> {
    match RuleFile::parse_literal(path, text) {
        Err(error) if error.needs_starlark() => in_child(path, text)
            .map_err(|cause| RuleError::new(path, format_args!("cannot run the Starlark evaluator: {cause}")))?,
        decided => decided,
    }
}

fn in_child(path: &Path, text: &str) -> io::Result<Result<RuleFile, RuleError>> {
    // The child can block on nothing but its pipes, so the limit on its processor time is all the deadline it needs.
    let mut child = Command::new(env::current_exe()?)
        .args([SUBCOMMAND, "--", &path.to_string_lossy()])
        .env_remove("RUST_BACKTRACE")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    // It reads all of its input before it writes. A pipe breaks only if it died, and then it says why below.
    let _ = child.stdin.take().expect("piped").write_all(text.as_bytes());
    let answer = files::read_from(child.stdout.take().expect("piped"), ANSWER_BYTES);
    let ended = child.wait_with_output()?;
    let is_too_long = answer.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::FileTooLarge);
    if ended.status.success() && !is_too_long {
        return Ok(serde_json::from_slice(&answer?)?);
    }
    let last_words = String::from_utf8_lossy(&ended.stderr);
    let cause = if last_words.contains("overflowed its stack") {
        "its brackets or operators nest too deeply: split the longest expression".to_owned()
    } else if OUT_OF_MEMORY.iter().any(|sign| last_words.contains(sign)) || is_too_long {
        format!("evaluating it needs more than {MEMORY_MIB} MiB of memory: look for a huge string or list")
    } else if ended.status.code().is_none() && last_words.is_empty() {
        format!(
            "evaluating it takes more than {CPU_SECONDS} s of processor time: look for a runaway loop or a huge value"
        )
    } else {
        format!("the Starlark evaluator failed ({}): {}", ended.status, last_words.trim())
    };
    Ok(Err(RuleError::new(path, cause)))
}

/// Watches the process's peak memory, which macOS counts in bytes.
fn end_past_memory(limit: u64) {
    use nix::sys::resource::{UsageWho, getrusage};
    while getrusage(UsageWho::RUSAGE_SELF).is_ok_and(|used| used.max_rss().unsigned_abs() <= limit) {
        thread::sleep(std::time::Duration::from_millis(5));
    }
    let _ = writeln!(io::stderr(), "out of memory");
    std::process::exit(1);
}

/// The child's side. The text of the file named `path` comes on standard input.
pub(crate) fn serve(path: PathBuf) -> anyhow::Result<()> {
    for (resource, limit) in [(Resource::CORE, 0), (Resource::CPU, CPU_SECONDS), (Resource::AS, MEMORY_MIB << 20)] {
        // macOS refuses that limit.
        if cfg!(target_os = "macos") && resource == Resource::AS {
            thread::spawn(|| end_past_memory(MEMORY_MIB << 20));
            continue;
        }
        let limit = limit.min(resource.get_hard()?);
        resource.set(limit, limit)?;
    }
    let text = io::read_to_string(io::stdin())?;
    let evaluate = move || futures_lite::future::block_on(StarlarkEvaluator.evaluate(&path, &text));
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(evaluate)?;
    let answer = worker.join().map_err(|_| anyhow!("it panicked"))?;
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut out, &answer)?;
    out.flush()?;
    Ok(())
}
