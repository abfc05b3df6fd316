//! Where `$TMPDIR` was. The sandbox may write there, and no message or rollout names it.

use std::path::{Component, Path, PathBuf};

use super::commands::may_write;
use super::log::{Context, Event, Log};

/// No `$TMPDIR` is in one of these.
const SYSTEM_FOLDERS: [&str; 6] = ["/etc", "/usr", "/bin", "/sbin", "/lib", "/boot"];

/// The one folder that would explain the patches which went outside the writable roots with no prompt, if there is one.
pub(super) fn infer(log: &Log, home: &Path) -> Option<PathBuf> {
    let mut contexts: Vec<&Context> = log.threads.iter().map(|thread| &thread.context).collect();
    let (mut asked, mut unasked) = (Vec::new(), Vec::new());
    for event in &log.events {
        match &event.what {
            Event::TurnBegan(thread, context) => contexts[*thread] = context,
            Event::Judged(call) => {
                let call = &log.calls[*call];
                let context = contexts[call.thread];
                let paths = call.paths.iter().flatten().map(|path| context.cwd.join(path));
                let paths =
                    paths.filter(|path| !may_write(path, context, None) && may_write(path, context, Some(path)));
                if !call.prompts.is_empty() {
                    asked.extend(paths);
                } else if call.has_succeeded() && !call.is_unlogged {
                    unasked.extend(paths);
                }
            }
            _ => {}
        }
    }
    // An approval for the session explains those.
    unasked.retain(|path| !asked.contains(path));
    let folder =
        unasked.first()?.ancestors().skip(1).find(|folder| unasked.iter().all(|path| path.starts_with(folder)))?;
    let mut others =
        asked.iter().chain(contexts.iter().map(|context| &context.cwd)).map(PathBuf::as_path).chain([home]);
    let is_hidden = |part: Component<'_>| {
        part.as_os_str().to_str().is_some_and(|name| name.starts_with('.') && !name.contains("tmp"))
    };
    let is_unlikely = others.any(|other| other.starts_with(folder))
        || SYSTEM_FOLDERS.iter().map(Path::new).chain([home]).any(|place| folder.starts_with(place))
        || folder.components().any(is_hidden);
    (!is_unlikely).then(|| folder.to_owned())
}
