//! Commits on real files, while somebody who takes no lock edits the file at chosen moments.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "the test is the embedder")]

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use permitsim_engine::command::CommandRequest;
use permitsim_engine::permissions::SandboxPermissions;
use permitsim_engine::ports::real::System;
use permitsim_engine::ports::{BoxFuture, File, Fs, IoFuture, Metadata, Ports, Reviewer};
use permitsim_engine::review::{Answer, Review};
use permitsim_engine::rules::{CommitOutcome, LoadError, MAX_FILE_BYTES, RuleSources, RulesFile};
use permitsim_engine::{Event, Session, SessionConfig, TurnConfig};

const LS: &str = "prefix_rule([\"ls\"], \"allow\")\n";
const RM: &str = "prefix_rule([\"rm\"], \"forbidden\")\n";
const PUSH: &str = "prefix_rule([\"git\", \"push\"], \"forbidden\")\n";
/// The line that the commits add.
const MAKE: &str = "prefix_rule(pattern=[\"make\"], decision=\"allow\")\n";

/// The call that is about to be made.
#[derive(Clone, Copy, PartialEq)]
enum Call {
    Create,
    Rename,
    SyncDir,
}

type Meddler = Box<dyn FnMut(Call, usize, &Path) -> io::Result<()> + Send>;

/// Real files behind the required methods alone. The meddler hears of each call, how many of its kind that makes, and
/// the rule file's path. Its error becomes the call's.
struct Meddled {
    real: System,
    file: PathBuf,
    state: Mutex<(Vec<Call>, Meddler)>,
}

impl Meddled {
    fn before<'a, T: 'a>(&'a self, call: Call, work: IoFuture<'a, T>) -> IoFuture<'a, T> {
        let (calls, meddler) = &mut *self.state.lock().unwrap();
        calls.push(call);
        let meddled = meddler(call, calls.iter().filter(|made| **made == call).count(), &self.file);
        Box::pin(async {
            meddled?;
            work.await
        })
    }
}

impl Fs for Meddled {
    fn create_dir<'a>(&'a self, path: &'a Path) -> IoFuture<'a, ()> {
        self.real.create_dir(path)
    }

    fn list<'a>(&'a self, dir: &'a Path) -> IoFuture<'a, Vec<OsString>> {
        self.real.list(dir)
    }

    fn metadata<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Metadata> {
        self.real.metadata(path)
    }

    fn resolve<'a>(&'a self, path: &'a Path) -> IoFuture<'a, PathBuf> {
        self.real.resolve(path)
    }

    fn read<'a>(&'a self, path: &'a Path, limit: usize) -> IoFuture<'a, Vec<u8>> {
        self.real.read(path, limit)
    }

    fn open<'a>(&'a self, path: &'a Path) -> IoFuture<'a, Box<dyn File>> {
        self.real.open(path)
    }

    fn create_new<'a>(&'a self, path: &'a Path, mode: u32) -> IoFuture<'a, Box<dyn File>> {
        self.before(Call::Create, self.real.create_new(path, mode))
    }

    fn rename<'a>(&'a self, from: &'a Path, to: &'a Path) -> IoFuture<'a, ()> {
        self.before(Call::Rename, self.real.rename(from, to))
    }

    fn remove<'a>(&'a self, path: &'a Path) -> IoFuture<'a, ()> {
        self.real.remove(path)
    }

    fn sync_dir<'a>(&'a self, dir: &'a Path) -> IoFuture<'a, ()> {
        self.before(Call::SyncDir, self.real.sync_dir(dir))
    }
}

struct SavesMake;

impl Reviewer for SavesMake {
    fn user<'a>(&'a self, _: &'a Review) -> BoxFuture<'a, Answer> {
        Box::pin(async { Answer::SavePrefix(vec!["make".to_owned()]) })
    }
}

/// A home whose rule file starts with `LS` and `RM`.
struct Home {
    dir: tempfile::TempDir,
    fs: Arc<Meddled>,
    ports: Ports,
}

impl Home {
    fn new(meddler: impl FnMut(Call, usize, &Path) -> io::Result<()> + Send + 'static) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("rules/default.rules");
        fs::create_dir(dir.path().join("rules")).unwrap();
        fs::write(&file, [LS, RM].concat()).unwrap();
        let fs =
            Arc::new(Meddled { real: System::current(), file, state: Mutex::new((Vec::new(), Box::new(meddler))) });
        let mut ports = Ports::new(Arc::new(System::current()), Arc::new(SavesMake));
        ports.fs = fs.clone();
        Self { dir, fs, ports }
    }

    /// The edit comes just before the first such call.
    fn edited_before(moment: Call, edit: impl Fn(&Path) -> io::Result<()> + Send + 'static) -> Self {
        Self::new(move |call, nth, file| if (call, nth) == (moment, 1) { edit(file) } else { Ok(()) })
    }

