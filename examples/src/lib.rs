//! What the `log-server` and `tour` programs share. The other examples are one file each.

pub mod logs;
