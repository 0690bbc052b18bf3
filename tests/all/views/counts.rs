//! The map and the shares, against a plain vector with an entry for every state.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tearline::internals::{ColourCounts, Shares, StateMap};
use tearline::model::{
    Binding, Bits, Change, Colour, Contents, Count, CrashModel, Data, Diagram, Digits, Fate, FileId, Inode, Leaf,
    NameModel, Plan, Radices, Stream, Tear, Verdict, WriteKind,
};

fn judged(bits: u128) -> Leaf {
    Leaf::Judged(Verdict::of_bits(Bits(bits)))
}

/// A leaf for each combination of a few digits, so that the diagram skips the others, and then a few strays.
#[derive(Clone, Debug)]
struct Recipe {
    digits: Vec<Index>,
    table: Vec<Leaf>,
    strays: Vec<(Index, Leaf)>,
    leaves_out_last: bool,
}

fn recipe() -> impl Strategy<Value = Recipe> {
    let leaves = vec![judged(0), judged(0), judged(1), judged(2), Leaf::Unjudged("why".into()), Leaf::Open];
    let leaf = prop::sample::select(leaves);
    (vec(any::<Index>(), 0..5), vec(leaf.clone(), 1..12), vec((any::<Index>(), leaf), 0..3), any::<bool>())
        .prop_map(|(digits, table, strays, leaves_out_last)| Recipe { digits, table, strays, leaves_out_last })
}

impl Recipe {
    fn make(&self, radices: &Radices) -> (Diagram, Vec<(Vec<u32>, Leaf)>) {
        let masks = (0..radices.iter().product::<u32>()).map(|offset| radices.mask(&offset.into()));
        let leaf = |mask: &[u32]| {
            let key = self.digits.iter().fold(0, |key, digit| key * 7 + *digit.get(mask) as usize);
            self.table[key % self.table.len()].clone()
        };
        let mut plain: Vec<_> = masks.map(|mask| (mask.clone(), leaf(&mask))).collect();
        self.strays.iter().for_each(|(at, leaf)| at.get_mut(&mut plain).1 = leaf.clone());
        let mut leaves: Vec<_> = plain.iter().map(|(_, leaf)| leaf.clone()).collect();
        if self.leaves_out_last {
            plain.pop();
            leaves[plain.len()] = Leaf::LeftOut;
        }
        let diagram = Diagram::of_block(radices, &radices.block_around(vec![0; radices.len()], u32::MAX), |diagram| {
            let nodes = leaves.into_iter().map(|leaf| diagram.leaf(leaf)).collect();
            diagram.fold(0, nodes)
        });
        (diagram, plain)
    }
}

fn split<'a>(states: impl Iterator<Item = &'a (Vec<u32>, Leaf)>) -> ColourCounts {
    let mut split = ColourCounts::default();
    for (_, leaf) in states {
        *match leaf {
            Leaf::Judged(verdict) if verdict.bits.0 == 0 => &mut split.green,
            Leaf::Judged(_) => &mut split.red,
            _ => &mut split.unjudged,
        } += 1u32;
    }
    split
}

