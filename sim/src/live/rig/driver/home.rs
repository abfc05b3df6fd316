//! What a run leaves in the target's home, for `import --codex-home`. The rig itself writes nothing outside.

use std::time::{Duration, Instant};
use std::{fs, io};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Driver;
use crate::live::Seen;
use crate::simulator::world::disk::{View, WatchedFile};

/// Codex 0.177.3 writes its log every 10 s, and not when it exits.
const LOG_INTERVAL: Duration = Duration::from_millis(10_500);

impl Driver<'_> {
    /// Before a kill, if the home is kept.
    pub(super) fn wait_for_the_log(&mut self) {
        if self.keeps_home && self.sessions.iter().any(|session| session.is_alive()) {
            self.listen_until(Instant::now() + LOG_INTERVAL);
        }
    }

    pub(super) fn report_home(&mut self) -> io::Result<()> {
        let (judged, home) = (self.seen.len(), self.script.home());
        self.crash_all();
        self.seen.truncate(judged);

        let mut files = vec![("system/requirements.toml".to_owned(), fs::read("/etc/codex/requirements.toml")?)];
        // This thread serves the rules folder, so it must not look into it.
        let is_wanted = |name: &str| name.starts_with("sessions") || name.starts_with("logs") || name == "config.toml";
        let tops = fs::read_dir(&home)?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_wanted));
        for entry in
            tops.flat_map(|top| walkdir::WalkDir::new(top.path())).flatten().filter(|it| it.file_type().is_file())
        {
            let name = entry.path().strip_prefix(&home).unwrap_or(entry.path());
            files.push((name.to_string_lossy().into_owned(), fs::read(entry.path())?));
        }
        let disk = &self.disk.disk;
        disk.watch_rule_files(&disk.locate(Some("rules")), View::Cached, |name, file| {
            if let WatchedFile::File { content, .. } = file {
                files.push((format!("rules/{}", name.rsplit('/').next().unwrap_or(name)), content.bytes.to_vec()));
            }
        });
        self.seen.extend(files.into_iter().map(|(name, bytes)| Seen::HomeFile(name, BASE64_STANDARD.encode(bytes))));
        Ok(())
    }
}
