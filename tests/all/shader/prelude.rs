//! The prelude against the model's own images. A shader hashes all that it can read into its 32 bits.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::sync::{Arc, LazyLock};
use tearline::internals::{Gpus, Shader, ShaderJudge};
use tearline::model::{
    Binding, Body, Change, Contents, CrashModel, Data, FileId, Image, Inode, Plan, PreparedSegment, Scope, Stream,
    Tear, WriteKind,
};
use tearline::search::{Judge, JudgeError, Stop};

/// All data lies after a hole this long, and so on both sides of 4 GiB.
const HOLE: u64 = (1 << 32) - 64;
const MOST_STATES: u32 = 128;
static CARDS: LazyLock<Arc<Gpus>> = LazyLock::new(Gpus::shared);

const READ_ALL: &str = "
var<private> hash = 1u;
fn mix_in(value: u64) { hash = ((hash ^ u32(value)) * 16777619u ^ u32(value >> 32u)) * 16777619u + 1u; }
fn judge() -> u32 {
    mix_in(u64(marks() * 2u + u32(exists())));
    let size = file_size();
    mix_in(size);
    for (var at = skip_zeros(0, size); at < size; at = skip_zeros(at + 1lu, size)) {
        if byte_at(at) != 0u { mix_in(at); }
    }
    for (var at = HOLE; at + 8lu <= size; at += 3lu) {
        mix_in(le64(at));
        mix_in(be64(at));
        mix_in(u64(le32(at + 1lu) ^ be32(at + 4lu) ^ le16(at + 2lu) ^ (be16(at + 6lu) << 16u)));
        if (at - HOLE) % 39lu == 0lu { mix_in(u64(crc32(0u, at, size - at - 1lu) ^ crc32c(7u, at + 1lu, 6))); }
    }
    mix_in(u64(crc32c(0u, 0, size)));
    for (var bit = 0u; bit < 32u; bit++) {
        if ((hash >> bit) & 1u) == 1u { flag(OracleBit(bit)); }
    }
    return 0u;
}";

fn read_all(image: &Image, marks: usize) -> u32 {
    let entry = |directory, name: &str| image.entries(directory).get(name.as_bytes()).copied();
    let file = entry(FileId::ROOT, "d").and_then(|it| entry(it, "f")).and_then(|file| image.contents(file));
    let bytes = file.map_or(Vec::new(), |file| file.read(HOLE..file.size()));
    let mut hash = 1u32;
    let mut mix = |value: u64| {
        hash = ((hash ^ value as u32).wrapping_mul(16777619) ^ (value >> 32) as u32)
            .wrapping_mul(16777619)
            .wrapping_add(1);
    };
    mix(marks as u64 * 2 + u64::from(file.is_some()));
    mix(file.map_or(0, Contents::size));
    (HOLE..).zip(&bytes).filter(|(_, byte)| **byte != 0).for_each(|(at, _)| mix(at));
    for (at, eight) in bytes.windows(8).enumerate().step_by(3) {
        let eight = eight.try_into().unwrap();
        let (little, big) = (u64::from_le_bytes(eight), u64::from_be_bytes(eight));
        mix(little);
        mix(big);
        mix(((little >> 8) as u32 ^ big as u32 ^ u32::from((little >> 16) as u16) ^ (big << 16) as u32).into());
        if at % 39 == 0 {
            let mut crc = flate2::Crc::new();
            crc.update(&bytes[at..bytes.len() - 1]);
            mix((crc.sum() ^ crc32c::crc32c_append(7, &eight[1..7])).into());
        }
    }
    mix(file.map_or(0, |_| crc32c::crc32c_append(*HOLE_SUM, &bytes)).into());
    hash
}

/// The hole is 2^6 + 2^7 + … + 2^31 bytes long.
static HOLE_SUM: LazyLock<u32> = LazyLock::new(|| {
    let double = |(sum, run), power| {
        (crc32c::crc32c_combine(sum, run, 1usize << power), crc32c::crc32c_combine(run, run, 1usize << power))
    };
    (6..32).fold((0, crc32c::crc32c(&[0; 64])), double).0
});

