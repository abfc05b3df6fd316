//! The steps of a workload that write rules, and those that damage them.

use permitsim_engine::review::Asked;

use super::vocabulary::PREFIX_RULES;
use super::{Workload, request_name};
use crate::scenario::{
    AtPath, Content, EnvironmentPolicy, Hold, Located, Name, Op, Reply, Step, Symlink, Truncate, With,
};
use crate::simulator::run::Run;

impl Workload<'_> {
    /// The file that rules are saved to, or now and then another.
    fn file(&mut self) -> Option<String> {
        self.dice.one_in(4).then(|| "rules/a.rules".to_owned())
    }

    fn rule(&mut self) -> String {
        if self.dice.one_in(2) {
            return [self.dice.pick(&PREFIX_RULES), "\n"].concat();
        }
        let (host, protocol, decision) = (self.host(), self.protocol().in_rule(), self.dice.pick(&["allow", "deny"]));
        ["network_rule(\"", host.as_str(), "\", \"", protocol, "\", \"", decision, "\")\n"].concat()
    }

    pub(super) fn edit(&mut self) -> Step {
        let text = (0..=self.dice.below(3)).map(|_| self.rule()).collect();
        let content = Content { path: self.file(), text, bytes: Vec::new() };
        match self.dice.below(10) {
            0 => Step::Remove(AtPath { path: content.path }),
            1 => Step::Write(Content { path: Some("mine".to_owned()), ..content }),
            2..=5 => Step::Write(content),
            _ => Step::Append(content),
        }
    }

    /// An answer saves a rule, and its file is edited or replaced while the commit stands at one of its calls. A race
    /// seldom hits so short a moment.
    pub(super) fn edit_during_commit(&mut self, run: &Run<'_>) -> Option<Step> {
        let (request, _) = run.reviews().pick(|count| self.dice.below(count)).filter(|(_, by)| *by != Asked::Hook)?;
        let op = *self.dice.pick(&[Op::Read, Op::Write, Op::Sync, Op::Rename, Op::Rename, Op::SyncDir]);
        let mut steps = vec![Step::Answer(Box::new(Reply::new(request_name(request, run), With::AllowAlways)))];
        steps.extend(self.dice.one_in(3).then(|| Step::Remove(AtPath::default())));
        steps.extend([self.edit(), Step::Release(Located::made(op))]);
        self.planned.extend(steps.into_iter().rev());
        Some(Step::Hold(Box::new(Hold { op, nth: None, path: None, session: None })))
    }

    pub(super) fn damage(&mut self) -> Step {
        let path = self.file();
        match self.dice.below(9) {
            8 => {
                let folder = Some("rules".to_owned());
                self.planned.push(Step::Symlink(Symlink { path: folder.clone(), to: "moved".to_owned() }));
                Step::Remove(AtPath { path: folder })
            }
            0 => Step::Mkdir(AtPath { path }),
            1 => Step::Symlink(Symlink { path, to: "../mine".to_owned() }),
            2 => Step::Append(Content { path, text: "# ".to_owned(), bytes: vec![0xe4, 0xb8] }),
            3..=5 => Step::Truncate(Truncate { path, by: *self.dice.pick(&[1, 2, 9]) }),
            _ => Step::Append(Content { path, text: "prefix_rule([\"ca".to_owned(), bytes: Vec::new() }),
        }
    }

    pub(super) fn mend(&mut self) -> Step {
        match self.dice.below(3) {
            0 => Step::Remove(AtPath { path: Some("rules".to_owned()) }),
            1 => Step::Write(Content { path: Some("mine".to_owned()), text: self.rule(), bytes: Vec::new() }),
            _ => Step::Write(Content { path: self.file(), text: self.rule(), bytes: Vec::new() }),
        }
    }

    pub(super) fn environment_policy(&mut self, session: Name) -> Step {
        let rules = (!self.dice.one_in(4)).then(|| (*self.dice.pick(&PREFIX_RULES)).to_owned());
        Step::EnvironmentPolicy(Box::new(EnvironmentPolicy {
            environment: self.environment(),
            rules,
            session: Some(session),
        }))
    }
}
