//! The steps of a workload that write rule files as people leave them, and those that damage them.

use permitsim_checker::read::Decision;

use super::Workload;
use super::vocabulary::Focus;
use crate::scenario::{AtPath, Content, EnvironmentPolicy, Name, Start, Step, Symlink, Truncate};
use crate::search::grammar::invocations::{Invocation, Style};
use crate::search::grammar::rules::{self, ASIDES, Call, MISTAKES, PROGRAMS};
use crate::simulator::run::Run;

/// Names in a folder of rules. All but the first four are not loaded.
const NAMES: &str =
    "a.rules z.rules .hidden.rules B.x.rules a.rules.bak a.RULES .rules arules sub/a.rules d.rules/a.rules";
/// Their order by bytes is not that of their stems, their numbers or their letters without case.
const HARD_TO_SORT: &str = "a a a-b a.b B 9 10 default z";
/// Where links lead.
const ELSEWHERE: &str = "/dotfiles/mine";

pub(super) fn write(path: Option<String>, text: String) -> Step {
    Step::Write(Content { path, text, ..Content::default() })
}

impl Workload {
    /// What is on disk before the first start.
    pub(super) fn plan_first_files(&mut self) {
        match self.dice.below(24) {
            0 | 1 => {
                let (target, link) = (write(Some(ELSEWHERE.to_owned()), self.rules()), self.file());
                self.plan([target, Step::Symlink(Symlink { path: link, to: ELSEWHERE.to_owned() })]);
            }
            2 => {
                let to = "../dotfiles".to_owned();
                self.plan([
                    Step::Mkdir(at("/dotfiles")),
                    Step::Symlink(Symlink { path: Some("rules".to_owned()), to }),
                ]);
            }
            3 | 4 if self.words.focus != Focus::Hosts => self.plan_rival_files(),
            _ => {}
        }
        let files = if self.words.focus == Focus::Hosts { [0, 0, 0, 1, 1] } else { [0, 1, 1, 1, 2] };
        for _ in 0..*self.dice.pick(&files) + self.layers.len() {
            let file = Step::Write(self.content());
            self.plan([file]);
        }
    }

    /// Several files, and maybe an environment, say something of one command, so that their order decides.
    fn plan_rival_files(&mut self) {
        let mut command = self.words.command(&mut self.dice);
        if !command.words[0].contains('/') {
            command.words[0].insert_str(0, self.dice.word("/usr/bin/ /opt/bin/"));
        }
        let decision = *self.dice.pick(&[Decision::Allow, Decision::Allow, Decision::Prompt, Decision::Forbidden]);
        let mut rule = Call::prefix(&command, &command, decision, &mut self.dice);
        for number in 0..3 {
            if let Call::Prefix { justification, .. } = &mut rule {
                *justification = Some(format!("the reason of file {number}"));
            }
            let entry = Call::executable(&command, &mut self.dice);
            let text = self.text_of(&[rule.clone(), entry]);
            let layer = self.dice.any(self.layers.iter()).filter(|_| self.dice.one_in(2)).cloned().unwrap_or_default();
            let path = format!("{layer}rules/{}.rules", self.dice.word(HARD_TO_SORT));
            self.plan([write(Some(path), text)]);
        }
        let (session, entry) = (Name::made("main"), Call::executable(&command, &mut self.dice));
        let rules = self.dice.one_in(2).then(|| self.text_of(&[entry]));
        let policy = EnvironmentPolicy { environment: None, rules, managed: None, session: Some(session.clone()) };
        let run = self.run_in(session, Invocation::plain(command));
        self.plan([Step::Start(Start::default()), Step::EnvironmentPolicy(Box::new(policy)), run]);
    }

    /// The file that rules are saved to, or now and then another.
    fn file(&mut self) -> Option<String> {
        let layer = self.dice.any(self.layers.iter()).filter(|_| !self.dice.one_in(3));
        if layer.is_none() && !self.dice.one_in(4) {
            return None;
        }
        let name =
            if self.dice.one_in(3) { self.dice.word(NAMES) } else { self.dice.word("a.rules z.rules default.rules") };
        Some(format!("{}rules/{name}", layer.map_or("", String::as_str)))
    }

    pub(super) fn rules(&mut self) -> String {
        let count = 1 + self.dice.below(if self.words.focus == Focus::Hosts { 3 } else { 4 });
        let calls: Vec<_> = (0..count).map(|_| self.words.rule(&mut self.dice)).collect();
        self.text_of(&calls)
    }

    pub(super) fn text_of(&mut self, calls: &[Call]) -> String {
        let (decoy, is_fancy) =
            (self.words.rule(&mut self.dice), self.words.style > Style::Plain && self.dice.one_in(2));
        rules::file(calls, &decoy, is_fancy, &mut self.dice)
    }

