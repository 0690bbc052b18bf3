//! The fuzz targets reach past validation. A target that refused every input would find nothing, and say nothing.

#[path = "../../fuzz/targets/mod.rs"]
mod targets;

use crate::harness::{BINARY, Project};
use std::fs;
use std::process::Command;

fn accepts(target: &str, input: &[u8]) -> bool {
    targets::named(target).expect("a target")(input)
}

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let (project, script) = (Project::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds.py"));
    let made = Command::new("python3").args([script, target]).arg(project.path("")).arg(BINARY).output();
    assert!(made.as_ref().is_ok_and(|it| it.status.success()), "{made:?}");
    let files = fs::read_dir(project.path("")).expect("a folder");
    files.map(|file| fs::read(file?.path())).collect::<Result<_, _>>().expect("the seeds")
}

#[test]
fn every_seed_is_accepted_and_noise_is_not() {
    for target in ["log", "marks", "script", "test-export", "derivation", "go"] {
        let seeds = seeds(target);
        assert!(!seeds.is_empty() && seeds.iter().all(|seed| accepts(target, seed)), "{target}");
        assert!(!accepts(target, b"noise"), "{target}");
    }
}

#[test]
fn an_export_is_fuzzed_past_its_checksum_and_its_id() {
    let seeds = seeds("export");
    assert!(!seeds.is_empty() && !accepts("export", b"noise"));
    for mut seed in seeds {
        let at = seed.windows(6).position(|bytes| bytes == br#""id":""#).unwrap() + 6;
        seed[at..at + 64].fill(b'0');
        assert!(accepts("export", &seed));
    }
}

#[test]
fn the_fuzzed_pool_is_green_until_it_is_edited() {
    assert!(accepts("pool", &[]));
    // The first structures are the configurations, and their second word names the pool.
    let edits: Vec<_> = (0..4).flat_map(|structure| [structure, 1, 1, 1, 0, 0, 0]).collect();
    assert!(!accepts("pool", &edits));
}
