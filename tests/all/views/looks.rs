//! What if, bytes, files and the timeline, on real recordings.

use super::{REPLACE, TWO_WRITES, judged};
use crate::harness::Project;
use std::fs;
use tearline::internals::{ByteRow, EventKind, FileDifference, FileShape, Moment, StoredStream};
use tearline::model::{Conclusion, Count, Fate};

fn states(opened: &StoredStream) -> impl Iterator<Item = Count> {
    (0..u32::try_from(&opened.status.entry.totals.states).expect("a small stream")).map(Count::from)
}

fn fates(opened: &StoredStream, state: &Count) -> Vec<Fate> {
    opened.state(state).expect("a state").mask.iter().map(|landed| landed.fate).collect()
}

#[test]
fn every_choice_foretells_the_verdict_of_the_state_that_it_leads_to() {
    for line in [format!("run --model ordered {REPLACE}"), format!("run {REPLACE}"), format!("run {TWO_WRITES}")] {
        let project = Project::new();
        let opened = judged(&project, &line);
        for origin in states(&opened) {
            let trial = opened.what_if(&origin, None, 0).unwrap();
            assert_eq!(trial.state, origin);
            for flip in &trial.flips.rows {
                // The row for all of a write offers no tear, if its parts have rows.
                let has_parts = trial.flips.rows.iter().any(|it| it.operation == flip.operation && it.part.is_some());
                let is_between = has_parts && flip.part.is_none() && matches!(flip.fate, Fate::Torn | Fate::Zeros);
                assert_eq!(
                    flip.choices.iter().filter(|choice| choice.is_in(&trial.mask)).count(),
                    usize::from(!is_between)
                );
                for choice in &flip.choices {
                    let mut mask = trial.mask.clone();
                    choice.apply(&mut mask);
                    let next = opened.what_if(&origin, Some(mask), 0).unwrap();
                    let shown = opened.state(&next.state).unwrap();
                    assert_eq!([choice.colour, next.verdict.verdict], [shown.verdict.verdict; 2]);
                    assert!(
                        next.in_next_segment || flip.part.is_some() || shown.mask[flip.operation].fate == choice.fate
                    );
                }
            }
        }
    }
}

#[test]
fn a_name_of_an_ordered_chain_takes_others_with_it_and_all_persisted_is_the_next_segment() {
    let project = Project::new();
    let opened = judged(&project, &format!("run --model ordered {REPLACE}"));
    let flipped = |origin: &Count, operation: usize, fate| {
        let mut trial = opened.what_if(origin, None, 0).unwrap();
        let choices = &trial.flips.rows.iter().find(|flip| flip.operation == operation).unwrap().choices;
        choices.iter().find(|choice| choice.fate == fate).unwrap().apply(&mut trial.mask);
        opened.what_if(origin, Some(trial.mask), 0).unwrap()
    };
    // The operations are the create, the write and the rename.
    let renamed = flipped(&Count::ZERO, 2, Fate::Persisted).state;
    assert_eq!(fates(&opened, &renamed), [Fate::Persisted, Fate::Absent, Fate::Persisted]);
    assert_eq!(flipped(&renamed, 0, Fate::Absent).state, Count::ZERO);
    let all = flipped(&renamed, 1, Fate::Persisted);
    assert!(all.in_next_segment && all.state == opened.status.outlines[1].first);
}

#[test]
fn a_single_sector_can_be_flipped() {
    let project = Project::new();
    let opened = judged(&project, &format!("run --tear sectors {TWO_WRITES}"));
    let mut trial = opened.what_if(&Count::ZERO, None, 0).unwrap();
    let sectors: Vec<_> = trial.flips.rows.iter().map(|flip| flip.part.as_deref()).collect();
    let [first, second, third] = ["sector 0", "sector 1", "sector 2"].map(Some);
    assert_eq!(sectors, [None, Some("time"), first, second, third, None, first, second, third, Some("size")]);
    trial.flips.rows[3].choices[1].apply(&mut trial.mask);
    let state = opened.what_if(&Count::ZERO, Some(trial.mask), 0).unwrap().state;
    opened.extract(&state, &project.path("out")).unwrap();
    let file = fs::read(project.path("out/f")).unwrap();
    assert!((0..file.len()).filter(|at| file[*at] == 0).eq(512..1024));
}

