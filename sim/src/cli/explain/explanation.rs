//! All that `explain` has to say. It is the JSON document, and the page shows nothing that is not in it.

use permitsim_engine::command::Construct;
use permitsim_engine::network::Protocol;
use permitsim_engine::rules::{Decision, NetworkRule, PrefixRule, Source};
use serde::Serialize;

use super::words;
use crate::cli::rules::pattern_json;

#[derive(Default, Serialize)]
pub(super) struct Explanation {
    pub(super) outcome: Outcome,
    /// What the prompt shows, or the model is told.
    pub(super) reason: Option<String>,
    pub(super) proposed_amendment: Option<Vec<String>>,
    pub(super) bypass_sandbox: bool,
    pub(super) segments: Vec<Vec<String>>,
    pub(super) canonical: Vec<String>,
    /// Whether the first attempt is in the agent's sandbox. Absent if nothing would run.
    pub(super) sandboxed: Option<bool>,
    pub(super) deciding_rule: Option<Rule>,
    pub(super) parts: Vec<Part>,
    pub(super) opaque: Option<Opaque>,
    pub(super) near_misses: Vec<NearMiss>,
    pub(super) always: Option<Always>,
    pub(super) notes: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum Outcome {
    Skip,
    Prompt,
    #[default]
    Forbidden,
}

/// One thing that was judged by itself.
#[derive(Serialize)]
pub(super) struct Part {
    pub(super) kind: PartKind,
    pub(super) text: String,
    pub(super) decision: Decision,
    /// The rule's file and line, or what decided for want of one.
    pub(super) why: String,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum PartKind {
    Segment,
    /// A command inside a segment.
    Inside,
    Host,
}

#[derive(PartialEq, Serialize)]
pub(super) struct Rule {
    pub(super) file: Option<String>,
    pub(super) line: Option<u32>,
    pub(super) decision: Decision,
    /// A prefix as a rule file spells it, or a host and protocol.
    #[serde(skip)]
    pub(super) text: String,
    pattern: Option<serde_json::Value>,
    host: Option<String>,
    protocol: Option<Protocol>,
    pub(super) justification: Option<String>,
}

impl Rule {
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
pub(super) struct Opaque {
    pub(super) construct: Construct,
    #[serde(flatten)]
    pub(super) place: Option<Place>,
}

/// Some text of a script. Lines and columns count from 1, columns in characters.
#[derive(Serialize)]
pub(super) struct Place {
    pub(super) line: usize,
    pub(super) column: usize,
    pub(super) text: String,
}

/// A rule that looks meant for this request, and has no say in it.
#[derive(Serialize)]
pub(super) struct NearMiss {
    pub(super) rule: Rule,
    pub(super) problem: String,
    pub(super) advice: String,
}

/// What answering "always" would do.
#[derive(Serialize)]
pub(super) struct Always {
    /// The line that it adds to the rules file.
    pub(super) rule: String,
    pub(super) scope: String,
}
