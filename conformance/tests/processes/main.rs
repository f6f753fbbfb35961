//! Tests that run real processes: our servers under stress and through kills, real stores, nginx,
//! and the official suite.
#![cfg(unix)]

mod child_servers;
mod counting;
mod http;
mod nginx;
mod process;
mod settings;
mod stdio;
mod stores;
mod suite;
mod takeover;
