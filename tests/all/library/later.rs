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