/// Each operation is a write of so many sectors, which may extend the file, or for 0 a change of names.
fn plan(operations: &[(u64, bool)], tear: Tear, names: NameModel) -> Plan {
    let mut stream = Stream::new(Inode::devices(vec![("disk".into(), Contents::zeros(4096))]));
    for (at, &(sectors, extends)) in (1..).zip(operations) {
        let (file, offset) = (FileId::device(0), if extends { at * 4096 } else { 0 });
        let bindings = vec![Binding { directory: FileId::ROOT, name: at.to_string().into(), target: Some(file) }];
        let change = match sectors {
            0 => Change::Names { bindings, moves_directory: false },
            _ => Change::Write {
                file,
                offset,
                data: Data::Bytes(vec![at as u8; sectors as usize * 512].into()),
                kind: WriteKind::Cached,
            },
        };
        stream.operate(change, String::new());
    }
    Plan::new(stream, CrashModel { names, ..CrashModel::new(tear) }).expect("few digits")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_cells_of_every_zoom_tile_their_range_and_count_it_exactly(
        radices in prop_oneof![4 => vec(2..5u32, 1..8), 1 => (2..4u32, 65..700u32).prop_map(|(a, b)| vec![a, b, 2])],
        recipe in recipe(), towards in any::<Index>(),
    ) {
        let (diagram, plain) = recipe.make(&Radices(radices));
        let (first, towards) = (1000, Count::from(1000 + towards.index(plain.len())));
        let mut shown = Count::from(first)..Count::from(first + plain.len());
        let states = shown.clone();
        for depth in 0.. {
            let map = StateMap::of(&diagram, states.clone(), &towards, depth);
            prop_assert!(map.depth == depth && map.columns <= 64 && map.cells.len().div_ceil(map.columns) <= 8);
            let mut next = shown.start;
            for cell in &map.cells {
                prop_assert_eq!(&cell.states.start, &next);
                let [from, to] = [&next, &cell.states.end].map(|state| usize::try_from(state).unwrap() - first);
                prop_assert_eq!(&cell.split, &split(plain[from..to].iter()));
                next = cell.states.end.clone();
            }
            prop_assert_eq!(next, shown.end);
            if map.is_finest() {
                break;
            }
            shown = map.cells[map.cell_of(&towards).unwrap()].states.clone();
        }
    }

    #[test]
    fn shares_count_the_states_in_which_each_operation_has_each_fate(
        operations in vec((0..3u64, any::<bool>()), 1..6),
        tear in prop::sample::select(vec![Tear::None, Tear::Half, Tear::Sectors, Tear::Pages]),
        names in prop::sample::select(vec![NameModel::Posix, NameModel::Ordered]),
        recipe in recipe(),
    ) {
        let plan = plan(&operations, tear, names);
        let Digits { radices, operations, .. } = &*plan.digits(&plan.segments[0]);
        let (diagram, plain) = recipe.make(radices);
        let expected = operations.iter().map(|pending| {
            let with = |fates: &[Fate]| split(plain.iter().filter(|(mask, _)| fates.contains(&pending.fate(mask))));
            let (absent, persisted) = (with(&[Fate::Absent]), with(&[Fate::Persisted]));
            Shares { event: pending.event, absent, torn: with(&[Fate::Torn, Fate::Zeros]), persisted }
        });
        prop_assert_eq!(Shares::of(&diagram, operations), expected.collect::<Vec<_>>());
    }
}

#[test]
fn one_state_that_is_not_green_among_ten_to_the_thirty_shows_at_every_zoom() {
    let (radices, odd) = (Radices(vec![4; 50]), Count::from(3u32).pow(60));
    for (leaf, colour) in [(judged(1), Colour::Red), (Leaf::Unjudged("why".into()), Colour::Unjudged)] {
        let mut diagram = Diagram::of_state(&radices, &radices.mask(&odd), leaf);
        diagram.fill(&Diagram::of_cube(&radices, &Default::default(), judged(0)));
        let zoomed = |depth| StateMap::of(&diagram, Count::ZERO..Count::from(4u32).pow(50), &odd, depth);
        let finest = zoomed(usize::MAX);
        assert!(finest.is_finest() && finest.depth == 12, "four digits a zoom, and two left: {}", finest.depth);
        for map in (0..=finest.depth).map(zoomed) {
            let odd_cells: Vec<_> = map.cells.iter().filter(|cell| cell.split.colour() != Colour::Green).collect();
            let [cell] = odd_cells[..] else { panic!("{odd_cells:?}") };
            assert!(cell.states.contains(&odd) && cell.split.colour() == colour);
            assert_eq!(&cell.split.green + 1u32, &cell.states.end - &cell.states.start);
        }
    }
}
