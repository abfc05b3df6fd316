//! Reading and writing the files that users name.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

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

/// Reads a file or a pipe. One that is too long fails as [`io::ErrorKind::FileTooLarge`], and is not read to its end.
pub(crate) fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("larger than the limit of {} MiB", limit >> 20),
        ));
    }
    Ok(bytes)
}

/// Fails if [`write`] is bound to, so that long work need not be lost.
pub(crate) fn check_place(path: &Path) -> io::Result<()> {
    temporary_for(path, Readers::Owner).map(drop)
}

/// Writes a file whole or not at all.
pub(crate) fn write(path: &Path, content: &[u8], readers: Readers) -> io::Result<()> {
    let mut file = temporary_for(path, readers)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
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
