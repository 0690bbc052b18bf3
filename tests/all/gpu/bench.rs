//! The `bench` command.

use crate::harness::{Project, count};

#[test]
fn bench_times_each_judge_on_one_range_and_splits_the_streams_time() {
    let project = Project::new();
    let bench = project.json("bench tiny --fault missing-barrier", 0);
    assert!(!project.path(".tearline").exists());
    let judges = bench["judges"].as_array().unwrap();
    assert_eq!(judges[0]["kind"], if super::adapter().hardware { "gpu" } else { "software" });
    assert_eq!([&judges[1]["kind"], &judges[1]["adapter"]], ["reference", "1 CPU thread"]);
    assert!(judges.iter().all(|judge| judge["states_per_second"].as_f64().unwrap() > 0.0));

    let (stream, report) = (&bench["stream"], project.json("pool tiny --fault missing-barrier --backend reference", 1));
    assert_eq!([&stream["states"], &stream["red"]], [&report["states"], &report["red"]]);
    assert!(count(&stream["audited"]) >= count(&report["states"]));
    assert!(stream["look_ups_a_state"].as_f64().unwrap() > 1.0);
    let stages: Vec<_> = stream["stages"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(stages.join(","), "record,tables,shader build,judge kernel,audit kernel,reduce kernels,read-back,store");

    let segments = report["segments"].as_array().unwrap();
    let largest = segments.iter().map(|segment| count(&segment["states"])).max().unwrap();
    assert_eq!(count(&segments[bench["segment"].as_u64().unwrap() as usize]["states"]), largest);
}

#[test]
fn bench_refuses_a_script_that_is_not_there() {
    Project::new().run("bench absent").is_refusal("cannot read script");
}
