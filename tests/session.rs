//! A session on real files and tokio's multi-threaded runtime.
#![allow(clippy::disallowed_methods, reason = "the test is the embedder")]

use std::path::Path;
use std::sync::{Arc, Mutex};

use permitsim_engine::command::CommandRequest;
use permitsim_engine::network::{CallSpec, Host, NetworkRequest, Protocol, Refusal, Verdict};
use permitsim_engine::permissions::SandboxPermissions;
use permitsim_engine::ports::real::System;
use permitsim_engine::ports::{BoxFuture, Ports, Reviewer, RuleEvaluator};
use permitsim_engine::review::{Answer, Asked, Review};
use permitsim_engine::rules::{LiteralEvaluator, RuleError, RuleFile};
use permitsim_engine::{Event, Session, SessionConfig, TurnConfig};

struct User(fn(&Review) -> Answer);

impl Reviewer for User {
    fn user<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer> {
        Box::pin(async { self.0(review) })
    }
}

fn always(review: &Review) -> Answer {
    review.offered().into_iter().find(|answer| matches!(answer, Answer::SaveHost(..) | Answer::SavePrefix(_))).unwrap()
}

async fn start(home: &tempfile::TempDir, user: fn(&Review) -> Answer) -> (Session, Arc<Mutex<Vec<Event>>>) {
    let mut config = SessionConfig::new(home.path());
    // So that no name is looked up.
    config.network.local_binding = true;
    let events = Arc::new(Mutex::new(Vec::new()));
    let mut ports = Ports::new(Arc::new(System::current()), Arc::new(User(user)));
    let heard = events.clone();
    ports.events = Arc::new(move |event| heard.lock().unwrap().push(event));
    let session = Session::start(config, ports).await.unwrap();
    session.begin_turn(TurnConfig::default());
    (session, events)
}

