//! Outside edits and power losses, and the reports of what is in the rule files.

use std::collections::BTreeMap;

use permitsim_checker::history::{Cause, WorldEvent};

use super::{Driver, Untaken};
use crate::live::{Seen, in_one_text};
use crate::scenario::{PowerLoss, Step, matches};
use crate::simulator::world::disk::{View, WatchedFile};

impl Driver<'_> {
    fn rules(&self, view: View) -> Vec<u8> {
        let (disk, mut files) = (&self.disk.disk, BTreeMap::new());
        disk.watch_rule_files(&disk.locate(Some("rules")), view, |name, file| {
            if let WatchedFile::File { content, .. } = file {
                files.insert(name.to_owned(), content);
            }
        });
        in_one_text(files.values().map(|content| &content.bytes[..]))
    }

    pub(super) fn show_rules(&mut self, cause: Cause) {
        self.seen.push(Seen::Rules(self.rules(View::Cached), cause));
    }

    pub(super) fn show_what_is_durable(&mut self) {
        let rules = self.disk.disk.take_changed().then(|| self.rules(View::Durable));
        if let Some(rules) = rules.filter(|rules| *rules != self.durable_rules) {
            self.seen.push(Seen::DurableRules(rules.clone()));
            self.durable_rules = rules;
        }
    }

    pub(super) fn edit(&mut self, step: &Step) -> Result<(), Untaken> {
        let changes_rules = !matches!(step, Step::Lock(_) | Step::Unlock(_));
        // What is missing already must not be put down to this edit.
        self.show_rules(Cause::Unexplained);
        self.editor.act(step, &mut self.disk.disk).map_err(|error| Untaken::Obstacle(error.to_string()))?;
        if changes_rules {
            self.sessions.iter_mut().for_each(|session| session.saves.note_edit());
            self.show_rules(Cause::Edit);
        }
        Ok(())
    }

    pub(super) fn lose_power(&mut self, step: &PowerLoss) {
        self.crash_all();
        self.editor.release_locks();
        self.show_rules(Cause::Unexplained);
        let (mut kept, mut lost) = (Vec::new(), Vec::new());
        self.disk.disk.lose_power(|change| {
            let name = change.to_string();
            let survives = match &step.keep {
                Some(patterns) => patterns.iter().any(|pattern| matches(pattern, &name)),
                None => Self::draw(&mut self.dice, 2) == 0,
            };
            if survives { &mut kept } else { &mut lost }.push(name);
            survives
        });
        self.note_of_world(WorldEvent::PowerLoss { kept, lost });
        self.show_rules(Cause::PowerLoss);
    }
}
