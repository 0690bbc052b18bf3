//! Exports that are damaged, or that no tearline would write.

use super::{GREEN_POOL, RED_POOL, RED_RUN, altered, edited, exported, reheaded, rejudged};
use crate::harness::Project;
use bytes::Bytes;
use serde_json::json;
use std::fs;
use std::sync::Arc;
use tearline::internals::{
    Direction, ImportOptions, Origin, Promises, Recording, Report, Sections, Store, StoredStream, import, list, summary,
};
use tearline::model::{
    Barrier, Binding, Bits, Body, Change, Colour, Contents, Count, Data, Diagram, Event, FileId, Inode, Leaf, Scope,
    Stream, Verdict, WriteKind,
};

#[track_caller]
fn refuses(project: &Project, export: &[u8], cause: &str) {
    project.write("in", export);
    let ended = project.run("import in");
    ended.is_refusal(cause);
    assert_eq!(ended.stderr.lines().count(), 1, "{ended:?}");
    assert!(!project.path(".tearline").exists());
}

fn add_inode(stream: &mut Stream, permissions: u32, body: Body) -> FileId {
    stream.base = stream.base.iter().cloned().chain([Inode::new(permissions, body)]).collect();
    FileId(stream.base.len() as u32 - 1)
}

fn add_directory(stream: &mut Stream) -> FileId {
    add_inode(stream, 0o755, Body::Directory(Default::default()))
}

fn bind(stream: &mut Stream, directory: FileId, name: &str, target: FileId, moves_directory: bool) {
    let bindings = vec![Binding { directory, name: name.to_owned().into(), target: Some(target) }];
    stream.operate(Change::Names { bindings, moves_directory }, String::new());
}

fn write(stream: &mut Stream, file: FileId, offset: u64) {
    stream.operate(Change::Write { file, offset, data: Data::Zeros(1), kind: WriteKind::Cached }, String::new());
}

#[test]
fn a_damaged_cut_foreign_or_newer_file_is_refused_by_its_cause() {
    let (project, (_, export)) = (Project::new(), exported(GREEN_POOL, 0));
    for at in [17, 18, 40, export.len() / 2, export.len() - 1] {
        refuses(&project, &export[..at], "damaged or cut short");
        let mut flipped = export.clone();
        flipped[at] ^= 1;
        refuses(&project, &flipped, "damaged or cut short");
    }
    refuses(&project, b"", "not a tearline export");
    refuses(&project, b"a letter\n", "not a tearline export");
    refuses(&project, b"tearline export 27\nanything", "export format 27");
    project.run("import gone").is_refusal("gone");
}

#[test]
fn a_section_of_a_later_tearline_is_named_and_left_out() {
    let project = Project::new();
    project.write("in", altered(&exported(GREEN_POOL, 0).1, "weather", |bytes| bytes.push(1)));
    assert!(project.json("import in", 0)[0]["warnings"].to_string().contains("weather"));
}

#[test]
fn a_small_file_that_stands_for_much_memory_is_refused() {
    let (project, (_, export)) = (Project::new(), exported(RED_RUN, 1));
    // The steps of its run would use up the limit by themselves.
    let mut stream_alone = Sections::unpack(&export[..], 100).unwrap();
    stream_alone.0.remove("runs");
    let export = stream_alone.pack().unwrap();
    let long = altered(&export, "padding", |bytes| bytes.resize(2 << 20, 0));
    let many = edited(&export, "recording", |it: &mut Recording| (0..100_000).for_each(|_| it.stream.mark("")));
    let square = edited(&export, "recording", |it: &mut Recording| {
        let file = add_inode(&mut it.stream, 0o644, Body::File(Contents::default()));
        (0..1000).for_each(|_| write(&mut it.stream, file, 0));
        (0..1000).for_each(|_| it.stream.mark(""));
    });
    project.write("sound", &export);
    project.json("import sound --limit 1 --store other", 0);
    for file in [long, many, square] {
        assert!(file.len() < 20_000);
        project.write("in", file);
        project.run("import in --limit 1").is_refusal("more than --limit 1 allows");
    }
}

