//! Questions, when nobody is there to ask.

use crate::fixture::*;

#[test]
fn a_pipe_never_waits_for_a_person_and_says_how_to_answer() {
    let ran = mcpbelt(&["call", "launch", "--url", &URL], b"y\n");
    ran.failed(4, "asks: Launch?");
    ran.failed(4, "--answer 'go=true'");
    assert!(ran.0.stdout.is_empty());
    let form = run(&["call", "book"]);
    form.failed(4, r#"trip={"city": …}"#);
    form.failed(4, r#"nights: {"maximum":255"#);
}

#[test]
fn a_confirmation_takes_a_yes_or_a_no_in_any_usual_spelling() {
    let launch = |answer| run(&["call", "launch", "--answer", &format!("go={answer}")]);
    for yes in ["true", "yes", "\"accept\"", "{}", r#"{"action": "accept"}"#] {
        assert_eq!(launch(yes).stdout(), "Launched.\n");
    }
    for no in ["false", "No", "decline", r#"{"action": "decline"}"#] {
        launch(no).failed(1, "declined");
    }
    launch("cancel").failed(1, "dismissed");
    launch(r#"{"confirm": false}"#).failed(2, "true or false");
    launch("perhaps").failed(2, "should be true or false");
}

#[test]
fn a_form_takes_its_values_as_an_object() {
    let book = |answer| run(&["call", "book", "--answer", &format!("trip={answer}")]);
    assert_eq!(book(r#"{"city": "Oslo", "nights": 2}"#).stdout(), "Oslo Some(2)\n");
    assert_eq!(
        book(r#"{"action": "accept", "content": {"city": "Oslo"}}"#).stdout(),
        "Oslo None\n"
    );
    book(r#"{"nights": 2}"#).failed(2, "\"city\" is a required");
    book(r#"{"city": "Oslo", "nigths": 2}"#).failed(2, "Did you mean nights?");
    book("{\"city\"").failed(2, "not JSON");
}
