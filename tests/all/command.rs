//! The command judge: real checkers against known answers, and shell commands for each behaviour.

mod jobs;

use crate::blocklog::{real, untorn};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};
use tearline::internals::{CommandJudge, Commands, Origin};
use tearline::model::{
    Change, Contents, Data, Exit, FileId, Inode, Leaf, Plan, PreparedSegment, Recovery, Scope, Stream, WriteKind,
};
use tearline::search::{Judge, JudgeError, Stop};
use tempfile::{TempDir, tempdir};

const FSCK: &str = "e2fsck -fn $TEARLINE_IMAGE";

/// A check that fails only on state 0 of `two_writes`.
const HAS_A: &str = "grep -q a $TEARLINE_IMAGE";

/// Its three states hold `..`, then `a.` and `ab` after the mark `one`.
fn two_writes() -> Stream {
    let mut stream = Stream::new(Inode::devices(vec![("disk".into(), Contents::from(bytes::Bytes::from("..")))]));
    let file = FileId::device(0);
    let write = |offset, text: &'static str| Change::Write {
        file,
        offset,
        data: Data::Bytes(text.into()),
        kind: WriteKind::Cached,
    };
    stream.operate(write(0, "a"), String::new());
    stream.barrier(Scope::File(file));
    stream.mark("one");
    stream.operate(write(1, "b"), String::new());
    stream
}

struct Bench {
    plan: Arc<Plan>,
    commands: Commands,
    root: TempDir,
}

impl Bench {
    fn new(stream: Stream, recover: Option<&str>, check: &str) -> Self {
        let root = tempdir().expect("a temporary folder");
        let (recover, check) = (recover.map(String::from), Some(check.into()));
        let commands = Commands { recover, check, share: vec![".".into()], ..Commands::new(root.path().into()) };
        Self { plan: untorn(stream), commands, root }
    }

    fn judge(&self) -> CommandJudge {
        CommandJudge::new(self.commands.clone(), self.plan.clone(), &Origin::BlockLog, 2).expect("a check")
    }

    /// A state's leaf, and the executions that it took.
    fn state(&self, number: u32, stop: &Stop) -> (Leaf, u64) {
        let segment = self.plan.locate(&number.into()).expect("a state");
        let prepared = Arc::new(PreparedSegment::new(self.plan.clone(), segment.index));
        let mask = prepared.radices.mask(&(number - &segment.first));
        let block = prepared.radices.block_around(mask.clone(), 1);
        let judged =
            Arc::new(self.judge()).open(prepared).and_then(|judge| judge.judge(&block, stop)).expect("a ruling");
        (judged.verdicts.get(&mask).clone(), judged.executions)
    }

    /// Each state in words, such as `red: check exits 1`.
    fn outcomes(&self) -> Vec<String> {
        let states = 0..u32::try_from(&self.plan.states).expect("few states");
        states.map(|number| words(&self.state(number, &Stop::default()).0)).collect()
    }

    fn tally(&self) -> BTreeMap<String, usize> {
        self.judge().vet(Default::default(), &Stop::default()).map(drop).expect("the final image is sound");
        let mut tally = BTreeMap::new();
        self.outcomes().into_iter().for_each(|outcome| *tally.entry(outcome).or_default() += 1);
        tally
    }

    fn usage_error(&self) -> String {
        match self.judge().vet(Default::default(), &Stop::default()).map(drop) {
            Err(JudgeError::Fatal(message) | JudgeError::Rejects(message)) => message,
            other => panic!("no usage error: {other:?}"),
        }
    }
}

fn words(leaf: &Leaf) -> String {
    match leaf {
        Leaf::Judged(verdict) => format!("{}: {}", if leaf.is_red() { "red" } else { "green" }, verdict.recoveries[0]),
        other => format!("{other:?}"),
    }
}

fn count(tally: &BTreeMap<String, usize>, colour: &str) -> usize {
    tally.iter().filter(|(outcome, _)| outcome.starts_with(colour)).map(|(_, states)| states).sum()
}

/// Waits for something that another process does. The bound only keeps a failure from hanging.
fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if happened() {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("never happened: {what}");
}

#[test]
fn journalled_ext4_is_green_in_all_70_states() {
    let replay = "e2fsck -p -E journal_only $TEARLINE_IMAGE";
    let tally = Bench::new(real("ext4-small").stream, Some(replay), FSCK).tally();
    assert_eq!((count(&tally, "green"), count(&tally, "")), (70, 70), "{tally:?}");
}

#[test]
fn ext4_without_a_journal_is_red_in_41_of_48_states() {
    let tally = Bench::new(real("ext4-nojournal").stream, None, FSCK).tally();
    assert_eq!((count(&tally, "red"), count(&tally, "green")), (41, 7), "{tally:?}");
}

#[test]
fn qcow2_with_writeback_leaks_in_10_of_26_states() {
    let tally = Bench::new(real("qcow2-writeback").stream, None, "qemu-img check -f qcow2 $TEARLINE_IMAGE").tally();
    assert_eq!(tally, [("green: check exits 0".into(), 16), ("red: check exits 3".into(), 10)].into());
}