#[test]
fn no_name_leads_out_of_its_folder() {
    let (project, (_, export)) = (Project::new(), exported(RED_RUN, 1));
    for name in ["..", ".", "", "../up", "l/through", "a\0b", &"n".repeat(256)] {
        let bound = |it: &mut Recording| bind(&mut it.stream, FileId::ROOT, name, FileId(2), false);
        refuses(&project, &edited(&export, "recording", bound), "is not the name of a file");
        let in_base = |it: &mut Recording| {
            add_inode(&mut it.stream, 0o755, Body::Directory([(name.to_owned().into(), FileId(2))].into()));
        };
        refuses(&project, &edited(&export, "recording", in_base), "is not the name of a file");
    }
}

#[test]
fn a_link_that_leads_out_is_disclosed_and_never_written_through() {
    let project = Project::new();
    let program = "-- sh -c 'rm l; mkdir l; echo new > l/x; echo new > f'";
    let setup = format!("ln -s {} l; echo old > f", project.path("outside").display());
    project.json(&format!("run --name r --setup '{setup}' --dump 'cat f' --tear none {program}"), 1);
    project.json("export r out", 0);
    let report = &project.json("import out --store other", 0)[0];
    assert!(report["warnings"].to_string().contains("/outside"), "{report}");
    project.write("outside/kept", "");
    let opened = open(&project, "other");
    for state in 0..report["states"].as_str().unwrap().parse::<u32>().unwrap() {
        opened.extract(&state.into(), &project.path(&format!("state{state}"))).unwrap();
    }
    assert!(project.path("state0/l/kept").exists());
    assert_eq!(fs::read_dir(project.path("outside")).unwrap().count(), 1);
}

#[test]
fn a_recording_that_no_source_gives_is_refused() {
    let (project, (_, export)) = (Project::new(), exported(RED_RUN, 1));
    type Edit = fn(&mut Stream);
    let cases: [(&str, Edit); 13] = [
        ("there is no inode 0", |it| it.base = Arc::new([])),
        ("there is no inode 99", |it| write(it, FileId(99), 0)),
        ("there is no inode 99", |it| it.barrier(Scope::File(FileId(99)))),
        ("what is not a file", |it| write(it, FileId::ROOT, 0)),
        ("too large", |it| write(it, FileId(2), u64::MAX)),
        ("covers no earlier operation", |it| it.barrier(Scope::Operation(99))),
        ("before it is called", |it| {
            it.events.push(Event::Barrier(Barrier { scope: Scope::Everything, called_after: 99 }))
        }),
        ("set-uid", |it| _ = add_inode(it, 0o4755, Body::File(Contents::default()))),
        ("its extents", |it| {
            let past_the_end = postcard::to_stdvec(&(1u64, vec![(0u64, Bytes::from("long"))])).unwrap();
            add_inode(it, 0o644, Body::File(postcard::from_bytes(&past_the_end).unwrap()));
        }),
        ("what is no directory", |it| {
            let link = add_inode(it, 0o777, Body::Symlink("e".into()));
            bind(it, link, "x", FileId(2), false);
        }),
        ("second name", |it| bind(it, FileId(1), "top", FileId::ROOT, true)),
        ("second name", |it| bind(it, FileId::ROOT, "twin", FileId(1), true)),
        ("inside itself", |it| {
            let (one, other) = (add_directory(it), add_directory(it));
            bind(it, one, "a", other, false);
            bind(it, other, "b", one, false);
        }),
    ];
    for (cause, change) in cases {
        refuses(&project, &edited(&export, "recording", |it: &mut Recording| change(&mut it.stream)), cause);
    }
    refuses(&project, &edited(&export, "recording", |it: &mut Recording| it.origin = Origin::BlockLog), "devices");
    refuses(&project, &edited(&export, "recording", |it: &mut Recording| it.stream.mark("more")), "its id");
}

#[test]
fn directories_that_are_moved_exchanged_and_made_again_are_no_cause_for_refusal() {
    let project = Project::new();
    let moves = "mv a/b b; mv a b/a; rmdir c; mkdir c; mv -T b c; mv c ../away; mv ../away back; echo new > f";
    let setup = "mkdir -p a/b c; chmod g+s a; echo old > f";
    let report = project.json(&format!("run --name r --setup '{setup}' --dump 'cat f' -- sh -c '{moves}'"), 1);
    project.json("export r out", 0);
    super::assert_same_result(&project.json("import out --store other", 0)[0], &report);
}

