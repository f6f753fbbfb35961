//! A yes that is sent twice pays once.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail, ensure};
use mcpbelt_client::protocol::{CallToolResult, ElicitResult, Outcome};
use mcpbelt_client::{Client, InMemory};
use mcpbelt_server::{Context, Server, State, Tool, ToolError};
use serde_json::json;

use crate::balancer::{Balancer, Shown};
use crate::show::{chapter, say};

/// The bank, which counts what it has paid out.
type Payments = Arc<AtomicU32>;

async fn refund(cx: Context, State(payments): State<Payments>) -> Result<String, ToolError> {
    cx.confirm("refund", "Refund 40 euros for order 1043?").await?;
    let number = payments.fetch_add(1, Ordering::Relaxed) + 1;
    Ok(format!("Refunded, as payment number {number}."))
}

pub async fn show(folder: &Path) -> Result<()> {
    chapter(
        "7. A yes counts once",
        "A proxy that retries may send an answer twice. So a requestState is claimed in the store \
         before the function goes on, and whoever sends it again gets the first reply. E and F are \
         two instances of a shop, whose tool confirms and then pays, with no care of its own.",
    );
    let payments = Payments::default();
    let start = |name| {
        let shop = Server::new("shop", "1.0.0").state(payments.clone());
        let shop = shop.tool(Tool::new("refund", "Refund an order", refund));
        let (listener, url) = crate::listen()?;
        tokio::spawn(shop.secret(crate::SECRET)?.store_at(&crate::store(folder))?.serve(listener));
        anyhow::Ok((name, url))
    };
    let balancer = Balancer::new([start("E")?, start("F")?], Shown::Calls).service()?;
    let client = Client::builder().on_question(async |_| Ok(ElicitResult::accept()));
    let client = client.connect(InMemory::new(balancer)).await?;
    let Outcome::InputRequired(asked) = client.call_tool("refund", ()).round().await? else {
        bail!("the tool did not ask");
    };

    say("The user says yes, and that request arrives twice: once at each instance.");
    let answered = json!({
        "name": "refund",
        "arguments": {},
        "requestState": asked.request_state,
        "inputResponses": {"refund": ElicitResult::accept()},
    });
    let send = || client.request_by_name::<CallToolResult>("tools/call", &answered);
    let (first, second) = (send().await?, send().await?);
    let paid = payments.load(Ordering::Relaxed);
    ensure!(first.text() == second.text() && paid == 1, "it paid {paid} times");
    say(&format!("Both got the same reply, and the bank has made {paid} payment."));
    Ok(())
}
