//! Workers whose judges misbehave, in this process, since the binary has no such judge.

use super::rig::{Process, Server};
use super::workers;
use crate::harness::Project;
use clap::Parser;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use std::sync::{Arc, Mutex};
use std::thread;
use tearline::internals::wire::JudgedPlan;
use tearline::internals::{
    Backend, Executor, Host, JudgeKind, PendingJob, Piece, PieceError, PieceResult, Pipeline, PoolScript, Request,
    ServerAccess, Source, Store, StreamJob, WorkerStats, serve,
};
use tearline::model::{
    Bits, Block, Bound, Conclusion, Diagram, Digest, Leaf, Plan, PreparedSegment, Radices, Segment, Verdict,
};
use tearline::search::{Judge, JudgeError, JudgeOutput, Profile, SegmentJudge, Stop};

fn tiny() -> StreamJob {
    let source = Source::Pool(PoolScript::new("tiny".into(), None));
    Request::new(source, JudgeKind::pool(Backend::Reference)).prepare(&Stop::default()).unwrap()
}

type Twist = fn(JudgeOutput) -> Result<JudgeOutput, JudgeError>;

/// The reference, but for a twist in segment 2.
struct Twisted(Arc<dyn Judge>, Twist);
struct TwistedSegment(Box<dyn SegmentJudge>, Twist);

impl Judge for Twisted {
    fn profile(&self) -> &Profile {
        self.0.profile()
    }

    fn context(&self, segment: &Segment) -> Digest {
        self.0.context(segment)
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        let twist = if prepared.segment().index == 2 { self.1 } else { Ok };
        Ok(Box::new(TwistedSegment(self.0.clone().open(prepared)?, twist)))
    }
}

impl SegmentJudge for TwistedSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        self.0.judge(block, stop).and_then(self.1)
    }
}

struct Odd(Twist, Arc<Mutex<String>>);

impl Host for Odd {
    fn name(&self) -> String {
        "odd".into()
    }

    fn jobs(&self) -> usize {
        1
    }

    fn admit(&self, _: &[u8], _: &Stop) -> Result<JudgedPlan, String> {
        let StreamJob { plan, judge, limits, .. } = tiny();
        let read_diagram = |bytes: &[u8], _: &Radices, _| Ok(postcard::from_bytes(bytes).unwrap());
        Ok(JudgedPlan {
            plan,
            judge: Arc::new(Twisted(judge, self.0)),
            bound: limits.bound,
            root: "/".into(),
            read_diagram,
        })
    }

    fn log(&self, line: &str) {
        *self.1.lock().unwrap() += line;
    }
}

/// Judges `tiny` with an odd worker. `meanwhile` gets the server and that worker's log.
fn with_worker<T>(twist: Twist, status: i32, meanwhile: impl FnOnce(&Server, &Mutex<String>) -> T) -> Value {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        access: ServerAccess,
    }
    let (server, here, stop, log) = (Server::start(""), Project::new(), Stop::default(), Arc::default());
    let connection =
        tearline::internals::Server::connect(&Line::parse_from(["", "--nats", &server.url]).access).unwrap();
    let (host, own) = (Odd(twist, Arc::clone(&log)), stop.clone());
    let worker = thread::spawn(move || serve(connection, host, &own));
    let coordinator = Process::start(here.command(&format!("pool tiny --json --nats {}", server.url)));
    let _kept = meanwhile(&server, &log);
    let report = coordinator.report(status);
    stop.request();
    worker.join().unwrap().unwrap();
    report
}

#[test]
fn a_piece_that_keeps_failing_ends_unjudged_with_the_reason() {
    let report = with_worker(|_| Err(JudgeError::Unjudged("the card is on fire".into())), 3, |_, _| ());
    let states = &report["segments"][2]["states"];
    assert_eq!((&report["unjudged"], &report["unjudged_by_reason"]["the card is on fire"]), (states, states));
}

