//! Lint's warnings about rules that load: at most one of each kind for a line, however many rules it makes.

use std::collections::{BTreeMap, BTreeSet};

use permitsim_engine::network::DomainLists;
use permitsim_engine::rules::{PrefixRule, RuleFile};
use permitsim_engine::semantics::Semantics;

use super::covers::{self, Cover, Covers};
use super::findings::{self, FindingKind};
use super::lint::Finding;
use super::open_ended::{self, Kind, Opening};
use super::{Location, from_file, in_codex};
use crate::helpers::shell::as_typed;
use crate::policy::credentials::{self, Credential};
use crate::policy::setup::{Reach, Rules, Setup};

const NO_PROOF: &str = "a clean result is no proof: lint knows many commands that can run any code, and not all";
const MOST_NAMED: usize = 5;

struct Warnings<'a> {
    rules: &'a Rules,
    setup: &'a Setup,
    semantics: Semantics,
    found: Vec<Finding>,
    /// The lines that allow a task of the project.
    tasks: BTreeSet<Location>,
    credentials: BTreeMap<Location, Vec<Credential>>,
}

pub(super) fn about(rules: &Rules, setup: &Setup, semantics: Semantics, notes: &mut Vec<String>) -> Vec<Finding> {
    let (found, tasks, credentials) = Default::default();
    let (mut all, policy) = (Warnings { rules, setup, semantics, found, tasks, credentials }, &rules.policy);
    let covers = Covers::new(policy, semantics, setup.directories.directories());
    let prefix_rules: Vec<_> = policy.prefix_rules().zip(covers.prefix).collect();
    prefix_rules.chunk_by(|a, b| a.0.source() == b.0.source()).for_each(|call| all.of_call(call));

    let looser = in_codex::loosenings(rules, setup).unwrap_or_else(|error| {
        let place = Location::new(rules.files.first().map_or("".as_ref(), RuleFile::path), None);
        vec![(place, format!("what is looser in Codex was not checked: {error}"), None)]
    });
    let reopening: BTreeSet<_> = looser.iter().map(|(place, ..)| place.clone()).collect();
    for (rule, cover) in policy.network_rules().zip(covers.network) {
        let place = Location::of(from_file(rule.source()));
        // To call it shadowed would say that it is harmless.
        let cover = cover.filter(|_| !reopening.contains(&place)).map(|cover| (cover.kind, cover.to_string()));
        let found = findings::of_network_rule(rule).into_iter().chain(cover);
        all.found.extend(found.map(|(kind, message)| Finding::warning(place.clone(), kind, message)));
    }
    for entry in rules.files.iter().flat_map(RuleFile::host_executables) {
        let replaced = covers::replaced(entry, policy);
        all.found.extend(replaced.map(|it| Finding::warning(Location::of(entry.source()), it.kind, it.to_string())));
    }
    let looser = looser.into_iter();
    all.found.extend(looser.map(|(place, message, example)| Finding {
        example,
        ..Finding::warning(place, FindingKind::LooserInCodex, message)
    }));
    notes.extend(all.notes());
    all.into_findings()
}

