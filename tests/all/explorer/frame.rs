//! The lists, the overlays, and what keys and clicks do to them.

use super::{Driver, drive, two_pools};
use crate::harness::Project;
use crossterm::event::MouseEventKind;
use tearline::internals::{Store, bindings, find};
use tearline::model::Leaf;
use unicode_width::UnicodeWidthStr;

#[test]
fn each_level_looks_as_it_did() {
    let project = two_pools();
    let mut driver = drive(&project);
    for (keys, name) in [("j", "streams"), ("Right", "segments"), ("]", "states"), ("r Enter", "rejudged")] {
        driver.keys(keys);
        driver.snapshot(name);
    }
}

#[test]
fn each_overlay_looks_as_it_did() {
    let project = two_pools();
    let mut driver = drive(&project);
    for (keys, name) in
        [("?", "help"), ("Esc : r e d", "palette"), ("Esc / r e d", "filter"), ("Esc a p o o l", "start")]
    {
        driver.keys(keys);
        driver.snapshot(name);
    }
}

#[test]
fn the_help_scrolls_through_every_action_at_80_by_24() {
    let project = two_pools();
    let (mut driver, mut seen) = (drive(&project), String::new());
    driver.keys("?");
    for _ in 0..10 {
        seen += &driver.text();
        driver.keys("PageDown");
    }
    bindings().for_each(|binding| assert!(seen.contains(binding.meaning), "{}", binding.meaning));
}

#[test]
fn tab_goes_round_the_panels_and_control_keys_move_by_half_a_page() {
    let project = two_pools();
    let mut driver = drive(&project);
    driver.keys("Tab Tab Ctrl-d Ctrl-d Ctrl-u");
    driver.shows("(?s)› state 8\n.*● states");
    driver.keys("Tab Tab");
    driver.shows("● streams");
    driver.keys("BackTab");
    driver.shows("● state 8");
}

#[test]
fn the_details_scroll_while_a_list_has_the_focus() {
    let project = two_pools();
    let mut driver = drive(&project);
    driver.keys("n J");
    assert!(!driver.text().contains("journal consulted"));
    driver.keys("K");
    driver.shows("(?s)● states.*journal consulted");
}

/// As when two workers dispute it.
#[test]
fn a_verdict_that_is_withdrawn_is_no_longer_shown() {
    let project = two_pools();
    let mut driver = drive(&project);
    driver.keys("Enter Enter");
    driver.shows("││✓ green");
    let store = Store::open(&project.path(".tearline")).unwrap();
    let status = find(&store, "tiny").unwrap();
    let withdrawn = store.diagram(&status.outlines[0]).unwrap().unwrap().mapped(|_| Leaf::Unjudged("disputed".into()));
    store.save(&status, [(0, &withdrawn, &Default::default())]).unwrap();
    drop(store);
    driver.keys("Ctrl-r");
    driver.shows(r"(?s)││\? unjudged.*disputed");
}

#[test]
fn a_filter_narrows_the_list_with_the_focus_until_it_is_cleared() {
    let project = two_pools();
    let mut driver = drive(&project);
    driver.keys("/ R E D Enter");
    driver.shows(r"streams /RED .*\n│▸✗ tiny\+missing-barrier .*\n│ +│");
    driver.keys("Right / r e d Enter");
    driver.shows(r"segments /red .*\n│▸✗");
    assert!(!driver.text().contains("│ ✓"));
    driver.keys("Esc");
    driver.shows("│ ✓");
    driver.keys("n / z z z Enter");
    assert!(driver.text().contains("those with /zzz") && !driver.text().contains("#0"));
    driver.keys("h h / z Enter n r b y Enter j");
    driver.shows("No stream passes the filter");
    driver.keys("Esc");
    driver.shows(r"(?s)✓ tiny .*✗ tiny\+");
}

#[test]
fn the_palette_does_an_action_and_changes_the_theme() {
    let project = two_pools();
    let mut driver = drive(&project);
    driver.type_text(":next red");
    driver.keys("Enter");
    driver.shows(r"missing-barrier › segment \d+ › state");
    driver.type_text(":theme asc");
    driver.keys("Enter");
    assert!(driver.text().is_ascii());
}

#[test]
fn a_click_selects_and_opens_and_the_wheel_moves() {
    let project = two_pools();
    let mut driver = drive(&project);
    driver.click(5, 5);
    driver.shows(r"▸✗ tiny\+missing-barrier");
    driver.click(5, 5);
    driver.shows("› findings");
    driver.keys("Esc Right Home");
    driver.shows("› segment 0");
    driver.point(MouseEventKind::ScrollDown, 5, 10);
    driver.shows("› segment 3");
    let hints = driver.text().lines().last().unwrap().to_owned();
    driver.click(hints.find("? help").unwrap() as u16, 23);
    driver.shows("● help");
}

