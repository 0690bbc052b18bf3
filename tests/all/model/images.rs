//! Sparse contents against a plain vector of bytes, and which inodes two images share.

use super::seeded;
use proptest::collection::vec;
use proptest::prelude::*;
use tearline::model::{Action, Contents, FileId, Image, Inode};

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn sparse_contents_read_as_a_plain_file(steps in vec((0..4u8, 0..12usize, vec(1..=255u8, 0..6)), 1..8)) {
        let (mut contents, mut plain) = (Contents::zeros(5), vec![0; 5]);
        for (kind, at, bytes) in steps {
            let end = at + bytes.len();
            if kind == 0 {
                contents.resize(at as u64);
                plain.resize(at, 0);
            } else if kind == 1 {
                contents.clear(at as u64..end as u64);
                plain.iter_mut().take(end).skip(at).for_each(|byte| *byte = 0);
            } else {
                contents.write(at as u64, bytes.clone().into());
                for (place, byte) in (at..).zip(bytes) {
                    plain.resize(plain.len().max(place + 1), 0);
                    plain[place] = byte;
                }
            }
            prop_assert_eq!(contents.size(), plain.len() as u64);
        }
        plain.resize(20, 0);
        for (start, end) in (0..14).flat_map(|start| [start, start + 1, start + 3, 20].map(|end| (start, end))) {
            prop_assert_eq!(contents.read(start as u64..end as u64), &plain[start..end]);
            // No written byte is zero, so the extents are what is not zero.
            let extents: Vec<_> = contents.extents(start as u64..end as u64).collect();
            prop_assert!(extents.iter().all(|(_, bytes)| !bytes.is_empty()));
            let places = extents.iter().flat_map(|(at, bytes)| *at as usize..*at as usize + bytes.len());
            prop_assert_eq!(Vec::from_iter(places), Vec::from_iter((start..end).filter(|at| plain[*at] != 0)));
        }
    }
}

#[test]
fn images_of_one_base_differ_only_where_one_has_changed_since_they_parted() {
    let base = || Inode::devices(["a", "b", "c", "d", "e"].map(|name| (name.into(), Contents::zeros(1))).into());
    let grow = |image: &mut Image, file| image.apply(FileId(file), &Action::Grow(9));
    let mut one = Image::new(base());
    assert_eq!(one.entries(FileId::ROOT)[&b"c"[..]], FileId(3));
    grow(&mut one, 1);
    let mut other = one.clone();
    [2, 4].into_iter().for_each(|file| grow(&mut one, file));
    [3, 4].into_iter().for_each(|file| grow(&mut other, file));
    let mut differing = one.may_differ_from(&other).unwrap();
    differing.sort();
    assert_eq!(differing, [2, 3, 4].map(FileId));
    assert_eq!(one.may_differ_from(&Image::new(base())), None);
}
