//! Unit tests that need private items of places which may not use each other.

mod recorder;