fn request(number: usize) -> NetworkRequest {
    NetworkRequest::new(Protocol::Https, &format!("h{number}.example"), 443)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_sessions_save_every_rule_once() {
    let home = tempfile::tempdir().unwrap();
    let sessions = [start(&home, always).await.0, start(&home, always).await.0, start(&home, always).await.0];
    let tasks: Vec<_> = (0..60).map(|number| tokio::spawn(sessions[number % 3].admit(request(number % 10)))).collect();
    for task in tasks {
        assert!(matches!(task.await.unwrap(), Verdict::Allowed(_)));
    }
    assert_eq!(std::fs::read_to_string(home.path().join("rules/default.rules")).unwrap().lines().count(), 10);
    assert_eq!(std::fs::read_dir(home.path().join("rules")).unwrap().count(), 1);

    let (later, _) = start(&home, |_| Answer::declined()).await;
    for number in 0..10 {
        assert!(matches!(later.admit(request(number)).await, Verdict::Allowed(_)));
    }
    assert_eq!(later.admit(request(10)).await, Verdict::Refused(Refusal::NotApproved));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_that_cannot_be_saved_allows_nothing() {
    let home = tempfile::tempdir().unwrap();
    let (session, _) = start(&home, always).await;
    std::fs::create_dir_all(home.path().join("rules/default.rules")).unwrap();
    assert_eq!(session.admit(request(0)).await, Verdict::Refused(Refusal::AmendmentFailed));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_review_that_was_really_asked_is_an_event() {
    let home = tempfile::tempdir().unwrap();
    let (session, events) = start(&home, |_| Answer::ForSession).await;
    for _ in 0..3 {
        let mut command = CommandRequest::new(["make".to_owned()], "/project");
        command.sandbox_permissions = SandboxPermissions::RequireEscalated;
        let session = session.clone();
        let permit = tokio::spawn(async move { session.approve_command(command, None).await }).await.unwrap();
        assert!(!permit.unwrap().is_sandboxed());
    }
    let events = events.lock().unwrap();
    let [Event::Reviewed { tool, by: Asked::User, answer: Answer::ForSession, .. }] = &events[..] else {
        panic!("{events:?}");
    };
    assert_eq!(tool, "exec_command");
}

#[tokio::test]
async fn an_abort_is_reported_to_end_the_turn() {
    let home = tempfile::tempdir().unwrap();
    let (session, events) = start(&home, |_| Answer::Abort).await;
    assert_eq!(session.admit(request(0)).await, Verdict::Refused(Refusal::NotApproved));
    let events = events.lock().unwrap();
    assert_eq!(events.iter().filter(|event| matches!(event, Event::TurnInterrupted { .. })).count(), 1);
}

#[tokio::test]
async fn the_allow_list_shows_what_was_saved_and_not_what_was_granted() {
    let home = tempfile::tempdir().unwrap();
    let (session, _) = start(&home, always).await;
    for number in [2, 1] {
        assert!(matches!(session.admit(request(number)).await, Verdict::Allowed(_)));
    }
    let saved = ["h1.example", "h2.example"].map(Host::new);
    assert_eq!(session.allowed_hosts(), saved);

    let (later, _) = start(&home, |_| Answer::ForSession).await;
    assert!(matches!(later.admit(request(3)).await, Verdict::Allowed(_)));
    assert_eq!(later.allowed_hosts(), saved);
}

#[tokio::test]
async fn a_rejection_carries_the_host_that_its_text_names() {
    let home = tempfile::tempdir().unwrap();
    let named_after = async |session: &Session| {
        let call = session.register_call(CallSpec::default()).unwrap();
        assert!(matches!(session.admit(request(1)).await, Verdict::Refused(_)));
        let rejection = call.finish().unwrap_err();
        assert_eq!(rejection.to_string().contains("h1.example"), rejection.host().is_some());
        rejection.host().cloned()
    };
    let (declining, _) = start(&home, |_| Answer::declined()).await;
    assert_eq!(named_after(&declining).await, None);
    declining.stop_proxy();
    assert_eq!(named_after(&declining).await, Some(Host::new("h1.example")));

    let (unable_to_save, _) = start(&home, always).await;
    std::fs::create_dir_all(home.path().join("rules/default.rules")).unwrap();
    assert_eq!(named_after(&unable_to_save).await, Some(Host::new("h1.example")));
}

/// Notes how many lines it is asked about each time.
#[derive(Default)]
struct Counting(Mutex<Vec<usize>>);

impl RuleEvaluator for Counting {
    fn evaluate<'a>(&'a self, path: &'a Path, text: &'a str) -> BoxFuture<'a, Result<RuleFile, RuleError>> {
        self.0.lock().unwrap().push(text.lines().count());
        LiteralEvaluator.evaluate(path, text)
    }
}

#[tokio::test]
async fn a_commit_reads_only_what_is_new_and_writes_nothing_that_would_not_load() {
    let (home, evaluator) = (tempfile::tempdir().unwrap(), Arc::new(Counting::default()));
    let mut config = SessionConfig::new(home.path());
    config.network.local_binding = true;
    let (file, mut ports) =
        (config.rules.default_file(), Ports::new(Arc::new(System::current()), Arc::new(User(always))));
    ports.evaluator = evaluator.clone();
    let session = Session::start(config, ports).await.unwrap();
    session.begin_turn(TurnConfig::default());
    let mut numbers = 0..;
    let mut saves_after = async |edit: &dyn Fn(String) -> String| {
        if let Ok(text) = std::fs::read_to_string(&file) {
            std::fs::write(&file, edit(text)).unwrap();
        }
        matches!(session.admit(request(numbers.next().unwrap())).await, Verdict::Allowed(_))
    };
    for _ in 0..4 {
        assert!(saves_after(&|text| text).await);
    }
    assert!(saves_after(&|text| text + "prefix_rule(['ls'])\n").await);
    assert_eq!(*evaluator.0.lock().unwrap(), [1, 1, 1, 1, 2]);

    assert!(!saves_after(&|text| text + "prefix_rule([\n").await);
    assert!(saves_after(&|text| text.replace("prefix_rule([\n", "")).await);
    assert!(!saves_after(&|text| text.replace("['ls']", "['ls'}")).await);
    // Each of these lines is within the limit on the text of a file's rules, and the two together are not.
    let half = format!("prefix_rule([{:?}], justification='{}')\n", ["a"; 1024], "b".repeat(65 << 10));
    assert!(saves_after(&|_| half.clone()).await);
    assert!(!saves_after(&|text| text + &half).await);
    // The same for the limit on examples that name a path.
    let half = format!("prefix_rule(['a'], match=[{}])\n", "'/a',".repeat(500_001));
    assert!(saves_after(&|_| half.clone()).await);
    assert!(!saves_after(&|text| text + &half).await);
}
