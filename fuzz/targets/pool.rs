//! The pool's recovery and oracles, on a healthy pool whose words are edited and then sealed again.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};
use tearline::internals::format::{Header, Location, Sealed, Unit, read};
use tearline::internals::{Origin, Promises, ReferenceJudge, Script, judge_state, record_script};
use tearline::model::{
    Change, Contents, CrashModel, Data, FileId, Inode, Leaf, Plan, PreparedSegment, Stream, Tear, WriteKind,
};
use tearline::search::{Judge, Stop};

/// Two mounts, a raised floor, a commit of several records, and trees with branches.
const SCRIPT: &str = "pool slots=64 fanout=4 record=8 roots=4 journal=8
    create a\n write a 100\n commit\n remount
    overwrite a 0 4000\n create b\n write b 100\n floor\n commit";

/// An edit is a structure, a word of it, these flags, and a new value of four bytes.
const EDIT_BYTES: usize = 7;
const ADD: u8 = 1;
const FIRST_COPY_ONLY: u8 = 2;
const LEAVE_UNSEALED: u8 = 4;

/// What the healthy pool holds at one or two locations.
struct Structure {
    copies: Vec<Location>,
    bytes: Vec<u8>,
    /// The offsets at which it holds the checksum of another structure, with that one's index.
    references: Vec<(usize, usize)>,
}

struct Healthy {
    promises: Arc<Promises>,
    structures: Vec<Structure>,
}

static HEALTHY: LazyLock<Healthy> = LazyLock::new(|| {
    let recording = record_script(&Script::parse(SCRIPT).expect("a script"), None).expect("a recording");
    let Origin::Pool(mut promises) = recording.origin else { panic!("a script's recording has promises") };
    promises.versions.iter_mut().for_each(|promise| (promise.published_after, promise.marked_after) = (0, 0));
    let plan = Plan::new(recording.stream, CrashModel::new(Tear::Half)).expect("a plan");
    let (image, mut places) = (plan.crash_free(plan.stream.events.len()), BTreeMap::<_, Vec<_>>::new());
    for location in promises.geometry.locations() {
        let (device, range) = promises.geometry.bytes_at(location);
        places.entry(image.contents(FileId::device(device)).expect("a device").read(range)).or_default().push(location);
    }
    places.retain(|bytes, _| bytes.starts_with(b"TL"));
    let by_sum: HashMap<_, _> =
        places.keys().enumerate().map(|(at, bytes)| (bytes[sum_at(bytes)..][..4].to_vec(), at)).collect();
    let structure = |(bytes, copies): (Vec<u8>, _)| {
        let words = (0..).step_by(4).zip(bytes.chunks(4)).filter(|(offset, _)| *offset != sum_at(&bytes));
        let references = words.filter_map(|(offset, word)| Some((offset, *by_sum.get(word)?))).collect();
        Structure { copies, bytes, references }
    };
    Healthy { promises: Arc::new(promises), structures: places.into_iter().map(structure).collect() }
});

fn sum_at(healthy: &[u8]) -> usize {
    (if Header::has_magic(healthy) { size_of::<Header>() } else { healthy.len() }) - 4
}

/// Gives a structure's bytes after the edits. A new checksum reaches all that refer to it.
fn edited(at: usize, edits: &[&[u8]], done: &mut HashMap<usize, Vec<u8>>) -> Vec<u8> {
    if let Some(bytes) = done.get(&at) {
        return bytes.clone();
    }
    let Structure { bytes: healthy, references, .. } = &HEALTHY.structures[at];
    let (mut bytes, mut flags) = (healthy.clone(), 0);
    for &(offset, other) in references {
        let sum = sum_at(&HEALTHY.structures[other].bytes);
        bytes[offset..][..4].copy_from_slice(&edited(other, edits, done)[sum..][..4]);
    }
    for edit in edits.iter().filter(|edit| usize::from(edit[0]) % HEALTHY.structures.len() == at) {
        let word = &mut bytes[usize::from(edit[1]) * 4 % healthy.len()..][..4];
        let old = if edit[2] & ADD == 0 { 0 } else { read::<u32>(word) };
        word.copy_from_slice(&old.wrapping_add(read(&edit[3..])).to_le_bytes());
        flags |= edit[2];
    }
    if flags & LEAVE_UNSEALED == 0 && Header::has_magic(healthy) {
        bytes = bytemuck::bytes_of(&read::<Unit>(&bytes).sealed()).to_vec();
    } else if flags & LEAVE_UNSEALED == 0 {
        let (body, sum) = bytes.split_at_mut(sum_at(healthy));
        sum.copy_from_slice(&crc32c::crc32c(body).to_le_bytes());
    }
    done.insert(at, bytes.clone());
    bytes
}

/// The last damaged location stays pending, and its classes must give what judging the whole state gives.
/// Gives whether the pool is still green.
pub fn pool(input: &[u8]) -> bool {
    let Healthy { promises, structures } = &*HEALTHY;
    let (edits, geometry) = (input.chunks_exact(EDIT_BYTES).collect::<Vec<_>>(), promises.geometry);
    let blank = |device| (format!("dev{device}"), Contents::zeros(geometry.device_bytes()));
    let (mut devices, mut done) = ((0..geometry.devices).map(blank).collect::<Vec<_>>(), HashMap::new());
    let (last, mut pending) = (edits.last().map_or(0, |edit| usize::from(edit[0]) % structures.len()), None);
    for (at, Structure { copies, bytes: healthy, .. }) in structures.iter().enumerate() {
        let alone = edits.iter().any(|it| usize::from(it[0]) % structures.len() == at && it[2] & FIRST_COPY_ONLY != 0);
        for (copy, location) in copies.iter().enumerate() {
            let (device, range) = geometry.bytes_at(*location);
            let mut bytes = if alone && copy > 0 { healthy.clone() } else { edited(at, &edits, &mut done) };
            if (at, copy) == (last, 0) {
                let data = Data::Bytes(std::mem::replace(&mut bytes, healthy.clone()).into());
                let (file, offset) = (FileId::device(device), range.start);
                pending = Some(Change::Write { file, offset, data, kind: WriteKind::Checksummed });
            }
            devices[device].1.write(range.start, bytes.into());
        }
    }
    let mut stream = Stream::new(Inode::devices(devices));
    stream.operate(pending.expect("every structure has a location"), "damage".into());
    let plan = Plan::new(stream, CrashModel::new(Tear::None)).expect("a plan");
    let prepared = Arc::new(PreparedSegment::new(Arc::new(plan), 0));
    let verdict = judge_state(&prepared, promises, &[1]);
    let judge = Arc::new(ReferenceJudge::new(promises.clone(), true, 1)).open(prepared.clone()).expect("a judge");
    let judged = judge.judge(&prepared.radices.block_around(vec![0], 1), &Stop::default()).expect("a ruling");
    assert_eq!(*judged.verdicts.get(&[1]), Leaf::Judged(verdict));
    !verdict.is_red()
}
