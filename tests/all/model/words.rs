//! How counts, verdicts, identities and stacks read.

use sha2::{Digest as _, Sha256};
use tearline::model::{Bound, Count, CrashModel, Digest, Exit, Frame, Recovery, Site, SiteId, Sites, Tear, decimal};

#[test]
fn counts_are_grouped_and_shortened() {
    for (grouped, short) in [
        ("0", "0"),
        ("9,999", "9,999"),
        ("12,999", "12k"),
        ("262,165", "262k"),
        ("1,299,000", "1.2M"),
        ("268,435,456", "268M"),
        ("1,204,775,310", "1.2G"),
        ("580,000,000,000", "580G"),
        ("4,590,000,000,000", "4.5e12"),
    ] {
        let count = Count::from(grouped.replace(',', "").parse::<u64>().unwrap());
        assert_eq!([decimal::grouped(&count), decimal::short(&count)], [grouped, short]);
    }
}

#[test]
fn a_count_may_be_typed_with_separators() {
    for text in ["1204775", "1,204,775", "_1_204_775", " 1 204 775\r\n"] {
        assert_eq!(decimal::parse(text), Some(1_204_775u32.into()), "{text:?}");
    }
    assert_eq!(["", "1.5", "-1", "12k"].map(decimal::parse), [const { None }; 4]);
}

#[test]
fn a_share_is_right_past_the_range_of_a_float() {
    let huge = |times: u8| Count::from(times) << 2000u32;
    let shares =
        [(0, 4), (1, 4), (3, 4), (4, 4), (0, 0)].map(|(part, whole)| decimal::share(&huge(part), &huge(whole)));
    assert_eq!(shares, [0.0, 0.25, 0.75, 1.0, 1.0]);
}

#[test]
fn an_amount_past_fifteen_digits_is_a_power_of_ten() {
    let amounts = [999_999_999_999_999u64, 1_990_000_000_000_000].map(|count| decimal::amount(&count.into()));
    assert_eq!(amounts, ["999,999,999,999,999", "1.9 × 10^15"]);
}

#[test]
fn a_rate_is_right_past_the_range_of_a_float() {
    let power = |exponent| Count::from(10u32).pow(exponent);
    assert_eq!(decimal::per_second(&power(400), 0.1), power(401));
    assert_eq!(decimal::per_second(&power(400), 0.0), Count::ZERO);
}

#[test]
fn an_identity_is_the_sha_256_of_the_encoding() {
    // The first example of FIPS 180.
    let abc = Digest::of(b"abc");
    assert_eq!(abc.to_string(), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_eq!(abc.short(), "ba7816bf8f01");
    let long: Vec<_> = (0..3u8).map(|byte| bytes::Bytes::from(vec![byte; 40_000])).collect();
    assert_eq!(Digest::of(&long).0[..], Sha256::digest(postcard::to_stdvec(&long).unwrap())[..]);
}

#[test]
fn recoveries_bounds_and_models_are_put_in_words() {
    let commands = |recover, check, dump, version| Recovery::Commands { recover, check, dump, version };
    for (recovery, words) in [
        (Recovery::Walked { root: 7, files: 1, contents: 0xab }, "root 7, 1 file, sum 000000ab"),
        (Recovery::Walked { root: 7, files: 2, contents: 0xab }, "root 7, 2 files, sum 000000ab"),
        (
            commands(Some(Exit::Signal(9)), Some(Exit::TimedOut), None, None),
            "recover dies of signal 9, check times out",
        ),
        (commands(None, None, Some(Exit::Code(0)), Some(2)), "dump exits 0, version 2"),
        (commands(None, None, Some(Exit::Code(1)), None), "dump exits 1, no legal version"),
    ] {
        assert_eq!(recovery.to_string(), words);
    }
    let bound = Bound { max_missing: Some(2), from_mark: Some(1), to_mark: Some(3), depth: None };
    assert_eq!(Bound::near(Some(2), None).to_string(), "states to depth 2");
    assert_eq!(Bound::near(None, Some(2)).to_string(), "states with at most 2 missing or to depth 0");
    assert_eq!(bound.to_string(), "states with at most 2 missing, after mark 1, before mark 3");
    assert_eq!(CrashModel::new(Tear::Half).to_string(), "tear half, model posix, 512-byte sectors");
}

fn frame(module: &str, function: &str, file: &str, line: Option<u32>) -> Frame {
    let [module, function, file] = [module, function, file].map(|text| (!text.is_empty()).then(|| text.to_owned()));
    Frame { module, function, file, line, address: 0x9f31, inlined: false }
}

#[test]
fn a_stack_is_shown_by_its_innermost_line_of_the_users_own() {
    let frames = [
        (frame("", "", "", None), "0x9f31"),
        (frame("/opt/libc.so.6", "write", "write.c", Some(26)), "write.c:26"),
        (frame("/srv/save", "put", "/usr/include/stdio.h", Some(5)), "stdio.h:5"),
        (frame("/usr/lib/libsqlite3.so.0", "sync", "os.c", Some(8)), "os.c:8"),
        (frame("/srv/sed", "", "", None), "sed+0x9f31"),
        (frame("/srv/libkv.so", "put", "", None), "put in libkv.so"),
        (frame("/srv/save", "main", "/srv/save.c", Some(12)), "save.c:12"),
        (frame("", "", "mine.pool", Some(3)), "mine.pool:3"),
    ];
    // Which frame is shown, as the stack grows outwards. A library of the system is better than a runtime.
    for (depth, focus) in [0, 0, 0, 3, 3, 3, 6, 6].into_iter().enumerate() {
        let stack = frames[..=depth].iter().map(|(frame, _)| frame.clone()).collect();
        let site = Site { thread: 1, thread_name: "main".into(), frames: stack };
        assert_eq!((site.focus(), site.place()), (Some(focus), Some(frames[focus].1.into())), "at depth {depth}");
        assert_eq!(frames[depth].0.place(), frames[depth].1);
    }
    assert_eq!(frames[6].0.to_string(), "main at /srv/save.c:12");
    assert_eq!(Frame { inlined: true, ..frame("", "", "/a/b.c", Some(3)) }.to_string(), "/a/b.c:3 (inlined)");
}

#[test]
fn an_event_finds_its_site() {
    let (mut sites, site) = (Sites::default(), |thread| Site { thread, thread_name: String::new(), frames: vec![] });
    assert_eq!([sites.add(site(1)), sites.add(site(2))], [SiteId(0), SiteId(1)]);
    sites.of_events.insert(5, SiteId(1));
    assert_eq!([sites.of(0), sites.of(5)], [None, Some(&site(2))]);
}
