//! Directories and symlinks. Each directory remembers how to undo the entries that it has not synced.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::inode::Inode;
use super::power::EntryNo;
use crate::helpers::hash;

const MOST_SYMLINKS: usize = 40;
const ROOT: DirNo = DirNo(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    /// What a process sees.
    Cached,
    /// What is left if a power loss keeps nothing that it need not.
    Durable,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct DirNo(pub(super) usize);

#[derive(Clone)]
pub(super) enum Node {
    File(Arc<Inode>),
    Dir(DirNo),
    Symlink(Arc<str>),
}

/// A name in a directory, and what it names.
pub(super) struct Place<'a> {
    pub(super) dir: DirNo,
    pub(super) name: Cow<'a, str>,
    pub(super) node: Option<Node>,
}

struct Dir {
    parent: DirNo,
    name: String,
    entries: BTreeMap<String, Node>,
    /// For each name that has changed since the last sync, its changes, oldest first.
    unsynced: BTreeMap<String, Vec<UnsyncedEntry>>,
}

struct UnsyncedEntry {
    number: EntryNo,
    /// What the name stood for before.
    before: Option<Node>,
}

pub(super) struct Tree {
    dirs: Vec<Dir>,
    pub(super) in_recheck: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LastLink {
    Kept,
    Followed,
}

/// What following one path has taken so far.
#[derive(Default)]
struct PathWalk {
    links: usize,
    /// The directories in which names were looked up, if anybody wants to know.
    searched: Option<Vec<DirNo>>,
}

pub(super) fn fail<T>(code: i32) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(code))
}

impl Dir {
    fn new(parent: DirNo, name: &str) -> Self {
        Self { parent, name: name.to_owned(), entries: BTreeMap::new(), unsynced: BTreeMap::new() }
    }

    fn get(&self, name: &str, view: View) -> Option<&Node> {
        let earlier = if view == View::Durable { self.unsynced.get(name) } else { None };
        earlier.map_or_else(|| self.entries.get(name), |earlier| earlier[0].before.as_ref())
    }

    fn set(&mut self, name: &str, node: Option<Node>) -> Option<Node> {
        match node {
            Some(node) => self.entries.insert(name.to_owned(), node),
            None => self.entries.remove(name),
        }
    }
}

impl Tree {
    pub(super) fn new() -> Self {
        Self { dirs: vec![Dir::new(ROOT, "")], in_recheck: false }
    }

