//! The data of large recordings is kept once, by its contents.

use crate::harness::Project;
use crate::search::Dice;
use std::fs;
use tearline::internals::bytes_in;

/// More than stays on the heap.
const MEBIBYTES: usize = 48;

fn project() -> (Project, Vec<u8>) {
    let project = Project::new();
    let mut dice = Dice(1);
    let noise: Vec<u8> = (0..MEBIBYTES << 17).flat_map(|_| dice.below(u64::MAX).to_le_bytes()).collect();
    project.write("start/large", &noise);
    project.write("start/a", "old");
    (project, noise)
}

fn run(project: &Project, name: &str) -> u64 {
    let program = format!("echo {name} > a; head -c 5000 large > b");
    project.json(&format!("run --name {name} --dir start --check 'cat a' -- sh -c '{program}'"), 0);
    bytes_in(&project.path(".tearline")).expect("a store")
}

#[test]
fn a_second_run_on_a_folder_adds_little_and_gc_keeps_what_is_shared() {
    let (project, noise) = project();
    let [first, second] = ["one", "two"].map(|name| run(&project, name));
    assert!(first > noise.len() as u64 && second < first + (1 << 20), "{first}, {second}");
    project.write("start/a", [b'x'; 3000]);
    assert!(run(&project, "three") < second + (17 << 20));
    let gc = |names: &[&str]| {
        names.iter().for_each(|name| assert_eq!(project.run(&format!("forget {name}")).status, 0));
        project.json("gc", 0)["bytes_left"].as_u64().unwrap()
    };
    assert!(gc(&["one", "three"]) <= second);
    let last = project.json("gate", 0)["streams"][0]["states"].as_str().unwrap().parse::<u64>().unwrap() - 1;
    assert_eq!(project.run(&format!("extract two {last} out")).status, 0);
    assert!(fs::read(project.path("out/large")).unwrap() == noise);
    assert!(fs::read(project.path("out/b")).unwrap() == noise[..5000]);
    assert!(gc(&["two"]) < 1 << 20);
}

#[test]
fn damaged_data_is_an_error_until_the_run_is_repeated() {
    let (project, _) = project();
    run(&project, "one");
    let pack = fs::read_dir(project.path(".tearline/data")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&pack).unwrap();
    bytes[9] ^= 1;
    for damaged in [&bytes[..], &bytes[..9], &[]] {
        fs::write(&pack, damaged).unwrap();
        project.run("show one 0").is_refusal("data/");
        project.json("gate", 0);
        assert!(project.json("doctor", 2)["checks"][3]["detail"].as_str().unwrap().contains("data/"));
    }
    run(&project, "one");
    project.json("show one 0", 0);
}
