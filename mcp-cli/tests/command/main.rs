//! The `mcpbelt` command as a process in a pipe, against a real server on loopback.

mod arguments;
mod fixture;
mod questions;
mod results;
mod tasks;
