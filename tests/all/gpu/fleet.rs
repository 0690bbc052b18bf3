//! Several devices as one judge, and their loss in the middle of a segment.

use super::*;
use std::sync::Mutex;
use std::thread;
use tearline::internals::MultiGpuJudge;
use tearline::model::Block;

const BLOCK_STATES: u32 = 64;

fn fleet(devices: usize) -> (Vec<Arc<Gpu>>, Arc<MultiGpuJudge>, Arc<PreparedSegment>, Arc<Promises>) {
    let open = |_| {
        Arc::new(
            Gpu::tuned(&adapter(), Tuning { batch_states: BLOCK_STATES, threads: BLOCK_STATES / 4, ids: 256 }).unwrap(),
        )
    };
    let gpus: Vec<_> = (0..devices).map(open).collect();
    let (scenes, promises) = planned(recorded("tiny", Some(Fault::MissingBarrier)), Tear::Half);
    let prepared = scenes.into_iter().max_by_key(|prepared| prepared.segment().states.clone()).unwrap();
    let fleet = Arc::new(PoolGpuJudge::on_all(&gpus, &promises).unwrap());
    (gpus, fleet, prepared, promises)
}

#[test]
fn two_devices_share_a_segment_and_one_finishes_it_when_the_other_is_lost() {
    let (gpus, fleet, prepared, promises) = fleet(2);
    let lanes = fleet.profile().lanes;
    assert_eq!(fleet.profile().adapter, format!("2 x {}", adapter()));
    assert_eq!(lanes, 2 * PoolGpuJudge::new(gpus[0].clone(), promises.clone()).unwrap().profile().lanes);

    let (mut blocks, mut mask) = (Vec::new(), Some(vec![0; prepared.radices.len()]));
    while let Some(mut first) = mask {
        let block = prepared.radices.block_around(first.clone(), BLOCK_STATES);
        mask = prepared.radices.step(&mut first, block.free_digits).then_some(first);
        blocks.push(block);
    }
    let (open, got) = (fleet.open(prepared.clone()).unwrap(), Mutex::new(Diagram::new(&prepared.radices)));
    // Gives how many states each device judged.
    let judge = |blocks: &[Block], lose_at: Option<usize>| {
        let waiting = Mutex::new(blocks.iter().enumerate());
        let next = || waiting.lock().unwrap().next();
        let lane = || {
            while let Some((number, block)) = next() {
                if Some(number) == lose_at {
                    gpus[0].destroy();
                }
                let judged = open.judge(block, &Stop::default()).unwrap();
                got.lock().unwrap().fill(&judged.verdicts);
            }
        };
        thread::scope(|scope| (0..lanes).for_each(|_| drop(scope.spawn(lane))));
        [0, 1].map(|at| gpus[at].take_spent().audited)
    };
    let (early, late) = blocks.split_at(blocks.len() / 2);
    assert!(!judge(early, None).contains(&0));
    let [lost, kept] = judge(late, Some(lanes));
    assert!(lost < kept, "{lost} and {kept}");
    assert!(*got.lock().unwrap() == settle(Arc::new(ReferenceJudge::new(promises, true, 1)), &prepared));
}

#[test]
fn with_the_only_device_lost_the_states_are_unjudged() {
    let (gpus, fleet, prepared, _) = fleet(1);
    let open = fleet.clone().open(prepared.clone()).unwrap();
    let judge = || open.judge(&prepared.radices.block_around(prepared.radices.all_persisted(), 8), &Stop::default());
    assert!(judge().is_ok());
    gpus[0].destroy();
    for error in [judge().err(), judge().err(), fleet.open(prepared.clone()).err()] {
        assert!(matches!(&error, Some(JudgeError::Unjudged(reason)) if reason.contains("lost")), "{error:?}");
    }
}
