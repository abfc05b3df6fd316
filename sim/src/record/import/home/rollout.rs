//! Reads a rollout: the file in which Codex keeps a thread, one JSON record a line.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::facts::{Fact, Item, Line, Member, What};
use crate::codex::protocol::{self as wire, Arguments, Policy, Sandbox};
use crate::codex::wording::{self, Ending};
use crate::helpers::shell;
use crate::record::import::code_mode::{self, CodeScript};
use crate::record::import::log::Context;

/// A longer line counts as unreadable.
const LONGEST_LINE: u64 = 64 << 20;
/// A line's time is cut to milliseconds, and it is written after what it tells of.
const REST_OF_A_MILLISECOND: Duration = Duration::from_nanos(999_999);

#[derive(Deserialize)]
struct Record<P> {
    timestamp: String,
    #[serde(rename = "type")]
    kind: String,
    payload: P,
}

#[derive(Deserialize)]
struct Kind {
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<serde_json::Value>,
    role: Option<String>,
    item: Option<wire::ItemKind>,
}

/// From the first line.
#[derive(Deserialize)]
pub(super) struct Meta {
    pub(super) id: String,
    pub(super) parent_thread_id: Option<String>,
    #[serde(default)]
    pub(super) cwd: PathBuf,
    pub(super) cli_version: Option<String>,
    /// Older releases name a parent only in here.
    #[serde(default)]
    source: serde_json::Value,
    #[serde(skip)]
    pub(super) began: Duration,
}

#[derive(Deserialize)]
struct TurnContext {
    cwd: PathBuf,
    approval_policy: Policy,
    approvals_reviewer: Option<String>,
    sandbox_policy: Sandbox,
}

#[derive(Deserialize)]
struct Completed {
    item: RolloutItem,
    started_at_ms: Option<u64>,
}

/// A command or a patch.
#[derive(Deserialize)]
struct RolloutItem {
    #[serde(alias = "call_id")]
    id: String,
    command: Option<Vec<String>>,
    cwd: Option<String>,
    source: Option<String>,
    status: Option<String>,
    exit_code: Option<i64>,
    aggregated_output: Option<String>,
    changes: Option<BTreeMap<PathBuf, wire::ChangeKind>>,
}

#[derive(Deserialize)]
struct Output {
    call_id: String,
    output: Told,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Told {
    Text(String),
    Parts(Vec<wire::TextPart>),
}

fn time(text: &str) -> Option<Duration> {
    humantime::parse_rfc3339(text).ok()?.duration_since(UNIX_EPOCH).ok()
}

fn payload<P: DeserializeOwned>(text: &[u8]) -> Option<P> {
    Some(serde_json::from_slice::<Record<P>>(text).ok()?.payload)
}

/// The lines that are not blank, with their numbers.
fn lines(path: &Path) -> io::Result<impl Iterator<Item = io::Result<(u64, Vec<u8>)>>> {
    let mut input = BufReader::new(crate::helpers::files::open(path)?);
    let mut next = move || -> io::Result<Option<Vec<u8>>> {
        let mut text = Vec::new();
        if input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut text)? as u64 == LONGEST_LINE
            && !text.ends_with(b"\n")
        {
            input.skip_until(b'\n')?;
        }
        if text.starts_with("\u{feff}".as_bytes()) {
            text.drain(..'\u{feff}'.len_utf8());
        }
        Ok(Some(text).filter(|text| !text.is_empty()))
    };
    let numbered = (1..).map_while(move |number| Some(next().transpose()?.map(|text| (number, text))));
    Ok(numbered.filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.trim_ascii().is_empty())))
}

/// `None` if the file does not start as a rollout does.
pub(super) fn meta(path: &Path) -> Option<Meta> {
    let (_, text) = lines(path).ok()?.next()?.ok()?;
    let Record::<Meta> { timestamp, kind, payload: mut meta } = serde_json::from_slice(&text).ok()?;
    let spawner = meta.source.pointer("/subagent/thread_spawn/parent_thread_id").and_then(|id| id.as_str());
    meta.parent_thread_id = meta.parent_thread_id.take().or(spawner.map(str::to_owned));
    meta.began = time(&timestamp)?;
    (kind == "session_meta").then_some(meta)
}

/// Returns the numbers of the lines that could not be read.
pub(super) fn read(path: &Path, thread: Member, facts: &mut Vec<Fact>) -> io::Result<Vec<u64>> {
    let mut unreadable = Vec::new();
    for line in lines(path)? {
        let (number, text) = line?;
        let mut add =
            |at, line| facts.push(Fact { at: at + REST_OF_A_MILLISECOND, number, what: What::Line(thread, line) });
        unreadable.extend(read_line(&text, &mut add).is_none().then_some(number));
    }
    Ok(unreadable)
}

