//! Power loss: each change that was not synced survives or not, on its own.

use std::fmt;

use super::Disk;

/// One change that a power loss may keep or lose. Displays as the name that `keep` lists.
pub(crate) struct Unsynced {
    path: String,
    part: UnsyncedPart,
}

#[derive(Clone, Copy)]
pub(super) enum UnsyncedPart {
    /// A change to what the name stands for.
    Entry(EntryNo),
    Sector(usize),
    /// The file's new length, without the data.
    Length,
}

/// The nth change to a name since its directory was synced. A change that a recheck makes is counted apart, after the
/// last of the others, so that those keep their numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct EntryNo {
    pub(super) nth: usize,
    pub(super) rechecks: usize,
}

impl fmt::Display for Unsynced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.part {
            UnsyncedPart::Entry(EntryNo { nth, rechecks: 0 }) => write!(f, "{} entry {nth}", self.path),
            UnsyncedPart::Entry(EntryNo { nth, rechecks }) => write!(f, "{} entry {nth}+{rechecks}", self.path),
            UnsyncedPart::Sector(number) => write!(f, "{} sector {number}", self.path),
            UnsyncedPart::Length => write!(f, "{} length", self.path),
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
            tree.lose_entries(dir, |path, number| ask(&path, UnsyncedPart::Entry(number)));
            // Backwards, so that a file that has kept its hidden temporary name too goes by its real one.
            for (name, inode) in tree.files(dir).rev() {
                inode.lose_power(sector, |part| ask(&tree.path_of(dir, name), part));
            }
        });
        self.changed = true;
    }

    /// Just after a power loss, two disks with the same hash differ in nothing but the numbers of their files.
    pub(crate) fn hash(&self) -> u64 {
        self.tree.hash()
    }
}
