//! The steps of a workload that ask to run a command or to change files.

use std::path::PathBuf;

use super::{Workload, request_name};
use crate::scenario::{Command, Name, Patch, SandboxDenial, Step};
use crate::search::grammar::invocations::{Invocation, Style};
use crate::simulator::run::Run;

/// Several of each mean the same.
const DIRECTORIES: &str = "sub sub/ sub/.. . /project/sub/../sub /usr/bin /projects /";
const FILES: &str = "a a b b A ./a sub/../a /project/a sub/a sub a/ ../a a.bak";

impl Workload {
    pub(super) fn command(&mut self, session: Name) -> Step {
        let (command, other) = (self.words.command(&mut self.dice), self.words.command(&mut self.dice));
        let invocation = match self.dice.below(100) {
            // On either side of the dangerous test's limit.
            0..=2 if self.words.style == Style::Devious => {
                Invocation::deep(command, 7 + self.dice.below(3), &mut self.dice)
            }
            _ => Invocation::draw(command, other, self.words.style, &mut self.dice),
        };
        self.run_in(session, invocation)
    }

    pub(super) fn run_in(&mut self, session: Name, invocation: Invocation) -> Step {
        let (escalated, environment) = (self.dice.one_in(3), self.words.environment(&mut self.dice));
        let mut step = Command { session: Some(session), escalated, environment, ..self.words.step(&invocation) };
        if self.dice.one_in(3) {
            self.vary(&mut step);
        }
        step.justification = self.dice.one_in(4).then(|| "the model's reason".to_owned());
        if self.dice.one_in(4) {
            let other = self.words.command(&mut self.dice).words;
            let commands = step.spells.iter().flatten().chain(&step.argv).chain([&other]);
            let words = self.dice.any(commands).unwrap_or(&other);
            let length = if self.dice.one_in(16) { 0 } else { 1 + self.dice.below(words.len().min(3)) };
            step.prefix_rule = Some(words[..length].to_vec());
        }
        self.ask(Step::Command(Box::new(step)), Some(invocation))
    }

    /// Changes one of the things that the session's cache goes by.
    fn vary(&mut self, step: &mut Command) {
        match self.dice.below(6) {
            0 | 1 => step.cwd = Some(self.dice.word(DIRECTORIES).into()),
            2 => step.tty ^= true,
            3 => step.additional_permissions = Some(self.dice.word("network disk").to_owned()),
            4 => step.escalated ^= true,
            _ => step.environment = self.words.environment(&mut self.dice),
        }
    }

    pub(super) fn command_like(&mut self, mut step: Command, invocation: &Invocation) -> Step {
        let mut invocation = invocation.clone();
        match self.dice.below(10) {
            0..=2 => self.vary(&mut step),
            3..=5 => invocation = invocation.relative(self.words.command(&mut self.dice), &mut self.dice),
            6 => step.session = Some(self.session()),
            _ => {}
        }
        let Command { run, argv, spells, truth, .. } = self.words.step(&invocation);
        self.ask(Step::Command(Box::new(Command { run, argv, spells, truth, ..step })), Some(invocation))
    }

    pub(super) fn patch(&mut self, session: Name) -> Step {
        let count = if self.dice.one_in(24) { 0 } else { *self.dice.pick(&[1, 1, 2, 3]) };
        let patch = Patch {
            id: Name::default(),
            paths: (0..count).map(|_| self.file_to_patch()).collect(),
            cwd: self.dice.sometimes(6, |dice| dice.word(DIRECTORIES).into()),
            reason: self.dice.one_in(8).then(|| "outside the project".to_owned()),
            preapproved: self.dice.one_in(8),
            environment: self.words.environment(&mut self.dice),
            session: Some(session),
        };
        self.ask(Step::Patch(Box::new(patch)), None)
    }

    fn file_to_patch(&mut self) -> PathBuf {
        self.dice.word(FILES).into()
    }

    pub(super) fn patch_like(&mut self, mut patch: Patch) -> Step {
        match self.dice.below(8) {
            0 | 1 => patch.paths.insert(self.dice.below(patch.paths.len() + 1), self.file_to_patch()),
            2 => drop(patch.paths.pop()),
            3 => patch.cwd = Some(self.dice.word(DIRECTORIES).into()),
            4 => patch.reason = patch.reason.xor(Some("outside the project".to_owned())),
            5 => patch.environment = self.words.environment(&mut self.dice),
            _ => {}
        }
        self.ask(Step::Patch(Box::new(patch)), None)
    }

    pub(super) fn sandbox_denial(&mut self, run: &Run<'_>) -> Option<Step> {
        let of = request_name(self.dice.any(run.sandboxed_commands())?, run);
        Some(self.ask(Step::SandboxDenial(SandboxDenial { id: Name::default(), of }), None))
    }
}
