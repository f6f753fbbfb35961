//! What a message is charged, from before it is parsed until its reply is out.

use std::sync::Arc;

use bytes::Bytes;
use mcpbelt_core::internal::{may_require_input, on_one_thread};
use mcpbelt_core::{Message, Rejection, object_size, parsed_size, value_size};

use crate::base::{Budget, Charge, NoRoom, Services};

/// What an open request takes whatever its size: its futures, its timers, and buffers for its reply.
const OPEN_REQUEST: usize = 4 * 1024;

/// How often a call that asks or becomes a task may copy its `_meta` and its answers.
const COPIES: usize = 3;

/// A tree this large takes tens of milliseconds to build.
const COSTLY_TO_PARSE: usize = 8 << 20;

/// A message's claim on memory, before it is parsed.
pub(super) struct Admission {
    tree: usize,
    charge: Charge,
}

/// The same, for a message that has been parsed.
#[derive(Default)]
pub(super) struct Admitted {
    /// For its parameters, which may be dropped long before it ends.
    pub(super) params: Charge,
    pub(super) open: Charge,
}

impl Admission {
    /// `charge` has what was charged while the message was read.
    pub(super) fn new(message: &[u8], charge: Charge) -> Self {
        Self { tree: parsed_size(message), charge }
    }

    #[cfg(feature = "run")]
    pub(super) fn is_small(&self) -> bool {
        self.tree <= mcpbelt_core::internal::SMALL
    }

    /// `on_the_wire` is its length, with its headers.
    pub(super) fn reserve(
        &mut self,
        budget: &Arc<Budget>,
        on_the_wire: usize,
    ) -> Result<(), NoRoom> {
        let needed = self.tree + on_the_wire + OPEN_REQUEST;
        self.charge.add(budget, needed.saturating_sub(self.charge.bytes()))
    }

    /// Parses a message that is [reserved](Self::reserve), off the runtime's threads if that is costly.
    pub(super) async fn parse(
        &mut self,
        services: &Services,
        message: &Bytes,
    ) -> Result<Message, Rejection> {
        if self.tree < COSTLY_TO_PARSE {
            return Message::parse(message);
        }
        let (message, charge) = (message.clone(), std::mem::take(&mut self.charge));
        let parse = move || (Message::parse(&message), charge);
        let (parsed, charge) = Box::pin(services.unblock(|| on_one_thread(parse))).await;
        self.charge = charge;
        parsed
    }

    pub(super) fn admit(
        mut self,
        budget: &Arc<Budget>,
        message: Option<&Message>,
    ) -> Result<Admitted, NoRoom> {
        let mut params = self.tree;
        if let Some(Message::Request(request)) = message {
            params = object_size(&request.params);
            if may_require_input(&request.method) {
                let answers = request.params.get("inputResponses").map_or(0, value_size);
                let copied = self.tree.saturating_sub(params) + answers;
                self.charge.add(budget, COPIES * copied)?;
            }
        }
        Ok(Admitted { params: self.charge.split_off(params), open: self.charge })
    }
}

/// Charges a reply until the last of its bytes has been sent.
pub(super) fn charged(reply: Vec<u8>, budget: &Arc<Budget>) -> Bytes {
    struct Charged(Vec<u8>, #[expect(dead_code, reason = "it is held for its drop")] Charge);

    impl AsRef<[u8]> for Charged {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    if reply.len() <= OPEN_REQUEST {
        return reply.into();
    }
    let mut charge = Charge::default();
    charge.force(budget, reply.len());
    Bytes::from_owner(Charged(reply, charge))
}
