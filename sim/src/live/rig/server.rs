//! The process of one session: a `codex app-server`, and the messages of it that the driver acts on.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::thread;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::machine::{CODEX, PROJECT, THIS_PROGRAM, USER_HOME};
use super::stand_in::SESSION_VARIABLE;
use super::{Input, Inputs, model};
use crate::codex::protocol::{Approval, ConfigWarning, Item, OfItem, Resolved};
use crate::codex::wording::{Ending, HOST_NOT_SAVED, PREFIX_NOT_SAVED, RULES_DROPPED};
use crate::helpers::Text;
use crate::live::{Program, SUBCOMMAND};
use crate::scenario::Script;

const LAST_LINES: usize = 3;
const LONGEST_LINE: u64 = 16 << 20;
/// The name of the log event that has a tool's result. No message has it before the turn's last call has ended.
pub(super) const TOOL_RESULT: &str = "codex.tool_result";

/// The requests that the rig makes. Each has its method for its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub(super) enum Method {
    #[strum(serialize = "initialize")]
    Initialize,
    #[strum(serialize = "thread/start")]
    StartThread,
    #[strum(serialize = "turn/start")]
    StartTurn,
    #[strum(serialize = "turn/interrupt")]
    Interrupt,
}

pub(super) enum Message {
    Response(Method, Result<Value, String>),
    Prompt {
        id: Value,
        approval: Box<Approval>,
    },
    /// The prompt of this id needs no answer any more.
    Resolved(Value),
    /// One about rules. There are others, about the machine.
    Warning(String),
    TurnEnded,
    /// What the model is told of a tool call.
    ToolResult {
        id: String,
        output: String,
    },
    /// The end of a tool call's process, which may come long after its result.
    ProcessEnded {
        id: String,
        ending: Ending,
        output: String,
    },
    Exited {
        last_words: String,
    },
    NotUnderstood(String),
}

pub(super) struct Server {
    process: Child,
    /// Lines for its standard input, which a thread writes, since it may not read them.
    lines: Option<Sender<String>>,
}

impl Server {
    pub(super) fn start(program: &Program, script: &Script, session: usize, inputs: &Inputs) -> io::Result<Self> {
        let port = model::listen(session, inputs)?;
        let mut command = Command::new(if *program == Program::OurEngine { THIS_PROGRAM } else { CODEX });
        match program {
            Program::OurEngine => command.args([SUBCOMMAND, "engine", &port.to_string()]),
            Program::Codex { .. } => command.args([
                "app-server",
                "-c",
                &format!("model_providers.scripted.base_url=http://127.0.0.1:{port}/v1"),
            ]),
        };
        command.env_clear().env("CODEX_HOME", script.home()).env(SESSION_VARIABLE, session.to_string());
        command.envs([("HOME", USER_HOME), ("PATH", "/usr/bin:/bin"), ("SHELL", script.shell()), ("USER", "user")]);
        command.envs([("RUST_LOG", "codex_otel=info"), ("LOG_FORMAT", "json")]);
        command
            .current_dir(PROJECT)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = command.spawn()?;

        let (lines, unwritten) = mpsc::channel::<String>();
        let mut input = process.stdin.take().expect("piped");
        thread::spawn(move || unwritten.iter().try_for_each(|line| input.write_all(line.as_bytes())));
        let (output, log) = (process.stdout.take().expect("piped"), process.stderr.take().expect("piped"));
        let inputs = inputs.clone();
        let tell = move |message| drop(inputs.send(Input::Server(session, message)));
        let log = thread::spawn({
            let tell = tell.clone();
            move || read_log(log, tell)
        });
        thread::spawn(move || {
            for line in lines_of(output) {
                match understand(&line) {
                    Ok(message) => message.into_iter().for_each(&tell),
                    Err(why) => return tell(Message::NotUnderstood(why)),
                }
            }
            tell(Message::Exited { last_words: log.join().unwrap_or_default() });
        });
        Ok(Self { process, lines: Some(lines) })
    }

    /// That of its process, and of its process group.
    pub(super) fn id(&self) -> Pid {
        Pid::from_raw(self.process.id().cast_signed())
    }

    pub(super) fn request(&self, method: Method, params: Value) {
        self.send(&json!({ "id": method.to_string(), "method": method.to_string(), "params": params }));
    }

    pub(super) fn send(&self, message: &Value) {
        self.lines.iter().for_each(|lines| drop(lines.send(format!("{message}\n"))));
    }

    pub(super) fn close_input(&mut self) {
        self.lines = None;
    }

