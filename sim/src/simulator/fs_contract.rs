//! One suite for every `Fs`: it runs on the simulated disk and on real files, so the two cannot drift apart.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use futures_lite::future::{poll_once, yield_now};
use permitsim_engine::ports::{FileKind, Fs, Presence};

/// Checks that an [`Fs`] behaves as the engine expects, and as the simulated disk does. It cannot test a power loss.
///
/// `root` is an empty directory whose path holds no symlink. `symlink(link, target)` makes one, which the port cannot.
///
/// # Panics
/// At the first difference.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> std::io::Result<()> {
/// let (fs, scratch) = (permitsim_engine::ports::real::System::current(), tempfile::tempdir()?);
/// let symlink = |link: &std::path::Path, target: &str| std::os::unix::fs::symlink(target, link).unwrap();
/// permitsim::assert_fs_contract(&fs, &scratch.path().canonicalize()?, symlink).await;
/// # Ok(())
/// # }
/// ```
pub async fn assert_fs_contract(fs: &dyn Fs, root: &Path, symlink: impl Fn(&Path, &str)) {
    directories(fs, &root.join("directories")).await;
    contents(fs, root).await;
    renames(fs, root).await;
    symlinks(fs, root, &symlink).await;
    presence(fs, &root.join("presence"), &symlink).await;
    locks(fs, &root.join("locked")).await;
}