#[test]
fn commands_get_the_state_the_marks_so_far_and_the_root() {
    let check = r#"echo "$(cat $TEARLINE_IMAGE) $(ls) [$(cat $TEARLINE_MARKS)]" >> $TEARLINE_ROOT/seen"#;
    let bench = Bench::new(two_writes(), None, check);
    bench.outcomes();
    let seen = fs::read_to_string(bench.root.path().join("seen")).unwrap();
    let mut seen: Vec<_> = seen.lines().collect();
    seen.dedup();
    assert_eq!(seen, [".. disk []", "a. disk [one]", "a. disk []", "ab disk [one]"]);
}

#[test]
fn the_check_sees_what_recovery_did_and_its_status_is_not_judged() {
    let bench = Bench::new(two_writes(), Some("printf a >> disk; echo mended; exit 9"), HAS_A);
    assert_eq!(bench.outcomes(), ["green: recover exits 9, check exits 0"; 3]);

    let found = tearline::internals::SequelJudge::new(bench.judge().into(), None)
        .examine(Arc::new(PreparedSegment::new(bench.plan.clone(), 0)), &[0], &Stop::default())
        .unwrap();
    assert_eq!(Leaf::Judged(found.verdict), bench.state(0, &Stop::default()).0);
    let bare = Recovery::Commands { recover: None, check: Some(Exit::Code(1)), dump: None, version: None };
    assert_eq!(found.without_recover, bare);
    assert_eq!(found.output, "--recover exits 9\nmended\n--check exits 0");
}

#[test]
fn a_signal_is_corrupt_and_a_red_and_the_first_green_are_run_twice() {
    let bench = Bench::new(two_writes(), None, &format!("{HAS_A} || kill -s KILL $$"));
    let [red, green] = [0, 1].map(|number| bench.state(number, &Stop::default()));
    assert_eq!((words(&red.0).as_str(), red.1), ("red: check dies of signal 9", 2));
    assert_eq!((words(&green.0).as_str(), green.1), ("green: check exits 0", 2));
}

#[test]
fn a_red_that_does_not_repeat_is_unjudged() {
    let bench = Bench::new(two_writes(), None, "! mkdir $TEARLINE_ROOT/once");
    let leaf = bench.state(0, &Stop::default()).0;
    assert!(matches!(&leaf, Leaf::Unjudged(why) if why.contains("flaky")), "{leaf:?}");
}

#[test]
fn a_time_out_that_repeats_is_corrupt() {
    for (recover, outcome) in [(None, "red: check times out"), (Some("yes"), "red: recover times out")] {
        let mut bench = Bench::new(two_writes(), recover, "sleep 600");
        bench.commands.timeout = Duration::from_millis(50);
        let (leaf, executions) = bench.state(0, &Stop::default());
        assert_eq!((words(&leaf).as_str(), executions), (outcome, 2));
        assert!(bench.usage_error().contains("times out after 50ms"));
    }
}

#[test]
fn a_time_out_that_does_not_repeat_is_forgiven() {
    let mut bench = Bench::new(two_writes(), None, "if mkdir $TEARLINE_ROOT/once; then sleep 600; fi");
    bench.commands.timeout = Duration::from_secs(2);
    let (leaf, executions) = bench.state(0, &Stop::default());
    assert_eq!((words(&leaf).as_str(), executions), ("green: check exits 0", 3));
}

#[test]
fn a_stop_leaves_the_state_open() {
    let (bench, stop) = (Bench::new(two_writes(), None, "touch $TEARLINE_ROOT/began; sleep 600"), Stop::default());
    thread::scope(|scope| {
        let judging = scope.spawn(|| bench.state(0, &stop));
        eventually("the check begins", || bench.root.path().join("began").exists());
        stop.request();
        assert_eq!(judging.join().unwrap().0, Leaf::Open);
    });
}

#[test]
fn a_judge_that_fails_without_a_crash_is_a_usage_error() {
    let error = |recover, check| Bench::new(two_writes(), recover, check).usage_error();
    let failed = error(None, "echo bad: $(cat disk) >&2; exit 3");
    assert!(failed.starts_with("--check fails on the final image") && failed.ends_with("exits 3\nbad: ab"), "{failed}");
    for (message, option) in [(error(None, "e2fsk"), "--check"), (error(Some("e2fsk"), "true"), "--recover")] {
        assert!(message.starts_with(&format!("{option} fails with \"command not found\"")), "{message}");
        assert!(message.contains("e2fsk"), "{message}");
    }
}

#[test]
fn a_judge_without_a_check_is_refused() {
    let bench = Bench::new(two_writes(), Some("true"), "true");
    for check in [None, Some(" ".into())] {
        let commands = Commands { check, ..bench.commands.clone() };
        let refusal = CommandJudge::new(commands, bench.plan.clone(), &Origin::BlockLog, 1).err().unwrap();
        assert!(refusal.to_string().contains("--check"));
    }
}
