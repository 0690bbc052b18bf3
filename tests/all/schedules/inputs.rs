//! What a run's id rests on, and stand-ins for it.

use super::*;
use sha2::{Digest as _, Sha256};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;
use tearline::internals::{Input, StandIns};
use tearline::model::Digest;

fn contents(input: &Input) -> Option<Digest> {
    if let Input::File { contents, .. } = input { *contents } else { None }
}

#[test]
fn the_id_follows_what_was_read_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let (read, unread) = (folder.path().join("read"), folder.path().join("unread"));
    let stage = stage(&Program {
        root: folder.path().into(),
        ..program("", &["sh", "-c", "cat $TEARLINE_ROOT/read > $TEARLINE_ROOT/out"])
    });
    let after = |path: &Path, text| {
        fs::write(path, text).unwrap();
        fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        play(&stage, &Schedule::default())
    };
    let first = after(&read, "one");
    assert_eq!(contents(&first.inputs[read.as_os_str()]), Some(Digest(Sha256::digest("one").into())));
    let read_files: Vec<_> =
        first.inputs.iter().filter(|(_, input)| contents(input).is_some()).map(|it| it.0).collect();
    for name in ["/cat", "/libc.so.6", "/ld-linux-x86-64.so.2"] {
        assert!(read_files.iter().any(|path| path.to_str().unwrap().ends_with(name)), "{name} in {read_files:?}");
    }
    assert_eq!(after(&unread, "other").id, first.id);
    assert_ne!(after(&read, "three").id, first.id);
    assert_eq!(after(&read, "one").id, first.id);
}

#[test]
fn stand_ins_replay_a_run_whose_program_and_files_are_gone_or_changed() {
    let body = r#"char text[9] = ""; setenv("FOLDER", getcwd(0, 0), 1); chdir(getenv("TEARLINE_ROOT")); read(open("link/deep/a", O_RDONLY), text, 3);
        read(open("b", O_RDONLY), text + 3, 3); printf("%s %d\n", text, access("absent", F_OK)); fflush(stdout); system("ls real; cat b > $FOLDER/copy");"#;
    let (folder, stage) = c("", body);
    let at = |name| folder.path().join(name);
    fs::create_dir_all(at("real/deep")).and(symlink("real", at("link"))).unwrap();
    fs::write(at("real/deep/a"), "one").and(fs::write(at("b"), "two")).and(fs::write(at("real/listed"), "")).unwrap();
    let first = play(&stage, &Schedule::default());
    assert_eq!(first.stdout.text, "onetwo -1\ndeep  listed\n");

    let kept = tempfile::tempdir().unwrap();
    let keep = |name| {
        let digest = contents(&first.inputs[at(name).as_os_str()]).unwrap();
        fs::copy(at(name), kept.path().join(digest.to_string())).unwrap();
        (digest, kept.path().join(digest.to_string()))
    };
    let copies = ["a.out", "real/deep/a", "b"].map(keep).into();
    fs::remove_file(at("a.out")).and(fs::remove_file(at("link"))).and(fs::remove_dir_all(at("real"))).unwrap();
    fs::write(at("b"), "new").and(fs::write(at("absent"), "")).unwrap();
    let b = &first.inputs[at("b").as_os_str()];
    assert!(!b.here(&at("b")).is_like(b));

    let with =
        |copies| RunOptions { stand_ins: Some(Arc::new(StandIns { inputs: first.inputs.clone(), copies })), ..bare() };
    let again = play_with(&stage, &Schedule::default(), &with(copies)).run;
    assert_eq!((&again.stdout.text, again.first_difference(&first)), (&first.stdout.text, None));
    assert_eq!((&again.inputs, again.id), (&first.inputs, first.id));
    assert_eq!((fs::read(at("b")).unwrap(), at("a.out").exists()), (b"new".into(), false));
    let error = stage.play(&Schedule::default(), &with([].into()), &|| false).err().unwrap().to_string();
    assert!(error.contains("no true copy of") && error.contains("a.out"), "{error}");
}
