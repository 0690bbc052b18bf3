//! Real checkers are followed with no doubt.

use super::{bench, directory, file, observe, sample};
use std::fs;
use std::process::Command;
use tearline::model::{FileId, Image, Query};
use tempfile::tempdir;

#[test]
fn common_tools_raise_no_doubt() {
    let commands = [
        "sqlite3 db 'pragma journal_mode=wal' 'create table t(v)' 'pragma integrity_check' .dump",
        "mke2fs -q -t ext4 disk 4M && e2fsck -p -E journal_only disk && e2fsck -fn disk",
        "qemu-img create -f qcow2 disk 1M && qemu-img check disk",
        "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm c && git fsck --full && git show",
        "gdbmtool -n db store k v && gdbmtool db fetch k",
        "redis-server --appendonly yes --daemonize yes --bind 127.0.0.1 --pidfile ../pid
            until redis-cli set k v | grep OK; do sleep 0.01; done",
        "/usr/bin/python3 -IBS -c 'import os, shutil, sqlite3; shutil.copytree(\"d\", \"e\"); print(os.listdir())'",
        "ls -lR && cp -a d e && cat f g > h && mv h d && sort g | sha256sum && du && df . && tar cf ../t . && rm -r d",
    ];
    let (bench, image) = (bench(), sample());
    for command in commands {
        assert_eq!(observe(&bench, &image, command).1.doubt, None, "{command}");
    }
}

#[test]
fn the_pages_that_sqlite_restores_from_its_journal_are_not_asked_for() {
    let folder = tempdir().unwrap();
    let script = [
        "create table t(v); insert into t select randomblob(3000) from generate_series(1, 40)",
        "pragma cache_size=2; begin; update t set v = randomblob(3000)",
        ".system cp db hot; cp db-journal hot-journal",
    ];
    assert!(Command::new("sqlite3").arg("db").args(script).current_dir(&folder).status().unwrap().success());
    let [before, hot, journal] = ["db", "hot", "hot-journal"].map(|name| fs::read(folder.path().join(name)).unwrap());
    let pages = before.chunks(4096).zip(hot.chunks(4096)).zip((0u64..).step_by(4096));
    let spoilt: Vec<_> = pages.filter(|((old, new), _)| old != new).map(|(_, offset)| offset).collect();
    assert!(spoilt.len() > 20);

    let image = Image::new([directory(&[("db", 1), ("db-journal", 2)]), file(hot), file(journal)].into());
    let (printed, sight) = observe(&bench(), &image, "sqlite3 db 'pragma integrity_check'");
    assert_eq!((printed.as_str(), sight.doubt), ("ok\n", None));
    let asks = |wanted, offset: &u64| {
        let mut queries = sight.queries.iter();
        queries.any(
            |(query, _)| matches!(query, Query::Bytes { file, range } if *file == wanted && range.contains(offset)),
        )
    };
    assert!(asks(FileId(2), &1000) && !spoilt.iter().any(|offset| asks(FileId(1), offset)));
}
