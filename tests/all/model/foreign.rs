//! Diagrams that come as someone else's bytes.

use serde::Serialize;
use std::cell::RefCell;
use tearline::model::{Diagram, Leaf, Radices};

/// A node as it is encoded.
#[derive(Clone, Serialize)]
enum Node {
    Leaf(Leaf),
    Branch(usize, Vec<u32>),
}

/// A digit, and its children.
type Branch<'a> = (usize, &'a [u32]);

/// Over digits of two and three values. Nodes 0 and 1 are leaves, and the branches follow.
fn decoded(branches: &[Branch], root: u32) -> Diagram {
    let leaves = [Leaf::LeftOut, Leaf::Open].map(Node::Leaf).into_iter();
    let nodes: Vec<_> =
        leaves.chain(branches.iter().map(|(digit, below)| Node::Branch(*digit, below.to_vec()))).collect();
    postcard::from_bytes(&postcard::to_stdvec(&(vec![2u32, 3], nodes, root)).expect("bytes")).expect("a diagram")
}

#[test]
fn a_sound_diagram_is_rebuilt_reduced() {
    let rebuilt = decoded(&[(0, &[1, 0]), (0, &[1, 1]), (1, &[3, 1, 2])], 4).rebuilt();
    assert_eq!(rebuilt, Some(Diagram::of_state(&Radices(vec![2, 3]), &[1, 2], Leaf::LeftOut)));
}

#[test]
fn a_malformed_diagram_is_refused() {
    let cases: [(_, &[Branch], _); 7] = [
        ("a root past the end", &[], 2),
        ("no such digit", &[(2, &[0, 1])], 2),
        ("too few children", &[(1, &[0, 1])], 2),
        ("its own child", &[(0, &[0, 2])], 2),
        ("a child past the end", &[(0, &[0, 3])], 2),
        ("a digit tested twice", &[(0, &[0, 1]), (0, &[2, 1])], 3),
        ("digits out of order", &[(1, &[0, 1, 1]), (0, &[2, 1])], 3),
    ];
    for (fault, branches, root) in cases {
        assert!(decoded(branches, root).rebuilt().is_none(), "{fault}");
    }
}

#[test]
fn a_merge_is_priced_once_for_each_pair_of_nodes_that_branches() {
    let (low, high) = (decoded(&[(0, &[0, 1])], 2), decoded(&[(1, &[0, 1, 1])], 2));
    let paid = RefCell::new(Vec::new());
    let pay = |radix| {
        paid.borrow_mut().push(radix);
        Ok::<_, ()>(())
    };
    assert_eq!((low.price_merge(&high, pay), paid.take()), (Ok(()), vec![3, 2, 2]));
    assert_eq!(low.price_merge(&high, Err), Err(3));
}
