//! All that `explain` has to say. It is the JSON document, and the page shows nothing that is not in it.

use permitsim_engine::command::Construct;
use permitsim_engine::network::Protocol;
use permitsim_engine::rules::{Decision, NetworkRule, PrefixRule, Source};
use serde::Serialize;

use crate::policy::credentials::Credential;
use crate::policy::setup::{Layer, Setting};
use crate::policy::words::{self, pattern_json};

#[derive(Default, Serialize)]
pub(crate) struct Explanation {
    pub(crate) outcome: Outcome,
    /// What the prompt shows, or the model is told.
    pub(crate) reason: Option<String>,
    pub(crate) proposed_amendment: Option<Vec<String>>,
    pub(crate) bypass_sandbox: bool,
    pub(crate) segments: Vec<Vec<String>>,
    pub(crate) canonical: Vec<String>,
    /// Whether the first attempt is in the agent's sandbox. Absent if nothing would run.
    pub(crate) sandboxed: Option<bool>,
    pub(crate) deciding_rule: Option<CitedRule>,
    pub(crate) parts: Vec<Part>,
    pub(crate) opaque: Option<Opaque>,
    pub(crate) near_misses: Vec<NearMiss>,
    pub(crate) always: Option<Always>,
    pub(crate) notes: Vec<String>,
    /// The rules that match, and that a stricter one overrides.
    pub(crate) overridden: Vec<CitedRule>,
    /// The presets of semantics that answer otherwise.
    pub(crate) other_answers: Vec<OtherAnswer>,
    /// Those of a Codex's setup that had a say.
    pub(crate) settings: Vec<Setting<String>>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) warnings: Vec<String>,
    /// Those of the command. The page hides their values.
    #[serde(skip)]
    pub(crate) credentials: Vec<Credential>,
}

#[derive(Serialize)]
pub(crate) struct OtherAnswer {
    pub(crate) semantics: &'static str,
    pub(crate) outcome: Outcome,
    pub(crate) sandboxed: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Outcome {
    Skip,
    Prompt,
    #[default]
    Forbidden,
}

/// One thing that was judged by itself.
#[derive(Serialize)]
pub(crate) struct Part {
    pub(crate) kind: PartKind,
    pub(crate) text: String,
    pub(crate) decision: Decision,
    /// The rule's file and line, or what decided for want of one.
    pub(crate) why: String,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum PartKind {
    Segment,
    /// A command inside a segment.
    Inside,
    Host,
}

#[derive(PartialEq, Serialize)]
pub(crate) struct CitedRule {
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) decision: Decision,
    /// A prefix as a rule file spells it, or a host and protocol.
    #[serde(skip)]
    pub(crate) text: String,
    pattern: Option<serde_json::Value>,
    host: Option<String>,
    protocol: Option<Protocol>,
    pub(crate) justification: Option<String>,
}

impl CitedRule {
    pub(super) fn of_prefix(rule: &PrefixRule) -> Self {
        let pattern = Some(pattern_json(rule));
        Self { pattern, ..Self::new(rule.source(), rule.decision(), words::pattern(rule), rule.justification()) }
    }

    pub(super) fn of_host(rule: &NetworkRule) -> Self {
        let text = format!("{} over {}", rule.written_host(), rule.protocol().label());
        let (host, protocol) = (Some(rule.host().to_string()), Some(rule.protocol()));
        Self { host, protocol, ..Self::new(rule.source(), rule.decision(), text, rule.justification()) }
    }

    fn new(source: Option<&Source>, decision: Decision, text: String, justification: Option<&str>) -> Self {
        let (file, line) = source.map(|source| (source.path().display().to_string(), source.line())).unzip();
        Self {
            file,
            line,
            decision,
            text,
            pattern: None,
            host: None,
            protocol: None,
            justification: justification.map(str::to_owned),
        }
    }
}

/// Why a script is one segment.
#[derive(Serialize)]
pub(crate) struct Opaque {
    pub(crate) construct: Construct,
    #[serde(flatten)]
    pub(crate) place: Option<ScriptExcerpt>,
}

/// Some text of a script. Lines and columns count from 1, columns in characters.
#[derive(Serialize)]
pub(crate) struct ScriptExcerpt {
    pub(crate) line: usize,
    pub(crate) column: usize,
    pub(crate) text: String,
}

/// A rule that looks meant for this request, and has no say in it.
#[derive(Serialize)]
pub(crate) struct NearMiss {
    pub(crate) rule: CitedRule,
    pub(crate) problem: String,
    pub(crate) advice: String,
}

/// What answering "always" would do.
#[derive(Serialize)]
pub(crate) struct Always {
    /// The line that it adds to the rules file.
    pub(crate) rule: String,
    pub(crate) scope: String,
}