fn read_line(text: &[u8], add: &mut impl FnMut(Duration, Line)) -> Option<()> {
    let Record::<Kind> { timestamp, kind, payload: head } = serde_json::from_slice(text).ok()?;
    let (at, name) = (time(&timestamp)?, head.name.as_ref().and_then(|name| name.as_str()));
    let line = match (kind.as_str(), head.kind.as_deref().unwrap_or_default()) {
        ("session_meta", _) => Line::Opened,
        ("turn_context", _) => {
            let TurnContext { cwd, approval_policy, approvals_reviewer, sandbox_policy: sandbox } = payload(text)?;
            let has_automatic_reviews = approvals_reviewer.is_some_and(|reviewer| reviewer != "user");
            Line::Settings {
                context: Box::new(Context { policy: approval_policy.ours(), sandbox, cwd }),
                has_automatic_reviews,
            }
        }
        ("event_msg", "task_started" | "turn_started") => Line::TurnBegan,
        ("event_msg", "task_complete" | "turn_complete") => Line::TurnEnded,
        ("event_msg", "turn_aborted") => Line::TurnAborted,
        ("event_msg", "item_completed") => match head.item?.kind.as_str() {
            "CommandExecution" | "FileChange" => return completed(at, payload(text)?, add),
            "McpToolCall" => Line::UsedMcp,
            _ => return Some(()),
        },
        ("event_msg", "patch_apply_end" | "exec_command_end") => {
            return completed(at, Completed { item: payload(text)?, started_at_ms: None }, add);
        }
        ("event_msg", "mcp_tool_call_end") => Line::UsedMcp,
        ("response_item", "function_call") if matches!(name, Some("exec_command" | "shell_command")) => {
            let call: wire::FunctionCall = payload(text)?;
            // Arguments that do not parse are the model's mistake, and no command comes of them.
            let Ok(arguments) = serde_json::from_str::<Box<Arguments>>(&call.arguments) else { return Some(()) };
            // Codex takes that for a patch, and its text is the content of files.
            if arguments.cmd.contains("apply_patch") && arguments.cmd.contains("*** Begin Patch") {
                Line::Patch { id: call.call_id, paths: files_of(&arguments.cmd) }
            } else {
                Line::Command { id: call.call_id, arguments }
            }
        }
        ("response_item", "custom_tool_call") => match name {
            Some(code_mode::TOOL) => Line::Script(CodeScript::read(&payload::<wire::CustomCall>(text)?.input)),
            Some("apply_patch") => Line::Patch {
                id: payload::<wire::CallId>(text)?.call_id?,
                paths: files_of(&payload::<wire::CustomCall>(text)?.input),
            },
            _ => return Some(()),
        },
        ("response_item", "function_call_output" | "custom_tool_call_output") => match payload(text)? {
            Output { call_id: id, output: Told::Text(text) } => Line::Told { id, ending: Ending::of_output(&text) },
            Output { output: Told::Parts(mut parts), .. } => {
                // Only its state and Codex's errors matter, so what it printed is not kept.
                parts.retain(|part| {
                    ["Script ", "exec_command failed", "approval policy is "].iter().any(|it| part.text.starts_with(it))
                });
                Line::ScriptTold(parts)
            }
        },
        // Only Codex speaks as the developer, so neither the user nor the model can pass for it.
        ("response_item", "message") if head.role.as_deref() == Some("developer") => Line::Saved(
            payload::<wire::RawMessage>(text)?.content.iter().flat_map(|part| wording::saved_by(&part.text)).collect(),
        ),
        _ => return Some(()),
    };
    add(at, line);
    Some(())
}

/// For a patch that never gets an item, as when Codex is killed while it asks.
fn files_of(patch: &str) -> Vec<PathBuf> {
    const HEADERS: [&str; 4] = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    patch
        .lines()
        .filter_map(|line| HEADERS.iter().find_map(|header| line.strip_prefix(header)))
        .map(PathBuf::from)
        .collect()
}

fn completed(
    at: Duration,
    Completed { item, started_at_ms }: Completed,
    add: &mut impl FnMut(Duration, Line),
) -> Option<()> {
    // What the user types, and input for a running process, is not put to the policy.
    if matches!(item.source.as_deref(), Some("user_shell" | "unified_exec_interaction")) {
        return Some(());
    }
    let ending = Ending::of_status(item.status.as_deref(), item.exit_code, item.aggregated_output.as_deref());
    let folder = |text: String| {
        url::Url::parse(&text).ok().and_then(|url| url.to_file_path().ok()).unwrap_or_else(|| text.into())
    };
    let touched = |(path, change): (PathBuf, wire::ChangeKind)| [path].into_iter().chain(change.move_path);
    let started = Item {
        command: item.command.map(|argv| shell::join(&argv)),
        cwd: item.cwd.map(folder),
        paths: item.changes.map(|changes| changes.into_iter().flat_map(touched).collect()),
    };
    // This time is cut to milliseconds as well, and must stay before the answer to a prompt.
    let began =
        started_at_ms.map_or(at, |millis| Duration::from_millis(millis).saturating_sub(REST_OF_A_MILLISECOND).min(at));
    add(began, Line::Started { id: item.id.clone(), item: Box::new(started) });
    add(at, Line::Told { id: item.id, ending: Some(ending) });
    Some(())
}
