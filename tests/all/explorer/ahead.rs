//! Keys that are typed before what they act on has been read.

use super::harness::key;
use super::{Driver, drive, two_pools};
use crate::harness::Project;

#[test]
fn keys_wait_for_the_list_of_streams() {
    let project = two_pools();
    let mut driver = Driver::unsettled(&project.path(".tearline"));
    driver.rush("j Right");
    driver.shows(r"tiny\+missing-barrier › segment 0");
}

#[test]
fn keys_wait_for_the_state_that_the_cursor_goes_to() {
    let project = two_pools();
    let mut driver = drive(&project);
    driver.rush("g 7 Enter j Y");
    assert_eq!(driver.copied().as_deref(), Some("8"));
}

#[test]
fn keys_wait_for_a_screen_unless_it_is_left() {
    let project = two_pools();
    let mut driver = drive(&project);
    driver.rush("w Space");
    driver.shows("state 1: ✓ green");
    driver.keys("Esc");
    ["m", "n", "Esc"].into_iter().for_each(|name| driver.explorer.input(key(name)));
    driver.shows("● streams");
    driver.settle();
    driver.shows("▸✓ tiny ");
}

#[test]
fn keys_wait_for_the_bookmarks_so_that_no_note_is_written_over() {
    let project = two_pools();
    let mut driver = drive(&project);
    driver.rush("j b o l d Enter B");
    driver.shows("▸state 0 +old ");
    driver.keys("Esc k");
    driver.rush("j b e r Enter B");
    driver.shows("▸state 0 +older ");
}

#[test]
fn keys_wait_for_a_runs_lanes() {
    let project = Project::new();
    project.json("run --name copy --check 'cat out; true' -- sh -c 'echo 5 > out'", 0);
    let mut driver = drive(&project);
    driver.rush("L j b");
    driver.shows("(?s)copy › step 1 › lanes.*note:");
}

#[test]
fn quitting_waits_for_no_list() {
    let project = two_pools();
    let mut driver = Driver::unsettled(&project.path(".tearline"));
    driver.explorer.input(key("q"));
    assert!(driver.explorer.is_quitting());
}
