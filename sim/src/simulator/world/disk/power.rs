//! Power loss: each change that was not synced survives or not, on its own.

use std::fmt;

use super::Disk;

/// One change that a power loss may keep or lose. Displays as the name that `keep` lists.
pub(crate) struct Unsynced {
    path: String,
    part: Part,
}

#[derive(Clone, Copy)]
pub(super) enum Part {
    /// The nth change to what the name stands for since its directory was synced.
    Entry(usize),
    Sector(usize),
    /// The file's new length, without the data.
    Length,
}

impl fmt::Display for Unsynced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.part {
            Part::Entry(nth) => write!(f, "{} entry {nth}", self.path),
            Part::Sector(number) => write!(f, "{} sector {number}", self.path),
            Part::Length => write!(f, "{} length", self.path),
        }
    }
}

impl Disk {
    /// Afterwards the cache and the durable state agree.
    pub(crate) fn lose_power(&mut self, mut survives: impl FnMut(&Unsynced) -> bool) {
        let (home, sector) = (format!("{}/", self.home), self.sector);
        let mut ask =
            |path: &str, part| survives(&Unsynced { path: path.strip_prefix(&home).unwrap_or(path).to_owned(), part });
        self.tree.each_dir(|tree, dir| {
            tree.lose_entries(dir, |path, nth| ask(&path, Part::Entry(nth)));
            // Backwards, so that a file that has kept its hidden temporary name too goes by its real one.
            for (name, inode) in tree.files(dir).rev() {
                inode.lose_power(sector, |part| ask(&tree.path_of(dir, name), part));
            }
        });
        self.changed = true;
    }
}
