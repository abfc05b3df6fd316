//! Numbered things, of which the old ones can be forgotten.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// As quick as a vector until something is forgotten, and then as small as what is kept.
pub(crate) struct Table<N, T> {
    /// The number of the first of `recent`.
    first: u32,
    recent: Vec<T>,
    older: BTreeMap<u32, T>,
    number: PhantomData<N>,
}

impl<N, T> Default for Table<N, T> {
    fn default() -> Self {
        Self { first: 0, recent: Vec::new(), older: BTreeMap::new(), number: PhantomData }
    }
}

impl<N: From<u32> + Into<u32> + Copy, T> Table<N, T> {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { recent: Vec::with_capacity(capacity), ..Self::default() }
    }

    pub(crate) fn next_number(&self) -> N {
        (self.first + self.recent.len() as u32).into()
    }

    pub(crate) fn len(&self) -> usize {
        self.recent.len() + self.older.len()
    }

    pub(crate) fn push(&mut self, item: T) {
        self.recent.push(item);
    }

    pub(crate) fn get(&self, number: N) -> Option<&T> {
        match number.into().checked_sub(self.first) {
            Some(place) => self.recent.get(place as usize),
            None => self.older.get(&number.into()),
        }
    }

    pub(crate) fn get_mut(&mut self, number: N) -> Option<&mut T> {
        match number.into().checked_sub(self.first) {
            Some(place) => self.recent.get_mut(place as usize),
            None => self.older.get_mut(&number.into()),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (N, &T)> {
        let older = self.older.iter().map(|(number, item)| (*number, item));
        older.chain((self.first..).zip(&self.recent)).map(|(number, item)| (number.into(), item))
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(N, &mut T) -> bool) {
        self.older.retain(|number, item| keep((*number).into(), item));
        for mut item in self.recent.drain(..) {
            if keep(self.first.into(), &mut item) {
                self.older.insert(self.first, item);
            }
            self.first += 1;
        }
    }
}

impl<N: From<u32> + Into<u32> + Copy, T> Index<N> for Table<N, T> {
    type Output = T;

    fn index(&self, number: N) -> &T {
        self.get(number).expect("what can still be named is not forgotten")
    }
}

impl<N: From<u32> + Into<u32> + Copy, T> IndexMut<N> for Table<N, T> {
    fn index_mut(&mut self, number: N) -> &mut T {
        self.get_mut(number).expect("what can still be named is not forgotten")
    }
}
