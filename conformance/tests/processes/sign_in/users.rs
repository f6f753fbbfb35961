//! Who gets in, at each kind of provider, and for how long.

use std::sync::atomic::AtomicBool;

use mcpbelt_server::SignIn;

use super::*;

async fn gets_in(site: &Site, user: &str) -> bool {
    let page = site.host().await.visit(user, &[]).await;
    assert!(page.status == 303 || page.text.contains("not allowed here"), "{page:?}");
    page.status == 303
}

#[tokio::test]
async fn at_github_a_login_a_verified_address_an_organisation_or_an_id_lets_one_in() {
    let site = Site::start(&[(
        "MCPBELT_SIGN_IN_ALLOW",
        "Ada, bob@Home.example;*@acme.example\norg:Acme id:7",
    )])
    .await;
    {
        let mut records = site.provider.records();
        records.account("bob").emails.push(("bob@home.example".into(), true));
        records.account("cy").emails = vec![("cy@acme.example".into(), true)];
        records.account("dee").organizations =
            (0..150).map(|it| it.to_string()).chain(["acme".into()]).collect();
        records.account("renamed").id = 7;
        records.account("unverified").emails = vec![("eve@acme.example".into(), false)];
        records.account("suffix").emails = vec![("eve@not-acme.example".into(), true)];
    }
    for user in ["ada", "bob", "cy", "dee", "renamed"] {
        assert!(gets_in(&site, user).await, "{user}");
    }
    for user in ["eve", "unverified", "suffix", "acme"] {
        assert!(!gets_in(&site, user).await, "{user}");
    }
    assert_eq!(site.asked_provider("scope").unwrap(), "user:email read:org");
}

#[tokio::test]
async fn an_address_counts_only_as_far_as_its_provider_vouches_for_it() {
    let google = [
        (json!({"hd": "example.com"}), Some("google:1001")),
        (json!({"hd": "example.com", "email_verified": false}), None),
        (json!({}), None),
    ];
    let entra =
        [(json!({"oid": "0f", "xms_edov": true}), Some("entra:0f")), (json!({"oid": "0f"}), None)];
    let other = [(json!({}), Some("oidc:1001")), (json!({"email_verified": null}), None)];
    for (provider, cases) in
        [("google:PROVIDER", &google[..]), ("entra:PROVIDER", &entra), ("PROVIDER", &other)]
    {
        let site = Site::start(&[
            ("MCPBELT_SIGN_IN", provider),
            ("MCPBELT_SIGN_IN_ALLOW", "*@example.com"),
        ])
        .await;
        for (claims, subject) in cases {
            site.provider.records().account("ada").claims = claims.clone();
            assert_eq!(gets_in(&site, "ada").await, subject.is_some(), "{provider} {claims}");
            if let Some(subject) = subject {
                let caller = site.whoami(&site.host().await.sign_in("ada").await).await;
                assert_eq!([&caller[0], &caller[1]], [subject, "ada@example.com"]);
            }
        }
    }
}

#[tokio::test]
async fn each_provider_is_asked_for_a_refresh_token_in_its_own_way() {
    let offline = "openid email profile offline_access";
    for (provider, asked) in [
        ("google:PROVIDER", ["openid email profile", "offline", "consent"]),
        ("entra:PROVIDER", [offline, "", ""]),
        ("PROVIDER", [offline, "", "consent"]),
    ] {
        let site = Site::start(&[("MCPBELT_SIGN_IN", provider)]).await;
        site.host().await.visit("ada", &[]).await;
        assert_eq!(
            ["scope", "access_type", "prompt"]
                .map(|it| site.asked_provider(it).unwrap_or_default()),
            asked
        );
    }
}

#[tokio::test]
async fn an_id_token_or_an_answer_that_is_not_for_this_sign_in_is_refused() {
    let site = Site::start(&[("MCPBELT_SIGN_IN", "PROVIDER")]).await;
    let host = site.host().await;
    for claims in [
        json!({"aud": "another-app"}),
        json!({"azp": "another-app"}),
        json!({"iss": "https://other.example"}),
        json!({"nonce": "of another"}),
        json!({"exp": 1}),
    ] {
        site.provider.records().account("eve").claims = claims;
        assert_says(&host.visit("eve", &[]).await, 502, "cannot be used");
    }
    let mut ada = Browser::of("ada").unwrap();
    let back = ada
        .walk(&host.authorize_url(&[]), Some(&site.route("callback")))
        .await
        .unwrap()
        .location()
        .unwrap();
    assert_says(
        &ada.get(&format!("{back}&iss=https://other.example")).await.unwrap(),
        400,
        "The answer is not from",
    );
}

