//! The messages about prompts: the server's requests, their answers, and what it then says of a saved rule.

use serde::de::Error as _;

use super::{LogBuilder, Read, item, params};
use crate::codex::protocol::{self as wire, Approval, Decision, Response};
use crate::codex::wording;
use crate::record::import::log::{Event, Prompt, PromptNo, PromptSubject, Target};
use crate::record::import::owner::MOST_CANDIDATES;
use crate::record::transcript::Reader;

impl LogBuilder {
    pub(super) fn request(&mut self, method: &str, id: String, reader: &Reader<'_>) -> Read {
        self.prompt_with_id.remove(&id);
        match method {
            "item/commandExecution/requestApproval" | "item/fileChange/requestApproval" => {}
            "item/permissions/requestApproval" | "execCommandApproval" | "applyPatchApproval" => {
                self.gap("prompts for permissions, and those of the first protocol version, are not imported");
                return Ok(());
            }
            "mcpServer/elicitation/request" => {
                self.gap("prompts about MCP tools, and other questions of MCP servers, are not imported");
                return Ok(());
            }
            "item/tool/requestUserInput" => {
                self.gap("questions to the user are not imported; some releases ask about MCP tools in this way");
                return Ok(());
            }
            unknown if unknown.to_lowercase().contains("approval") => {
                self.gap("this is a kind of prompt that import does not know, so it is left out");
                return Ok(());
            }
            _ => return Ok(()),
        }
        let approval: Approval = params(reader)?;
        if approval.kind.as_deref() == Some("writeStdin") {
            self.gap("prompts about input for a running process are not imported");
            return Ok(());
        }
        let (thread, prompt) = (self.enter(reader)?, self.log.prompts.len());
        let about = match Target::of(&approval.item_id) {
            Some(target) => {
                self.now[thread].unplaced.push(prompt);
                PromptSubject::Host(
                    target,
                    self.now[thread].running.iter().rev().take(MOST_CANDIDATES).copied().collect(),
                )
            }
            None if approval.network_approval_context.is_some() => {
                return Err(serde_json::Error::custom("its itemId is not network#ENVIRONMENT#PROTOCOL#HOST#PORT#UUID"));
            }
            None => {
                let number = self.live_call(&approval.item_id, reader)?;
                let call = &mut self.log.calls[number];
                call.prompts.push(prompt);
                call.command = call.command.take().or_else(|| approval.command.clone());
                if let (None, Some(command)) = (&call.arguments, &call.command) {
                    call.arguments = self.now[thread].script.arguments_of(command);
                }
                if method.contains("fileChange") {
                    call.paths.get_or_insert_default();
                } else if call.command.is_none() && call.arguments.is_none() {
                    return Err(serde_json::Error::missing_field("command"));
                }
                PromptSubject::Call(number)
            }
        };
        let environment = if let PromptSubject::Host(target, _) = &about { Some(&target.environment) } else { None };
        let environments = &mut self.log.threads[thread].environments;
        let environment = environment.or(approval.environment_id.as_ref());
        environments.extend(environment.filter(|named| !environments.contains(named)).cloned());
        let (turn, line) = (self.now[thread].turn, self.line);
        self.log.prompts.push(Prompt::new(thread, turn, line, approval, about));
        self.prompt_with_id.insert(id, prompt);
        self.push(Event::Asked(prompt));
        Ok(())
    }

    pub(super) fn answer(&mut self, id: &str, reader: &Reader<'_>) {
        let Some(number) = self.prompt_with_id.remove(id) else { return };
        let decided = reader.message::<Response<wire::Decided>>().ok().and_then(|response| response.result);
        let decision = decided.map_or(Decision::Unreadable, |decided| decided.decision);
        let answer = self.seen(decision);
        let prompt = &mut self.log.prompts[number];
        prompt.answer = Some(answer);
        if prompt.start_of_warning().is_some() {
            self.now[prompt.thread].saving.push(number);
        }
        self.push(Event::Answered(number));
    }

    pub(super) fn warning(&mut self, text: String, reader: &Reader<'_>) -> Read {
        if ![wording::HOST_NOT_SAVED, wording::PREFIX_NOT_SAVED].iter().any(|start| text.starts_with(start)) {
            return Ok(());
        }
        let thread = self.known_thread(reader)?;
        let fits = |prompt: &PromptNo| {
            self.log.prompts[*prompt].start_of_warning().is_some_and(|start| text.starts_with(start))
        };
        let saving = thread.map(|thread| &mut self.now[thread].saving);
        match saving.and_then(|saving| Some(saving.remove(saving.iter().rposition(fits)?))) {
            Some(prompt) => self.log.prompts[prompt].warning = Some(self.seen(text)),
            None => self.gap("this warning follows no answer that saves a rule, so it is left out"),
        }
        Ok(())
    }

    /// Only the server speaks as the developer, so neither the user nor the model can pass for it.
    pub(super) fn notice(&mut self, reader: &Reader<'_>) {
        let Ok(Some(thread)) = self.known_thread(reader) else { return };
        // Most messages are of no interest, and may be long.
        if self.now[thread].saving.is_empty() || !item::<wire::Speaker>(reader).is_ok_and(|it| it.role == "developer") {
            return;
        }
        let parts = item::<wire::RawMessage>(reader).into_iter().flat_map(|message| message.content);
        for saved in parts.flat_map(|part| wording::saved_by(&part.text)) {
            let (saving, prompts) = (&mut self.now[thread].saving, &mut self.log.prompts);
            let asked_for_it =
                |prompt: &PromptNo| prompts[*prompt].decision().is_some_and(|answer| answer.what == saved);
            if let Some(place) = saving.iter().rposition(asked_for_it) {
                prompts[saving.remove(place)].notice = Some(self.line);
            }
        }
    }
}