impl Warnings<'_> {
    /// The rules of one call, each with what covers it.
    fn of_call(&mut self, call: &[(&PrefixRule, Option<Cover>)]) {
        let (first, place) = (call[0].0, Location::of(from_file(call[0].0.source())));
        let warning = |kind, message: String| Finding::warning(place.clone(), kind, message);
        let dead = call.iter().find_map(|(rule, _)| findings::dead(rule));
        self.found.extend(dead.map(|message| warning(FindingKind::Dead, message)));

        let openings = call
            .iter()
            .filter(|(rule, _)| !rule.decision().restricts())
            .flat_map(|(rule, _)| open_ended::openings(rule));
        let (tasks, mut open): (Vec<_>, Vec<_>) =
            openings.filter(|it| it.is_banned() || self.is_allowed(it)).partition(|it| it.kind == Kind::Tasks);
        open.dedup_by(|later, earlier| later.prefix == earlier.prefix);
        self.tasks.extend((open.is_empty() && !tasks.is_empty()).then(|| place.clone()));
        if let Some(worst) = open.iter().find(|it| it.is_banned()).or(open.first()) {
            let kind = if worst.is_banned() { FindingKind::Banned } else { FindingKind::OverWide };
            self.found.push(Finding { example: Some(worst.example.clone()), ..warning(kind, too_wide(worst, &open)) });
        }

        for kind in [FindingKind::Shadowed, FindingKind::Redundant] {
            let covered: Vec<_> = call
                .iter()
                .filter_map(|(rule, cover)| Some((rule, cover.as_ref().filter(|it| it.kind == kind)?)))
                .collect();
            let Some((rule, cover)) = covered.first() else { continue };
            let is_whole = covered.len() == call.len() && covered.iter().all(|(_, other)| other.by == cover.by);
            let others = if covered.len() > 1 {
                format!("; {} more of its programs are {kind} too", covered.len() - 1)
            } else {
                String::new()
            };
            self.found.push(warning(
                kind,
                if is_whole { cover.to_string() } else { format!("for `{}`, {cover}{others}", rule.program()) },
            ));
        }

        let words = call.iter().map(|(rule, _)| rule.program()).chain(first.pattern().skip(1).flatten());
        let secrets = credentials::find(words);
        if let Some(Credential { what, .. }) = secrets.first() {
            let message = format!(
                "{what} looks like a credential. Whoever reads this file has it: remove the rule, and change it"
            );
            self.found.push(warning(FindingKind::Credential, message));
            self.credentials.entry(place.clone()).or_default().extend(secrets);
        }
    }

    /// Whether no stricter rule takes the example away.
    fn is_allowed(&self, opening: &Opening) -> bool {
        let Opening { prefix, example, .. } = opening;
        // An option can be moved or respelled, so a restriction that names one does not close the rule.
        let fixed = prefix.len() + example[prefix.len()..].iter().take_while(|word| !word.starts_with('-')).count();
        let directories = self.setup.directories.directories();
        let matches = self.rules.policy.matches(&example[..fixed], self.semantics.restrictions, directories);
        !matches.iter().any(|found| found.decision().restricts())
    }

    fn notes(&self) -> Vec<String> {
        let (policy, network) = (&self.rules.policy, &self.setup.network);
        let mut notes = Vec::new();
        if policy.network_rules().next().is_some() {
            let lists = DomainLists::new(&network.config, policy, self.semantics);
            notes.extend(match network.reach.value {
                Reach::Proxied => lists.allows_dropped().map(|why| format!("no network allow rule counts: {why}")),
                Reach::Open | Reach::Closed => {
                    Some(format!("no network rule counts, since no proxy runs: {}", network.reach))
                }
            });
        }
        if !self.tasks.is_empty() {
            let lines = listed(self.tasks.iter().map(Location::to_string));
            notes.push(format!(
                "these rules run the project's own code, which the agent can edit, outside the sandbox, and with any options: {lines}"
            ));
        }
        notes.extend([in_codex::OF_EVERY_RULE, NO_PROOF].map(str::to_owned));
        notes
    }

    fn into_findings(mut self) -> Vec<Finding> {
        let mut seen = BTreeSet::new();
        self.found.retain(|finding| seen.insert((finding.place.clone(), finding.kind)));
        for Finding { place, message, example, .. } in &mut self.found {
            let Some(secrets) = self.credentials.get(place) else { continue };
            for text in example.iter_mut().flatten().chain([message]) {
                *text = credentials::mask(text, secrets);
            }
        }
        self.found
    }
}

fn too_wide(worst: &Opening, all: &[Opening]) -> String {
    let effect = if worst.kind == Kind::Writers { "can change any file" } else { "can run any code" };
    let cure = match worst.kind {
        Kind::Options | Kind::Writers => "More words do not close that: make it prompt",
        Kind::Interpreters | Kind::Runners | Kind::Tasks => "Add more words",
    };
    let others =
        listed(all.iter().filter(|it| it.prefix != worst.prefix).map(|it| format!("`{}`", as_typed(&it.prefix))));
    let others = if others.is_empty() { others } else { format!(". The same goes for {others}") };
    format!(
        "`{}` {effect}, outside the sandbox, as in `{}`. {cure}{others}",
        as_typed(&worst.prefix),
        as_typed(&worst.example)
    )
}

fn listed(mut items: impl Iterator<Item = String>) -> String {
    let named = items.by_ref().take(MOST_NAMED).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
