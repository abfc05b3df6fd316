//! Reading and writing the files that users name.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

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
    read_from(File::open(path)?, limit)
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

/// Fails if writing a report there is bound to fail, or would destroy rules. Ask before the work begins.
pub(crate) fn check_place(path: &Path) -> io::Result<()> {
    let target = followed(path);
    if [path, &target].iter().any(|name| name.extension().is_some_and(|end| end == "rules")) {
        return Err(io::Error::other("that is the name of a rule file"));
    }
    temporary_for(&target, Readers::Owner).map(drop)
}

/// Writes a file whole or not at all.
pub(crate) fn write(path: &Path, content: &[u8], readers: Readers) -> io::Result<()> {
    let path = &followed(path);
    let mut file = temporary_for(path, readers)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// Makes a folder that only its owner can enter, and syncs the folders that gained an entry.
pub(crate) fn create_durably(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let new = folder.ancestors().take_while(|dir| !dir.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    folder.ancestors().skip(1).take(new).try_for_each(|dir| File::open(dir)?.sync_all())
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
