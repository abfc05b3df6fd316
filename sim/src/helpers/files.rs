//! Reading and writing the files that users name.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::keepsakes;
pub(crate) use super::keepsakes::{Output, note_input};

/// Who may read a new file.
#[derive(Clone, Copy)]
pub(crate) enum Readers {
    Owner,
    /// As the umask has it.
    Anybody,
}

/// The directory that a file is in.
pub(crate) fn beside(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// What a symlink leads to. It is that which gets replaced, and not the link.
pub(crate) fn followed(path: &Path) -> PathBuf {
    path.is_symlink().then(|| path.canonicalize().ok()).flatten().unwrap_or_else(|| path.to_owned())
}

/// Reads a file or a pipe. One that is too long fails as [`io::ErrorKind::FileTooLarge`], and is not read to its end.
pub(crate) fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    read_from(open(path)?, limit)
}

/// Opens an input.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    note_input(path);
    File::open(path)
}

/// Whether writing to one replaces what was written to the other. Neither need be there yet.
pub(crate) fn is_same_place(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(followed);
    let is_same = |one, other| keepsakes::identity(one).is_some_and(|it| Some(it) == keepsakes::identity(other));
    is_same(&one, &other) || one.file_name() == other.file_name() && is_same(beside(&one), beside(&other))
}

/// The same for what is open already.
pub(crate) fn read_from(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("larger than the limit of {} MiB", limit >> 20),
        ));
    }
    Ok(bytes)
}

/// Fails if writing there is bound to fail, or would destroy something of the user's. Ask before the work begins.
pub(crate) fn check_place(path: &Path, output: Output) -> io::Result<()> {
    check_keepsakes(path, output)?;
    temporary_for(&followed(path), Readers::Owner).map(drop)
}

/// Fails if writing there would destroy something of the user's.
pub(crate) fn check_keepsakes(path: &Path, output: Output) -> io::Result<()> {
    keepsakes::check(path, &followed(path), output)
}

/// Writes a file whole or not at all.
pub(crate) fn write(path: &Path, content: &[u8], readers: Readers) -> io::Result<()> {
    write_together(&[(path, content)], readers)
}

/// The same for several. None is replaced until all are on disk, so a full disk or a bad place leaves the old ones.
pub(crate) fn write_together(files: &[(&Path, &[u8])], readers: Readers) -> io::Result<()> {
    files.iter().try_for_each(|(path, _)| check_keepsakes(path, Output::Other))?;
    replace(files, readers)
}

pub(crate) fn write_scenario(path: &Path, text: &str, readers: Readers) -> io::Result<()> {
    check_keepsakes(path, Output::Scenario)?;
    replace(&[(path, keepsakes::stamped(text).as_bytes())], readers)
}

/// With no guard: for our own copies of rule files and settings, under names that we choose.
pub(crate) fn replace(files: &[(&Path, &[u8])], readers: Readers) -> io::Result<()> {
    let prepare = |(path, content): &(&Path, &[u8])| {
        let path = followed(path);
        let mut file = temporary_for(&path, readers)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        Ok((file, path))
    };
    let prepared: Vec<_> = files.iter().map(prepare).collect::<io::Result<_>>()?;
    prepared.into_iter().try_for_each(|(file, path)| Ok(file.persist(path).map(drop)?))
}

/// Makes a folder that only its owner can enter, and syncs the folders that gained an entry.
pub(crate) fn create_durably(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let new = folder.ancestors().take_while(|dir| !dir.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    folder.ancestors().skip(1).take(new).try_for_each(|dir| match File::open(dir)?.sync_all() {
        // As on a shared folder, which cannot sync a directory.
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        synced => synced,
    })
}

fn temporary_for(path: &Path, readers: Readers) -> io::Result<tempfile::NamedTempFile> {
    // The rename would put a file in the place of a device or a pipe.
    let names_a_file = !path.as_os_str().as_encoded_bytes().ends_with(b"/");
    if !path.metadata().map_or(names_a_file, |found| found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mode = match readers {
        Readers::Owner => 0o600,
        Readers::Anybody => 0o666,
    };
    tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(beside(path))
}
