//! From a live session to a scenario that replays to the same verdicts.
//!
//! The ports write to a [`journal`], [`files`] works out what each commit met, [`steps`] chooses the steps, and
//! [`race_writer`] writes them down, as a race where the order of the engine's tasks mattered.

mod files;
mod journal;
mod race_writer;
mod steps;

use std::path::Path;
use std::sync::{Arc, MutexGuard};

use permitsim_engine::ports::{BoxFuture, Ports, Spawn};
use permitsim_engine::{Event, SessionConfig};

use self::journal::Journal;
use super::RecordingError;
use crate::helpers::Lock;

/// Records the requests that one session's [proxy](permitsim_engine::proxy) holds, their answers, and what their
/// commits meet on disk. It sees no URL path, header or body.
///
/// Calls, turns, commands and patches are not recorded: the scenario has one default turn, in which the user gives
/// every answer. The order of events is exact on a single-threaded runtime.
///
/// ```no_run
/// # use permitsim_engine::{Session, SessionConfig, ports::Ports};
/// # async fn example(config: SessionConfig, mut ports: Ports) -> Result<(), Box<dyn std::error::Error>> {
/// let recorder = permitsim::record::Recorder::attach(&config, &mut ports);
/// let session = Session::start(config, ports).await?;
/// // Serve requests. Then, or at any time:
/// recorder.recording().save("story.toml".as_ref())?;
/// # Ok(())
/// # }
/// ```
pub struct Recorder {
    config: SessionConfig,
    journal: SharedJournal,
}

/// A scenario of what a [`Recorder`] has seen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recording {
    /// The scenario file's content.
    pub text: String,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

impl Recorder {
    /// Wraps the ports, which go on working as they did. Call it last before the session starts.
    pub fn attach(config: &SessionConfig, ports: &mut Ports) -> Self {
        let journal = SharedJournal::default();
        let (events, listener) = (ports.events.clone(), journal.clone());
        ports.events = Arc::new(move |event: Event| {
            listener.lock().hear(&event);
            events.emit(event);
        });
        ports.fs = Arc::new(files::Watched { inner: ports.fs.clone(), journal: journal.clone() });
        ports.spawn = Arc::new(CommitWatcher { inner: ports.spawn.clone(), journal: journal.clone() });
        Self { config: config.clone(), journal }
    }

    /// The story so far.
    pub fn recording(&self) -> Recording {
        let journal = self.journal.lock();
        let warnings: Vec<_> = journal.gaps.iter().map(ToString::to_string).collect();
        let mut draft = steps::draft(&journal, &self.config);
        draft.preface.extend(warnings.iter().map(|warning| format!("Warning: {warning}.")));
        Recording { text: draft.to_string(), warnings }
    }
}

impl Recording {
    /// Writes the scenario whole or not at all. Only its owner can read it: it lists hosts and holds the rule files.
    pub fn save(&self, path: &Path) -> Result<(), RecordingError> {
        super::save_scenario(path, &self.text)
    }
}

#[derive(Clone, Default)]
struct SharedJournal(Arc<Lock<Journal>>);

impl SharedJournal {
    /// An event sink must not panic, so poison is no reason to stop.
    fn lock(&self) -> MutexGuard<'_, Journal> {
        self.0.lock()
    }
}

/// Sees the end of every commit. One that the lists refuse never reaches the disk, and has no event of its own.
struct CommitWatcher {
    inner: Arc<dyn Spawn>,
    journal: SharedJournal,
}

impl Spawn for CommitWatcher {
    fn spawn(&self, name: &'static str, task: BoxFuture<'static, ()>) {
        let owner = if name == "commit" { self.journal.lock().commit_began() } else { None };
        let Some(owner) = owner else { return self.inner.spawn(name, task) };
        let journal = self.journal.clone();
        let watched = async move {
            task.await;
            journal.lock().commit_over(owner);
        };
        self.inner.spawn(name, Box::pin(watched));
    }
}