    /// Where a path leads. The last name need not exist.
    pub(super) fn target<'a>(&self, path: &'a str, view: View) -> io::Result<Place<'a>> {
        self.walk(ROOT, path, view)
    }

    pub(super) fn walk<'a>(&self, from: DirNo, path: &'a str, view: View) -> io::Result<Place<'a>> {
        let mut trail = PathWalk::default();
        let place = self.step_through(from, path, view, &mut trail)?;
        self.follow(place, view, &mut trail)
    }

    /// The same, but a symlink at the end is not followed.
    pub(super) fn entry<'a>(&self, path: &'a str) -> io::Result<Place<'a>> {
        self.step_through(ROOT, path, View::Cached, &mut PathWalk::default())
    }

    pub(super) fn dir(&self, path: &str, view: View) -> io::Result<DirNo> {
        as_dir(&self.target(path, view)?)
    }

    fn step_through<'a>(&self, from: DirNo, path: &'a str, view: View, trail: &mut PathWalk) -> io::Result<Place<'a>> {
        let mut dir = if path.starts_with('/') { ROOT } else { from };
        let (mut name, mut node) = (".", Some(Node::Dir(dir)));
        for next in names_in(path) {
            dir = match node {
                Some(Node::Dir(inner)) => inner,
                node => as_dir(&self.follow(Place { dir, name: Cow::Borrowed(name), node }, view, trail)?)?,
            };
            trail.searched.iter_mut().for_each(|searched| searched.push(dir));
            name = next;
            node = match name {
                "." => Some(Node::Dir(dir)),
                ".." => Some(Node::Dir(self.dirs[dir.0].parent)),
                _ => self.dirs[dir.0].get(name, view).cloned(),
            };
        }
        Ok(Place { dir, name: Cow::Borrowed(name), node })
    }

    fn follow<'a>(&self, mut place: Place<'a>, view: View, trail: &mut PathWalk) -> io::Result<Place<'a>> {
        while let Some(Node::Symlink(to)) = &place.node {
            trail.links += 1;
            if trail.links > MOST_SYMLINKS {
                return fail(libc::ELOOP);
            }
            let Place { dir, name, node } = self.step_through(place.dir, to, view, trail)?;
            place = Place { dir, name: Cow::Owned(name.into_owned()), node };
        }
        Ok(place)
    }

    /// In no particular order.
    pub(super) fn names(
        &self,
        dir: DirNo,
        view: View,
        wanted: impl Fn(&str) -> bool + Copy,
    ) -> impl Iterator<Item = &str> {
        let dir = &self.dirs[dir.0];
        let unsynced = dir.unsynced.keys().filter(move |name| view == View::Durable && wanted(name));
        let removed = unsynced.filter(|name| !dir.entries.contains_key(*name));
        let names = dir.entries.keys().filter(move |name| wanted(name)).chain(removed).map(String::as_str);
        names.filter(move |name| view == View::Cached || dir.get(name, view).is_some())
    }

    pub(super) fn is_link(&self, dir: DirNo, name: &str, view: View) -> bool {
        matches!(self.dirs[dir.0].get(name, view), Some(Node::Symlink(_)))
    }

    pub(super) fn path_of(&self, mut dir: DirNo, name: &str) -> String {
        let mut names: Vec<&str> = Some(name).filter(|name| !name.is_empty()).into_iter().collect();
        while dir != ROOT {
            names.push(&self.dirs[dir.0].name);
            dir = self.dirs[dir.0].parent;
        }
        let path: String = names.iter().rev().flat_map(|name| ["/", name]).collect();
        if path.is_empty() { "/".to_owned() } else { path }
    }

    /// Makes the place's name stand for `node`, or for nothing.
    pub(super) fn link(&mut self, place: &Place<'_>, node: Option<Node>) {
        let dir = &mut self.dirs[place.dir.0];
        let before = dir.set(&place.name, node);
        let changes = dir.unsynced.entry(place.name.to_string()).or_default();
        let last = changes.last().map(|change| change.number).unwrap_or_default();
        let number = if self.in_recheck {
            EntryNo { rechecks: last.rechecks + 1, ..last }
        } else {
            EntryNo { nth: last.nth + 1, rechecks: 0 }
        };
        changes.push(UnsyncedEntry { number, before });
    }

    pub(super) fn make_dir(&mut self, place: &Place<'_>) {
        self.dirs.push(Dir::new(place.dir, &place.name));
        self.link(place, Some(Node::Dir(DirNo(self.dirs.len() - 1))));
    }

    /// Makes each directory of the path that is missing, in one walk.
    pub(super) fn make_dirs(&mut self, path: &str) -> io::Result<()> {
        let (mut dir, mut trail) = (ROOT, PathWalk::default());
        for name in path.split('/').filter(|name| !name.is_empty()) {
            let place = self.step_through(dir, name, View::Cached, &mut trail)?;
            if place.node.is_none() {
                self.make_dir(&place);
                dir = DirNo(self.dirs.len() - 1);
            } else {
                dir = self
                    .follow(place, View::Cached, &mut trail)
                    .and_then(|it| as_dir(&it))
                    .or_else(|_| fail(libc::EEXIST))?;
            }
        }
        Ok(())
    }

    /// Says whether there was anything to sync.
    pub(super) fn sync(&mut self, dir: DirNo) -> bool {
        !std::mem::take(&mut self.dirs[dir.0].unsynced).is_empty()
    }

    /// Syncs each directory in which a name of the path is looked up, as far as the path leads.
    pub(super) fn sync_way(&mut self, path: &str, last_link: LastLink) {
        let mut trail = PathWalk { links: 0, searched: Some(Vec::new()) };
        if let (Ok(place), LastLink::Followed) = (self.step_through(ROOT, path, View::Cached, &mut trail), last_link) {
            let _ = self.follow(place, View::Cached, &mut trail);
        }
        trail.searched.into_iter().flatten().for_each(|dir| _ = self.sync(dir));
    }

    /// Visits the directories that can be reached, each before it is searched for more.
    pub(super) fn each_dir(&mut self, mut visit: impl FnMut(&mut Self, DirNo)) {
        let mut unvisited = vec![ROOT];
        while let Some(dir) = unvisited.pop() {
            visit(self, dir);
            let entries = self.dirs[dir.0].entries.values();
            unvisited.extend(entries.filter_map(|node| if let Node::Dir(child) = node { Some(*child) } else { None }));
        }
    }

    /// A hash of the names, bytes and modes that a process finds.
    pub(super) fn hash(&self) -> u64 {
        let (mut unvisited, mut sum) = (vec![ROOT], 0);
        while let Some(dir) = unvisited.pop() {
            let entries = &self.dirs[dir.0].entries;
            sum = hash((sum, entries.len()));
            for (name, node) in entries {
                sum = match node {
                    Node::File(inode) => hash((sum, name, inode.metadata().mode, &inode.cached().bytes)),
                    Node::Symlink(to) => hash((sum, name, to)),
                    Node::Dir(child) => {
                        unvisited.push(*child);
                        hash((sum, name))
                    }
                };
            }
        }
        sum
    }

    pub(super) fn files(&self, dir: DirNo) -> impl DoubleEndedIterator<Item = (&str, &Arc<Inode>)> {
        let entries = self.dirs[dir.0].entries.iter();
        entries
            .filter_map(|(name, node)| if let Node::File(inode) = node { Some((name.as_str(), inode)) } else { None })
    }

    /// Undoes each name's unsynced changes, newest first, until one survives.
    pub(super) fn lose_entries(&mut self, dir: DirNo, mut survives: impl FnMut(String, EntryNo) -> bool) {
        for (name, earlier) in std::mem::take(&mut self.dirs[dir.0].unsynced) {
            for UnsyncedEntry { number, before } in earlier.into_iter().rev() {
                if survives(self.path_of(dir, &name), number) {
                    break;
                }
                self.dirs[dir.0].set(&name, before);
            }
        }
    }
}

/// As `split` would give them, less the empty ones. That is several times slower, and every call to the disk comes here.
fn names_in(path: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let names = path.as_bytes().split(|byte| *byte == b'/').map(move |name| {
        start += name.len() + 1;
        &path[start - name.len() - 1..start - 1]
    });
    names.filter(|name| !name.is_empty())
}

fn as_dir(place: &Place<'_>) -> io::Result<DirNo> {
    match place.node {
        Some(Node::Dir(dir)) => Ok(dir),
        Some(_) => fail(libc::ENOTDIR),
        None => fail(libc::ENOENT),
    }
}