fn kind<T>(result: io::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

async fn directories(fs: &dyn Fs, dir: &Path) {
    assert_eq!(kind(fs.list(dir).await), Some(ErrorKind::NotFound));
    assert_eq!(kind(fs.sync_dir(dir).await), Some(ErrorKind::NotFound));
    assert_eq!(kind(fs.create_dir(&dir.join("two-levels")).await), Some(ErrorKind::NotFound));
    assert_eq!(kind(fs.open(&dir.join("file")).await), Some(ErrorKind::NotFound));
    fs.create_dir(dir).await.unwrap();
    assert_eq!(kind(fs.create_dir(dir).await), Some(ErrorKind::AlreadyExists));
    assert_eq!(fs.metadata(dir).await.unwrap().kind, FileKind::Directory);
    assert_eq!(kind(fs.open(dir).await), Some(ErrorKind::IsADirectory));
    assert_eq!(kind(fs.read(dir, 9).await), Some(ErrorKind::IsADirectory));
    assert!(fs.remove(dir).await.is_err());

    let file = dir.join("b");
    fs.open(&file).await.unwrap();
    fs.create_dir(&dir.join("a")).await.unwrap();
    fs.sync_dir(dir).await.unwrap();
    let mut names = fs.list(dir).await.unwrap();
    names.sort();
    assert_eq!(names, ["a", "b"]);
    assert_eq!(kind(fs.list(&file).await), Some(ErrorKind::NotADirectory));
    assert_eq!(kind(fs.open(&file.join("below")).await), Some(ErrorKind::NotADirectory));
    assert_eq!(kind(fs.create_dir(&file).await), Some(ErrorKind::AlreadyExists));
    assert_eq!(kind(fs.rename(&file, &dir.join("a")).await), Some(ErrorKind::IsADirectory));
}

async fn contents(fs: &dyn Fs, root: &Path) {
    let path = root.join("contents");
    assert_eq!(kind(fs.read(&path, 9).await), Some(ErrorKind::NotFound));
    let first = fs.create_new(&path, 0o626).await.unwrap();
    assert_eq!(kind(fs.create_new(&path, 0o600).await), Some(ErrorKind::AlreadyExists));
    let second = fs.open(&path).await.unwrap();
    assert_eq!(first.append(b"one ").await.unwrap(), 4);
    assert_eq!(second.read(2).await.unwrap(), b"on");
    second.append(b"two ").await.unwrap();
    first.append(b"three").await.unwrap();
    first.sync().await.unwrap();
    assert_eq!(second.read(99).await.unwrap(), b"one two three");
    assert_eq!(fs.read(&path, 7).await.unwrap(), b"one two");
    let metadata = fs.metadata(&path).await.unwrap();
    assert_eq!((metadata.kind, metadata.mode), (FileKind::Regular, 0o626));
    assert_eq!(second.metadata().await.unwrap(), metadata);
}

async fn renames(fs: &dyn Fs, root: &Path) {
    let (from, to) = (root.join("from"), root.join("to"));
    assert_eq!(kind(fs.rename(&from, &to).await), Some(ErrorKind::NotFound));
    let (new, old) = (fs.open(&from).await.unwrap(), fs.open(&to).await.unwrap());
    new.append(b"new").await.unwrap();
    old.append(b"old").await.unwrap();
    fs.rename(&from, &to).await.unwrap();
    assert_eq!(kind(fs.metadata(&from).await), Some(ErrorKind::NotFound));
    assert_eq!(fs.metadata(&to).await.unwrap().id, new.metadata().await.unwrap().id);
    assert_ne!(old.metadata().await.unwrap().id, new.metadata().await.unwrap().id);
    old.append(b"er").await.unwrap();
    assert_eq!(old.read(9).await.unwrap(), b"older");
    assert_eq!(old.reread(9).await.unwrap(), b"older");
    assert_eq!(fs.read(&to, 9).await.unwrap(), b"new");
    fs.remove(&to).await.unwrap();
    assert_eq!(kind(fs.remove(&to).await), Some(ErrorKind::NotFound));
    assert_eq!(new.read(9).await.unwrap(), b"new");
}

async fn symlinks(fs: &dyn Fs, root: &Path, symlink: &impl Fn(&Path, &str)) {
    let (link, real) = (root.join("links/link"), root.join("real"));
    fs.create_dir(&root.join("links")).await.unwrap();
    symlink(&link, "../real");
    symlink(&root.join("via"), "links");
    symlink(&root.join("loop"), "loop");
    assert_eq!(kind(fs.metadata(&link).await), Some(ErrorKind::NotFound));
    assert_eq!(kind(fs.resolve(&link).await), Some(ErrorKind::NotFound));
    assert_eq!(kind(fs.create_new(&link, 0o600).await), Some(ErrorKind::AlreadyExists));
    assert_eq!(fs.open(&root.join("loop")).await.err().unwrap().raw_os_error(), Some(libc::ELOOP));
    fs.open(&link).await.unwrap().append(b"through").await.unwrap();
    assert_eq!(fs.read(&real, 9).await.unwrap(), b"through");
    assert_eq!(fs.resolve(&root.join("via/link")).await.unwrap(), real);
    assert_eq!(fs.resolve(&root.join("via")).await.unwrap(), root.join("links"));
    fs.remove(&link).await.unwrap();
    assert_eq!(fs.read(&real, 9).await.unwrap(), b"through");
}

async fn presence(fs: &dyn Fs, dir: &Path, symlink: &impl Fn(&Path, &str)) {
    let of = async |path: &str| fs.presence(&dir.join(path)).await;
    fs.create_dir(dir).await.unwrap();
    for (link, target) in [("whole", "."), ("broken", "nowhere"), ("chain", "broken"), ("loop", "loop")] {
        symlink(&dir.join(link), target);
    }
    assert_eq!(of("whole").await.unwrap(), Presence::Present(fs.metadata(dir).await.unwrap()));
    for path in ["nowhere", "nowhere/below", "whole/nowhere"] {
        assert_eq!(of(path).await.unwrap(), Presence::Absent, "{path}");
    }
    for (path, link) in [("broken", "broken"), ("chain/a/b", "chain"), ("whole/broken/a", "whole/broken")] {
        assert_eq!(of(path).await.unwrap(), Presence::BrokenLink(dir.join(link)), "{path}");
    }
    if let Ok(found) = of("loop/a").await {
        assert_eq!(found, Presence::BrokenLink(dir.join("loop")));
    }
}

/// Whether it ends within about so many milliseconds. This needs no timer, so it works on any executor.
async fn succeeds_within(milliseconds: u32, mut attempt: impl Future<Output = io::Result<()>> + Unpin) -> bool {
    for _ in 0..milliseconds {
        if let Some(result) = poll_once(&mut attempt).await {
            return result.is_ok();
        }
        std::thread::sleep(Duration::from_millis(1));
        yield_now().await;
    }
    false
}

async fn locks(fs: &dyn Fs, path: &Path) {
    const AT_LAST: u32 = 30_000;
    const SOON: u32 = 50;
    let (holder, rival) = (fs.open(path).await.unwrap(), fs.open(path).await.unwrap());
    assert!(succeeds_within(AT_LAST, holder.lock()).await);
    assert!(succeeds_within(AT_LAST, holder.lock()).await, "a holder may lock again");
    assert!(!succeeds_within(SOON, rival.lock()).await, "a lock has one holder");
    rival.append(b"the lock is advisory").await.unwrap();

    fs.remove(path).await.unwrap();
    let namesake = fs.open(path).await.unwrap();
    assert!(succeeds_within(AT_LAST, namesake.lock()).await, "a lock belongs to the file, not to its name");

    let mut waiting = rival.lock();
    assert!(!succeeds_within(SOON, &mut waiting).await);
    drop(holder);
    assert!(succeeds_within(AT_LAST, waiting).await, "closing a file unlocks it");
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures_lite::future::block_on;
    use permitsim_engine::ports::real::System;
    use permitsim_engine::rules::LiteralEvaluator;

    use super::*;
    use crate::scenario::Script;
    use crate::simulator::world::{Machine, Seeded, World};
    use permitsim_checker::history::SessionNo;

    #[test]
    fn the_simulated_disk_keeps_the_contract() {
        let script = Script::default();
        let world = World::new(&script, Arc::new(LiteralEvaluator), Box::new(Seeded::new(0)));
        let machine = Machine { world: world.clone(), session: SessionNo(0), name: "main".into() };
        let symlink = |link: &Path, to: &str| world.lock().disk.symlink(link.to_str().unwrap(), to).unwrap();
        block_on(assert_fs_contract(&machine, &script.home(), symlink));
    }

    #[tokio::test]
    async fn real_files_keep_the_contract() {
        let scratch = tempfile::tempdir().unwrap();
        let symlink = |link: &Path, to: &str| std::os::unix::fs::symlink(to, link).unwrap();
        assert_fs_contract(&System::current(), &scratch.path().canonicalize().unwrap(), symlink).await;
    }
}