#[test]
fn a_stream_that_no_import_would_take_is_not_exported() {
    let project = Project::new();
    project.json("run --name r --setup 'echo old > f; touch s; chmod u+s s' --dump 'cat f' -- sh -c 'echo new > f'", 1);
    project.run("export r out").is_refusal("set-uid");
}

#[test]
fn verdicts_and_bookmarks_must_fit_the_stream() {
    let (project, (_, export)) = (Project::new(), exported(RED_POOL, 1));
    let diagrams = |change: fn(&mut Vec<Diagram>)| edited(&export, "verdicts", change);
    refuses(&project, &diagrams(|all| drop(all.pop())), "one set to a segment");
    refuses(&project, &diagrams(|all| all.reverse()), "over other digits");
    let hidden = rejudged(&export, |_, it| if it.is_red() { Leaf::LeftOut } else { Leaf::Judged(it) });
    refuses(&project, &hidden, "leave out the wrong states");
    let far = |all: &mut Vec<(Count, String)>| all.push((u64::MAX.into(), String::new()));
    refuses(&project, &edited(&export, "bookmarks", far), "a bookmark");
    let twice = |all: &mut Vec<(Count, String)>| all.resize(2, Default::default());
    refuses(&project, &edited(&export, "bookmarks", twice), "bookmarks repeat");
    refuses(&project, &reheaded(&export, |heading| heading["model"]["sector_bytes"] = json!(0)), "sectors");
    let promised = |change: fn(&mut Promises)| {
        edited(&export, "recording", |it: &mut Recording| match &mut it.origin {
            Origin::Pool(promises) => change(promises),
            _ => unreachable!(),
        })
    };
    refuses(&project, &promised(|promises| promises.geometry.slots = u32::MAX), "geometry");
    refuses(&project, &promised(|promises| promises.blocks.clear()), "a block that it lacks");
    refuses(&project, &rejudged(&export, |_, _| Leaf::Judged(Verdict::of_bits(Bits::only(127)))), "oracle bit");
}

fn open(project: &Project, store: &str) -> StoredStream {
    let store = Store::read(&project.path(store)).expect("a store");
    let status = list(&store).expect("streams").remove(0).status;
    StoredStream::new(Arc::new(store), Arc::new(status)).expect("a stream")
}

#[test]
fn any_changed_byte_under_a_sound_checksum_is_refused_or_can_be_looked_at() {
    // Each case makes a store, whose syncs would take most of the time on a disk.
    let (project, (_, export)) = (Project(tempfile::tempdir_in("/dev/shm").unwrap()), exported(RED_RUN, 1));
    let options = ImportOptions { name: None, allow_commands: false, limit_mebibytes: 16 };
    let (mut taken, mut refused) = (0, 0);
    for section in ["verdicts", "outputs"] {
        for at in 0..Sections::unpack(&export[..], 1).unwrap().0[section].len() {
            project
                .write("in", altered(&export, section, |bytes| bytes[at] = bytes[at].wrapping_add(1 + at as u8 % 3)));
            let store = format!("{section}{at}");
            if import(&project.path(&store), &[project.path("in")], &options).is_err() {
                refused += 1;
                continue;
            }
            taken += 1;
            let opened = open(&project, &store);
            let (totals, _, _) = (&opened.status.entry.totals, Report::of(&opened.status), summary(&opened.status));
            let states = (0u32..).map(Count::from).take_while(|state| *state < totals.states);
            let red = states.filter(|state| opened.state(state).unwrap().verdict.verdict == Colour::Red);
            assert_eq!(Count::from(red.count()), totals.red, "{store}");
            assert_eq!(opened.nearest_red(&Count::ZERO, Direction::Forward).unwrap(), opened.status.first_red());
        }
    }
    assert!(taken > 10 && refused > 10, "{taken} taken, {refused} refused");
}
