//! Merging the results of `verify`. Each history is evidence about the engine that its header names, and no other.

use std::collections::{BTreeMap, BTreeSet};

use permitsim_checker::Status;

use super::evidence::HistoryLine;
use super::{Counterexample, Engine, MergedResults, SeenIn};
use crate::audit::layer::Layer;
use crate::audit::results::{History, Results};

impl MergedResults {
    pub(super) fn add_histories(&mut self, all: &[Results]) {
        let mut digests = BTreeSet::new();
        for results in all {
            let (source, verified) = (&results.file, &results.verified);
            let mut counted = BTreeMap::new();
            for history in verified.histories.iter().filter(|history| digests.insert(&history.digest)) {
                let evidence = self.evidence_of(&engine_of(history));
                evidence.add_counts(Layer::Histories, source, &history.invariants, history.evaluated_on_trust);
                counted.insert(&history.file, history);
                self.histories.push(history.clone());
            }
            // A file that was given twice has each of its excuses twice.
            let mut seen = BTreeSet::new();
            for excuse in &verified.excuses {
                let Some(history) = excuse.history.as_ref().and_then(|file| counted.get(file)) else { continue };
                if seen.insert((
                    &history.file,
                    excuse.line,
                    &excuse.invariant,
                    &excuse.cause,
                    &excuse.rule,
                    &excuse.file,
                )) {
                    self.evidence_of(&engine_of(history)).add_excuse(excuse, source, Some(history.command()));
                }
            }
            self.add_history_violations(results);
        }
    }

    fn add_history_violations(&mut self, results: &Results) {
        let (histories, violations) = (&results.verified.histories, &results.verified.violations);
        let by_file: BTreeMap<_, _> = histories.iter().map(|history| (&history.file, history)).collect();
        let listed =
            violations.iter().map(|found| (by_file[&found.file], &found.invariant, &*found.message, found.line));
        // A status of `violated` stands even if no violation is listed for it.
        let is_listed: BTreeSet<_> =
            violations.iter().map(|found| (&by_file[&found.file].digest, &found.invariant)).collect();
        let rows = histories.iter().flat_map(|history| history.invariants.iter().map(move |row| (history, row)));
        let unlisted = rows
            .filter(|(history, row)| {
                row.status == Some(Status::Violated) && !is_listed.contains(&(&history.digest, &row.name))
            })
            .map(|(history, row)| (history, &row.name, "the result does not say how", None));
        for (history, invariant, message, line) in listed.chain(unlisted) {
            let (engine, file, digest) = (history.engine.clone(), history.file.clone(), history.digest.clone());
            let found = Counterexample {
                message: message.to_owned(),
                source: results.file.clone(),
                command: Some(history.command()),
                in_history: Some(HistoryLine { engine, file, line, digest }),
                ..Counterexample::default()
            };
            self.add_violation(&engine_of(history), invariant, found, SeenIn::History(history.digest.clone()));
        }
    }
}

fn engine_of(history: &History) -> Engine {
    Engine { name: history.engine.clone(), semantics: history.semantics.clone(), is_recording: false, target: None }
}
