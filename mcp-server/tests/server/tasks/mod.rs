//! Tasks, on replicas that share a store in memory and Tokio's paused clock, so that every test has
//! the default leases and lifetimes. Real stores and real kills are in `conformance/`.

mod deploys;
mod extractors;
mod following;
mod lifecycle;
mod limits;
mod memory;
mod notifications;
mod ownership;
mod questions;
mod retries;
mod takeover;
mod timeline;
mod waiting;
