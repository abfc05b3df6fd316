//! The checks that need the whole scenario: every name refers to something, and no step is empty of meaning.

use std::collections::BTreeSet;

use permitsim_engine::EnvironmentId;
use permitsim_engine::semantics::Semantics;

use super::limits::{MAX_RACE_STEPS, MAX_STEPS, MAX_TURMOIL_STEPS, too_many_steps};
use super::read::{Mistake, suggest};
use super::schedule::{member_names, split_count};
use super::{
    Content, Errno, Expect, Fault, Located, Name, Net, Op, Race, Reply, Script, Start, Step, TurnSettings, With, names,
};

/// Also puts in the `start` that a scenario may leave out.
pub(super) fn check(mut script: Script) -> Result<(Script, Semantics), Mistake> {
    let semantics = semantics(&script)?;
    if script.steps.is_empty() {
        return Err(Mistake::at(0, "no steps; add `steps = [ ... ]` above any [table]"));
    }
    if let Some(session) = &script.turn.session {
        return Err(Mistake::at(session.offset, "this turn is every session's first; name a session in a `turn` step"));
    }
    let folders = script.home.iter().chain(&script.system).chain(&script.projects);
    if let Some(relative) = folders.into_iter().find(|folder| !folder.has_root()) {
        return Err(Mistake::at(0, format!("the folder {relative:?} is relative; start it with a slash")));
    }
    if script.net == Net::Direct && script.proxy_connections.is_some() {
        return Err(Mistake::at(0, "`proxy-connections` needs a proxy; add `net = \"turmoil\"`"));
    }
    check_profiles(&script.turn, &script.turn, 0)?;
    let mut known = Known::default();
    let mut implied_start = None;
    for (index, step) in script.steps.iter().enumerate() {
        let members = match &step.value {
            Step::Race(race) => check_race(&race.steps, step.offset)?,
            _ => std::slice::from_ref(step),
        };
        let starts = members.iter().any(|member| matches!(member.value, Step::Start(_)));
        if known.sessions.is_empty() && !starts && members.iter().any(|member| member.session().is_some()) {
            known.sessions.insert(Start::default().name());
            implied_start = Some((index, step.offset));
        }
        // The members of a race may refer to each other in any order.
        members.iter().try_for_each(|member| known.declare(member))?;
        members.iter().try_for_each(|member| known.check(member))?;
        members.iter().try_for_each(|member| check_tier(script.net, member, known.steps))?;
        for member in members {
            if let Step::Turn(turn) = &member.value {
                check_profiles(turn, &script.turn, member.offset)?;
            }
        }
        if let Step::Race(Race { schedule: Some(schedule), .. }) = &step.value {
            known.check_schedule(schedule, members, script.net, step.offset)?;
        }
    }
    if let Some(unknown) = known.sessions_of_faults.iter().find(|name| !known.sessions.contains(name)) {
        return Err(missing("session", unknown, &known.sessions));
    }
    if let Some((index, offset)) = implied_start {
        script.steps.insert(index, Located { value: Step::Start(Start::default()), offset });
    }
    Ok((script, semantics))
}

fn semantics(script: &Script) -> Result<Semantics, Mistake> {
    let mut semantics = match &script.semantics {
        Some(preset) => preset.parse().map_err(|error| Mistake::reworded(preset.offset, &format!("{error}")))?,
        None => Semantics::STRICT,
    };
    for (switch, value) in &script.set {
        let at = if semantics.switches().any(|(name, _)| name == &*switch.value) { value } else { switch };
        semantics.set(switch, value).map_err(|error| Mistake::reworded(at.offset, &error.to_string()))?;
    }
    Ok(semantics)
}

fn check_tier(net: Net, step: &Located<Step>, steps: usize) -> Result<(), Mistake> {
    if net == Net::Turmoil && steps > MAX_TURMOIL_STEPS {
        let message = format!("this is past the limit of {MAX_TURMOIL_STEPS} steps on turmoil; split the scenario");
        return Err(Mistake::at(step.offset, message));
    }
    net.objection(step).map_or(Ok(()), |objection| Err(Mistake::at(step.offset, objection)))
}

/// A misspelt name would leave its environment with another sandbox than the scenario says.
fn check_profiles(turn: &TurnSettings, first: &TurnSettings, offset: usize) -> Result<(), Mistake> {
    let listed = || turn.environments.iter().chain(&first.environments).flatten();
    let is_known = |id: &EnvironmentId| *id == EnvironmentId::default() || listed().any(|known| known == id);
    match turn.profiles.iter().flatten().find(|(id, _)| !is_known(id)) {
        Some((id, _)) => {
            Err(Mistake::at(offset, format!("`profiles` names {:?}; add it to `environments`", id.to_string())))
        }
        None => Ok(()),
    }
}

