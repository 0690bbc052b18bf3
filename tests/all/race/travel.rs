//! Runs in exports.

use super::{raced_tellers, text};
use crate::harness::{Ended, Project};
use std::fs;
use tearline::internals::Sections;

fn sections(project: &Project, file: &str) -> Sections {
    Sections::unpack(fs::File::open(project.path(file)).unwrap(), 100).unwrap()
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|part| part == text.as_bytes())
}

#[test]
fn with_its_inputs_a_run_replays_and_debugs_where_its_program_is_gone() {
    let ((project, report), other) = (raced_tellers(), Project::new());
    project.json("bookmark bank 12 'look here'", 0);
    let [bare, whole] = ["bare", "whole"].map(|name| other.path(name).display().to_string());
    project.json(&format!("export bank {bare}"), 0);
    let program = project.path("tellers");
    assert!(
        project.json(&format!("export --with-inputs bank {whole}"), 0)["inputs"]
            .to_string()
            .contains(program.to_str().unwrap())
    );
    drop(project);

    let run = text(&report["failing_run"]);
    other.json("import bare", 0);
    for line in [format!("replay {run}"), format!("fork {run} --at 0"), format!("gdb {run} 0 -- -batch")] {
        other.run(&line).is_refusal("only with your consent");
    }
    assert!(other.run(&format!("allow {run}")).stdout.contains(program.to_str().unwrap()));
    let lacking = other.run(&format!("replay {run}"));
    assert!(
        lacking.status == 1 && lacking.stdout.contains(&format!("input {} is missing", program.display())),
        "{lacking:?}"
    );

    other.json("import whole", 0);
    assert_eq!(other.json(&format!("replay {run}"), 0)["ending"], "exits 1");
    assert_eq!(other.json(&format!("replay {}", text(&report["passing_run"])), 0)["ending"], "exits 0");
    assert_eq!(other.json(&format!("bookmark {run}"), 0), serde_json::json!([{"step": 12, "note": "look here"}]));
    let gdb = other.run(&format!("gdb {run} last -- -nx -batch -ex 'print balance'"));
    assert!(gdb.stdout.contains("$1 = 100"), "{gdb:?}");
    assert!(!program.parent().unwrap().exists());
    other.json(&format!("allow --revoke {run}"), 0);
    other.run(&format!("replay {run}")).is_refusal("only with your consent");
}

#[test]
fn a_streams_run_travels_with_it_and_a_changed_input_is_stood_in_for() {
    let project = Project::new();
    project.write("rate", "5\n");
    project.json("run --name copy --check 'cat out; true' -- sh -c 'cat $TEARLINE_ROOT/rate > out'", 0);
    project.json("export --with-inputs copy whole", 0);
    project.write("rate", "66\n");
    project.run("export --with-inputs copy late").is_refusal("rate has other contents");
    project.json("import --store other --allow-commands whole", 0);
    project.json("replay --store other copy", 0);
    assert_eq!(fs::read_to_string(project.path("rate")).unwrap(), "66\n");

    let mut damaged = sections(&project, "whole");
    *damaged.0.get_mut("inputs").unwrap().last_mut().unwrap() ^= 1;
    project.write("damaged", damaged.pack().unwrap());
    project.run("import --store third damaged").is_refusal("no true copy");
    assert!(!project.path("third").exists());
}

#[test]
fn only_the_variables_that_a_run_needs_are_kept_and_the_export_names_them() {
    let project = Project::new();
    let with =
        |line: &str| Ended::of(project.command(line).env("TOKEN", "hunter2-hunter2").env("FLAVOUR", "gooseberry"));
    let program = "-- sh -c 'echo ${#FLAVOUR} ${FLAVOUR%berry} > out'";
    assert_eq!(with(&format!("run --name ran --check 'cat out; true' {program}")).status, 0);
    let replayed = project.run("replay ran");
    assert!(replayed.status == 1 && replayed.stdout.contains("FLAVOUR"), "{replayed:?}");
    assert_eq!(with("replay ran").status, 0);
    assert_eq!(with("export ran bare").status, 0);
    let said = with("export --with-inputs ran whole").stdout;
    assert!(said.contains("FLAVOUR") && !said.contains("TOKEN"), "{said}");
    project.json("import --store other --allow-commands whole", 0);
    project.json("replay --store other ran", 0);

    assert_eq!(with(&format!("race --name raced --schedules 2 {program}")).status, 0);
    project.json("replay raced", 0);
    project.json("export raced raced", 0);
    for (file, needs) in [("bare", false), ("whole", true), ("raced", true)] {
        let bytes = sections(&project, file).0.into_values().collect::<Vec<_>>().concat();
        assert_eq!((holds(&bytes, "hunter2"), holds(&bytes, "gooseberry")), (false, needs), "{file}");
    }
}
