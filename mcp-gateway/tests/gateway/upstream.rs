//! Long work that its server holds: as a task, or behind its own "not finished".

use std::sync::Arc;

use mcpbelt_client::catalog::{Catalog, Source};
use mcpbelt_client::protocol::{self, ElicitResult, Outcome, Policy};
use mcpbelt_client::toolbox::Toolbox;
use mcpbelt_client::{Client, Era, InMemory};
use mcpbelt_gateway::Gateway;
use mcpbelt_server::store::MemoryStore;
use mcpbelt_server::{Content, Context, Resource, Server, Tool, ToolError};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::fixture::*;

/// A server of the legacy era says "not finished", and a modern one makes a task.
const WORK: [(Era, &str); 3] = [(Era::Modern, "job"), (Era::Modern, "batch"), (Era::Legacy, "job")];

/// Ada, at a replica that shares no store with any other.
async fn apart(site: &Site) -> Host {
    Host::of(site.gateway().server(|it| Ok(it.store(Arc::new(MemoryStore::new()))))).await
}

#[tokio::test(start_paused = true)]
async fn its_id_is_good_on_replicas_that_share_only_a_secret() {
    for (upstream, name) in WORK {
        let site = Site::new(upstream);
        let id = apart(&site).await.begin(&work(name, json!({}))).await;
        let host = apart(&site).await;
        assert_eq!(apart(&site).await.begin(&wait(&id)).await, id);
        let (cut, questions) = finish(&[&host.beside("ada", Era::Legacy).await], wait(&id)).await;
        assert_eq!(questions, [r#"The server "works" asks: Go on?"#]);
        let whole = cut.content[0].as_text().unwrap().to_owned() + &rest_of(&host, &cut).await;
        assert_eq!(whole.len(), 70_005);
        assert_eq!(site.log.all(), [name, "finished"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_serverless_gateway_hands_such_an_id_out_too() {
    let site = Site::new(Era::Modern);
    let function = || Host::of(site.gateway().server(Server::serverless));
    let (one, other) = (function().await, function().await);
    let id = one.begin(&work("job", json!({}))).await;
    assert!(finish(&[&other, &one], wait(&id)).await.0.text().starts_with("Done."));
}

#[tokio::test(start_paused = true)]
async fn its_id_is_its_callers_own_and_is_held_to_the_policy() {
    for (upstream, name) in WORK {
        let site = Site::new(upstream);
        let host = site.host().await;
        let id = host.begin(&work(name, json!({}))).await;
        let bob = host.beside("bob", Era::Modern).await;
        for ask in [wait, cancel] {
            fails(bob.result(&ask(&id)).await, "Task not found");
        }
        let policy = Policy::parse(format!("rule = [{{tool = '{name}', action = 'deny'}}]"));
        let strict = Host::of(site.gateway().policy(policy.unwrap())).await;
        fails(strict.result(&wait(&id)).await, "The policy denies");
        assert!(strict.result(&cancel(&id)).await.text().starts_with("Cancelled."));
        fails(host.result(&wait(&id)).await, "cancelled");
        // Another server of that name knows nothing of it.
        fails(Site::new(upstream).host().await.result(&wait(&id)).await, "Task not found");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_given_up_leaves_the_work_running() {
    for (upstream, name) in WORK {
        let site = Site::new(upstream);
        let host = site.host().await;
        let id = host.begin(&work(name, json!({}))).await;
        host.give_up(&wait(&id), secs(5)).await;
        assert!(finish(&[&host], wait(&id)).await.0.text().starts_with("Done."));
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_call_picks_it_up_until_its_result_has_been_had() {
    for (upstream, name) in WORK {
        let site = Site::new(upstream);
        let (here, there, call) = (site.host().await, site.host().await, work(name, json!({})));
        here.give_up(&call, secs(6)).await;
        here.begin(&call).await;
        here.begin(&call).await;
        let answered = here.asked(&call, ElicitResult::accept()).await;
        let id = here.begin(&answered).await;
        here.begin(&wait(&id)).await;
        assert!(there.result(&wait(&id)).await.text().starts_with("Done."));
        assert_eq!(site.log.all(), [name, "finished"]);
        here.begin(&call).await;
        assert_eq!(site.log.all(), [name, "finished", name]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_nobody_comes_back_for_is_cancelled() {
    let site = Site::new(Era::Modern);
    let host = site.host().await;
    host.give_up(&work("job", json!({})), secs(10)).await;
    sleep(secs(70)).await;
    assert_eq!(site.tasks().await, ["cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn cancel_task_says_so_if_the_work_had_ended() {
    for (upstream, name) in WORK {
        let site = Site::new(upstream);
        let host = site.host().await;
        let id = host.begin(&work(name, json!({}))).await;
        host.begin(&wait(&id)).await;
        host.begin(&host.asked(&wait(&id), ElicitResult::accept()).await).await;
        sleep(secs(70)).await;
        assert!(host.result(&cancel(&id)).await.text().contains("had already ended"));
        assert!(host.result(&wait(&id)).await.text().starts_with("Done."));
    }
}

#[tokio::test(start_paused = true)]
async fn a_gateway_that_is_stopping_hands_its_id_out() {
    for (upstream, name) in WORK {
        let site = Site::new(upstream);
        let begin_and_stop = async |call| {
            let (host, began) = (site.host().await, Instant::now());
            let stop = async {
                sleep(secs(10)).await;
                host.gateway.shutdown();
            };
            let (id, ()) = tokio::join!(host.begin(&call), stop);
            assert!(began.elapsed() < secs(15));
            id
        };
        let id = begin_and_stop(work(name, json!({}))).await;
        assert_eq!(begin_and_stop(wait(&id)).await, id);
        assert!(finish(&[&site.host().await], wait(&id)).await.0.text().starts_with("Done."));
        assert_eq!(site.log.all(), [name, "finished"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_gets_the_result_and_never_sees_the_servers_tools_for_waiting() {
    for (upstream, name) in WORK {
        let site = Site::new(upstream);
        let client = Client::builder().era(upstream);
        let client = client.on_question(async |_| Ok(ElicitResult::accept()));
        let catalog = Catalog::builder().client(client).start([site.source()]);
        let toolbox = Toolbox::new(catalog).limits(|it| it.repeats_flagged = 2);
        let result = toolbox.call("call_tool", json!({"name": format!("works/{name}")})).await;
        assert!(result.text().starts_with("Done.") && !result.text().contains("repeated"));

        let server = toolbox.catalog().server("works").unwrap().client().await.unwrap();
        assert!(upstream == Era::Modern || server.task_tools().await.unwrap().is_some());
        let tools = toolbox.catalog().tools().await;
        assert!(tools.iter().all(|it| !it.name().ends_with("_task")), "{tools:?}");
        let asked = json!({"name": "works/wait_for_task", "arguments": {"taskId": "7"}});
        fails(toolbox.call("call_tool", asked).await, "There is no tool");
    }
}

#[tokio::test(start_paused = true)]
async fn links_in_a_late_result_lead_back_to_their_server() {
    let link = async |cx: Context| {
        cx.continue_as_task().await?;
        sleep(secs(50)).await;
        Ok::<_, ToolError>(Content::ResourceLink(protocol::Resource::new("doc://it", "it")))
    };
    let parked = async || {
        sleep(secs(50)).await;
        Content::ResourceLink(protocol::Resource::new("doc://it", "it"))
    };
    let server = Server::new("library", "1.0.0")
        .store(Arc::new(MemoryStore::new()))
        .resource(Resource::new("doc://it", "it", async || "Text."))
        .tool(Tool::new("task", "Link to it", link).read_only().may_become_task())
        .tool(Tool::new("parked", "Link to it", parked).read_only());
    let service = InMemory::new(server.into_service());
    let gateway = Gateway::new(Vec::from(["a", "b"].map(|it| Source::new(it, service.clone()))))
        .allow_unauthenticated(true)
        .server(|it| Ok(it.store(Arc::new(MemoryStore::new()))));
    let gateway = InMemory::new(gateway.into_server().unwrap().into_service());
    let host = Client::builder().era(Era::Legacy).connect(gateway).await.unwrap();
    for name in ["b/task", "b/parked"] {
        let first = host.request(tool("call_tool", json!({"name": name}))).round().await;
        let Ok(Outcome::Complete(first)) = first else { panic!("{first:?}") };
        let result = host.request(wait(&first.unfinished().unwrap().task_id)).await.unwrap();
        assert_eq!(json!(result.content[0])["uri"], "mcpbelt://b/doc://it");
    }
}
