//! The `mcpbelt` command as a process in a pipe, against a real server on loopback.

#[cfg(unix)]
mod add;
mod arguments;
#[cfg(unix)]
mod bridge;
#[cfg(unix)]
mod check;
mod discover;
#[cfg(unix)]
mod environment;
#[cfg(unix)]
mod events;
mod fixture;
mod formats;
#[cfg(unix)]
mod gateway;
#[cfg(unix)]
mod import;
#[cfg(unix)]
mod install;
#[cfg(unix)]
mod kept;
#[cfg(unix)]
mod lists;
#[cfg(unix)]
mod login;
#[cfg(unix)]
mod long_work;
mod manual;
mod options;
mod overrides;
#[cfg(unix)]
mod plugins;
mod policy;
mod preview;
#[cfg(unix)]
mod project;
mod questions;
mod results;
mod scripting;
mod skills;
mod tasks;
