//! Our own engine as a target, with its real files, clock and proxy. It speaks as much of the app-server's protocol as
//! the rig uses, and has no sandbox.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, thread};

use anyhow::{Context, bail};
use futures_lite::future;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use permitsim_engine::command::{CommandRequest, PatchRequest};
use permitsim_engine::network::CallSpec;
use permitsim_engine::permissions::{Profile, SandboxPermissions};
use permitsim_engine::ports::{BoxFuture, Ports, Reviewer, real::System};
use permitsim_engine::proxy::{Proxy, ProxyConfig};
use permitsim_engine::review::{Answer, Review, Subject};
use permitsim_engine::rules::{Amendment, StarlarkEvaluator};
use permitsim_engine::semantics::Semantics;
use permitsim_engine::{Event, Session, TurnConfig};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::machine::PROJECT;
use super::server::{Method, TOOL_RESULT};
use super::{config, stand_in};
use crate::codex::protocol::{Arguments, Decision, FunctionCall, Settings};
use crate::helpers::Lock;
use crate::scenario::{Scenario, Script};

tokio::task_local! {
    /// The id of the tool call whose approval this task is waiting for.
    static TOOL_CALL: String;
}

/// The client, as the engine's reviewer.
#[derive(Default)]
struct Client {
    prompts: AtomicU64,
    open: Lock<BTreeMap<u64, oneshot::Sender<Answer>>>,
}

struct Engine {
    script: Arc<Script>,
    session: Session,
    proxy: Proxy,
}

fn say(message: &Value) {
    let _ = writeln!(io::stdout(), "{message}");
}

fn notify(method: &str, params: Value) {
    say(&json!({ "method": method, "params": params }));
}

pub(super) fn serve(model_port: u16) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build()?;
    let _context = runtime.enter();
    let (client, mut engine, mut profile) = (Arc::new(Client::default()), None, Profile::default());
    for line in io::stdin().lines() {
        let message: Value = serde_json::from_str(&line?)?;
        let result = match (message["method"].as_str().map(str::parse), &engine) {
            (None, _) => {
                client.take_answer(&message);
                continue;
            }
            (Some(Err(_)), _) => continue,
            (Some(Ok(Method::Initialize)), _) => {
                Ok(json!({ "userAgent": concat!("permitsim/", env!("CARGO_PKG_VERSION")) }))
            }
            (Some(Ok(Method::StartThread)), _) => runtime.block_on(Engine::start(client.clone())).map(|started| {
                engine = Some(Arc::new(started));
                json!({ "thread": { "id": "thread" } })
            }),
            (Some(Ok(Method::StartTurn)), Some(engine)) => {
                let (settings, mut turn) = (Settings::deserialize(&message["params"])?, TurnConfig::default());
                profile = settings.sandbox.map_or(
                    if message["params"]["permissions"].is_null() { profile } else { Profile::default() },
                    |it| it.profile(),
                );
                (turn.approval_policy, turn.environments[0].1) =
                    (settings.approval_policy.context("no policy")?.ours(), profile);
                engine.session.begin_turn(turn);
                let (engine, runtime) = (engine.clone(), Handle::current());
                thread::spawn(move || engine.follow_the_model(model_port, &runtime));
                Ok(json!({ "turn": { "id": "turn" } }))
            }
            (Some(Ok(Method::Interrupt)), Some(engine)) => {
                engine.session.interrupt_turn();
                notify("turn/completed", json!({}));
                Ok(json!({}))
            }
            (Some(Ok(method)), None) => bail!("`{method}` comes before a thread"),
        };
        say(&match result {
            Ok(result) => json!({ "id": message["id"], "result": result }),
            Err(error) => json!({ "id": message["id"], "error": { "message": error.to_string() } }),
        });
    }
    runtime.shutdown_background();
    Ok(())
}

impl Engine {
    async fn start(client: Arc<Client>) -> anyhow::Result<Self> {
        let script = Scenario::read(Path::new(config::SCENARIO))?.script;
        let mut ports = Ports::new(Arc::new(System::current()), client);
        ports.evaluator = Arc::new(StarlarkEvaluator);
        ports.events = Arc::new(|event| match event {
            Event::Warning(message) => notify("warning", json!({ "message": message })),
            Event::TurnInterrupted { .. } => notify("turn/completed", json!({})),
            _ => {}
        });
        let session = Session::start(script.session_config(Semantics::STRICT), ports).await?;
        Ok(Self { proxy: Proxy::start(&session, ProxyConfig::default()).await?, script, session })
    }

    fn follow_the_model(self: Arc<Self>, port: u16, runtime: &Handle) -> anyhow::Result<()> {
        let mut model = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        model.write_all(b"POST /v1/responses HTTP/1.1\r\n\r\n")?;
        for line in BufReader::new(model).lines() {
            let Some(event) = line?.strip_prefix("data: ").map(serde_json::from_str::<Value>).transpose()? else {
                continue;
            };
            if let Ok(FunctionCall { call_id, arguments }) = FunctionCall::deserialize(&event["item"]) {
                let (engine, arguments) = (self.clone(), serde_json::from_str(&arguments)?);
                runtime.spawn(TOOL_CALL.scope(call_id.clone(), async move {
                    let output = engine.call_tool(arguments).await.unwrap_or_else(|error| failure(&error.to_string()));
                    let fields = json!({ "event.name": TOOL_RESULT, "call_id": call_id, "output": output });
                    writeln!(io::stderr(), "{}", json!({ "fields": fields }))
                }));
            } else if event["type"] == "response.completed" {
                self.session.end_turn();
                notify("turn/completed", json!({}));
            }
        }
        Ok(())
    }

