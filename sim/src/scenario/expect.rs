//! What a scenario can expect. Every field is optional, and all that are given must hold.

use std::collections::BTreeMap;
use std::fmt;

use permitsim_engine::network::Reason;
use permitsim_engine::review::Asked;
use permitsim_engine::rules::CommitOutcome;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Name, is_default};

/// In texts, `*` stands for any run of characters; `file` alone is compared exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Expect {
    pub(crate) allowed: Option<Names>,
    pub(crate) denied: Option<Names>,
    /// Why those that are `denied` were.
    pub(crate) reason: Option<Reason>,
    /// The same in words, as the timeline has them.
    pub(crate) why: Option<String>,
    pub(crate) pending: Option<Names>,
    /// Commands that run, in the sandbox or outside it.
    pub(crate) sandboxed: Option<Names>,
    pub(crate) unsandboxed: Option<Names>,
    pub(crate) owner: Option<Names>,
    pub(crate) waiter: Option<Names>,
    pub(crate) queued: Option<Names>,

    /// By request: the address and port that received its bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) reached: BTreeMap<Name, String>,
    pub(crate) unreached: Option<Names>,
    /// By request: what its client heard.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) heard: BTreeMap<Name, String>,

    /// How many prompts the user has been shown since the start.
    pub(crate) prompts: Option<usize>,
    /// Exactly the requests whose review is open.
    pub(crate) open: Option<Names>,
    pub(crate) review: Option<ExpectedReview>,

    pub(crate) running: Option<Names>,
    pub(crate) cancelled: Option<Names>,
    pub(crate) succeeded: Option<Names>,
    pub(crate) rejected: Option<Names>,
    /// What those that are `rejected` were told.
    pub(crate) text: Option<String>,

    pub(crate) started: Option<Name>,
    pub(crate) not_started: Option<ExpectedRefusal>,
    pub(crate) turn: Option<TurnState>,
    /// Exactly the warnings since they were last expected.
    pub(crate) warnings: Option<Vec<String>>,
    /// The same for what the model was told.
    pub(crate) notices: Option<Vec<String>>,

    pub(crate) commit: Option<ExpectedCommit>,
    /// The file that `file` and `no-file` are about.
    pub(crate) path: Option<String>,
    pub(crate) file: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) no_file: bool,

    /// The recorded lines that show all this, as `FILE:LINE`. It expects nothing itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) seen: Vec<String>,
}

impl Expect {
    pub(crate) fn requests(&self) -> impl Iterator<Item = &Name> {
        let lists = [&self.allowed, &self.denied, &self.pending, &self.owner, &self.waiter, &self.queued, &self.open];
        let single = self.review.iter().map(|review| &review.of).chain(self.commit.iter().map(|commit| &commit.of));
        lists
            .into_iter()
            .chain([&self.sandboxed, &self.unsandboxed])
            .flat_map(names)
            .chain(single)
            .chain(self.of_clients())
    }

    /// The requests of which it expects something that only turmoil can show.
    pub(crate) fn of_clients(&self) -> impl Iterator<Item = &Name> {
        self.reached.keys().chain(self.heard.keys()).chain(names(&self.unreached))
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &Name> {
        [&self.running, &self.cancelled, &self.succeeded, &self.rejected].into_iter().flat_map(names)
    }

    pub(crate) fn sessions(&self) -> impl Iterator<Item = &Name> {
        self.started.iter().chain(self.not_started.iter().filter_map(|refusal| refusal.session.as_ref()))
    }
}

/// What the open review of a request shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct ExpectedReview {
    pub(crate) of: Name,
    pub(crate) by: Option<Asked>,
    pub(crate) id: Option<String>,
    pub(crate) reason: Option<String>,
    pub(crate) tool: Option<String>,
    pub(crate) hook_input: Option<String>,
    pub(crate) hook_run_id: Option<String>,
    pub(crate) offered: Option<Vec<super::With>>,
    /// What is shown beside `allow-for-session` and `allow-always`.
    pub(crate) session_scope: Option<String>,
    pub(crate) always_scope: Option<String>,
    /// The prefix that `allow-always` would save. Empty if there is none.
    pub(crate) proposed: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectedRefusal {
    pub(crate) session: Option<Name>,
    pub(crate) error: String,
}

/// How a commit ended, going by the disk's log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectedCommit {
    pub(crate) of: Name,
    pub(crate) ended: CommitOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum TurnState {
    Active,
    Ended,
}

/// Whether `text` fits a pattern in which `*` stands for any run of characters.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatchPattern::<'*', '\0'>::new(pattern).matches(text)
}

/// One name, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Names(pub(crate) Vec<Name>);

pub(crate) fn names(field: &Option<Names>) -> &[Name] {
    field.as_ref().map_or(&[], |names| &names.0)
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let located = super::Located::<OneOrMany>::deserialize(deserializer)?;
        Ok(Self(match located.value {
            OneOrMany::One(value) => vec![Name { value: value.into(), offset: located.offset }],
            OneOrMany::Many(names) => names,
        }))
    }
}

enum OneOrMany {
    One(String),
    Many(Vec<Name>),
}

impl<'de> Deserialize<'de> for OneOrMany {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = OneOrMany;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a name or a list of names")
            }

            fn visit_str<E>(self, name: &str) -> Result<OneOrMany, E> {
                Ok(OneOrMany::One(name.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, names: A) -> Result<OneOrMany, A::Error> {
                Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(names)).map(OneOrMany::Many)
            }
        }

        deserializer.deserialize_any(Either)
    }
}
