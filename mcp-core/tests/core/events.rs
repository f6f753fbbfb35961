//! The Events extension's types, signatures and rules.

use mcpbelt_core::{
    Action, DeliveryError, DeliveryMode, Item, ListEventsResult, Notification, Policy, RequestId,
    SubscribeParams, SubscribeResult, Ttl, WebhookControl, WebhookSecret, from_value, to_object,
};
use proptest::prelude::*;
use serde_json::json;

#[test]
fn a_ttl_that_is_null_differs_from_one_that_is_absent() {
    let absent = json!({"name": "a", "delivery": {"url": "https://hooks.test/"}});
    let with = |ttl| {
        let mut params = absent.clone();
        params["ttlMs"] = ttl;
        params
    };
    let cases = [(absent.clone(), None), (with(json!(null)), Some(None))];
    for (sent, ttl) in cases.into_iter().chain([(with(json!(5)), Some(Some(Ttl(5))))]) {
        let params: SubscribeParams = from_value(sent.clone()).unwrap();
        assert_eq!((params.ttl_ms, json!(params)), (ttl, sent));
    }
    let forever = SubscribeResult::new("sub_1", None);
    assert_eq!(json!(forever), json!({"id": "sub_1", "refreshBefore": null}));
}

#[test]
fn a_mode_of_a_later_revision_hides_no_other() {
    let list = json!({"events": [{"name": "a", "delivery": ["pigeon", "poll"]}]});
    let list: ListEventsResult = from_value(list).unwrap();
    assert_eq!(list.events[0].delivery, [DeliveryMode::Unknown, DeliveryMode::Poll]);
}

#[test]
fn each_message_of_a_stream_names_its_request_and_may_have_a_null_cursor() {
    let params = json!({
        "eventId": "e", "name": "a", "timestamp": "2026-02-19T15:30:00Z", "data": {}, "cursor": null,
        "error": {"code": -32024, "message": "Forbidden"},
        "_meta": {"io.modelcontextprotocol/subscriptionId": 7},
    });
    for kind in ["active", "event", "heartbeat", "error", "terminated", "list_changed"] {
        let method = format!("notifications/events/{kind}");
        let read = Notification::from_parts(method, to_object(&params).unwrap()).unwrap();
        assert!(!matches!(read, Notification::Other { .. }), "{kind}");
        assert_eq!(read.subscription_id(), Some(RequestId::from(7)));
    }
}

#[test]
fn control_bodies_and_failures_have_their_names_of_the_wire() {
    let gap = json!({"type": "gap", "cursor": "c"});
    let read: WebhookControl = from_value(gap.clone()).unwrap();
    assert!(matches!(read, WebhookControl::Gap(_)));
    assert_eq!(json!(read), gap);
    let failures = [DeliveryError::Http4xx, DeliveryError::Http5xx, DeliveryError::TlsError];
    assert_eq!(json!(failures), json!(["http_4xx", "http_5xx", "tls_error"]));
}

#[test]
fn a_secret_has_its_prefix_and_24_to_64_bytes() {
    let is_valid = |prefix: &str, characters| {
        format!("{prefix}{}", "A".repeat(characters)).parse::<WebhookSecret>().is_ok()
    };
    assert!(is_valid("whsec_", 32) && is_valid("whsec_", 86));
    assert!(!is_valid("whsec_", 31) && !is_valid("whsec_", 87) && !is_valid("", 32));
    assert!(!is_valid("whsec_!", 43));
}

#[test]
fn a_rule_for_events_fits_only_events() {
    let rules = "[[rule]]\nevent = \"audit.*\"\naction = \"deny\"\n\
                 [[rule]]\nprompt = \"*\"\naction = \"deny\"\n\
                 [[rule]]\nevents = [\"*\"]\naction = \"allow\"";
    let policy = Policy::parse(rules).unwrap();
    let action = |item| policy.decide(None, "shop", item).action;
    assert_eq!(action(Item::Event("audit.read")), Action::Deny);
    assert_eq!(action(Item::Event("order.placed")), Action::Allow);
    assert_eq!(action(Item::Resource("audit.read")), Action::Allow);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_signature_is_good_for_its_own_secret_and_message_alone(key: [u8; 32], body: Vec<u8>) {
        let (secret, other) = (WebhookSecret::from_random(key), WebhookSecret::from_random(key.map(|it| !it)));
        let both = format!("{} v1a,x {}", other.sign("m", 1, &body), secret.sign("m", 1, &body));
        prop_assert!(secret.verifies(&both, "m", 1, &body));
        prop_assert!(!secret.verifies(&other.sign("m", 1, &body), "m", 1, &body));
        prop_assert!(!secret.verifies(&both, "n", 1, &body) && !secret.verifies(&both, "m", 2, &body));
        prop_assert!(!secret.verifies(&both, "m", 1, &[&body[..], b" "].concat()));
        prop_assert!(!secret.verifies("v1,", "m", 1, &body));
    }
}

#[test]
fn debug_does_not_show_a_webhooks_secret() {
    let delivery = mcpbelt_core::WebhookDelivery::new("https://example.com/hook");
    let delivery = delivery.secret("whsec_hidden".to_owned());
    assert!(!format!("{delivery:?}").contains("hidden"));
    assert_eq!(serde_json::json!(delivery)["secret"], "whsec_hidden");
}