    /// Saves `MAKE`, and gives the outcome with any warning.
    async fn add(&self) -> (CommitOutcome, String) {
        let (mut ports, (sender, events)) = (self.ports.clone(), std::sync::mpsc::channel());
        ports.events = Arc::new(move |event| drop(sender.send(event)));
        let session = Session::start(SessionConfig::new(self.dir.path()), ports).await.unwrap();
        session.begin_turn(TurnConfig::default());
        let mut command = CommandRequest::new(["make".to_owned()], "/project");
        command.sandbox_permissions = SandboxPermissions::RequireEscalated;
        let _permit = session.approve_command(command, None).await.unwrap();
        let (mut ended, mut warning) = (None, String::new());
        for event in events.try_iter() {
            match event {
                Event::CommitEnded { outcome, .. } => ended = Some(outcome),
                Event::Warning(text) => warning = text,
                _ => {}
            }
        }
        (ended.unwrap(), warning)
    }

    /// Takes `LS` out.
    async fn revoke(&self) -> CommitOutcome {
        let replaced = RulesFile::new(&self.fs.file, &self.ports).replace([LS, RM].concat().as_bytes(), RM).await;
        replaced.map_or_else(|error| error.outcome(), |()| CommitOutcome::Committed)
    }

    fn text(&self) -> String {
        assert_eq!(fs::read_dir(self.dir.path().join("rules")).unwrap().count(), 1, "a temporary file is left");
        fs::read_to_string(&self.fs.file).unwrap()
    }

    fn count(&self, call: Call) -> usize {
        self.fs.state.lock().unwrap().0.iter().filter(|made| **made == call).count()
    }
}

fn append(file: &Path, text: &str) -> io::Result<()> {
    fs::File::options().append(true).open(file)?.write_all(text.as_bytes())
}

#[tokio::test]
async fn a_change_in_place_is_kept_whenever_it_comes() {
    for (moment, renames) in [(Call::Create, 1), (Call::Rename, 2)] {
        for theirs in [[LS, RM, PUSH].concat(), [PUSH, LS].concat(), RM.to_owned(), String::new()] {
            let written = theirs.clone();
            let home = Home::edited_before(moment, move |file| fs::write(file, &written));
            assert_eq!(home.add().await.0, CommitOutcome::Committed);
            assert_eq!((home.text(), home.count(Call::Rename)), (theirs + MAKE, renames));
            assert!(home.fs.state.lock().unwrap().0.ends_with(&[Call::Rename, Call::SyncDir, Call::SyncDir]));
        }
    }
}

#[tokio::test]
async fn a_file_that_is_replaced_removed_or_made_private_before_the_second_look_stays_so() {
    let replaced = Home::edited_before(Call::Create, |file| {
        fs::write(file.with_extension("new"), PUSH)?;
        fs::rename(file.with_extension("new"), file)
    });
    assert_eq!((replaced.add().await.0, replaced.text()), (CommitOutcome::Committed, [PUSH, MAKE].concat()));

    let removed = Home::edited_before(Call::Create, |file| fs::remove_file(file));
    assert_eq!((removed.add().await.0, removed.text()), (CommitOutcome::Committed, MAKE.to_owned()));

    let private =
        Home::edited_before(Call::Create, |file| fs::set_permissions(file, fs::Permissions::from_mode(0o700)));
    assert_eq!(private.add().await.0, CommitOutcome::Committed);
    assert_eq!(fs::metadata(&private.fs.file).unwrap().permissions().mode() & 0o777, 0o700);
}

#[tokio::test]
async fn damage_is_kept_and_never_gets_a_line_below_it() {
    const TORN: &str = "prefix_rule([\"a\\";
    for moment in [Call::Create, Call::Rename] {
        let appended = Home::edited_before(moment, |file| append(file, TORN));
        assert_eq!(
            (appended.add().await.0, appended.text()),
            (CommitOutcome::Committed, [LS, RM, MAKE, TORN].concat())
        );

        let rewritten = Home::edited_before(moment, |file| fs::write(file, b"\xff '''"));
        assert_eq!(rewritten.add().await.0, CommitOutcome::Committed);
        assert_eq!(fs::read(&rewritten.fs.file).unwrap(), [MAKE.as_bytes(), b"\xff '''"].concat());
    }
}

#[tokio::test]
async fn a_file_that_grows_past_the_limit_is_not_written_back_cut_off() {
    let grow = |file: &Path| fs::File::options().write(true).open(file)?.set_len(MAX_FILE_BYTES as u64 + 9);
    let home = Home::edited_before(Call::Create, grow);
    assert_eq!((home.add().await.0, home.count(Call::Rename)), (CommitOutcome::Failed, 0));
}

#[tokio::test]
async fn an_editor_that_empties_the_file_before_the_rename_and_fills_it_afterwards_loses_nothing() {
    // While its emptying is carried over, and as late as the last sync.
    for fills_at in [(Call::Create, 2), (Call::SyncDir, 2)] {
        let mut editor = None;
        let home = Home::new(move |call, nth, file| match (call, nth) {
            (Call::Rename, 1) => fs::File::create(file).map(|emptied| editor = Some(emptied)),
            now if now == fills_at => editor.take().unwrap().write_all([RM, PUSH].concat().as_bytes()),
            _ => Ok(()),
        });
        assert_eq!((home.add().await.0, home.text()), (CommitOutcome::Committed, [RM, PUSH, MAKE].concat()));
        assert!(home.fs.state.lock().unwrap().0.ends_with(&[Call::Rename, Call::SyncDir, Call::SyncDir]));
    }
}

