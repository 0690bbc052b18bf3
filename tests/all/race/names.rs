//! A name stands for its own run, whatever else shares the run or its stream.

use super::{EXAMPLES, example, raced_tellers, text};
use crate::harness::Project;

#[test]
fn two_programs_that_give_one_stream_keep_their_own_runs() {
    let project = Project::new();
    project.write("a.in", "same\n");
    project.write("b.in", "same\n");
    let [one, other] = ["a", "b"].map(|name| {
        let program = format!("sh -c 'read x < $TEARLINE_ROOT/{name}.in; echo $x > f'");
        project.json(&format!("run --name run-{name} --check 'cat f; true' -- {program}"), 0)["stream"].clone()
    });
    assert_eq!(text(&one), text(&other));
    let inputs = project.json("export --with-inputs run-a packed", 0)["inputs"].to_string();
    assert!(inputs.contains("/a.in") && !inputs.contains("/b.in"), "{inputs}");
    project.write("a.in", "changed\n");
    project.json("replay run-a", 1);
    project.json("replay run-b", 0);
    assert!(text(&project.json("show run-a", 0)["command"]).contains("/a.in"));
}

#[test]
fn a_red_run_stays_red_when_it_is_played_or_forked_with_no_judge() {
    let (project, _) = example("group-commit");
    let program = "--setup 'touch log' -- ./group-commit";
    let red = project.json(&format!("race --name log --schedules 30 --check {EXAMPLES}/check-log.sh {program}"), 1);
    let plain = project.json(&format!("race --name plain --schedule {} {program}", text(&red["schedule"])), 0);
    assert_eq!(plain["passing_run"], red["failing_run"]);
    for run in ["log/failing", text(&red["failing_run"])] {
        let shown = project.json(&format!("show {run}"), 1);
        assert_eq!((text(&shown["ending"]), &shown["stream"]), ("has a red crash state", &red["red_stream"]));
    }
    assert_eq!(project.json("show plain", 0)["ending"], "passes");

    let fork = project.json("fork log/failing --at last --schedules 3", 1);
    assert_eq!((text(&fork["endings"][0]["ending"]), &fork["streams"]), ("has a red crash state", &1.into()));
    let fork = project.json("fork log/passing --at 0 --schedules 30", 1);
    project.json(&format!("fork {} --at last --schedules 2", text(&fork["failing_run"])), 1);
}

#[test]
fn an_imported_race_is_found_by_its_name() {
    let (project, report) = raced_tellers();
    project.json("export bank file", 0);
    project.json("import --store other --allow-commands file", 0);
    assert_eq!(project.json("replay --store other bank", 0)["run"], report["failing_run"]);
}