#[test]
fn the_crashed_bytes_are_those_that_extract_writes_and_the_tear_is_where_they_change() {
    let project = Project::new();
    let opened = judged(&project, &format!("run {TWO_WRITES}"));
    let (before, appended) = ("old\n".repeat(500).into_bytes(), "new\n".repeat(150).into_bytes());
    let writes = [(100..1300, &before[100..1300], &[0; 1200][..]), (2000..2600, &[][..], &appended[..])];
    for state in states(&opened) {
        let folder = project.path(&format!("state-{state}"));
        opened.extract(&state, &folder).unwrap();
        let file = fs::read(folder.join("f")).unwrap();
        for (event, (range, old, new)) in writes.iter().enumerate() {
            let write = opened.write_bytes(&state, event, Some(0)).unwrap();
            let bytes = |side: fn(&ByteRow) -> &Vec<Option<u8>>| -> Vec<u8> {
                write.rows.rows.iter().flat_map(side).flatten().copied().collect()
            };
            assert_eq!([bytes(|row| &row.old), bytes(|row| &row.new)], [*old, *new]);
            assert_eq!(bytes(|row| &row.crashed), file[range.start..range.end.min(file.len())]);
            let is_new = range.clone().filter(|at| file.get(*at) == Some(&new[at - range.start]));
            assert!(write.landed.iter().cloned().flatten().eq(is_new.map(|at| at as u64)), "{state}: {write:?}");
        }
    }
}

#[test]
fn a_large_write_loads_by_window_and_its_differences_are_found_across_it() {
    let project = Project::new();
    // The hole is filled with zeros but for two bytes, one in each half.
    let line = "run --setup 'truncate -s 4M f g; for at in 1000000 3000000; do printf x | dd of=g bs=1 seek=$at conv=notrunc; done' \
        --dump 'cksum f' -- dd if=g of=f bs=4M conv=notrunc status=none";
    let (opened, torn) = (judged(&project, line), Count::ONE);
    assert_eq!(opened.notable_write(&torn).unwrap(), 0);
    let next = |after| opened.next_difference(&torn, 0, after).unwrap();
    assert_eq!([next(0), next(62_500), next(187_500)], [62_500, 187_500, 62_500].map(Some));
    // It opens on the row before the sector that is lost.
    assert_eq!(opened.write_bytes(&torn, 0, None).unwrap().rows.focus, 1_000_000 / 512 * 512 / 16 - 1);
    let rows = opened.write_bytes(&torn, 0, Some(187_500)).unwrap().rows;
    assert!(rows.length == 1 << 18 && rows.rows.len() < 1000);
    let row = rows.get(187_500).unwrap();
    assert_eq!((row.offset, row.new[0], row.crashed[0]), (3_000_000, Some(b'x'), Some(0)));
}

#[test]
fn the_tree_says_how_each_entry_differs_from_the_crash_free_image() {
    let project = Project::new();
    let opened = judged(&project, &format!("run {REPLACE}"));
    let tree = |wanted: [Fate; 3]| {
        let rows = opened.files(&states(&opened).find(|state| fates(&opened, state) == wanted).unwrap()).unwrap();
        rows.into_iter().map(|row| (row.depth, row.name, row.shape, row.difference)).collect::<Vec<_>>()
    };
    let file = |depth, name: &str, size, difference| (depth, name.to_owned(), FileShape::File { size }, difference);
    let unlike = |all_zeros| Some(FileDifference::Contents { crash_free_size: 6, first: 0, all_zeros });
    let (d, g) = ((0, "d".to_owned(), FileShape::Directory, None), file(0, "g", 5, None));
    let left_behind = file(0, "t", 6, Some(FileDifference::Extra));
    let not_renamed = tree([Fate::Persisted, Fate::Persisted, Fate::Absent]);
    assert_eq!(not_renamed, [d.clone(), file(1, "f", 4, unlike(false)), g.clone(), left_behind]);
    assert_eq!(tree([Fate::Persisted, Fate::Zeros, Fate::Persisted]), [d, file(1, "f", 6, unlike(true)), g]);
}

#[test]
fn the_timeline_has_every_event_once_and_each_segment_at_its_cut() {
    let project = Project::new();
    let line =
        "run --tear none --setup 'mkdir d; echo old > f' --dump 'cat f' -- sh -c 'echo new > d/t; sync d/t; mv d/t f'";
    let timeline = judged(&project, line).timeline(&Count::ONE, None, &[]).unwrap();
    let brief = |moment: &Moment| match moment {
        Moment::Cut(index) => format!("cut {index}"),
        Moment::Event { kind: EventKind::Operation, fate, .. } => format!("{fate:?}"),
        Moment::Event { kind: EventKind::Barrier, text, .. } => text.clone(),
        Moment::Event { kind: EventKind::Mark, .. } => "mark".into(),
    };
    let rows: Vec<_> = timeline.rows.rows.iter().map(brief).collect();
    assert_eq!(rows, ["Some(Persisted)", "Some(Absent)", "cut 0", "sync d/t", "None", "cut 1", "mark", "cut 2"]);
    assert_eq!(timeline.segments, [(2, Conclusion::Green), (5, Conclusion::Green), (7, Conclusion::Red)]);
    assert_eq!(timeline.crash, 2);
}