#[tokio::test]
async fn an_edit_during_a_carry_over_is_kept_too() {
    for second in [Call::Create, Call::Rename] {
        let home = Home::new(move |call, nth, file| match (call, nth) {
            (Call::Rename, 1) => fs::write(file, RM),
            now if now == (second, 2) => append(file, PUSH),
            _ => Ok(()),
        });
        assert_eq!((home.add().await.0, home.text()), (CommitOutcome::Committed, [RM, MAKE, PUSH].concat()));
    }
}

#[tokio::test]
async fn edits_that_cannot_be_combined_leave_the_commit_in_doubt_and_are_named() {
    let home = Home::new(|call, nth, file| match (call, nth) {
        (Call::Rename, 1) => fs::write(file, [PUSH, RM].concat()),
        (Call::Create, 2) => fs::write(file, LS),
        _ => Ok(()),
    });
    let (outcome, warning) = home.add().await;
    assert_eq!((outcome, home.text()), (CommitOutcome::InDoubt, LS.to_owned()));
    assert!(warning.contains(&format!("may be lost: `{}`", PUSH.trim_end())), "{warning}");
}

#[tokio::test]
async fn a_file_that_keeps_changing_ends_the_commit() {
    for (moment, outcome) in [(Call::Create, CommitOutcome::Failed), (Call::Rename, CommitOutcome::InDoubt)] {
        let home =
            Home::new(move |call, nth, file| if call == moment { append(file, &format!("# {nth}\n")) } else { Ok(()) });
        let (ended, warning) = home.add().await;
        assert_eq!((ended, home.count(moment)), (outcome, 8));
        let is_kept_or_named =
            |nth| home.text().contains(&format!("# {nth}\n")) || warning.contains(&format!("`# {nth}`"));
        assert!(warning.contains("keeps changing") && (1..=8).all(is_kept_or_named), "{warning}");
    }
}

#[tokio::test]
async fn an_error_during_the_carry_over_names_the_lines() {
    for fails_at in [Call::Create, Call::Rename, Call::SyncDir] {
        let home = Home::new(move |call, nth, file| match (call, nth) {
            (Call::Rename, 1) => append(file, PUSH),
            now if now == (fails_at, 2) => Err(io::ErrorKind::StorageFull.into()),
            _ => Ok(()),
        });
        let (outcome, warning) = home.add().await;
        assert_eq!(outcome, CommitOutcome::InDoubt);
        assert!(warning.ends_with(&format!("may be lost: `{}`", PUSH.trim_end())), "{warning}");
        assert!(home.text().starts_with(&[LS, RM].concat()));
    }
}

#[tokio::test]
async fn replacing_the_content_keeps_an_edit_or_gives_way_to_it() {
    for (moment, giving_way) in [(Call::Create, CommitOutcome::Failed), (Call::Rename, CommitOutcome::InDoubt)] {
        let appended = Home::edited_before(moment, |file| append(file, PUSH));
        assert_eq!((appended.revoke().await, appended.text()), (CommitOutcome::Committed, [RM, PUSH].concat()));

        let rewritten = Home::edited_before(moment, |file| fs::write(file, [PUSH, LS].concat()));
        assert_eq!((rewritten.revoke().await, rewritten.text()), (giving_way, [PUSH, LS].concat()));
    }
}

#[tokio::test]
async fn a_broken_link_on_the_way_to_the_rules_is_named_and_an_absent_folder_is_empty() {
    let home = Home::new(|_, _, _| Ok(()));
    let at = |path: &str| home.dir.path().join(path);
    fs::create_dir(at("own")).unwrap();
    for (link, target) in
        [("own/rules", "gone"), ("broken", "gone"), ("chain", "broken"), ("whole", "."), ("loop", "loop")]
    {
        symlink(target, at(link)).unwrap();
    }
    let files = async |fs: &dyn Fs, folder: &str| RuleSources::new(at(folder)).files(fs).await;
    // With the real method, and with the provided one.
    for fs in [&home.fs.real as &dyn Fs, &*home.fs] {
        for (folder, broken) in [("own", "own/rules"), ("broken", "broken"), ("whole/chain/a/b", "whole/chain")] {
            let error = files(fs, folder).await.unwrap_err();
            assert!(matches!(&error, LoadError::BrokenLink { link, .. } if *link == at(broken)), "{error}");
        }
        for absent in ["gone", "gone/a", "whole/gone"] {
            assert!(files(fs, absent).await.unwrap().is_empty());
        }
        assert_eq!(files(fs, "whole").await.unwrap().len(), 1);
        assert!(files(fs, "loop").await.is_err());
    }
}
