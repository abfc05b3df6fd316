//! The messages about commands and patches: their items, and the raw events of the model's calls.

use super::{LogBuilder, Read, item};
use crate::codex::protocol::{self as wire, Item};
use crate::codex::wording::Ending;
use crate::record::import::code_mode::{self, CodeScript};
use crate::record::import::log::{Call, CallNo, Event, PromptSubject};
use crate::record::import::owner::MOST_CANDIDATES;
use crate::record::transcript::Reader;

impl LogBuilder {
    fn known_call(&self, id: &str, reader: &Reader<'_>) -> Read<Option<CallNo>> {
        Ok(self.known_thread(reader)?.and_then(|thread| self.now[thread].calls.get(id).copied()))
    }

    fn add_call(&mut self, id: &str, reader: &Reader<'_>) -> Read<CallNo> {
        let (thread, call) = (self.enter(reader)?, self.log.calls.len());
        self.log.calls.push(Call { thread, turn: self.now[thread].turn, began: self.line, ..Call::default() });
        self.now[thread].calls.insert(id.to_owned(), call);
        self.now[thread].running.insert(call);
        Ok(call)
    }

    /// The call that has this id and has not ended, or else a new one: a model may use an id twice.
    pub(super) fn live_call(&mut self, id: &str, reader: &Reader<'_>) -> Read<CallNo> {
        let known = self.known_call(id, reader)?;
        match known.filter(|call| self.now[self.log.calls[*call].thread].running.contains(call)) {
            Some(call) => Ok(call),
            None => self.add_call(id, reader),
        }
    }

    pub(super) fn item(&mut self, item: Item, is_complete: bool, reader: &Reader<'_>) -> Read {
        // What the user types, and input for a running process, is not put to the policy.
        if matches!(item.source.as_deref(), Some("userShell" | "unifiedExecInteraction")) {
            return Ok(());
        }
        let number = match self.known_call(&item.id, reader)?.filter(|_| is_complete) {
            Some(known) => known,
            None => self.live_call(&item.id, reader)?,
        };
        let ending = is_complete.then(|| Ending::of_item(&item));
        let call = &mut self.log.calls[number];
        (call.command, call.cwd) = (call.command.take().or(item.command), call.cwd.take().or(item.cwd));
        if let Some(changes) = item.changes {
            let touched = |change: wire::Change| [Some(change.path), change.kind.and_then(|kind| kind.move_path)];
            call.paths = Some(changes.into_iter().flat_map(touched).flatten().collect());
        } else if call.began == self.line {
            call.arguments =
                call.command.as_ref().and_then(|command| self.now[call.thread].script.arguments_of(command));
            for prompt in self.now[call.thread].unplaced.iter().rev().take(MOST_CANDIDATES) {
                if let PromptSubject::Host(_, candidates) = &mut self.log.prompts[*prompt].about {
                    candidates.insert(number);
                }
            }
        }
        self.judge(number);
        if item.process_id.is_some() && !is_complete {
            self.see_running(number);
        }
        ending.into_iter().for_each(|ending| self.end(number, ending));
        Ok(())
    }

    pub(super) fn raw_item(&mut self, reader: &Reader<'_>) -> Read {
        let wire::ItemKind { kind, name } = item(reader)?;
        match (kind.as_str(), name.as_ref().and_then(|name| name.as_str())) {
            ("function_call", Some("exec_command" | "shell_command")) => {
                let function: wire::FunctionCall = item(reader)?;
                // Arguments that do not parse are the model's mistake, and no command comes of them.
                if let Ok(arguments) = serde_json::from_str(&function.arguments) {
                    let call = self.add_call(&function.call_id, reader)?;
                    self.log.calls[call].arguments = Some(arguments);
                }
            }
            ("custom_tool_call", Some(code_mode::TOOL)) => {
                let thread = self.enter(reader)?;
                self.now[thread].script = CodeScript::read(&item::<wire::CustomCall>(reader)?.input);
            }
            ("custom_tool_call_output", _) => self.script_output(reader)?,
            ("function_call_output", _) => {
                // That of `wait`, for a script that took long.
                self.script_output(reader)?;
                let id = item::<wire::CallId>(reader)?.call_id.unwrap_or_default();
                let call = self.known_call(&id, reader)?.filter(|call| self.log.calls[*call].arguments.is_some());
                if let Some((call, told)) =
                    call.and_then(|call| Some((call, item::<wire::FunctionOutput>(reader).ok()?)))
                {
                    self.judge(call);
                    match Ending::of_output(&told.output) {
                        Some(ending) => self.end(call, ending),
                        None => self.see_running(call),
                    }
                }
            }
            ("message", _) => self.notice(reader),
            _ => {}
        }
        Ok(())
    }

    fn script_output(&mut self, reader: &Reader<'_>) -> Read {
        let Some(thread) = self.known_thread(reader)?.filter(|thread| self.now[*thread].script.is_running()) else {
            return Ok(());
        };
        let Ok(wire::ScriptOutput { output }) = item(reader) else { return Ok(()) };
        let told = self.now[thread].script.take_output(&output);
        for refused in told.refused {
            let call = self.add_call("", reader)?;
            (self.log.calls[call].command, self.log.calls[call].arguments) = (refused.command, refused.arguments);
            self.judge(call);
            self.end(call, refused.ending);
        }
        if told.lacks_a_command {
            self.gap(code_mode::NO_TRACE);
        }
        Ok(())
    }

    fn see_running(&mut self, call: CallNo) {
        if self.log.calls[call].ran.is_none() {
            self.log.calls[call].ran = Some(self.line);
            self.push(Event::Ran(call));
        }
    }

    fn judge(&mut self, call: CallNo) {
        if self.judged.insert(call) {
            self.push(Event::Judged(call));
        }
    }

    fn end(&mut self, number: CallNo, ending: Ending) {
        let (ending, call) = (self.seen(ending), &mut self.log.calls[number]);
        let (thread, is_first) = (call.thread, call.ending.is_none());
        call.end(ending);
        if is_first {
            self.now[thread].running.remove(&number);
            self.place_prompts(thread);
            self.push(Event::Ended(number));
        }
    }
}
