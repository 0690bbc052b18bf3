//! Files as people save them, and paths as they name them.

mod paths;

use crate::harness::Project;
use tearline::internals::{LogOptions, Script, read_block_log, read_suite, record_script};
use tearline::model::Digest;

/// The same text from several editors. The first is the clean file.
fn saved(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    let loose = format!("\n\n {}", text.replace('\n', " \t\n\n\t"));
    vec![text.into(), loose.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows.into()]
}

#[test]
fn a_script_gives_one_stream_however_it_was_saved() {
    let project = Project::new();
    let text = "pool slots=32 devices=1\ncreate 'caf\u{e9} 1'\nwrite 'caf\u{e9} 1' 1k\ncommit\n";
    let shouted = text.replace("write", "WRITE").replace("slots", "Slots").replace("1k", "1K");
    let stream = |bytes: Vec<u8>| {
        project.write("s", bytes);
        project.json("pool s --backend reference", 0)["stream"].clone()
    };
    let streams: Vec<_> = saved(text).into_iter().chain([shouted.into()]).map(stream).collect();
    assert!(streams.iter().all(|stream| *stream == streams[0]), "{streams:?}");
}

#[test]
fn a_slip_in_a_script_is_named_with_its_line_and_the_nearest_word() {
    for (text, message) in [
        ("\ncomit", r#"line 2: unknown step "comit"; the nearest is "commit""#),
        ("pool slot=40", r#"line 1: unknown option "slot"; the nearest is "slots""#),
        ("create log\ncreate data\nwrite Log 1", r#"line 3: there is no file "Log"; the nearest is "log""#),
        ("label old\ncommit\nrollback odl", r#"line 3: there is no label "odl"; the nearest is "old""#),
        // Names are bytes, so the message shows how two that look alike differ.
        ("create caf\u{e9}\nwrite cafe\u{301} 1", r#"line 2: there is no file "cafe\u{301}"; the nearest is "café""#),
    ] {
        let error = Script::parse(text).and_then(|script| record_script(&script, None)).map(drop).unwrap_err();
        assert!(error.to_string().starts_with(message), "{error}");
    }
}

#[test]
fn a_suite_gives_the_same_requests_however_it_was_saved() {
    let project = Project::new();
    let text = "[[stream]]\nname = 'cafe\u{301}'\npool = 'tiny'\nfault = 'missing-barrier'\nfail-fast = true\n";
    let shouted = "[[Stream]]\nName = 'cafe\u{301}'\nPOOL = 'tiny'\nfault = ' Missing_Barrier'\nfail_fast = true";
    for bytes in saved(text).into_iter().chain([shouted.into()]) {
        project.write("s.toml", bytes);
        let requests = read_suite(&project.path("s.toml"), &project.path("store")).unwrap();
        let [request] = &requests[..] else { panic!("{requests:?}") };
        assert!(request.name() == "cafe\u{301}" && request.limits.fail_fast);
        assert!(format!("{:?}", request.source).contains(r#""tiny", fault: Some(MissingBarrier)"#), "{request:?}");
    }
}

#[test]
fn a_slip_in_a_suite_is_named_with_the_line_of_its_key() {
    let project = Project::new();
    for (last, message) in [
        ("chekc = 'x'", r#"line 5: unknown key "chekc"; the nearest is "check""#),
        ("matrx.a = [1]", r#"line 5: unknown key "matrx"; the nearest is "matrix""#),
        (
            "tear = 'halve'",
            r#"line 5: tear: it is one of none, half, sectors, pages, and not "halve"; the nearest is "half""#,
        ),
        ("budget = 'soon'", "line 5: budget: expected a time"),
        ("jobs = 'two'", "line 5: jobs: it takes a whole number"),
        ("Pool = 'full'", "pool is given twice"),
        ("[[streams]]", r#"line 5: unknown key "streams"; every setting goes under a [[stream]]"#),
    ] {
        project.write("s.toml", format!("[[stream]]\r\nname = 'a'\r\npool = 'tiny'\r\n\r\n{last}"));
        project.run("suite s.toml").is_refusal(message);
    }
}

#[test]
fn marks_are_the_same_however_they_were_saved() {
    let project = Project::new();
    project.unpack("qcow2-unsafe");
    let (log, base) = (project.path("qcow2-unsafe.log"), project.path("qcow2-unsafe.base.img"));
    let record = |bytes: Vec<u8>| {
        project.write("marks", bytes);
        read_block_log(&log, &base, &LogOptions { marks: Some(project.path("marks")), ..Default::default() })
            .map(|it| it.stream)
    };
    let streams: Vec<_> =
        saved("1\tcaf\u{e9} one\n2 cafe\u{301}\n").into_iter().map(|it| record(it).unwrap()).collect();
    for stream in &streams {
        assert!(stream.marks().eq(["caf\u{e9} one", "cafe\u{301}"]));
        assert_eq!(Digest::of(&stream.events), Digest::of(&streams[0].events));
    }
    let error = record("1 one\r\n\r\ntwo 2\r\n".into()).map(drop).unwrap_err();
    assert!(error.to_string().contains("line 3: expected the number"), "{error}");
}