fn check_race(members: &[Located<Step>], offset: usize) -> Result<&[Located<Step>], Mistake> {
    if let Some(member) = members.iter().find(|member| matches!(member.value, Step::Race(_) | Step::Expect(_))) {
        return Err(Mistake::at(member.offset, "a race cannot hold a `race` or an `expect`; put this after it"));
    }
    match members.len() {
        0 => Err(Mistake::at(offset, "this race is empty; give it steps")),
        1..=MAX_RACE_STEPS => Ok(members),
        _ => Err(Mistake::at(offset, format!("this race is past the limit of {MAX_RACE_STEPS} steps; split it"))),
    }
}

#[derive(Default)]
struct Known {
    steps: usize,
    sessions: BTreeSet<Name>,
    requests: BTreeSet<Name>,
    calls: BTreeSet<Name>,
    holds: BTreeSet<Op>,
    /// A fault may be armed for a session that starts later.
    sessions_of_faults: Vec<Name>,
}

impl Known {
    fn declare(&mut self, step: &Located<Step>) -> Result<(), Mistake> {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(too_many_steps(step.offset));
        }
        match &step.value {
            Step::Start(start) => drop(self.sessions.insert(start.name())),
            Step::Call(call) => declare("call", &call.id, &mut self.calls)?,
            Step::Fault(fault) => self.sessions_of_faults.extend(fault.session.clone()),
            Step::Hold(hold) => {
                self.holds.insert(hold.op);
                self.sessions_of_faults.extend(hold.session.clone());
            }
            _ => {}
        }
        step.new_request().map_or(Ok(()), |id| declare("request", id, &mut self.requests))
    }

    fn check(&self, step: &Located<Step>) -> Result<(), Mistake> {
        refer("session", step.session().into_iter().flatten(), &self.sessions)?;
        refer("request", step.request(), &self.requests)?;
        refer("call", step.call(), &self.calls)?;
        let complaint = match &step.value {
            Step::Start(start) => return refer("session", &start.parent, &self.sessions),
            Step::Request(request) => return refer("request", &request.reuses, &self.requests),
            Step::Copy(copy) => return refer("session", [&copy.from, &copy.to], &self.sessions),
            Step::Release(op) if !self.holds.contains(op) => {
                return Err(Mistake::at(
                    op.offset,
                    format!("nothing holds `{op}`; add {{ hold = {{ op = \"{op}\" }} }}"),
                ));
            }
            Step::Expect(expect) => {
                refer("request", expect.requests(), &self.requests)?;
                refer("call", expect.calls(), &self.calls)?;
                refer("session", expect.sessions(), &self.sessions)?;
                check_expect(expect)
            }
            Step::Command(command) if command.run.is_some() == command.argv.is_some() => {
                Some("a command has either `run`, a script, or `argv`, a list of words; give it one of them")
            }
            Step::Command(command) => command.truth.as_ref().and_then(|truth| {
                let is_astray = truth.dangerous.iter().any(|number| *number >= truth.segments.len().max(1));
                let has_no_words = truth.segments.iter().any(Vec::is_empty);
                is_astray
                    .then_some("`dangerous` names a segment that is not there; they are counted from 0")
                    .or(has_no_words.then_some("a segment has no words; remove it"))
            }),
            Step::Write(Content { mode: Some(0o1000..), .. }) | Step::Append(Content { mode: Some(0o1000..), .. }) => {
                Some("`mode` is at most 0o777; write it in octal, as in 0o600")
            }
            Step::AppendLate(text) if !text.ends_with('\n') => {
                Some("`append-late` takes whole lines; end the text with \\n")
            }
            Step::Answer(reply) => check_reply(reply),
            Step::Fault(fault) => check_fault(fault),
            _ => None,
        };
        complaint.map_or(Ok(()), |complaint| Err(Mistake::at(step.offset, complaint)))
    }

    /// A misspelt entry would be passed over, and the race would run in another order than it says.
    fn check_schedule(
        &self,
        schedule: &[String],
        members: &[Located<Step>],
        net: Net,
        offset: usize,
    ) -> Result<(), Mistake> {
        let mut members = member_names(members);
        if net == Net::Turmoil {
            members.push("net".to_owned());
            members.extend(self.sessions.iter().map(|session| format!("listener:{session}")));
        }
        let tasks = [
            ("", &self.requests),
            ("commit:", &self.requests),
            ("load:", &self.sessions),
            ("rebuild:", &self.sessions),
            ("finisher:", &self.calls),
        ];
        let is_known = |name: &str| {
            members.iter().any(|member| member == name)
                || tasks
                    .iter()
                    .any(|(kind, names)| name.strip_prefix(kind).is_some_and(|it| names.contains(&Name::made(it))))
        };
        let Some(unknown) = schedule.iter().map(|entry| split_count(entry).0).find(|name| !is_known(name)) else {
            return Ok(());
        };
        let tasks = tasks.iter().flat_map(|(kind, names)| names.iter().map(move |name| format!("{kind}{name}")));
        let runnables: Vec<String> =
            members.iter().cloned().chain(tasks.filter(|task| !members.contains(task))).collect();
        let advice = suggest(unknown, &runnables.iter().map(String::as_str).collect::<Vec<_>>(), "it can name");
        Err(Mistake::at(
            offset,
            format!("this schedule has {unknown:?}, which names no step of the race and no task; {advice}"),
        ))
    }
}