    /// It is never reaped, so its id stays its own.
    pub(super) fn kill(&self) {
        let _ = killpg(self.id(), Signal::SIGKILL);
    }
}

/// A line that is too long comes in pieces.
fn lines_of(stream: impl Read) -> impl Iterator<Item = String> {
    let mut stream = BufReader::new(stream);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let length = stream.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).ok()?;
        (length > 0).then(|| String::from_utf8_lossy(line.trim_ascii()).into_owned())
    })
}

/// Returns the last lines that are no log events.
fn read_log(log: impl Read, tell: impl Fn(Message)) -> String {
    #[derive(Deserialize)]
    struct LogEvent {
        fields: Fields,
    }
    #[derive(Deserialize)]
    struct Fields {
        #[serde(rename = "event.name")]
        name: String,
        call_id: String,
        output: String,
    }
    let mut last_words = Vec::new();
    for line in lines_of(log).filter(|line| !line.is_empty()) {
        if !line.starts_with('{') {
            last_words.push(Text::brief(&line, 300).to_string());
            last_words.drain(..last_words.len().saturating_sub(LAST_LINES));
        } else if line.contains(TOOL_RESULT)
            && let Ok(LogEvent { fields: Fields { name, call_id, output } }) = serde_json::from_str(&line)
            && name == TOOL_RESULT
        {
            tell(Message::ToolResult { id: call_id, output });
        }
    }
    last_words.join(" ")
}

/// `None` for a message that does not concern us.
fn understand(line: &str) -> Result<Option<Message>, String> {
    #[derive(Deserialize)]
    struct Envelope {
        id: Option<Value>,
        method: Option<String>,
        #[serde(default)]
        params: Value,
        #[serde(default)]
        result: Value,
        error: Option<Value>,
    }
    fn read<T: DeserializeOwned>(method: &str, params: Value) -> Result<T, String> {
        serde_json::from_value(params).map_err(|error| format!("its `{method}` has an unknown form: {error}"))
    }
    let rubbish = || format!("it wrote `{}`, which is no message of an app-server", Text::brief(line, 80));
    let Envelope { id, method, params, result, error } = serde_json::from_str(line).map_err(|_| rubbish())?;
    let Some(method) = method else {
        let method = id.as_ref().and_then(|id| id.as_str()?.parse().ok()).ok_or_else(rubbish)?;
        let error = error.map(|error| error["message"].as_str().unwrap_or_default().to_owned());
        return Ok(Some(Message::Response(method, error.map_or(Ok(result), Err))));
    };
    Ok(match (method.as_str(), id) {
        ("item/commandExecution/requestApproval" | "item/fileChange/requestApproval", Some(id)) => {
            Some(Message::Prompt { id, approval: read(&method, params)? })
        }
        (_, Some(_)) => return Err(format!("it asks `{}`, which the rig cannot answer", Text::brief(&method, 80))),
        ("serverRequest/resolved", _) => Some(Message::Resolved(read::<Resolved>(&method, params)?.request_id)),
        ("turn/completed", _) => Some(Message::TurnEnded),
        ("item/completed", _) if params["item"]["type"] == "commandExecution" => {
            let item = read::<OfItem<Item>>(&method, params)?.item;
            Some(Message::ProcessEnded {
                ending: Ending::of_item(&item),
                id: item.id,
                output: item.aggregated_output.unwrap_or_default(),
            })
        }
        ("warning", _) => warning(params["message"].as_str().unwrap_or_default()),
        ("configWarning", _) => warning(&in_one_text(read(&method, params)?)),
        _ => None,
    })
}

fn warning(text: &str) -> Option<Message> {
    let is_about_rules = [RULES_DROPPED, HOST_NOT_SAVED, PREFIX_NOT_SAVED].iter().any(|start| text.starts_with(start));
    is_about_rules.then(|| Message::Warning(in_our_words(text)))
}

/// With the line and column behind the file's name, as scenarios expect them.
fn in_one_text(ConfigWarning { summary, details, path, range }: ConfigWarning) -> String {
    let text = format!("{summary} {}", details.unwrap_or_default());
    let Some((path, start)) = path.zip(range.map(|range| range["start"].clone())) else { return text };
    let path = path.to_string_lossy();
    text.replacen(&*path, &format!("{path}:{}:{}", start["line"], start["column"]), 1)
}

/// Codex's C library has other words for one error than ours may have.
pub(super) fn in_our_words(text: &str) -> String {
    text.replace("I/O error (os error 5)", &io::Error::from_raw_os_error(libc::EIO).to_string())
}
