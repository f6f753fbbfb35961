//! Tests that run real processes: our servers under stress, and the official suite.
#![cfg(unix)]

mod child_servers;
mod http;
mod process;
mod settings;
mod stdio;
mod suite;