#[tokio::test]
async fn an_organisation_at_github_is_a_group_in_lower_case() {
    let site = Site::start(&[
        ("MCPBELT_SIGN_IN", "github:PROVIDER"),
        ("MCPBELT_SIGN_IN_ALLOW", "org:acme"),
    ])
    .await;
    site.provider.records().account("ada").organizations = vec!["Acme".into()];
    let tokens = site.host().await.sign_in("ada").await;
    assert_eq!(site.whoami(&tokens).await[2], json!(["acme"]));
}

#[tokio::test]
async fn whoever_is_removed_loses_their_access_at_the_next_refresh() {
    for provider in ["github:PROVIDER", "PROVIDER"] {
        let site =
            Site::start(&[("MCPBELT_SIGN_IN", provider), ("MCPBELT_SIGN_IN_ALLOW", "org:acme")])
                .await;
        site.provider.records().token_seconds = Some(8 * 3600);
        let (host, mut all) = (site.host().await, Vec::new());
        for user in ["stays", "leaves", "revokes"] {
            site.provider.records().account(user).organizations = vec!["acme".into()];
            all.push(host.sign_in(user).await);
        }
        site.provider.records().account("stays").organizations.push("more".into());
        site.provider.records().account("leaves").organizations.clear();
        site.provider.records().revoke("revokes");

        assert_eq!(
            site.whoami(&host.refresh(&all[0], &[]).await).await[2],
            json!(["acme", "more"])
        );
        for tokens in &all[1..] {
            assert_error(&host.refresh(tokens, &[]).await, 400, "invalid_grant");
            site.assert_ended(tokens).await;
        }
    }
}

#[tokio::test]
async fn a_function_is_asked_at_the_sign_in_and_at_each_refresh() {
    static IS_EMPLOYED: AtomicBool = AtomicBool::new(true);
    let by_function = |server: Server| {
        server.sign_in(
            SignIn::github("", "")
                .allow_if(async |user| user.id == "1001" && IS_EMPLOYED.load(Ordering::Relaxed)),
        )
    };
    let site =
        Site::with(Provider::start().unwrap(), &[("MCPBELT_SIGN_IN_ALLOW", "")], by_function).await;
    let host = site.host().await;
    let tokens = host.refresh(&host.sign_in("ada").await, &[]).await;
    assert!(!gets_in(&site, "eve").await);
    IS_EMPLOYED.store(false, Ordering::Relaxed);
    assert_error(&host.refresh(&tokens, &[]).await, 400, "invalid_grant");
}

#[tokio::test]
async fn an_outage_at_the_provider_signs_nobody_out() {
    let site = Site::start(&[]).await;
    let host = site.host().await;
    let tokens = host.sign_in("ada").await;
    site.provider.records().is_down = true;
    assert_error(&host.refresh(&tokens, &[]).await, 503, "temporarily_unavailable");
    assert_eq!(site.whoami(&tokens).await[0], "github:1001");
    site.provider.records().is_down = false;
    assert_eq!(host.refresh(&tokens, &[]).await["status"], 200);
}

#[test]
fn a_server_that_is_set_up_by_halves_does_not_start() {
    let usual = [
        ("MCPBELT_SIGN_IN", "github"),
        ("MCPBELT_SIGN_IN_CLIENT", "a=b"),
        ("MCPBELT_SIGN_IN_ALLOW", "ada"),
    ];
    for (change, why) in [
        (("MCPBELT_SIGN_IN_ALLOW", ""), "who may sign in"),
        (("MCPBELT_SIGN_IN_ALLOW", "example.com"), "`*@example.com`"),
        (("MCPBELT_SIGN_IN_ALLOW", "@example.com"), "`*@example.com`"),
        (("MCPBELT_SIGN_IN_CLIENT", ""), "ID=SECRET"),
        (("MCPBELT_SIGN_IN", "http://login.example"), "https"),
        (("MCPBELT_SIGN_IN", "entra:common"), "GUID"),
        (("MCPBELT_SIGN_IN", "gitlab"), "`google`"),
    ] {
        let changes = [change];
        let variables = but(&usual, &changes);
        let server = Server::new("a", "1")
            .with_vars(|name| Some(variables.iter().find(|it| it.0 == name)?.1.into()));
        let error = server.map(drop).unwrap_err().to_string();
        assert!(error.contains(change.0) && error.contains(why), "{error}");
    }
}
