//! Decides whether an AI agent may run a command or reach a host.

pub mod command;
pub mod network;
pub mod permissions;
pub mod ports;
pub mod rules;
pub mod semantics;
