//! Charging what a client holds to its budget, if it has one.
//!
//! Whatever is large and held across an `await` is charged. Between two, it may be copied once more,
//! for which its reader has made room.

use std::sync::Arc;

use mcpbelt_core::internal::SMALL;
use mcpbelt_core::{Budget, Charge, NoRoom};

#[derive(Debug, Clone, Default)]
pub(crate) struct Memory(pub(crate) Option<Arc<Budget>>);

impl Memory {
    /// Raises a charge to `total`. What is small is free: the request that it belongs to has paid.
    pub(crate) fn grow(&self, charge: &mut Charge, total: usize) -> Result<(), NoRoom> {
        match &self.0 {
            Some(budget) if total > SMALL.max(charge.bytes()) => {
                charge.add(budget, total - charge.bytes())
            }
            _ => Ok(()),
        }
    }

    /// For what is kept, however small it is.
    pub(crate) fn lasting(&self, bytes: impl FnOnce() -> usize) -> Result<Charge, NoRoom> {
        let mut charge = Charge::default();
        if let Some(budget) = &self.0 {
            charge.add_lasting(budget, bytes())?;
        }
        Ok(charge)
    }

    /// For memory that is taken already.
    pub(crate) fn taken(&self, bytes: impl FnOnce() -> usize) -> Charge {
        let mut charge = Charge::default();
        if let Some(budget) = &self.0 {
            charge.force(budget, bytes());
        }
        charge
    }
}
