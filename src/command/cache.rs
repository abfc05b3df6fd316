//! What the user has approved for the session. It lives in memory, spans turns and never evicts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Canonical, CommandRequest};
use crate::EnvironmentId;
use crate::permissions::SandboxPermissions;
use crate::rules::{Fingerprint, normalize};
use crate::sync::Mutex;

/// As in Codex, no key holds the approval policy or the permission profile, so an approval outlives a change to them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Command {
        command: Canonical,
        /// The first word as it was given: the shell, if there is one.
        executable: Option<String>,
        cwd: PathBuf,
        tty: bool,
        sandbox_permissions: SandboxPermissions,
        additional_permissions: Option<String>,
        environment: EnvironmentId,
        /// Of the environment's own policy. None differs from that of an empty one.
        policy: Option<Fingerprint>,
    },
    /// Whatever the patch does to the file.
    File { environment: EnvironmentId, path: PathBuf },
}

impl Key {
    pub(super) fn of_command(
        request: &CommandRequest,
        command: Canonical,
        environment: EnvironmentId,
        policy: Option<Fingerprint>,
    ) -> Self {
        Self::Command {
            command,
            executable: request.argv.first().cloned(),
            cwd: normalize(&request.cwd),
            tty: request.tty,
            sandbox_permissions: request.sandbox_permissions,
            additional_permissions: request.additional_permissions.clone(),
            environment,
            policy,
        }
    }

    pub(super) fn of_file(cwd: &Path, path: &Path, environment: EnvironmentId) -> Self {
        Self::File { environment, path: normalize(&cwd.join(path)) }
    }
}

/// The lock is never held over a prompt, so identical requests that overlap are each asked about.
#[derive(Default)]
pub(super) struct Cache(Mutex<BTreeSet<Key>>);

impl Cache {
    /// A hit needs a key, and all of them.
    pub(super) fn covers(&self, keys: &[Key]) -> bool {
        let approved = self.0.lock();
        !keys.is_empty() && keys.iter().all(|key| approved.contains(key))
    }

    pub(super) fn approve(&self, keys: Vec<Key>) {
        self.0.lock().extend(keys);
    }
}
