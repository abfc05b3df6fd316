//! The file system of a run, which is in memory. Of the real one it shows, read-only, the target, this program and the
//! folders of shared libraries. So there is no home to read, and no shell but the stand-in.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::Context;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::pivot_root;

use super::namespaces::ADVICE;
use crate::live::Program;
use crate::live::support::SHELLS;

pub(super) const THIS_PROGRAM: &str = "/opt/permitsim";
pub(super) const CODEX: &str = "/opt/codex/bin/codex";
pub(super) const USER_HOME: &str = "/home/user";
/// The workspace, to which a sandbox lets commands write.
pub(super) const PROJECT: &str = "/project";
/// A folder to which it does not.
pub(super) const OUTSIDE: &str = "/outside";

/// Where the real file system is while the new one is being built.
const REAL: &str = "/real";
/// Codex looks in one place or the other, by its release and the profile.
const BUBBLEWRAP: [&str; 2] = ["/usr/bin/bwrap", "/opt/codex/codex-resources/bwrap"];
const LIBRARIES: [&str; 7] = ["/lib", "/lib32", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store", "/etc/ld.so.cache"];
const DEVICES: [&str; 5] = ["null", "zero", "full", "random", "urandom"];
const NOTHING: Option<&str> = None;

pub(super) fn build(program: &Program) -> anyhow::Result<()> {
    let mut shown = vec![(env::current_exe()?, THIS_PROGRAM)];
    if let Program::Codex { executable, bubblewrap } = program {
        shown.push((executable.clone(), CODEX));
        shown.extend(bubblewrap.iter().flat_map(|path| BUBBLEWRAP.map(|place| (path.clone(), place))));
    }
    shown
        .extend(LIBRARIES.map(|path| (path.into(), path)).into_iter().filter(|(path, _): &(PathBuf, _)| path.exists()));
    // Links must be followed while the real root is still the root.
    let shown =
        shown.into_iter().map(|(real, place)| Ok((real.canonicalize()?, place))).collect::<io::Result<Vec<_>>>()?;
    replace_root(&shown).map_err(|error| anyhow::anyhow!("cannot make a private file system: {error:#}; {ADVICE}"))?;
    for shell in SHELLS {
        ["/bin", "/usr/bin"].iter().try_for_each(|dir| add_shell(&Path::new(dir).join(shell)))?;
    }
    Ok([USER_HOME, PROJECT, OUTSIDE, "/tmp", "/etc/codex"].iter().try_for_each(fs::create_dir_all)?)
}

fn replace_root(shown: &[(PathBuf, &str)]) -> anyhow::Result<()> {
    mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NOTHING).context("/")?;
    // Any folder would do: the new root leaves it again at once.
    mount(Some("tmpfs"), "/dev", Some("tmpfs"), MsFlags::MS_NOSUID, Some("mode=755")).context("tmpfs")?;
    let old_root = format!("/dev{REAL}");
    fs::create_dir(&old_root)?;
    pivot_root("/dev", old_root.as_str()).context("pivot_root")?;
    env::set_current_dir("/")?;

    for (real, place) in shown {
        show_read_only(&below(REAL, real), Path::new(place)).with_context(|| real.display().to_string())?;
    }
    for device in DEVICES.iter().map(|name| Path::new("/dev").join(name)) {
        bind(&below(REAL, &device), &device).with_context(|| device.display().to_string())?;
    }
    // Codex's sandbox needs one to be there, and the real one is the user's terminal.
    bind(Path::new("/dev/null"), Path::new("/dev/tty")).context("/dev/tty")?;
    for (place, kind, options) in [("/proc", "proc", None), ("/dev/pts", "devpts", Some("newinstance,ptmxmode=666"))] {
        fs::create_dir(place)?;
        mount(Some(kind), place, Some(kind), MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC, options).context(place)?;
    }
    symlink("pts/ptmx", "/dev/ptmx")?;
    umount2(REAL, MntFlags::MNT_DETACH)?;
    Ok(fs::remove_dir(REAL)?)
}

/// An absolute path, as if `root` were the root.
pub(super) fn below(root: &str, path: &Path) -> PathBuf {
    Path::new(root).join(path.strip_prefix("/").unwrap_or(path))
}

/// Puts the stand-in there, unless it is there already.
pub(super) fn add_shell(path: &Path) -> io::Result<()> {
    show_read_only(Path::new(THIS_PROGRAM), path)
}

fn bind(source: &Path, place: &Path) -> io::Result<()> {
    place.parent().into_iter().try_for_each(fs::create_dir_all)?;
    if source.is_dir() {
        fs::create_dir(place)?;
    } else if !place.exists() {
        File::create(place)?;
    }
    Ok(mount(Some(source), place, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)?)
}

fn show_read_only(source: &Path, place: &Path) -> io::Result<()> {
    bind(source, place)?;
    // In a user namespace, a remount must keep the restrictions that the mount came with.
    let kept = [
        (FsFlags::ST_NOSUID, MsFlags::MS_NOSUID),
        (FsFlags::ST_NODEV, MsFlags::MS_NODEV),
        (FsFlags::ST_NOEXEC, MsFlags::MS_NOEXEC),
    ];
    let has = statvfs(place)?.flags();
    let kept: MsFlags = kept.into_iter().filter(|(flag, _)| has.contains(*flag)).map(|(_, flag)| flag).collect();
    Ok(mount(NOTHING, place, NOTHING, MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | kept, NOTHING)?)
}
