//! The end of every run: faults stop, reviews are declined, time runs out and calls finish. Nothing should be left.

use std::time::Duration;

use permitsim_checker::history::{Actor, CallNo, Event, Leftover, LinkChange, WorldEvent};
use permitsim_engine::review::Answer;

use super::{Run, StoryItem};
use crate::scenario::Reply;

pub(super) fn wind_down(run: &mut Run<'_>) {
    if run.has_failed() {
        return;
    }
    run.end_additions();
    run.journal.close_step();
    let unsprung = run.world.lock().faults.disarm();
    for (offset, kind, op) in unsprung {
        run.journal.offset = Some(offset);
        run.journal.mismatch(format!("this {kind} never fired: no `{op}` call met it"));
    }
    run.journal.offset = None;
    run.tasks.begin_step();
    run.journal.narrate(|| StoryItem::WindDown);
    run.world.lock().faults.release(None);
    run.editor.release_locks();
    for link in run.turmoil.as_ref().map(|turmoil| turmoil.network.impaired_links()).unwrap_or_default() {
        run.on_host(|run| run.turmoil().network.change(link, LinkChange::Healed));
    }
    run.settle();
    while !run.has_failed() && (decline_reviews(run) || run.run_to_next_timer(Duration::MAX)) {}
    for call in (0..run.state().calls.len() as u32).map(CallNo) {
        if run.calls.handle(call).is_some() && run.state().calls[call].result.is_none() {
            run.on_host(|run| run.finish(call, false));
        }
    }
    run.sessions.look_into_all();
    run.rest();
    if !run.has_failed() {
        let leftovers = leftovers(run);
        run.journal.observe(Event::World(WorldEvent::End { leftovers }));
    }
}

/// Says whether there were any.
fn decline_reviews(run: &mut Run<'_>) -> bool {
    let open = run.reviews().open();
    let decline = || Some(Answer::Denied(Reply::NOBODY_ANSWERED.to_owned()));
    open.iter().for_each(|request| run.world.lock().reviewers.answer(*request, decline()));
    run.settle();
    !open.is_empty()
}

fn leftovers(run: &Run<'_>) -> Vec<Leftover> {
    let state = run.state();
    let stuck = run.tasks.executor.alive().filter(|(_, task)| match task.actor {
        Actor::Request(_) | Actor::Listener(_) => false,
        Actor::Connection(client) => !state.may_have_lost_bytes(client),
        _ => true,
    });
    let mut leftovers: Vec<_> = stuck.map(|(_, task)| Leftover::Task { name: state.names.of(task.actor) }).collect();
    for session in run.sessions.latest() {
        let Some(left) = run.sessions.handle(session).map(|handle| handle.outstanding()) else { continue };
        let name = || state.names.sessions[session].clone();
        leftovers.extend((left.approvals > 0).then(|| Leftover::Approvals { session: name(), count: left.approvals }));
        leftovers.extend((left.calls > 0).then(|| Leftover::Calls { session: name(), count: left.calls }));
        leftovers.extend((left.locks > 0).then(|| Leftover::Locks { session: name(), count: left.locks }));
    }
    leftovers.extend(run.world.lock().disk.locked_files().into_iter().map(|path| Leftover::LockedFile { path }));
    leftovers
}
