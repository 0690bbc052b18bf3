//! The screens, driven by keys.

use super::{REPLACE, TWO_WRITES};
use crate::explorer::harness::Driver;
use crate::harness::Project;

/// Explores the stream of a judging command that finds red.
fn explore(project: &Project, line: &str) -> Driver {
    project.json(line, 1);
    Driver::on(&project.path(".tearline"))
}

fn go_to(driver: &mut Driver, state: &str) {
    driver.keys("g");
    driver.type_text(state);
    driver.keys("Enter");
}

#[test]
fn a_red_stream_opens_on_its_findings_and_n_goes_to_their_examples() {
    let project = Project::new();
    let judge = "--setup 'echo old > f' --dump 'cat f' --check 'test -s f || ! echo f is empty'";
    let mut driver = explore(&project, &format!("run --name mv {judge} -- sh -c 'echo new > t; mv t f'"));
    driver.mask(r", at [^│]*", "");
    driver.keys("Enter");
    driver.shows(r"(?s)absent +write t 0\+4.*check +f is empty.*fix +fsync the file `t`.*t +write✗ absent─+▲sync here");
    driver.snapshot("findings");
    driver.keys("n");
    driver.shows(r"(?s)absent +rename t -> f.*- new.*\+ old.*fix +fsync the directory");
    driver.keys("N t");
    driver.shows(r"(?s)write✗ absent─+▲sync here.*▸ +2 █ persisted rename");
    driver.keys("Esc Esc");
    let findings = project.json("explain mv", 1)["findings"].clone();
    for finding in [0, 1, 0] {
        driver.keys("n Y");
        assert_eq!(driver.copied().as_deref(), findings[finding]["example"].as_str());
    }
    driver.shows(r"(?s)✗ corrupt: the check exits 1.*what decides it.*write t 0\+4.*--check says.*f is empty.*pending");
    assert!(!driver.text().contains("recovery"));
}

#[test]
fn the_two_halves_of_a_tear_have_their_own_signs() {
    let project = Project::new();
    let line = "run --tear half --setup 'yes a | head -c 1024 > f' --dump 'cat f' -- dd if=/dev/zero of=f bs=1024 count=1 conv=notrunc,fsync";
    let mut driver = explore(&project, line);
    driver.shows(r"jobs? in \w+ +\S+ states/s by class\n");
    driver.keys("Right Right");
    driver.shows(r"(?s)✗ +\d ▌.*✗ +\d ▐");
}

#[test]
fn what_if_shows_each_flips_verdict_and_goes_to_its_state() {
    let project = Project::new();
    let mut driver = explore(&project, &format!("run --name replace {REPLACE}"));
    driver.keys("w");
    driver.shows("state 0, the cursor's: ✓ green");
    // The create, the page and the size come first, so the rename is worth 8.
    driver.keys("End Space");
    driver.shows("state 8: ✗ red +corrupt");
    driver.snapshot("what-if");
    driver.keys("Up Left Up Right Up Up Right");
    driver.shows("state 15, the first of the next segment: ✓ green");
    driver.keys("u");
    driver.click(13, 12);
    driver.keys("Enter");
    driver.shows("› state 8\\s");
    assert!(!driver.text().contains("what if"));
}

#[test]
fn bytes_open_on_the_torn_write_and_mark_its_tear() {
    let project = Project::new();
    let mut driver = explore(&project, &format!("run --name writes {TWO_WRITES}"));
    driver.keys("] x");
    driver.shows("torn +only 0x64..0x200 landed");
    driver.shows(r"(?s)crashed=new 0000 .*tear at 0x200: from here the write is lost.*crashed=old 6f6c 640a");
    driver.snapshot("bytes");
    driver.keys("Right Down");
    driver.shows(r"(?s)write f 2000\+600.*new +6e65 770a.*crashed=old ---- ");
}

#[test]
fn the_map_zooms_down_to_a_red_state() {
    let project = Project::new();
    // Of sixty pending overwrites the check reads two, and fails if both have landed.
    let check = "! (dd if=f bs=1 count=1 skip=2 status=none | grep -q x && dd if=f bs=1 count=1 skip=57 status=none | grep -q x) \
        || test -e g";
    let line = format!(
        "run --name sixty --tear half --setup 'truncate -s 60 f; printf %060d 0 | tr 0 x > xs' --check '{check}' \
         -- sh -c 'dd if=xs of=f bs=1 conv=notrunc status=none; : > g; sync'"
    );
    let mut driver = explore(&project, &line);
    driver.keys("m");
    driver.shows("2.3e18 states, 4.5e15 to a cell: 12% red, 0% unjudged");
    driver.keys("n");
    driver.snapshot("map");
    driver.keys("Enter Enter Enter Enter Enter Enter");
    driver.shows(r"(?s)zoom 6.*128 states, 1 to a cell: 50% red");
    driver.keys("Enter");
    // 2^57 + 2^2.
    driver.shows(r"(?s)144,115,188,075,855,876.*✗ red");
}