#[test]
fn bookmarks_are_added_listed_visited_and_removed() {
    let project = two_pools();
    let mut driver = drive(&project);
    for (state, note) in [("7", "seven"), ("2", "two, and why")] {
        driver.keys(&format!("g {state} Enter b"));
        driver.type_text(note);
        driver.keys("Enter");
    }
    let mut driver = drive(&project);
    driver.keys("B");
    driver.snapshot("bookmarks");
    driver.keys("j Enter");
    driver.shows(r"(?s)› state 7\n.*★ seven");
    driver.keys("B D");
    driver.shows("removed the bookmark: two, and why");
    let mut driver = drive(&project);
    driver.keys("B");
    driver.shows(r"bookmarks ─+┐\n│▸state 7 +seven +│\n└");
}

#[test]
fn an_imported_streams_commands_run_only_after_a_typed_yes() {
    let (sender, receiver) = (Project::new(), Project::new());
    sender.json("run --name saver --setup 'echo a > f' --check 'test -s f' -- sh -c 'echo b > f'", 1);
    let file = receiver.path("saver.tearline");
    let mut driver = drive(&sender);
    driver.type_text(&format!("E{}", file.display()));
    driver.keys("Enter");
    driver.shows("exported to");
    receiver.run("import saver.tearline");
    let mut driver = drive(&receiver);
    driver.shows(r"(?s)saver +\(imported\).*wait for your consent: A");
    driver.keys("A");
    driver.shows("--check 'test -s f'");
    driver.snapshot("consent");
    driver.keys("y Enter n r");
    driver.shows("only with your consent");
    driver.keys("A");
    driver.shows("type yes");
    driver.rush("Y E S Enter r");
    driver.shows("the two verdicts agree");
}

#[test]
fn consent_counts_only_once_every_line_of_the_commands_has_been_drawn() {
    let project = Project::new();
    let check = format!("test -s f # {0} middle {0} last", "filler ".repeat(250));
    project.json(&format!("run --name long --setup 'echo a > f' --check '{check}' -- sh -c 'echo b > f'"), 1);
    project.json("export long long.tearline", 0);
    project.json("import long.tearline --store other", 0);
    let mut driver = Driver::on(&project.path("other"));
    driver.keys("A");
    driver.shows(r"↓ \d+ more \(PageDown\)");
    driver.keys("y e s Enter");
    driver.shows("read to their end first");
    driver.keys("PageDown PageDown PageDown PageDown");
    driver.shows("middle");
    driver.keys("y e s Enter");
    project.run("rejudge long first-red --store other").is_refusal("consent");
    driver.keys("PageDown");
    driver.shows("last'");
    driver.keys("y e s Enter");
    project.json("rejudge long first-red --store other", 1);
}

#[test]
fn a_long_state_number_is_shortened_on_screen_and_copied_whole() {
    let project = Project::new();
    let writes = "for at in $(seq 120); do printf 1 1<>f$at; done";
    let setup = "for at in $(seq 120); do echo 0 > f$at; done";
    project.json(&format!("run --name wide --setup '{setup}' --check 'cat f1' -- sh -c '{writes}'"), 0);
    let (mut driver, state) = (drive(&project), "1000000000000000000000000000000000123");
    driver.type_text(&format!("g{state}"));
    driver.keys("Enter");
    driver.shows(r"› state …[0,]+,123\n");
    driver.keys("Y");
    assert_eq!(driver.copied().as_deref(), Some(state));
}

#[test]
fn escapes_and_wide_characters_show_as_text_and_keep_the_layout() {
    let (project, odd) = (Project::new(), "\x1b[31m日本語のとても長い名前👩‍🔬e\u{301}\x07");
    project.write("write.sh", format!("echo '{odd}'; echo b > '{odd}'"));
    let mut run = project.command("run --dir . --name");
    run.args([odd, "--setup", &format!("echo a > '{odd}'"), "--check", &format!("echo '{odd}'; test -s '{odd}'")]);
    assert_eq!(run.args(["--", "sh", "write.sh"]).output().unwrap().status.code(), Some(1));
    let mut driver = drive(&project);
    let check = |driver: &mut Driver, times: usize| {
        for (columns, rows) in [(80, 24), (81, 24), (160, 50)] {
            let text = driver.text_at(columns, rows);
            assert!(!text.contains(['\x1b', '\x07']), "{text}");
            for line in text.lines().skip(3).take(usize::from(rows) - 4) {
                assert!(line.width() == usize::from(columns) && line.ends_with(['│', '┐', '┘']), "{line}\n{text}");
            }
        }
        let text = driver.text_at(240, 60);
        assert!(text.matches(r"\u{1b}[31m日本語").count() >= times, "{text}");
    };
    check(&mut driver, 1);
    driver.keys("n");
    // The breadcrumbs, an operation, the mark and the output.
    check(&mut driver, 4);
    driver.type_text(":theme ascii");
    driver.keys("Enter");
    driver.shows("日本語");
}

#[test]
fn streams_that_start_alike_are_drawn_as_a_tree() {
    let project = Project::new();
    for script in ["first-write", "full", "to-rollback"] {
        project.json(&format!("pool {script} --backend reference"), 0);
    }
    let tree = r"shared: \d+ segments, 1.0M states.*\n.*├ first-write: 1 segment,.*\n.*└ shared: .*\n.*  ├ full: .*\n.*  └ to-rollback: ";
    let text = drive(&project).text_at(100, 40);
    assert!(regex::Regex::new(tree).unwrap().is_match(&text), "{text}");
}