    /// Returns what the model is told.
    async fn call_tool(&self, arguments: Arguments) -> anyhow::Result<String> {
        let refusal = |rejection: permitsim_engine::Rejection| {
            Ok(failure(&format!("Rejected({})", json!(rejection.to_string()))))
        };
        if let Some(patch) = arguments.cmd.strip_prefix("apply_patch ") {
            let files: Vec<_> = patch.lines().filter_map(|line| line.strip_prefix("*** Add File: ")).collect();
            let mut request = PatchRequest::new(&files, PROJECT);
            request.preapproved = files.iter().all(|file| file.starts_with(PROJECT));
            if let Err(rejection) = self.session.approve_patch(request, None).await {
                return refusal(rejection);
            }
            let text = patch.lines().find_map(|line| line.strip_prefix('+')).unwrap_or_default();
            files.iter().try_for_each(|file| fs::write(file, format!("{text}\n")))?;
            return Ok(success(b""));
        }
        let shell = arguments.shell.as_deref().unwrap_or(self.script.shell());
        let argv =
            [shell, if arguments.login == Some(false) { "-c" } else { "-lc" }, &arguments.cmd].map(str::to_owned);
        if !stand_in::is_for_a_call(&arguments.cmd) {
            let mut request = CommandRequest::new(
                argv.clone(),
                Path::new(PROJECT).join(arguments.workdir.clone().unwrap_or_default()),
            );
            if arguments.is_escalated() {
                request.sandbox_permissions = SandboxPermissions::RequireEscalated;
            }
            (request.tty, request.requested_prefix) = (arguments.tty == Some(true), arguments.prefix_rule);
            request.justification = arguments.justification;
            if let Err(rejection) = self.session.approve_command(Arc::new(request), None).await {
                return refusal(rejection);
            }
        }
        self.run(&argv).await
    }

    /// The shell is the stand-in, like every other on this machine.
    async fn run(&self, [shell, flag, script]: &[String; 3]) -> anyhow::Result<String> {
        let call = self.session.register_call(CallSpec::default())?;
        let credentials = self.proxy.credentials(Some(call.id()), None);
        let mut command = Command::new(shell);
        command
            .args([flag, script])
            .env("http_proxy", credentials.http_url())
            .env("all_proxy", credentials.socks_url());
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let process = Pid::from_raw(child.id().cast_signed());
        let kill_if_cancelled = async {
            call.cancelled().await;
            let _ = kill(process, Signal::SIGKILL);
            future::pending().await
        };
        let output = future::or(tokio::task::spawn_blocking(|| child.wait_with_output()), kill_if_cancelled).await??;
        credentials.withdraw();
        call.finish()?;
        Ok(success(&output.stdout))
    }
}

fn success(output: &[u8]) -> String {
    format!("Process exited with code 0\nOutput:\n{}", String::from_utf8_lossy(output))
}

fn failure(message: &str) -> String {
    format!("exec_command failed: {{ message: {} }}", json!(message))
}

impl Client {
    fn take_answer(&self, message: &Value) {
        let answer = match Decision::deserialize(&message["result"]["decision"]).unwrap_or(Decision::Unreadable) {
            Decision::Accept => Answer::Once,
            Decision::AcceptForSession => Answer::ForSession,
            Decision::AcceptWithExecpolicyAmendment { execpolicy_amendment } => {
                Answer::SavePrefix(execpolicy_amendment)
            }
            Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: rule } => {
                Answer::SaveHost(rule.host, rule.action)
            }
            Decision::Decline => Answer::declined(),
            Decision::Cancel => Answer::Abort,
            Decision::Unreadable => Answer::Denied(crate::codex::wording::UNREADABLE_ANSWER.to_owned()),
        };
        if let Some(waiting) = message["id"].as_u64().and_then(|id| self.open.lock().remove(&id)) {
            drop(waiting.send(answer));
        }
    }
}

/// Tells the client when a prompt is over, however that comes about.
struct OpenPrompt(u64);

impl Drop for OpenPrompt {
    fn drop(&mut self) {
        notify("serverRequest/resolved", json!({ "requestId": self.0 }));
    }
}

impl Reviewer for Client {
    fn user<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer> {
        Box::pin(async move {
            let (prompt, (sender, answer)) =
                (OpenPrompt(self.prompts.fetch_add(1, Ordering::Relaxed)), oneshot::channel());
            self.open.lock().insert(prompt.0, sender);
            let item = TOOL_CALL.try_with(String::clone).unwrap_or_else(|_| review.prompt_id());
            let mut params = json!({ "itemId": item, "reason": review.reason() });
            if let Subject::Host(key) = review.subject() {
                params["networkApprovalContext"] = json!({ "host": key.host, "protocol": key.protocol });
            } else if let Some(Amendment::Prefix(prefix)) = review.proposed().first() {
                params["proposedExecpolicyAmendment"] = json!(prefix);
            }
            say(&json!({ "id": prompt.0, "method": "item/commandExecution/requestApproval", "params": params }));
            answer.await.unwrap_or(Answer::Lost)
        })
    }
}
