//! A command's first word as a path. Everything here is lexical: no file is looked at and no symlink followed.

use std::path::{Component, Path, PathBuf};

/// What a relative path and `~` are relative to.
#[derive(Clone, Copy, Debug)]
pub struct Directories<'a> {
    /// The working directory.
    pub working: &'a Path,
    /// The user's home directory. Without one, `~` is an ordinary name.
    pub home: Option<&'a Path>,
}

impl Directories<'_> {
    /// The absolute path at which a match by basename takes `program` to be.
    pub fn resolve(self, program: &str) -> PathBuf {
        let program = Path::new(program);
        match (program.strip_prefix("~"), self.home) {
            (Ok(rest), Some(home)) => normalize(&home.join(rest)),
            _ => normalize(&self.working.join(program)),
        }
    }
}

/// Whether `program` is a plain file name, and so its own basename.
pub(super) fn is_bare(program: &str) -> bool {
    !program.contains('/') && !matches!(program, "" | "." | ".." | "~")
}

/// Folds `.`, `..` and repeated or trailing slashes.
pub(crate) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

pub(super) fn basename(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}
