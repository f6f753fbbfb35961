//! An author's commands, which work on a Cargo project: `new`, `dev` and `pack`.

mod cargo;
pub mod dev;
pub mod new;
pub mod pack;
