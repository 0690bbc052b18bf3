//! Crashes during recovery, and calls that fail.

use super::{assert_says, config, save};
use std::io::Write;
use tearline::{CrashTest, Folder, Result};

fn write_durably(folder: &Folder, name: &str, text: &str) -> Result {
    folder.write(name, text)?;
    Ok(folder.open(name)?.sync()?)
}

fn remove_journal(folder: &Folder) -> Result {
    Ok(folder.remove("j").and_then(|()| folder.sync_dir("."))?)
}

fn commit(folder: Folder) -> Result {
    write_durably(&folder, "t", "new")?;
    folder.rename("t", "j").and_then(|()| folder.sync_dir("."))?;
    write_durably(&folder, "f", "new")?;
    remove_journal(&folder)
}

fn journalled(replay: fn(&Folder, &str) -> Result) -> CrashTest<Folder> {
    CrashTest::on_files().setup(|folder| Ok(folder.write("f", "old")?)).dump(move |folder| {
        if folder.exists("j")? {
            replay(&folder, &folder.read_to_string("j")?)?;
        }
        Ok(folder.read_to_string("f")?)
    })
}

#[test]
fn a_journal_that_is_removed_before_it_is_applied_takes_two_crashes() {
    let hasty = || journalled(|folder, text| remove_journal(folder).and_then(|()| write_durably(folder, "f", text)));
    hasty().run(commit);
    let report = hasty().crashes(2).report(commit);
    assert_says(&report, &["✗", "First, a power cut leaves state"]);
    assert_says(&hasty().crashes(2).replay(report.token().unwrap()).report(commit), &["In the replayed state"]);

    let careful = |folder: &Folder, text: &str| {
        folder.sync_dir(".")?;
        write_durably(folder, "f", text).and_then(|()| remove_journal(folder))
    };
    journalled(careful).crashes(3).run(commit);
}

#[test]
fn a_recovery_that_trusts_what_was_never_synced_is_red_after_a_kill() {
    let trusting = || journalled(|folder, text| write_durably(folder, "f", text).and_then(|()| remove_journal(folder)));
    assert_says(&trusting().crashes(2).report(commit), &["✗", "the process is killed after rename t -> j"]);
}

#[test]
fn an_ignored_error_a_retried_sync_and_a_short_write_are_red() {
    let finish = |folder: Folder| -> Result { Ok(folder.rename("t", "f").and_then(|()| folder.sync_dir("."))?) };
    let ignores = move |folder: Folder| {
        folder.write("t", "new")?;
        let _ = folder.open("t")?.sync();
        finish(folder)
    };
    let retries = move |folder: Folder| {
        folder.write("t", "new")?;
        folder.open("t")?.sync().or_else(|_| folder.open("t")?.sync())?;
        finish(folder)
    };
    let writes_once = move |folder: Folder| {
        let _ = folder.create("t")?.write(b"new")?;
        folder.open("t")?.sync()?;
        finish(folder)
    };
    config().run(ignores);
    let report = config().fail_calls().report(ignores);
    assert_says(&report, &["✗", "First, sync t at"]);
    assert_says(&config().fail_calls().replay(report.token().unwrap()).report(ignores), &["In the replayed state"]);
    assert_says(&config().fail_calls().report(retries), &["✗", "First, sync t at"]);
    assert_says(&config().fail_calls().report(writes_once), &["✗", "First, write t at"]);
    assert_says(&config().fail_calls().report(|folder| save(folder, true, true)), &["✓", "every failed call"]);
}

#[test]
fn a_new_mark_after_an_error_and_a_file_wiped_for_a_failed_open_are_red() {
    let pretends = |folder: Folder| {
        let saved = folder.write("other", "").is_ok();
        folder.mark(if saved { save(folder.clone(), true, true).map(|()| "saved")? } else { "saved at last" });
        Ok(())
    };
    assert_says(&config().fail_calls().report(pretends), &["✗", "as it did before the last mark"]);
    let wipes = |folder: Folder| {
        folder.open("f").or_else(|_| folder.create("f"))?;
        save(folder, true, true)
    };
    assert_says(&config().fail_calls().report(wipes), &["✗", "First, open f at"]);
}

#[test]
fn after_a_skipped_mark_the_dump_must_follow_the_usual_steps() {
    let list = |folder: &Folder| -> Result<Vec<String>> {
        Ok(folder.read_to_string("f")?.lines().map(String::from).collect())
    };
    let add_each = |garbles: bool| {
        let test = CrashTest::on_files().setup(|folder| Ok(folder.write("f", "")?)).dump(move |folder| list(&folder));
        test.fail_calls().report(move |folder: Folder| {
            let mut text = String::new();
            for word in ["a", "b", "c"] {
                let next = format!("{text}{word}\n");
                if write_durably(&folder, "t", &next).is_ok() {
                    folder.rename("t", "f").and_then(|()| folder.sync_dir("."))?;
                    folder.mark(word);
                    text = next;
                } else if garbles {
                    text += "?";
                }
            }
            Ok(())
        })
    };
    assert_says(&add_each(false), &["✓", "every failed call"]);
    assert_says(&add_each(true), &["the dump changes by other lines"]);
}

#[test]
fn a_recovery_is_crashed_under_each_set_of_marks_that_its_image_was_on_disk_with() {
    let leased = || {
        CrashTest::on_files().setup(|folder| Ok(folder.write("f", "old")?)).check(|folder| {
            let (_, text) = (folder.exists("g")?, folder.read_to_string("f")?);
            folder.write("f", &text)?;
            if folder.marks().len() == 1 && text != "old" { Err("lost under the lease".into()) } else { Ok(()) }
        })
    };
    let lease = |folder: Folder| {
        folder.write("g", "").and_then(|()| folder.sync_dir("."))?;
        ["held", "released"].into_iter().for_each(|text| folder.mark(text));
        Ok(())
    };
    leased().run(lease);
    let report = leased().crashes(2).report(lease);
    assert_says(&report, &["✗", "lost under the lease"]);
    assert_says(&leased().crashes(2).replay(report.token().unwrap()).report(lease), &["In the replayed state"]);
}
