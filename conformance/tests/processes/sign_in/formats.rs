//! A host's registration, its tokens and its user's token at the provider, from every release.

use std::path::Path;
use std::time::UNIX_EPOCH;

use mcpbelt_conformance::samples;
use mcpbelt_server::{ProviderToken, Runtime, ToolError};

use super::*;

/// A sample is written in the future, so that a clock can always be moved on to then.
const CENTURY: u64 = 100 * 365 * 24 * 3600;

async fn site(provider: Provider, settings: Pairs<'_>) -> Site {
    let token =
        async |token: ProviderToken| Ok::<_, ToolError>(token.get().await?.secret().to_owned());
    Site::with(provider, settings, |server| server.tool(Tool::new("token", "", token))).await
}

fn seconds(provider: &Provider) -> u64 {
    provider.now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

async fn write(folder: &Path) {
    let provider = Provider::start().unwrap();
    provider.pass(CENTURY);
    let site = site(provider, &[]).await;
    let host = site.host().await;
    let tokens = host.sign_in("ada").await;
    let held = json!({
        "at": seconds(&site.provider),
        "url": site.url,
        "provider": site.provider.url(),
        "client": host.id,
        "providerToken": text(&site.call(&tokens, "token").await),
        "tokens": tokens,
    });
    std::fs::write(folder.join("held-by-clients.json"), format!("{held:#}\n")).unwrap();
    site.database().execute("VACUUM INTO ?1", [folder.join("tasks.sqlite").to_str()]).unwrap();
}

#[tokio::test]
async fn the_sign_ins_of_every_release_hold() {
    for folder in samples("sign-in", write).await.unwrap() {
        let held = std::fs::read(folder.path().join("held-by-clients.json")).unwrap();
        let held: Value = serde_json::from_slice(&held).unwrap();
        let database = rusqlite::Connection::open(folder.path().join("tasks.sqlite")).unwrap();
        // The store has a clock of its own.
        database
            .execute_batch("UPDATE mcpbelt_notes SET expires = expires + 3000000000000")
            .unwrap();

        let provider = Provider::start().unwrap();
        provider.pass(held["at"].as_u64().unwrap() - seconds(&provider));
        let (store, github) = (sqlite_in(&folder), format!("github:{}", get(&held, "provider")));
        let settings = [
            ("MCPBELT_STORE", &*store),
            ("MCPBELT_PUBLIC_URL", get(&held, "url")),
            ("MCPBELT_SIGN_IN", &github),
        ];
        let site = site(provider, &settings).await;
        assert_eq!(text(&site.call(&held["tokens"], "token").await), get(&held, "providerToken"));
        let consent = site.host_with(get(&held, "client")).open(&[("resource", "")]).await;
        assert_says(&consent, 200, "Desk");
    }
}
