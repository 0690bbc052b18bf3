//! `--max-missing`, against the masks of all the states.

use super::stored_states;
use crate::harness::{Project, count};
use tearline::internals::StateView;
use tearline::model::{Colour, Fate};

/// Six writes that are never synced, each of which turns a dot into an x and lands on its own.
fn six_writes(check: &str, flags: &str) -> String {
    let program = "for at in 0 1 2 3 4 5; do printf x | dd of=a bs=1 seek=$at conv=notrunc status=none; done";
    format!("run --tear half --setup 'printf ...... > a' --check '{check}' {flags} -- sh -c '{program}'")
}

/// Fails where three to five writes are missing.
const AT_MOST_TWO_DOTS: &str = "case $(tr -d x < a | wc -c) in [345]) false;; esac";

fn missing(state: &StateView) -> usize {
    state.mask.iter().filter(|landed| landed.fate != Fate::Persisted).count()
}

#[test]
fn a_bound_judges_every_state_with_that_many_missing() {
    // A segment before the exit and one after it, each with 1, 6, 15 and 20 states by the number missing.
    // The seven that a kill leaves are within any bound.
    for (most, within) in [(0, 8u32), (2, 48), (3, 87)] {
        let project = Project::new();
        let report = project.json(&six_writes(AT_MOST_TWO_DOTS, &format!("--max-missing {most}")), 1);
        assert_eq!(report["states"], "128");
        assert_eq!(count(&report["unjudged"]), (128u32 - within).into());
        for state in stored_states(&project, ".tearline") {
            let is_kill = state.segment == 0 && state.mask.is_sorted_by_key(|it| it.fate != Fate::Persisted);
            let expected = match missing(&state) {
                missing if missing > most && !is_kill => Colour::Unjudged,
                0..=2 | 6 => Colour::Green,
                _ => Colour::Red,
            };
            assert_eq!(state.verdict.verdict, expected, "state {} under {most}", state.state);
        }
    }
}

#[test]
fn a_bound_is_covered_where_writes_tear_and_names_land_in_order() {
    let program = "printf abcd > t; mv t a; printf efgh > t; mv t b; printf ij >> a";
    let flags = "--sector 2 --model ordered --max-missing 2 --check 'cat a b; ls; true'";
    let project = Project::new();
    assert_eq!(project.json(&format!("run {flags} -- sh -c '{program}'"), 0)["verdict"], "bounded");
    let (within, beyond): (Vec<_>, Vec<_>) =
        stored_states(&project, ".tearline").into_iter().partition(|state| missing(state) <= 2);
    assert!(within.len() > 50 && within.iter().all(|state| state.verdict.verdict == Colour::Green));
    assert!(beyond.iter().any(|state| state.verdict.verdict == Colour::Unjudged));
}

#[test]
fn a_bounded_run_that_is_cut_short_is_incomplete_until_it_is_run_again() {
    // It waits on any state with exactly two missing, for as long as the file `gate` exists.
    let check = "test $(tr -d x < a | wc -c) != 2 || while test -e \"$TEARLINE_ROOT/gate\"; do sleep 0.1; done";
    let project = Project::new();
    project.write("gate", "");
    let cut = project.json(&six_writes(check, "--share . --max-missing 2 --budget 1s"), 3);
    assert_eq!(cut["verdict"], "incomplete");
    assert!(count(&cut["unjudged"]) >= (128u32 - 18).into(), "{cut}");
    std::fs::remove_file(project.path("gate")).expect("the gate");
    let whole = project.json(&six_writes(check, "--share . --max-missing 2"), 0);
    assert_eq!((&whole["verdict"], &whole["green"]), (&"bounded".into(), &"48".into()));
}
