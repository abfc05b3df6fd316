//! Unit tests that need private items of places which may not use each other.

mod counts;
mod histories;
mod lies;
mod recorder;
