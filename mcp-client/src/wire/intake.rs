//! Weighing what a server has written before it is parsed. Every message that a client reads passes here.

use bytes::Bytes;
use mcpbelt_core::internal::on_one_thread;
use mcpbelt_core::internal::split_batch;
use mcpbelt_core::{Charge, Message, Notification, Rejection, Response, parsed_size};

use crate::blocking::PARSING;
use crate::memory::Memory;
use crate::unparsed::Place;
use crate::{Error, Limits};

/// Up to these a message is weighed, and parsed, within a millisecond or two.
const CHEAP_TO_WEIGH: usize = 256 * 1024;
const CHEAP_TO_PARSE: usize = 1024 * 1024;

/// Structured content whose tree would be larger stays text, where its reader accepts that.
const LARGE_TREE: usize = 8 * 1024 * 1024;

/// A message is copied once as it is read into its type, cut, or passed on.
const COPIES: usize = 2;

/// Why a member of a batch is no message takes far more memory than that member was charged.
const MAX_REJECTIONS: usize = 100;

/// The limits on what is read.
#[derive(Clone)]
pub(crate) struct Intake {
    pub(crate) message_bytes: usize,
    parsed_bytes: usize,
    log_bytes: usize,
    pub(crate) memory: Memory,
}

/// One message, or those of a batch.
pub(crate) struct Parsed {
    pub(crate) messages: Vec<Result<Message, Rejection>>,
    pub(crate) charge: Charge,
}

impl Intake {
    pub(crate) fn new(limits: &Limits) -> Self {
        let Limits { message_bytes, parsed_bytes, log_bytes, .. } = *limits;
        Self { message_bytes, parsed_bytes, log_bytes, memory: limits.memory.clone() }
    }

    /// `charge` is what the bytes were charged as they came. `place` is asked only for a large message.
    pub(crate) async fn parse(
        &self,
        bytes: &Bytes,
        charge: Charge,
        place: impl FnOnce() -> Option<Place>,
    ) -> Result<Parsed, Error> {
        let tree = (bytes.len() <= CHEAP_TO_WEIGH).then(|| parsed_size(bytes));
        if let Some(tree) = tree.filter(|tree| *tree <= CHEAP_TO_PARSE) {
            return self.parse_whole(bytes, tree, charge);
        }
        // Without a budget, a result is always checked against its schema.
        let has_budget = self.memory.0.is_some();
        let place = place().filter(|_| has_budget);
        let (intake, bytes) = (self.clone(), bytes.clone());
        let parse = move || intake.parse_large(&bytes, charge, place);
        Box::pin(PARSING.run(move || if has_budget { on_one_thread(parse) } else { parse() })).await
    }

    fn parse_large(
        &self,
        bytes: &[u8],
        mut charge: Charge,
        place: Option<Place>,
    ) -> Result<Parsed, Error> {
        let tree = parsed_size(bytes);
        let find = |place: Place| {
            let message = str::from_utf8(bytes).ok()?;
            let span = place.find(message)?;
            let (before, json, after) =
                (&message[..span.start], &message[span.clone()], &message[span.end..]);
            let own_tree = parsed_size(json.as_bytes());
            let is_worth_it = own_tree > LARGE_TREE.max(2 * json.len());
            is_worth_it.then_some((place, [before, "null", after], json, own_tree))
        };
        let Some((place, rest, json, own_tree)) =
            place.filter(|_| tree > LARGE_TREE).and_then(find)
        else {
            return self.parse_whole(bytes, tree, charge);
        };
        let tree = tree.saturating_sub(own_tree) + json.len();
        self.reserve(&mut charge, bytes.len(), tree)?;
        let mut message = Message::parse(rest.concat().as_bytes());
        if let Ok(Message::Response(Response { result: Ok(result), .. })) = &mut message {
            place.fill(result, json);
        }
        Ok(Parsed { messages: vec![message], charge })
    }

    #[expect(deprecated, reason = "logging is deprecated, but has to work")]
    fn parse_whole(&self, bytes: &[u8], tree: usize, mut charge: Charge) -> Result<Parsed, Error> {
        self.reserve(&mut charge, bytes.len(), tree)?;
        let mut rejections = 0;
        let is_bearable = |message: &Result<Message, Rejection>| {
            rejections += usize::from(message.is_err());
            rejections <= MAX_REJECTIONS
        };
        let mut messages = match split_batch(bytes) {
            Some(members) => members.map(Message::parse).take_while(is_bearable).collect(),
            None => vec![Message::parse(bytes)],
        };
        if tree > self.log_bytes
            && let [Ok(Message::Notification(Notification::Progress(_) | Notification::Log(_)))] =
                &messages[..]
        {
            tracing::debug!("a notification was dropped, at the limit `log_bytes`");
            messages.clear();
        }
        Ok(Parsed { messages, charge })
    }

    fn reserve(&self, charge: &mut Charge, length: usize, tree: usize) -> Result<(), Error> {
        if tree > self.parsed_bytes {
            return Err(Error::Limit { name: "parsed_bytes", value: self.parsed_bytes });
        }
        Ok(self.memory.grow(charge, length.saturating_add(tree.saturating_mul(COPIES)))?)
    }
}
