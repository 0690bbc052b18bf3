//! Random streams under a judge that dislikes images at random, checked by listing every state.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use tearline::explain::causes::{CauseKind, Diagnosis, Fix, diagnose};
use tearline::model::{
    Binding, Bits, Block, Change, Contents, Count, CrashModel, Data, Diagram, Digest, FileId, Image, Inode, Leaf,
    NameModel, Plan, PreparedSegment, Scope, Segment, Stream, Tear, Verdict, WriteKind,
};
use tearline::search::{Driver, Judge, JudgeError, JudgeOutput, Profile, SegmentJudge, Stop, WorkUnit};

/// Every offset counts from here, just before the end of a page.
const START: u64 = 4092;

/// File 0 is the directory.
#[derive(Clone, Debug)]
enum Call {
    Write { file: u32, offset: u64, length: usize },
    Resize { file: u32, size: u64 },
    Name { name: u8, file: u32 },
    Sync { file: u32 },
    Mark,
}

fn call() -> impl Strategy<Value = Call> {
    prop_oneof![
        3 => (1..3u32, 0..4u64, 1..4usize).prop_map(|(file, offset, length)| Call::Write { file, offset, length }),
        1 => (1..3u32, 0..6u64).prop_map(|(file, size)| Call::Resize { file, size }),
        3 => (0..2u8, 1..3u32).prop_map(|(name, file)| Call::Name { name, file }),
        1 => (0..3u32).prop_map(|file| Call::Sync { file }),
        1 => Just(Call::Mark),
    ]
}

/// The calls' stream, with the barriers that `added` gives before each.
fn plan(calls: &[Call], model: CrashModel, added: impl Fn(usize) -> Vec<Scope>) -> Arc<Plan> {
    let mut stream =
        Stream::new(Inode::devices(["a", "b"].map(|name| (name.into(), Contents::zeros(START + 4))).into()));
    for (at, call) in calls.iter().enumerate() {
        added(at).into_iter().for_each(|scope| stream.barrier(scope));
        let change = match *call {
            Call::Write { file, offset, length } => {
                let data = Data::Bytes(vec![at as u8 + 1; length].into());
                Change::Write { file: FileId(file), offset: START + offset, data, kind: WriteKind::Cached }
            }
            Call::Resize { file, size } => Change::Resize { file: FileId(file), size: START + size },
            Call::Name { name, file } => {
                let binding = Binding { directory: FileId::ROOT, name: vec![name].into(), target: Some(FileId(file)) };
                Change::Names { bindings: vec![binding], moves_directory: false }
            }
            Call::Sync { file } => {
                stream.barrier(Scope::File(FileId(file)));
                continue;
            }
            Call::Mark => {
                stream.mark("mark");
                continue;
            }
        };
        stream.operate(change, String::new());
    }
    Arc::new(Plan::new(stream, model).expect("a plan"))
}

/// All that a judge sees of a state.
fn look(image: &Image, marks: usize) -> Digest {
    let bytes = [1, 2].map(|file| image.contents(FileId(file)).map(|it| it.read(START..it.size())));
    Digest::of(&(bytes, image.entries(FileId::ROOT), marks))
}

fn look_at(prepared: &PreparedSegment, offset: u32) -> Digest {
    look(&prepared.image(&prepared.radices.mask(&offset.into())), prepared.segment().marks)
}

fn looks(plan: &Arc<Plan>) -> Vec<Digest> {
    let of_segment = |index| {
        let prepared = PreparedSegment::new(plan.clone(), index);
        let states = u32::try_from(&prepared.segment().states).expect("few states");
        (0..states).map(move |offset| look_at(&prepared, offset))
    };
    (0..plan.segments.len()).flat_map(of_segment).collect()
}

struct Dislikes(Profile, BTreeSet<Digest>);

struct InScene(Arc<Dislikes>, Arc<PreparedSegment>);

impl Judge for Dislikes {
    fn profile(&self) -> &Profile {
        &self.0
    }

    fn context(&self, _: &Segment) -> Digest {
        self.0.version
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Ok(Box::new(InScene(self, prepared)))
    }
}

