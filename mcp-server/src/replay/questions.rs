//! Questions: answered from the journal, or else left open until the run is stopped for them.

use mcpbelt_core::{ClientCapabilities, InputRequest, RpcError};
use serde_json::{Value, json};

use super::round::Withdraw;
use super::{AskError, Kind, Round};
use crate::base::digest;

impl Round {
    /// `client` says which kinds of question can be put now.
    pub(crate) async fn ask(
        &self,
        key: &str,
        question: InputRequest,
        client: &ClientCapabilities,
    ) -> Result<Value, AskError> {
        self.forbid_inside_step(key)?;
        let wording = digest([&json!([key, question])]);
        // The same words a second time, as in a loop, are a new question.
        let identity = self.lock().occasion(Kind::Question, &wording);
        let answered = self.lock().journal.answer(&identity);
        if let Some((wire_key, answer)) = answered {
            self.lock().taken_answers.push(wire_key);
            return Ok(answer);
        }
        if let Some(missing) = client.missing_for(&question) {
            return Err(AskError::Unsupported(Box::new(RpcError::missing_capability(&missing))));
        }
        let wire_key = self.lock().journal.wire_key(&identity, key);
        self.update(|round| round.open.insert(wire_key.clone(), question));
        let _withdraw = Withdraw(self, |round| _ = round.open.remove(&wire_key));
        Err(self.park().await.into())
    }
}
