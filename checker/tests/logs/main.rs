//! Engines' own logs, judged through the public interface. docs/histories.md is what these tests hold it to.

mod damage;
mod excuses;
mod format;
mod invariants;
mod memory;
mod model;
mod moments;
mod story;
