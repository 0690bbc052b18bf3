//! Two states, and two streams.

use super::{OLD_FILE, each, list, sed};
use crate::harness::Project;
use serde_json::{Value, json};

fn differing(comparison: &Value) -> Value {
    list(&comparison["rows"]).iter().filter(|row| row["differs"] == true).cloned().collect()
}

fn row<'a>(comparison: &'a Value, label: &str) -> &'a Value {
    &list(&comparison["rows"]).iter().find(|row| row["label"] == label).expect("a row")["sides"]
}

#[test]
fn two_states_differ_in_fates_and_in_parts_of_the_verdict() {
    // Both have the create, the mode and the rename. The second has the write too.
    let comparison = sed("").json("compare sed:35 sed:63", 0);
    let labels = json!(["verdict", "oracle bits", "with recovery", "without recovery", "event 2"]);
    assert_eq!(each(&differing(&comparison), "/label"), labels);
    assert_eq!(*row(&comparison, "verdict"), json!(["red", "green"]));
    let fates = list(row(&comparison, "event 2")).iter().map(|side| side.as_str().and_then(|it| it.split(':').next()));
    assert_eq!(fates.collect::<Value>(), json!(["absent", "persisted"]));
}

#[test]
fn two_streams_are_compared_up_to_where_they_first_differ() {
    let project = Project::new();
    let run =
        |name: &str, program: &str| project.json(&format!("run --name {name} {OLD_FILE} -- sh -c '{program}'"), 1);
    run("plain", "echo one > tmp; echo started; mv tmp file");
    run("with:sync", "echo one > tmp; echo started; sync tmp; mv tmp file");
    run("other", "echo ore > tmp; echo started; mv tmp file; : > more");

    let synced = project.json("compare plain with:sync", 0);
    assert_eq!([&synced["first_difference"], &synced["first_unlike"]], [3, 3]);
    let sides = row(&synced, "event 3").to_string();
    assert!(sides.starts_with("[\"rename tmp -> file") && sides.contains(",\"sync tmp"), "{sides}");
    // A create, a page and a size.
    assert_eq!(synced["summary"][2], "They share 1 segment, with 8 states.");

    let other = project.json("compare plain other", 0);
    assert_eq!([&other["first_difference"], &other["first_unlike"]], [1, 4]);
    assert!(other["summary"].to_string().contains("from offset 1"), "{other:#}");

    let same = project.json("compare plain plain", 0);
    assert_eq!([&same["first_difference"], &differing(&same)], [&Value::Null, &json!([])]);
    project.json("compare with:sync:0 plain:first-red", 0);
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let project = sed("");
    project.run("compare sed sed:1").is_refusal("two streams or two states");
    project.run("compare sed:1 sed:forty").is_refusal("not a state number");
    project.run("compare sed awk").is_refusal("no stream has the name");
}