impl SegmentJudge for InScene {
    fn judge(&self, block: &Block, _: &Stop) -> Result<JudgeOutput, JudgeError> {
        let Self(judge, prepared) = self;
        let verdicts = Diagram::of_block(&prepared.radices, block, |diagram| {
            let leaf = |offset: u32| {
                let is_red = judge.1.contains(&look_at(prepared, offset));
                diagram.leaf(Leaf::Judged(Verdict::of_bits(Bits(is_red.into()))))
            };
            let leaves = (0..block.states).map(leaf).collect();
            diagram.fold(0, leaves)
        });
        Ok(JudgeOutput::new(verdicts, 0))
    }
}

fn diagnosis(driver: &RefCell<Driver>, plan: &Arc<Plan>, red: &BTreeSet<Digest>, asked: Option<&Count>) -> Diagnosis {
    let (backend, adapter, bits) = Default::default();
    let profile =
        Profile { backend, adapter, version: Digest::of(red), bits, unit: WorkUnit::Block(u32::MAX), lanes: 1 };
    let judge: Arc<dyn Judge> = Arc::new(Dislikes(profile, red.clone()));
    let searched = driver.borrow_mut().judge(&judge, plan, &Stop::default()).expect("a search");
    diagnose(&searched, plan, asked, &Stop::default()).expect("a diagnosis")
}

#[test]
fn the_advised_barriers_are_each_needed_and_together_enough() {
    let driver = RefCell::default();
    let tears = prop::sample::select(&[Tear::None, Tear::Half, Tear::Sectors, Tear::Pages][..]);
    let names = prop::sample::select(&[NameModel::Posix, NameModel::Ordered][..]);
    let config =
        ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    proptest!(config, |(calls in vec(call(), 2..7), tear in tears, names in names, salt: u8, curable: bool)| {
        let model = CrashModel { names, sector_bytes: 2, ..CrashModel::new(tear) };
        let recorded = plan(&calls, model, |_| Vec::new());
        prop_assume!(recorded.states < 600u32.into());
        let (all, mut unavoidable) = (looks(&recorded), looks(&plan(&calls, model, |_| vec![Scope::Everything])));
        // A barrier just before a mark leaves out the state between the two, which a crash can still leave.
        let marks = calls.iter().enumerate().filter(|(_, call)| matches!(call, Call::Mark)).enumerate();
        let before_marks = marks.map(|(marks, (at, _))| look(&recorded.crash_free(at), marks));
        unavoidable.extend(before_marks.filter(|look| all.contains(look)));
        let is_red = |look: &Digest| Digest::of(&(look, salt)).0[0] < 50 && !(curable && unavoidable.contains(look));
        let red: BTreeSet<_> = all.iter().copied().filter(is_red).collect();
        let asked = all.iter().rposition(is_red).map(Count::from);
        let Diagnosis { causes, fixes, asked: answer } = diagnosis(&driver, &recorded, &red, asked.as_ref());

        let counted: Count = causes.iter().map(|cause| &cause.red).sum();
        prop_assert_eq!(counted, all.iter().filter(|look| is_red(look)).count().into());
        prop_assert_eq!(answer.is_some(), asked.is_some());
        for example in causes.iter().map(|cause| &cause.example).chain(answer.iter().map(|(_, example)| example)) {
            prop_assert!(is_red(&all[usize::try_from(&example.state).expect("few states")]));
        }
        let beyond_help = causes.iter().any(|cause| !matches!(cause.kind, CauseKind::Overtaken { .. }));
        prop_assert_eq!(beyond_help, unavoidable.iter().any(is_red));
        if !beyond_help {
            let is_green = |left_out: usize, place: fn(&Fix) -> usize| {
                let kept = || fixes.iter().enumerate().filter(|(at, _)| *at != left_out).map(|(_, fix)| fix);
                let added = |at| kept().filter(|fix| place(fix) == at).map(|fix| Scope::File(fix.file)).collect();
                !looks(&plan(&calls, model, added)).iter().any(is_red)
            };
            prop_assert!(is_green(usize::MAX, |fix| fix.before));
            prop_assert!(is_green(usize::MAX, |fix| fix.after + 1));
            prop_assert!((0..fixes.len()).all(|left_out| !is_green(left_out, |fix| fix.before)));
        }
    });
}