fn declare(kind: &str, name: &Name, known: &mut BTreeSet<Name>) -> Result<(), Mistake> {
    if known.insert(name.clone()) {
        return Ok(());
    }
    Err(Mistake::at(name.offset, format!("there is already a {kind} named {:?}; give this one another id", name.value)))
}

fn refer<'a>(kind: &str, used: impl IntoIterator<Item = &'a Name>, known: &BTreeSet<Name>) -> Result<(), Mistake> {
    used.into_iter().find(|name| !known.contains(name)).map_or(Ok(()), |name| Err(missing(kind, name, known)))
}

fn missing(kind: &str, name: &Name, known: &BTreeSet<Name>) -> Mistake {
    let known: Vec<&str> = known.iter().map(|name| &*name.value).collect();
    let advice = suggest(name, &known, "this scenario has");
    Mistake::at(name.offset, format!("no {kind} is named {:?}; {advice}", name.value))
}

/// An expectation that cannot fail would make a green result worth less.
fn check_expect(expect: &Expect) -> Option<&'static str> {
    let Expect { allowed, denied, pending, owner, waiter, queued, running, cancelled, succeeded, rejected, .. } =
        expect;
    let lists = [
        allowed,
        denied,
        pending,
        owner,
        waiter,
        queued,
        running,
        cancelled,
        succeeded,
        rejected,
        &expect.sandboxed,
        &expect.unsandboxed,
        &expect.unreached,
    ];
    let only_cites = Expect { seen: expect.seen.clone(), ..Expect::default() };
    if *expect == only_cites || lists.iter().any(|list| list.is_some() && names(list).is_empty()) {
        Some("this expects nothing; name what should hold")
    } else if (expect.reason.is_some() || expect.why.is_some()) && denied.is_none() {
        Some("`reason` and `why` are about the requests that are `denied`; name them")
    } else if expect.text.is_some() && rejected.is_none() {
        Some("`text` is about the calls that are `rejected`; name them")
    } else if expect.path.is_some() && expect.file.is_none() && !expect.no_file {
        Some("`path` needs `file` or `no-file`")
    } else {
        None
    }
}

fn check_reply(reply: &Reply) -> Option<&'static str> {
    match reply {
        Reply { host: Some(_), prefix: Some(_), .. } => Some("an answer saves a `host` or a `prefix`; remove one"),
        Reply { prefix: Some(_), with, .. } if *with != With::AllowAlways => Some("`prefix` needs `allow-always`"),
        Reply { host: Some(_), with, .. } if !matches!(with, With::AllowAlways | With::DenyAlways) => {
            Some("`host` needs `allow-always` or `deny-always`")
        }
        Reply { text: Some(_), with, .. } if !matches!(with, With::Deny | With::Error) => {
            Some("`text` needs `deny` or `error`")
        }
        _ => None,
    }
}

fn check_fault(fault: &Fault) -> Option<&'static str> {
    match fault {
        Fault { after: Some(_), op, .. } if *op != Op::Write => {
            Some("`after` counts bytes, so it needs op = \"write\"")
        }
        Fault { after: Some(0), error: None, .. } => Some("a write cannot be cut to nothing; add an `error`"),
        Fault { error: Some(Errno::Enoent), op: Op::List | Op::Stat | Op::Recheck, .. } => {
            Some("to this call `ENOENT` says that nothing is there, and the disk does not lie; use a `remove` step")
        }
        Fault { takes_effect: true, op, .. } if !op.can_fail_afterwards() => {
            Some("`takes-effect` is for `rename`, `sync` and `sync-dir`")
        }
        Fault { on_close: true, op, after, delay, .. } if *op != Op::Write || after.is_some() || delay.is_some() => {
            Some("`on-close` is for a `write` that takes all its bytes at once; remove it, or the `after` or `delay`")
        }
        Fault { delay: Some(_), error, after, takes_effect, .. }
            if error.is_some() || after.is_some() || *takes_effect =>
        {
            Some("a `delay` is a fault of its own; arm the error in another step")
        }
        _ => None,
    }
}
