//! A tree that is patched from job to job is the tree that would be written afresh.

use super::{bench, benches, compile, observe, run, sample};
use tearline::internals::{Isolation, Job, ObservedJob};
use tearline::model::{Action, FileId, Image};

const SHOW: &str = "echo ../*; exec find . -printf '%p %y %m %l\\n' -type f -printf '%p %n\\n' -exec cksum {} +";

fn sorted(text: &str) -> Vec<String> {
    // Each kind of sandbox has a folder of its own beside the state.
    let mut lines: Vec<_> = text.lines().map(|line| line.replace("../layer ", "").replace(" ../tmp", "")).collect();
    lines.sort();
    lines
}

fn fresh(image: &Image) -> Vec<String> {
    let mut job = ObservedJob::untraced(
        Job::new(Isolation::in_namespaces().expect("namespaces"), image).expect("a job"),
        "no tracer".into(),
    );
    sorted(&run(&mut job, SHOW).stdout.to_string())
}

/// Applies one of a few hundred changes, none of which gives a directory two names.
fn change(image: &mut Image, choice: u64) {
    let (kind, which, at) = (choice % 6, (choice / 6 % 3) as usize, choice / 18 % 20 * 450);
    let file = FileId([1, 2, 4][which]);
    let (directory, name) = (FileId([0, 3, 6][(at % 7 % 3) as usize]), ["f", "g", "x", "hard"][(at % 11 % 4) as usize]);
    match kind {
        0 => image.apply(file, &Action::Put { offset: at, data: vec![choice as u8; 700].into() }),
        1 => image.apply(file, &Action::Clear(at..at + 600)),
        2 => image.apply(file, &Action::Resize(at)),
        3 => image.apply(directory, &Action::Bind { name: name.into(), target: Some(file) }),
        4 => image.apply(directory, &Action::Bind { name: name.into(), target: None }),
        _ => {
            for (index, name) in ["d", "e", "far"].into_iter().enumerate() {
                image.apply(
                    FileId::ROOT,
                    &Action::Bind { name: name.into(), target: (index == which).then_some(FileId(3)) },
                );
            }
        }
    }
}

#[test]
fn no_change_of_one_job_reaches_the_next() {
    let program = compile(["*(char *)mmap(0, 9, PROT_WRITE, MAP_SHARED, G, 0) = 1"].into_iter());
    let through_mapping = format!("{}/main 0", program.path().display());
    let mischief = [
        "true",
        "echo more >> g",
        "truncate -s 3 f",
        &through_mapping,
        "rm g",
        "rm -r d",
        "mv d/x f; mv d empty/d; echo new > empty/d/hard",
        "mv d ../d; ln -s ../d d; rm d/x",
        "ln g ../g; echo beside > ../g",
        "chmod 700 f d; rm link; ln -s g link",
        "chmod 700 .",
        "chmod 500 empty; mkdir -p n/e/w; mkfifo d/fifo",
        "cd ..; mv state other; mkdir state",
        "(while :; do echo >> g; done) &",
    ];
    let (base, mut seed) = (sample(), 1u64);
    let untouched = fresh(&base);
    for bench in benches() {
        let mut image = base.clone();
        for command in mischief {
            observe(&bench, &base, command);
            assert_eq!(sorted(&observe(&bench, &base, SHOW).0), untouched, "after {command}");
            observe(&bench, &base, command);
            for _ in 0..2 {
                for _ in 0..3 {
                    seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
                    change(&mut image, seed >> 33);
                }
                assert_eq!(sorted(&observe(&bench, &image, SHOW).0), fresh(&image), "after {command}");
            }
        }
    }
}

#[test]
fn an_untouched_file_is_not_written_again_unless_there_was_a_doubt() {
    let (bench, mut image) = (bench(), sample());
    // Each tree is a file system of its own, which numbers its inodes as they are made.
    let born = "stat -c '%i' d/x f";
    let first = observe(&bench, &image, &format!("{born}; rm f")).0;
    change(&mut image, 6);
    let patched = observe(&bench, &image, &format!("{born}; unshare true")).0;
    assert_eq!(Vec::from_iter(patched.lines().zip(first.lines()).map(|(now, then)| now == then)), [true, false]);
    assert_eq!(observe(&bench, &image, born).0, observe(&self::bench(), &image, born).0);
}

#[test]
fn a_job_on_a_used_tree_has_new_processes_and_a_new_network() {
    let (bench, image) = (bench(), sample());
    let send_to_itself = "struct sockaddr_in i = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}}; int n = sizeof i;
        int k = socket(AF_INET, SOCK_DGRAM, 0); assert(!bind(k, &i, n) && !getsockname(k, &i, &n));
        assert(sendto(k, b, 1, 0, &i, n) == 1)";
    let program = compile([send_to_itself].into_iter());
    let look = format!("echo $$; grep lo: /proc/net/dev; {}/main 0", program.path().display());
    assert_eq!(observe(&bench, &image, &look).0, observe(&bench, &image, &look).0);
}

#[test]
fn system_v_memory_ends_with_its_job() {
    let (bench, image) = (bench(), sample());
    let program = compile(["assert(shmget(0x7ea211fe, 1, IPC_CREAT | IPC_EXCL | 0600) >= 0)"].into_iter());
    for _ in 0..2 {
        observe(&bench, &image, &format!("{}/main 0", program.path().display()));
    }
}
