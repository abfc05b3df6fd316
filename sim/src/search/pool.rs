//! Making a search's runs on several threads. What comes out does not depend on who made which.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::Explore;
use super::space::{NextRun, SearchSpace};
use super::totals::{FailureKind, Totals};
use crate::helpers::watchdog::{self, Heartbeat, Watchdog};
use crate::helpers::{Lock, hash};
use crate::simulator::run::{Detail, Record};

/// How often progress is reported.
const TICK: Duration = Duration::from_millis(100);

/// What one thread has done. It is shared, so that it outlasts a thread that hangs.
struct Progress<R> {
    totals: Totals<R>,
    current_run: Option<R>,
}

pub(super) fn run_all<S: SearchSpace>(
    space: &Arc<S>,
    explore: &Explore,
    mut report: impl FnMut(u64),
) -> Totals<S::RunId> {
    let (began, stop) = (Instant::now(), Arc::new(AtomicBool::new(false)));
    let spawn = |_| {
        let progress = Arc::new(Lock::new(Progress { totals: Totals::default(), current_run: None }));
        let (space, explore, stop, own) = (space.clone(), explore.clone(), stop.clone(), progress.clone());
        let is_over = move || {
            stop.load(Ordering::Relaxed)
                || explore.interrupt.load(Ordering::Relaxed)
                || explore.time.is_some_and(|time| began.elapsed() >= time)
        };
        (Watchdog::spawn(watchdog::PATIENCE, move |heartbeat| work(&*space, &own, &heartbeat, is_over)), progress)
    };
    let mut workers: Vec<_> = (0..explore.jobs.get()).map(spawn).collect();

    let mut totals = Totals::default();
    while !workers.is_empty() {
        // Only the first is waited for.
        let mut wait = TICK;
        workers.retain_mut(|(watchdog, progress)| {
            let Some(end) = watchdog.wait(std::mem::take(&mut wait)) else { return true };
            let mut progress = progress.lock();
            if end.is_err() {
                stop.store(true, Ordering::Relaxed);
                let hung = progress.current_run.take().map(|id| (id, watchdog::stuck(watchdog::PATIENCE)));
                totals.add_failed(FailureKind::Hung, 1, hung);
            }
            totals.merge(std::mem::take(&mut progress.totals));
            false
        });
        report(totals.runs + workers.iter().map(|(_, progress)| progress.lock().totals.runs).sum::<u64>());
    }
    totals
}

fn work<S: SearchSpace>(
    space: &S,
    progress: &Lock<Progress<S::RunId>>,
    heartbeat: &Arc<Heartbeat>,
    is_over: impl Fn() -> bool,
) {
    let state = space.thread_state();
    while !is_over() {
        heartbeat.beat();
        let id = match space.next_run() {
            NextRun::Run(id) => id,
            NextRun::NotYet => {
                thread::sleep(Duration::from_micros(200));
                continue;
            }
            NextRun::Done => return,
        };
        progress.lock().current_run = Some(id.clone());
        let rechecked = S::is_rechecked(&id);
        let Some(record) =
            space.visit(&id, &state, heartbeat, if rechecked { Detail::Events } else { Detail::Findings })
        else {
            return;
        };
        let again = rechecked.then(|| space.run(&id, &state, heartbeat, Detail::Events).0);
        let difference = again.and_then(|again| first_difference(&record, &again));
        let mut totals = Totals { rechecked: rechecked.into(), ..Totals::of_run(&id, record) };
        if let Some(how) = difference {
            totals.add_failed(FailureKind::NotDeterministic, 1, [(id, how)]);
        }
        progress.lock().totals.merge(totals);
    }
}

fn first_difference(first: &Record, second: &Record) -> Option<String> {
    if first.trace_hash == second.trace_hash {
        return None;
    }
    let [first, second] = [first, second].map(|record| record.events_seen().map(Some).chain([None]));
    let (number, (one, other)) = first.zip(second).enumerate().find(|(_, (a, b))| hash(a) != hash(b))?;
    let [one, other] = [one, other].map(|entry| entry.map_or("missing".to_owned(), |entry| format!("{entry:?}")));
    Some(format!("not deterministic: event {} was {one} in one run, and {other} in the next", number + 1))
}
