//! What the lines of a rollout and the rows of the log say about approvals. Nothing else of them is kept.

use std::path::PathBuf;
use std::time::Duration;

use crate::codex::protocol::{Arguments, Decision, TextPart};
use crate::codex::wording::{Ending, ParseFailure};
use crate::record::import::code_mode::CodeScript;
use crate::record::import::log::{Context, Target, Verdict};

/// The place of a thread among those of the session.
pub(super) type Member = usize;

pub(super) struct Fact {
    /// Since 1970.
    pub(super) at: Duration,
    /// Of its line or row.
    pub(super) number: u64,
    pub(super) what: What,
}

pub(super) enum What {
    /// From a thread's rollout.
    Line(Member, Line),
    /// From the log. Some rows name no thread, and a verdict can be about another session's.
    Row(Option<Member>, Row),
}

pub(super) enum Line {
    /// The first line.
    Opened,
    TurnBegan,
    /// Follows the beginning of its turn.
    Settings {
        context: Box<Context>,
        has_automatic_reviews: bool,
    },
    TurnEnded,
    TurnAborted,
    Command {
        id: String,
        arguments: Box<Arguments>,
    },
    Patch {
        id: String,
        paths: Vec<PathBuf>,
    },
    Script(CodeScript),
    /// An item is written when it ends, with the time at which it started.
    Started {
        id: String,
        item: Box<Item>,
    },
    /// `None` if its process goes on.
    Told {
        id: String,
        ending: Option<Ending>,
    },
    ScriptTold(Vec<TextPart>),
    Saved(Vec<Decision>),
    /// Something that has its own kind of approval.
    UsedMcp,
}

pub(super) struct Item {
    /// Shell-quoted.
    pub(super) command: Option<String>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) paths: Option<Vec<PathBuf>>,
}

pub(super) enum Row {
    /// As the text of one rule file.
    RulesLoaded(String),
    RulesDropped(ParseFailure),
    /// Where the log leaves out the prefix or the host of a rule, that is empty.
    Answer {
        id: String,
        decision: Decision,
    },
    Interrupt,
    NotSaved(String),
    /// A request has come from this port of the client. Only SOCKS5 says at once where it goes.
    Arrived {
        client: u16,
        target: Option<Target>,
    },
    /// Where an HTTP request goes. It is repeated while an allowed one is passed on.
    Addressed(Target, String),
    Decided(Box<ProxyDecision>),
    /// One of the kinds above, in a form that we do not know.
    Unreadable,
}

pub(super) struct ProxyDecision {
    pub(super) thread: Option<String>,
    pub(super) client: Option<u16>,
    /// The same for all requests of one command. 0.140.0 has none.
    pub(super) execution: Option<String>,
    pub(super) target: Target,
    pub(super) method: Option<String>,
    pub(super) verdict: Verdict,
}