#[test]
fn states_that_a_bounded_search_left_out_never_look_green() {
    let project = Project::new();
    let mut driver = explore(&project, &format!("run --tear half --max-missing 1 --no-classes {REPLACE}"));
    // At most one operation is missing in states 5, 7, 9 and 10 alone, and a kill leaves 0, 1 and 5.
    driver.keys("m");
    driver.shows(r"▸ ✓+ ·+ (\?+ ){3}·+ \?+ █+ \?+ █+ ·+ ");
    driver.keys("s End");
    driver.shows(r"(?s)Shares are of the judged states.*#2 +\? +0%\+\? +- +✗ +6[67]%\+\?");
    driver.keys("w");
    driver.shows(r"(?s)state 0, the cursor's: ✓ green.*#2 +\[·✓\] █\?");
}

#[test]
fn the_timeline_jumps_to_a_red_segment_and_lends_its_selection_to_bytes() {
    let project = Project::new();
    let line = "run --name unsynced --setup 'echo old > f' --dump 'cat f' -- sh -c 'echo new > t; sync t; mv t f'";
    let mut driver = explore(&project, line);
    driver.keys("t Up x");
    driver.shows(r"(?s)bytes of event 1.*write t 0\+4");
    driver.keys("Esc n");
    driver.snapshot("timeline");
    driver.keys("Enter");
    driver.shows(r"(?s)segment 2 › state .*✗ red");
}

#[test]
fn shares_files_output_and_the_explanation_tell_of_the_unsynced_replacement() {
    let project = Project::new();
    let mut driver = explore(&project, &format!("run --name replace {REPLACE}"));
    driver.keys("n s End");
    // Six of the seven states with the rename lack the data.
    driver.shows(r"#2 +✓ +0% +- +✗ +8[56]%");
    driver.snapshot("shares");
    driver.keys("Esc f d");
    driver.shows(r"▸~ +f +0 +should be 6 bytes");
    driver.snapshot("files");
    driver.keys("Esc");
    go_to(&mut driver, "0");
    driver.keys("o");
    driver.shows(r"(?s)✓ green.*│old ");
    driver.snapshot("output");
    driver.keys("Esc e");
    driver.shows("Finding 1: a barrier is missing");
    assert!(driver.text_at(160, 50).contains("✓ Proved"));
    driver.keys("n Enter");
    driver.shows(r"(?s)› state \d+.*✗ red");
}

#[test]
fn the_explanation_and_the_source_name_a_c_programs_line() {
    let project = Project::new();
    project.write("save.c", include_str!("save.c"));
    project.compile("-g -nostartfiles -o save save.c");
    let line = format!("run --name save --setup 'echo old > f' --dump 'cat f' -- {}", project.path("save").display());
    let mut driver = explore(&project, &line);
    driver.keys("e");
    driver.snapshot("explanation");
    driver.keys("Enter S");
    driver.shows(r#"(?s)write t 0\+4.*▸ +8 +write\(file, "new"#);
    driver.mask(r"\w*write (at|in) [^│]*", "LIBC");
    driver.mask(r"/\S+/save\.c:[^│]*", "save.c");
    driver.snapshot("source");
    driver.keys("Down");
    driver.shows(r"▸ +\d+ +save\(\);");
}

#[test]
fn a_pinned_state_is_compared_with_the_cursor_and_a_stream_with_another() {
    let project = Project::new();
    project.json("pool tiny --backend reference", 0);
    let mut driver = explore(&project, "pool tiny --fault early-mark --backend reference");
    driver.keys("c");
    driver.shows("pinned");
    go_to(&mut driver, "1");
    driver.keys("c");
    driver.shows(r"(?s)They differ in 1 operation.*\* event 0 +absent: .*│ persisted: ");
    driver.snapshot("compare-states");
    driver.keys("Esc n c");
    driver.shows(r"(?s)They first differ at event 9,.*▸\* event 9 ");
    driver.snapshot("compare-streams");
}

#[test]
fn escape_sequences_and_wide_characters_show_as_text_within_the_panel() {
    let project = Project::new();
    let name = format!("\x1b[2J{}", "名".repeat(45));
    let line = format!(
        "run --name odd --setup 'echo old > f' --dump 'cat f; ls' -- sh -c 'echo \"{name}\" > \"{name}\"; echo \"{name}\"'"
    );
    let mut driver = explore(&project, &line);
    go_to(&mut driver, "3");
    for key in ["w", "x", "f", "o", "s", "t", "S", "e"] {
        driver.keys(key);
        let (text, buffer) = (driver.text_at(80, 40), driver.buffer(80, 40));
        assert!(text.contains(r"\u{1b}[2J") && text.contains("名名") && !text.contains('\x1b'), "{key}:\n{text}");
        assert!((0..40).all(|row| (buffer[(0, row)].symbol() == "│") == (buffer[(79, row)].symbol() == "│")), "{text}");
        driver.keys("Esc");
    }
}
