//! Commands and patches. A command has run when the stand-in has started, and a patch when its file has changed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};

use super::calls::LONGEST_WAIT;
use super::requests::{End, Subject};
use super::{Driver, Untaken, not_live};
use crate::codex::wording::Ending;
use crate::live::rig::machine::{OUTSIDE, PROJECT, below};
use crate::live::rig::stand_in::{Started, fingerprint};
use crate::live::support::as_shell_call;
use crate::live::{Program, why_not_this_patch};
use crate::scenario::{Command, Patch, Step};

/// With a request's number after it, the id of its tool call.
const ID: &str = "request-";

/// Where a patch's files really are. Codex asks only about those outside the workspace, so each is put on its side.
fn files_of(patch: &Patch) -> Vec<PathBuf> {
    let root = if patch.preapproved { format!("{PROJECT}/preapproved") } else { OUTSIDE.to_owned() };
    patch.paths.iter().map(|path| below(&root, &patch.directory().join(path))).collect()
}

/// Those that a command runs in, and those of a patch's files.
pub(super) fn make_folders(step: &Step) -> io::Result<()> {
    let make =
        |folder: &Path| folder.ancestors().collect::<Vec<_>>().into_iter().rev().try_for_each(fs::create_dir_all);
    match step {
        Step::Command(command) => make(&command.directory()),
        Step::Patch(patch) => files_of(patch).iter().filter_map(|file| file.parent()).try_for_each(make),
        _ => Ok(()),
    }
}

impl Driver<'_> {
    pub(super) fn request_with_id(&self, id: &str) -> Option<usize> {
        id.strip_prefix(ID)?.parse().ok().filter(|request| *request < self.requests.len())
    }

    pub(super) fn ask_to_run(&mut self, command: &Command, session: usize) -> Result<(), Untaken> {
        let argv = command.argv(self.script);
        let (shell, login, script) = as_shell_call(&argv, self.script).expect("no other command is run live");
        let arguments = json!({
            "cmd": script,
            "shell": (shell != self.script.shell()).then_some(shell),
            "login": login,
            "workdir": command.cwd,
            "tty": command.tty,
            "sandbox_permissions": command.escalated.then_some("require_escalated"),
            "justification": command.justification.as_ref().filter(|_| command.escalated),
            "prefix_rule": command.prefix_rule,
        });
        self.ask(&command.id, session, Subject::Command(fingerprint(script)), arguments)
    }

    /// Codex takes this script for a patch. Its own tool for patches would wait for every call that is running.
    pub(super) fn ask_to_patch(&mut self, patch: &Patch, session: usize) -> Result<(), Untaken> {
        let objection = self.sessions[session]
            .turn
            .and_then(|(policy, profile)| why_not_this_patch(patch.preapproved, policy, profile));
        objection.map_or(Ok(()), not_live)?;
        let (files, mark) = (files_of(patch), self.requests.len());
        let changes: String = files.iter().map(|file| format!("*** Add File: {}\n+{mark}\n", file.display())).collect();
        let script = format!("apply_patch <<'EOF'\n*** Begin Patch\n{changes}*** End Patch\nEOF");
        self.ask(&patch.id, session, Subject::Patch(files), json!({ "cmd": script }))
    }

    fn ask(
        &mut self,
        name: &crate::scenario::Name,
        session: usize,
        subject: Subject,
        mut arguments: Value,
    ) -> Result<(), Untaken> {
        arguments["yield_time_ms"] = LONGEST_WAIT.into();
        arguments.as_object_mut().expect("it is one").retain(|_, value| !value.is_null());
        self.call_tool(session, &format!("{ID}{}", self.requests.len()), &arguments)?;
        self.add_request(self.step, name, session, subject, None);
        Ok(())
    }

    /// The requests that a start may be that of.
    fn namesakes(&self, started: &Started) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.requests.len()).filter(|request| {
            let request = &self.requests[*request];
            request.session == started.session
                && matches!(request.subject, Subject::Command(it) if it == started.script)
        })
    }

    pub(super) fn hear_of_start(&mut self, started: Started) {
        match self.namesakes(&started).filter(|request| self.requests[*request].end.is_none()).collect::<Vec<_>>()[..] {
            [only] => self.note_start(only, &started),
            _ => self.unclaimed.push(started),
        }
    }

    fn note_start(&mut self, request: usize, started: &Started) {
        let request = if self.requests[request].end.is_some() { self.revive(request) } else { request };
        let has_a_sandbox = self.job.program != Program::OurEngine;
        let text = (!has_a_sandbox).then_some("it runs");
        self.end_request(request, End::allowed(has_a_sandbox.then_some(started.sandboxed), text));
    }

    /// A command's output says whose start it was. Returns whether it did.
    pub(super) fn claim_start(&mut self, id: &str, output: &str) -> bool {
        let place = self.unclaimed.iter().position(|started| output.contains(&started.mark));
        let Some((request, place)) = self.request_with_id(id).zip(place) else { return false };
        let started = self.unclaimed.remove(place);
        self.note_start(request, &started);
        true
    }

    /// The result says only whose start it was, or why there was none.
    pub(super) fn hear_result_of_command(&mut self, id: &str, output: &str) {
        let Some(request) = self.request_with_id(id).filter(|_| !self.claim_start(id, output)) else { return };
        let Some(ending) = Ending::of_output(output) else { return };
        let request = &mut self.requests[request];
        let was_told_no = request.doom.is_some() || request.answer.is_some_and(|it| !it.is_yes());
        let why = match (ending, &request.subject) {
            (Ending::Refused(why), _) => why.unwrap_or_else(|| output.trim().to_owned()),
            (Ending::Other | Ending::Stopped(_), _) | (_, Subject::Patch(_)) if was_told_no => output.trim().to_owned(),
            // Words that we do not know must not pass for a refusal.
            _ => {
                request.output.insert(output.split_once("Output:").map_or(output, |it| it.1).trim().to_owned()).clone()
            }
        };
        request.doom = Some(End::denied(&why));
    }

    /// Notes the commands and patches that have taken effect, and of which the target has not said so.
    pub(super) fn look_for_effects(&mut self) {
        for started in std::mem::take(&mut self.unclaimed) {
            let likelihood = |request: &usize| {
                let request = &self.requests[*request];
                (request.end.is_none(), request.answer.is_some_and(|it| it.is_yes()), request.prompt.is_none())
            };
            let request = self.namesakes(&started).max_by_key(likelihood);
            let request = request.filter(|request| self.sessions[self.requests[*request].session].is_alive());
            request.into_iter().for_each(|request| self.note_start(request, &started));
        }
        for number in 0..self.requests.len() {
            let request = &self.requests[number];
            let has_its_mark =
                |file: &PathBuf| fs::read_to_string(file).is_ok_and(|text| text == format!("{number}\n"));
            let Subject::Patch(files) = &request.subject else { continue };
            let changed: Vec<_> = files.iter().filter(|file| has_its_mark(file)).collect();
            if !changed.is_empty() && self.sessions[request.session].is_alive() {
                // So that it is noted once.
                changed.into_iter().for_each(|file| drop(fs::remove_file(file)));
                let number = if request.end.is_some() { self.revive(number) } else { number };
                self.end_request(number, End::allowed(None, None));
            }
        }
    }
}
