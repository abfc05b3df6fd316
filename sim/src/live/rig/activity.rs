//! Whether anything in the run is at work. This is what tells a hang from a slow machine: a thread that waits for a
//! processor is ready to run, and one that waits for something that will never come is asleep.

use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::gettid;

/// What the threads of the run were doing at one look, the caller apart.
#[derive(PartialEq)]
pub(super) struct Activity {
    is_at_work: bool,
    /// Work can pass from one thread to another while they are looked at in turn. It then shows here.
    context_switches: u64,
}

/// What a thread that waits inside the kernel is waiting for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KernelWaits {
    /// The real disk, or memory: it will go on.
    AreWork,
    /// Perhaps a call that our own disk has parked.
    MayLast,
}

impl Activity {
    pub(super) fn now(waits: KernelWaits) -> Self {
        let own = Path::new("/proc/1/task").join(gettid().to_string());
        let mut activity = Self { is_at_work: false, context_switches: 0 };
        let threads = numbered(Path::new("/proc")).flat_map(|process| numbered(&process.join("task")));
        for thread in threads.filter(|thread| *thread != own) {
            // One that has just ended was at work a moment ago.
            let status = fs::read_to_string(thread.join("status")).unwrap_or_else(|_| "State:\tR".to_owned());
            let field = |name| status.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next());
            let state = field("State:");
            if state == Some("R") || state == Some("D") && waits == KernelWaits::AreWork {
                return Self { is_at_work: true, ..activity };
            }
            activity.context_switches +=
                field("\nvoluntary_ctxt_switches:").and_then(|it| it.parse().ok()).unwrap_or(0);
        }
        activity
    }

    pub(super) fn is_at_work(&self) -> bool {
        self.is_at_work
    }
}

/// The entries of a folder whose names are numbers.
fn numbered(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit()).map(|entry| entry.path())
}
