//! A snapshot of all the rules in force. Deriving one snapshot from another shares the rules and their indexes.

use std::sync::Arc;

use super::executables::Executables;
use super::index::Index;
use super::rule::{Position, Word};
use super::{Amendment, Decision, Directories, HostExecutable, NetworkRule, PrefixRule, RuleError, RuleFile};

/// A layer of amendments is merged into the one below unless that is this many times larger. So their number grows
/// with the logarithm of the number of amendments.
const MERGE_RATIO: usize = 8;

/// An immutable set of rules, cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// From the bottom up.
    pub(super) layers: Vec<Layer>,
}

#[derive(Clone, Debug)]
pub(super) struct Layer {
    pub(super) rules: Arc<Indexed>,
    kind: LayerKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LayerKind {
    Loaded,
    Amendments,
    /// Its allow prefix rules do not count.
    WithoutAllows,
}

#[derive(Debug)]
pub(super) struct Indexed {
    pub(super) prefix: Vec<PrefixRule>,
    pub(super) exact: Index,
    pub(super) canonical: Index,
    pub(super) executables: Executables,
    network: Vec<NetworkRule>,
    restricts: bool,
}

impl Layer {
    fn new(kind: LayerKind, prefix: Vec<PrefixRule>, network: Vec<NetworkRule>, executables: Executables) -> Self {
        let (exact, canonical) = (Index::new(&prefix, false), Index::new(&prefix, true));
        let restricts = prefix.iter().any(|rule| rule.decision.restricts());
        Self { kind, rules: Arc::new(Indexed { prefix, exact, canonical, executables, network, restricts }) }
    }

    pub(super) fn counts(&self, rule: &PrefixRule) -> bool {
        self.kind != LayerKind::WithoutAllows || rule.decision.restricts()
    }
}

impl Policy {
    /// The rules of `files`, in that order. Fails if an example that names a program by its path is wrong.
    ///
    /// An example is not judged if its result depends on the working or home directory.
    pub fn new(files: Vec<RuleFile>) -> Result<Self, RuleError> {
        Self::from_files(files, None)
    }

    /// As [`Policy::new`], but judges every example.
    pub fn new_in(files: Vec<RuleFile>, directories: Directories<'_>) -> Result<Self, RuleError> {
        Self::from_files(files, Some(directories))
    }

    fn from_files(files: Vec<RuleFile>, directories: Option<Directories<'_>>) -> Result<Self, RuleError> {
        let (mut prefix, mut network, mut executables) = (Vec::new(), Vec::new(), Executables::default());
        for RuleFile(file, ..) in files {
            file.host_executables.into_iter().for_each(|entry| executables.insert(entry));
            file.path_examples.iter().try_for_each(|example| example.check(&file.path, &executables, directories))?;
            if prefix.is_empty() {
                prefix = file.prefix_rules;
            } else {
                prefix.extend(file.prefix_rules);
            }
            network.extend(file.network_rules);
        }
        Ok(Self { layers: vec![Layer::new(LayerKind::Loaded, prefix, network, executables)] })
    }

    pub(super) fn from_prefix_rules(rules: Vec<PrefixRule>) -> Self {
        if rules.is_empty() {
            return Self::default();
        }
        Self { layers: vec![Layer::new(LayerKind::Loaded, rules, Vec::new(), Executables::default())] }
    }

    /// These rules, then `top`'s. Its `host_executable` entries replace those of the same name.
    #[must_use]
    pub fn overlay(&self, top: &Self) -> Self {
        Self { layers: [&self.layers[..], &top.layers].concat() }
    }

    /// These rules, then the one that `amendment` saves. An empty prefix adds nothing.
    #[must_use]
    pub fn with_amendment(&self, amendment: &Amendment) -> Self {
        let mut prefix = Vec::from_iter(amendment.prefix_rule());
        let mut network = Vec::from_iter(amendment.network_rule());
        let mut layers = self.layers.clone();
        while let Some(below) = layers.pop_if(|below| {
            let size = below.rules.prefix.len() + below.rules.network.len();
            below.kind == LayerKind::Amendments && size < MERGE_RATIO * (prefix.len() + network.len())
        }) {
            prefix.splice(..0, below.rules.prefix.iter().cloned());
            network.splice(..0, below.rules.network.iter().cloned());
        }
        layers.push(Layer::new(LayerKind::Amendments, prefix, network, Executables::default()));
        Self { layers }
    }

    /// These rules without the prefix rules that allow. Network rules stay.
    #[must_use]
    pub fn without_allows(&self) -> Self {
        let layers = self.layers.iter().map(|layer| Layer { kind: LayerKind::WithoutAllows, ..layer.clone() });
        Self { layers: layers.collect() }
    }

    /// The prefix rules, in load order.
    pub fn prefix_rules(&self) -> impl Iterator<Item = &PrefixRule> + Clone {
        self.layers.iter().flat_map(|layer| layer.rules.prefix.iter().filter(|rule| layer.counts(rule)))
    }

    /// The network rules, in load order.
    pub fn network_rules(&self) -> impl Iterator<Item = &NetworkRule> + Clone {
        self.layers.iter().flat_map(|layer| &layer.rules.network)
    }

    /// The `host_executable` entry in force for `name`.
    pub fn host_executable(&self, name: &str) -> Option<&HostExecutable> {
        self.layers.iter().rev().find_map(|layer| layer.rules.executables.get(name))
    }

    /// Whether any prefix rule prompts or forbids.
    pub(crate) fn has_restrictions(&self) -> bool {
        self.layers.iter().any(|layer| layer.rules.restricts)
    }

    /// A value that two policies share exactly when they hold the same prefix rules, in any order.
    pub fn fingerprint(&self) -> Fingerprint {
        let identity = |rule: &PrefixRule| {
            let PrefixRule { program, arguments, decision, canonical, justification, source: _ } = rule.clone();
            (program, arguments, canonical, decision, justification)
        };
        let mut rules: Vec<_> = self.prefix_rules().map(identity).collect();
        rules.sort_unstable();
        Fingerprint(rules.into())
    }
}

type RuleIdentity = (Word, Arc<[Position]>, bool, Decision, Option<Arc<str>>);

/// See [`Policy::fingerprint`]. It holds the rules and not a hash of them, so it cannot collide.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(Arc<[RuleIdentity]>);