/// An `Err` is a sync of that inode, or else a mark. Inodes 0 and 1 are directories, and 2 and 3 are files.
fn step() -> impl Strategy<Value = Result<Change, u32>> {
    let (file, at) = (prop_oneof![3 => Just(FileId(2)), 1 => Just(FileId(3))], HOLE..HOLE + 130);
    let runs = vec((prop_oneof![Just(0), any::<u8>()], 1..20usize), 1..5);
    let write = |file, offset, data| Ok(Change::Write { file, offset, data, kind: WriteKind::Cached });
    let bind = |directory, name: &'static str, target: Option<u32>| {
        let bindings = vec![Binding { directory: FileId(directory), name: name.into(), target: target.map(FileId) }];
        Ok(Change::Names { bindings, moves_directory: false })
    };
    prop_oneof![
        10 => (file.clone(), at.clone(), runs).prop_map(move |(file, at, runs)| {
            let bytes = runs.iter().flat_map(|&(byte, count)| (1..=count as u8).map(move |at| byte.wrapping_mul(at)));
            write(file, at, Data::Bytes(bytes.collect()))
        }),
        2 => (file.clone(), at.clone(), 1..60u64).prop_map(move |(file, at, length)| write(file, at, Data::Zeros(length))),
        2 => (file.clone(), at.clone()).prop_map(|(file, size)| Ok(Change::Resize { file, size })),
        1 => (file, at).prop_map(|(file, size)| Ok(Change::Extend { file, size })),
        2 => prop::option::weighted(0.8, 2..4u32).prop_map(move |target| bind(1, "f", target)),
        1 => prop::option::weighted(0.7, Just(1)).prop_map(move |target| bind(0, "d", target)),
        6 => (0..5u32).prop_map(Err),
    ]
}

fn stream(steps: Vec<Result<Change, u32>>) -> Stream {
    let mut base = Contents::zeros(HOLE + 90);
    base.write(HOLE + 21, "the bytes that were there before".into());
    let bodies = [
        Body::Directory([("d".into(), FileId(1))].into()),
        Body::Directory([("f".into(), FileId(2))].into()),
        Body::File(base),
        Body::File(Contents::zeros(HOLE)),
    ];
    let mut stream = Stream::new(bodies.map(|body| Inode::new(0o755, body)).into());
    for step in steps {
        match step {
            Ok(change) => drop(stream.operate(change, String::new())),
            Err(4) => stream.mark("mark"),
            Err(inode) => stream.barrier(Scope::File(FileId(inode))),
        }
    }
    stream
}

fn judge(plan: &Plan) -> Arc<ShaderJudge> {
    LazyLock::force(&CARDS);
    let bits: String = (0..32).map(|bit| format!("//! red bit-{bit}: A bit\n")).collect();
    let shader = Shader::new("read-all", &format!("{bits}const HOLE = {HOLE}lu;{READ_ALL}"));
    Arc::new(ShaderJudge::new(&Shader { file: Some("d/f".into()), ..shader }, plan).unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default()
    })]

    #[test]
    fn it_reads_what_the_model_says_is_there(steps in vec(step(), 16..24), seed: u64) {
        let plans = [Tear::None, Tear::Half, Tear::Sectors, Tear::Pages].map(|tear| {
            Arc::new(Plan::new(stream(steps.clone()), CrashModel { sector_bytes: 14, ..CrashModel::new(tear) }).unwrap())
        });
        let judge = judge(&plans[0]);
        for (plan, segment) in plans.iter().flat_map(|plan| plan.segments.iter().map(move |segment| (plan, segment))) {
            let prepared = Arc::new(PreparedSegment::new(plan.clone(), segment.index));
            let somewhere = prepared.radices.iter().zip(0..).map(|(radix, at)| (seed.rotate_right(at * 5) % u64::from(*radix)) as u32);
            let block = prepared.radices.block_around(somewhere.collect(), MOST_STATES);
            let verdicts = judge.clone().open(prepared.clone()).unwrap().judge(&block, &Stop::default()).unwrap().verdicts;
            let mut mask = block.first.clone();
            for _ in 0..block.states {
                let (leaf, expected) = (verdicts.get(&mask), read_all(&prepared.image(&mask), segment.marks));
                prop_assert_eq!(leaf.verdict().map(|it| it.bits.0), Some(expected.into()), "{:?} at {:?}", leaf, mask);
                prepared.radices.step(&mut mask, 0);
            }
        }
    }
}

#[test]
fn a_file_past_the_address_space_is_unjudged() {
    let steps = vec![Ok(Change::Extend { file: FileId(2), size: 1 << 52 })];
    let plan = Arc::new(Plan::new(stream(steps), CrashModel::new(Tear::Half)).unwrap());
    let opened = judge(&plan).open(Arc::new(PreparedSegment::new(plan, 0)));
    assert!(matches!(opened, Err(JudgeError::Unjudged(reason)) if reason.contains("2^52 bytes")));
}