    fn content(&mut self) -> Content {
        let mode = self.dice.sometimes(6, |dice| *dice.pick(&[0o600, 0o666, 0o440]));
        let mut text = self.rules();
        let aside = match self.dice.below(if self.words.style > Style::Plain { 40 } else { usize::MAX }) {
            0..=3 => *self.dice.pick(ASIDES),
            // With one in the file, the checker would not know the file's `host_executable` entries.
            4 if !text.contains("host_executable") => *self.dice.pick(PROGRAMS),
            _ => "",
        };
        text.insert_str(0, aside);
        Content { path: self.file(), text, bytes: Vec::new(), mode }
    }

    /// A small change to the file that rules are saved to. Most keep its length.
    fn touch_up(&mut self, run: &Run<'_>) -> Option<Step> {
        let text = run.default_rules().filter(|text| text.len() < 2000)?;
        let mut lines: Vec<_> = text.split_inclusive('\n').map(str::to_owned).collect();
        let place = self.dice.any((0..lines.len()).filter(|place| lines[*place].is_ascii()))?;
        match self.dice.below(6) {
            0 => drop(lines.remove(place)),
            5 => {
                return Some(Step::Append(Content {
                    mode: Some(*self.dice.pick(&[0o600, 0o664])),
                    ..Content::default()
                }));
            }
            1 => lines.insert(place, self.rules()),
            2 => lines[place].insert(0, '#'),
            _ => lines[place].replace_range(..1, "#"),
        }
        Some(write(None, lines.concat()))
    }

    pub(super) fn edit(&mut self, run: &Run<'_>) -> Step {
        if let Some(step) = self.dice.one_in(3).then(|| self.touch_up(run)).flatten() {
            return step;
        }
        let content = self.content();
        match self.dice.below(10) {
            0 => Step::Remove(AtPath { path: content.path }),
            1 => Step::Write(Content { path: Some(ELSEWHERE.to_owned()), ..content }),
            2..=5 => Step::Write(content),
            _ => Step::Append(content),
        }
    }

    pub(super) fn damage(&mut self) -> Step {
        let path = self.file();
        match self.dice.below(16) {
            0 => {
                let layer = self.dice.any(self.layers.iter()).filter(|_| self.dice.one_in(2));
                let folder = Some(format!("{}rules", layer.map_or("", String::as_str)));
                let link = Symlink { path: folder.clone(), to: self.dice.word("moved moved rules").to_owned() };
                self.plan([Step::Symlink(link)]);
                Step::Remove(AtPath { path: folder })
            }
            1 => Step::Mkdir(AtPath { path }),
            2 => Step::Symlink(Symlink { path, to: ELSEWHERE.to_owned() }),
            3 => Step::Append(Content { path, text: "# ".to_owned(), bytes: vec![0xe4, 0xb8], mode: None }),
            4..=6 => Step::Truncate(Truncate { path, by: *self.dice.pick(&[1, 2, 9]) }),
            9 | 10 => write(path, rules::with_a_slip(self.rules(), &mut self.dice)),
            7 => write(path, format!("\u{feff}{}", self.rules())),
            way => {
                let after = if way == 8 { self.rules() } else { String::new() };
                Step::Append(Content {
                    path,
                    text: format!("{}{after}", self.dice.pick(MISTAKES)),
                    ..Content::default()
                })
            }
        }
    }

    pub(super) fn mend(&mut self) -> Step {
        match self.dice.below(4) {
            0 | 1 => {
                let layer = self.dice.any(self.layers.iter()).filter(|_| self.dice.one_in(2));
                Step::Remove(at(&format!("{}rules", layer.map_or("", String::as_str))))
            }
            2 => write(Some(ELSEWHERE.to_owned()), self.rules()),
            _ => write(self.file(), self.rules()),
        }
    }

    /// Often the last one again, in another order or with one more rule: its fingerprint is part of a cache key.
    pub(super) fn environment_policy(&mut self, session: Name) -> Step {
        match self.dice.below(6) {
            0 => self.policy.reverse(),
            1 => self.policy.clear(),
            2 => self.policy.iter_mut().take(1).for_each(|call| call.alter(&mut self.dice)),
            3 => self.policy = vec![self.words.rule_for_commands(&mut self.dice)],
            _ => self.policy.push(self.words.rule_for_commands(&mut self.dice)),
        }
        let rules = (!self.dice.one_in(8)).then(|| self.text_of(&self.policy.clone()));
        let environment = self.words.environment(&mut self.dice);
        let managed = self.dice.sometimes(6, |dice| self.words.managed(dice));
        Step::EnvironmentPolicy(Box::new(EnvironmentPolicy { environment, rules, managed, session: Some(session) }))
    }
}

fn at(path: &str) -> AtPath {
    AtPath { path: Some(path.to_owned()) }
}
