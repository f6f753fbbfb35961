//! `dev`, on a project that compiles in a moment.

use std::fs::File;
use std::time::Duration;

use futures_util::TryStreamExt;
use mcpbelt_client::protocol::{ElicitResult, Notification, SubscriptionFilter};
use mcpbelt_client::{Client, Era, Http, Subscription};
use tokio::time::timeout;

use super::*;
use crate::preview::{Preview, busy_harbour};

pub const PATIENCE: Duration = Duration::from_mins(5);

/// It runs in the home's `app`, and its stderr is the home's `stderr`.
pub fn start(home: Home, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Preview {
    let mut command = in_project(&home, "app", &["dev", "--listen", "127.0.0.1:0"]);
    command.stderr(File::create(home.0.path().join("stderr")).unwrap());
    Preview::start(home, adjust(&mut command))
}

pub async fn connect(dev: &Preview, era: Era) -> (Client, Subscription) {
    let status = dev
        .status_when(|status| status["build"]["state"].as_str().is_some_and(|it| it != "running"));
    assert_eq!(status["build"]["state"], "succeeded", "{status}");
    let user = Client::builder().era(era).on_question(async |_| Ok(ElicitResult::accept()));
    let host = user.connect(Http::new(status["endpoint"].as_str().unwrap())).await.unwrap();
    let changes = host.listen(SubscriptionFilter::new().tools_list_changed(true)).await.unwrap();
    (host, changes)
}

/// The tools, once the host has been told that they have changed.
pub async fn changed_tools((host, changes): &mut (Client, Subscription)) -> Vec<String> {
    let change = timeout(PATIENCE, changes.try_next()).await.unwrap().unwrap();
    assert!(matches!(change, Some(Notification::ToolsChanged(_))), "{change:?}");
    host.tools().all().await.unwrap().items.into_iter().map(|tool| tool.name).collect()
}

pub fn write(dev: &Preview, file: &str, text: &str) {
    std::fs::write(dev.home.0.path().join("app").join(file), text).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn hosts_of_either_era_stay_connected_through_a_failed_build_and_hear_of_the_next() {
    let dev = start(with_stand_in(&URL, ""), |it| it);
    let mut hosts = [connect(&dev, Era::Modern).await, connect(&dev, Era::Legacy).await];

    write(&dev, "src/main.rs", "fn main() { let _: u8 = \"one\"; }");
    let failed = dev.status_when(|status| status["build"]["state"] == "failed");
    assert!(failed["build"]["output"].as_str().unwrap().starts_with("error[E0308]"), "{failed}");
    assert!(dev.home.read("stderr").unwrap().contains("mismatched types"));
    for (host, _) in &hosts {
        assert_eq!(host.call_tool("launch", ()).await.unwrap().text(), "Launched.");
    }

    write(&dev, "src/main.rs", &stand_in(&busy_harbour()));
    for host in &mut hosts {
        assert!(changed_tools(host).await.contains(&"hail".into()));
        assert_eq!(
            host.0.call_tool("hail", json!({"name": "Fram"})).await.unwrap().text(),
            "Hailed Fram."
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_included_counts_as_source_even_if_an_editor_renames_it_into_place() {
    let dev = start(with_stand_in(&URL, ""), |it| it);
    let mut host = connect(&dev, Era::Modern).await;
    write(&dev, "banner.tmp", "The second banner.\n");
    let file = |name| dev.home.0.path().join("app").join(name);
    std::fs::rename(file("banner.tmp"), file("banner.txt")).unwrap();
    changed_tools(&mut host).await;
    assert!(dev.home.read("stderr").unwrap().contains("The second banner."));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_that_the_build_lacks_is_empty_and_may_change() {
    let url = serving(mcpbelt_server::Server::new("bare", "1.0.0"));
    let dev = start(with_stand_in(&url, ""), |it| it);
    let (host, _) = connect(&dev, Era::Modern).await;
    assert!(host.prompts().all().await.unwrap().items.is_empty());
    assert_eq!(host.server().capabilities.prompts.as_ref().unwrap().list_changed, Some(true));
}

#[test]
fn it_says_why_it_cannot_begin() {
    let home = with_stand_in(&URL, "");
    let dev = |folder, arguments| Ran(in_project(&home, folder, arguments).output().unwrap());
    dev("", &["dev"]).failed(2, "`mcpbelt new NAME` makes a project");
    dev("app", &["dev", "--bin", "ap"]).failed(2, "app");
    dev("app", &["dev", "--listen", "0.0.0.0:0"]).failed(2, "takes a loopback address");
}