#[test]
fn a_malformed_result_refuses_its_worker_and_is_not_kept() {
    let unnamed = |judged: JudgeOutput| Ok(JudgeOutput::new(judged.verdicts.mapped(|_| red(127)), 0));
    let folder = Project::new();
    let report = with_worker(unnamed, 0, |server, log| {
        assert!(crate::harness::eventually(|| log.lock().unwrap().contains("refused")));
        server.worker(&folder, "")
    });
    assert!(workers(&report).iter().any(|it| it["refused"].as_str().is_some_and(|why| why.contains("oracle bit"))));
}

fn red(bit: usize) -> Leaf {
    Leaf::Judged(Verdict::of_bits(Bits::only(bit)))
}

#[test]
fn a_piece_admits_only_verdicts_on_its_own_states() {
    let radices = Radices(vec![2, 2]);
    let wanted = Diagram::of_state(&radices, &[0, 1], Leaf::LeftOut);
    let piece = Piece { segment: 0, wanted, block_states: 4 };
    let admits = |mask: [u32; 2], leaf| piece.admits(&Diagram::of_state(&radices, &mask, leaf));
    assert!(admits([1, 1], red(0)));
    assert!(!admits([0, 1], red(0)) && !admits([1, 1], Leaf::LeftOut) && !admits([1, 1], Leaf::Open));
}

/// Judges each piece here, and gives its verdicts a second time, changed.
struct Echo {
    plan: Arc<Plan>,
    judge: Arc<dyn Judge>,
    change: fn(&Leaf) -> Leaf,
    last: Mutex<Option<(usize, Diagram)>>,
    due: Mutex<Vec<(usize, Diagram)>>,
}

impl Executor for Echo {
    fn room(&self) -> usize {
        1
    }

    fn judge(&self, piece: Arc<Piece>) -> BoxFuture<'static, Result<PieceResult, PieceError>> {
        let judge = self.judge.clone().open(Arc::new(PreparedSegment::new(self.plan.clone(), piece.segment))).unwrap();
        let portion = Bound::default().states(&self.plan, &self.plan.segments[piece.segment]);
        let found = piece.judge(&*judge, self.judge.profile().unit, portion, &Stop::default()).unwrap();
        let earlier = self.last.lock().unwrap().replace((piece.segment, found.verdicts.mapped(self.change)));
        self.due.lock().unwrap().extend(earlier);
        std::future::ready(Ok(found)).boxed()
    }

    fn duplicates(&self) -> Vec<(usize, Diagram)> {
        std::mem::take(&mut self.due.lock().unwrap())
    }

    fn workers(&self) -> Vec<WorkerStats> {
        Vec::new()
    }
}

#[test]
fn a_duplicate_is_harmless_and_a_contradiction_takes_the_verdict_away_for_good() {
    let judge = |store: &Project, change: Option<fn(&Leaf) -> Leaf>| {
        let mut job = tiny();
        let (plan, judge, (last, due)) = (job.plan.clone(), job.judge.clone(), Default::default());
        job.executor = change.map(|change| Arc::new(Echo { plan, judge, change, last, due }) as _);
        let source = PendingJob { name: "tiny".into(), record: Box::new(|_| Ok(job)) };
        let ended =
            Pipeline::start(Arc::new(Store::open(&store.path("store")).unwrap()), vec![source]).unwrap().finish();
        (ended.streams[0].entry.conclusion(), format!("{:?}", ended.errors))
    };
    assert_eq!(judge(&Project::new(), Some(Leaf::clone)), (Conclusion::Green, "[]".into()));
    let store = Project::new();
    let (_, errors) = judge(&store, Some(|leaf| if *leaf == Leaf::Open { Leaf::Open } else { red(0) }));
    assert!(errors.contains("two different verdicts: green"), "{errors}");
    assert_eq!(judge(&store, None), (Conclusion::Incomplete, "[]".into()));
}
