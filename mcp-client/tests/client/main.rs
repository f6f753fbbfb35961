//! The client: against our server, against scripted ones that misbehave, and over real sockets.
//! Its tests with child processes are in `conformance/`.

mod cache;
mod calls;
mod faults;
mod network;
mod scripted;
mod tasks;
