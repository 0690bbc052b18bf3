//! A segment's verdicts, as a reduced, ordered decision diagram over its digits.
//!
//! The most significant digit is tested first. Equal nodes are shared, no branch has all its
//! children equal, and a node's children come before it. Nothing here recurses, since a segment
//! may have tens of thousands of digits.

mod census;
mod depth;
mod foreign;
mod search;
mod shortfall;

pub use shortfall::Shortfall;

use crate::model::{Block, Count, Cube, Mask, Radices, Verdict};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Leaf {
    /// No judge has come to it yet.
    Open,
    /// The all-persisted mask of a segment that leaves it out. It is not a state.
    LeftOut,
    /// A judge tried, and could not, for this reason.
    Unjudged(String),
    Judged(Verdict),
}

impl Leaf {
    pub fn verdict(&self) -> Option<&Verdict> {
        match self {
            Self::Judged(verdict) => Some(verdict),
            _ => None,
        }
    }

    /// Whether it is a state's, and that state is unjudged.
    pub fn lacks_verdict(&self) -> bool {
        matches!(self, Self::Open | Self::Unjudged(_))
    }

    pub fn is_red(&self) -> bool {
        self.verdict().is_some_and(Verdict::is_red)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeId(u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Node {
    Leaf(Leaf),
    Branch { digit: usize, children: Box<[NodeId]> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagram {
    radices: Radices,
    nodes: Vec<Node>,
    root: NodeId,
    /// Finds a node by its value. Filled on first use, so that reading a stored diagram is cheap.
    #[serde(skip)]
    index: FxHashMap<Node, NodeId>,
}

/// Every diagram's first node is the open leaf.
const OPEN: NodeId = NodeId(0);

impl Diagram {
    /// Every state open.
    pub fn new(radices: &Radices) -> Self {
        Self { radices: radices.clone(), nodes: vec![Node::Leaf(Leaf::Open)], root: OPEN, index: FxHashMap::default() }
    }

    /// Open but for one state.
    pub fn of_state(radices: &Radices, mask: &[u32], leaf: Leaf) -> Self {
        Self::of_choices(radices, |digit, value| mask[digit] == value, leaf)
    }

    /// Open but for the states whose every digit has a value that `allows` accepts.
    fn of_choices(radices: &Radices, allows: impl Fn(usize, u32) -> bool, leaf: Leaf) -> Self {
        let mut diagram = Self::new(radices);
        let leaf = diagram.leaf(leaf);
        diagram.place(leaf, 0, allows);
        diagram
    }

    /// Open but for a cube.
    pub fn of_cube(radices: &Radices, cube: &Cube, leaf: Leaf) -> Self {
        Self::of_choices(radices, |digit, value| cube.allows(digit, value), leaf)
    }

    /// Open but for a block, which takes the node that `build` makes over its free digits.
    pub fn of_block(radices: &Radices, block: &Block, build: impl FnOnce(&mut Self) -> NodeId) -> Self {
        let mut diagram = Self::new(radices);
        let node = build(&mut diagram);
        diagram.place(node, block.free_digits, |digit, value| block.first[digit] == value);
        diagram
    }

    pub fn radices(&self) -> &Radices {
        &self.radices
    }

    pub fn leaf(&mut self, leaf: Leaf) -> NodeId {
        self.intern(Node::Leaf(leaf))
    }

    /// Joins `nodes`, one for each combination of the digits from `digit` up, in number order.
    pub fn fold(&mut self, mut digit: usize, mut nodes: Vec<NodeId>) -> NodeId {
        while nodes.len() > 1 {
            let groups = nodes.chunks(self.radices[digit] as usize);
            nodes = groups.map(|children| self.branch(digit, children)).collect();
            digit += 1;
        }
        nodes[0]
    }

    pub fn get(&self, mask: &[u32]) -> &Leaf {
        let mut node = self.root;
        loop {
            match self.node(node) {
                Node::Leaf(leaf) => return leaf,
                Node::Branch { digit, children } => node = children[mask[*digit] as usize],
            }
        }
    }

    /// Gives each open state the leaf that it has in `patch`. Other states keep theirs.
    pub fn fill(&mut self, patch: &Self) {
        self.merge(patch, true, |_, theirs| theirs.clone());
    }

    /// Joins each judged state's verdict with the one that it has in `other`, where it has one.
    pub fn join(&mut self, other: &Self) {
        self.merge(other, false, |mine, theirs| match (mine, theirs) {
            (Leaf::Judged(mine), Leaf::Judged(theirs)) => Leaf::Judged(mine.join(*theirs)),
            (Leaf::Judged(_), theirs) => theirs.clone(),
            (mine, _) => mine.clone(),
        });
    }

    /// Leaves unjudged each state that is judged here, and in `other` is neither open nor judged alike.
    pub fn withdraw(&mut self, other: &Self, reason: &str) {
        self.merge(other, false, |mine, theirs| match mine {
            Leaf::Judged(_) if mine != theirs => Leaf::Unjudged(reason.into()),
            _ => mine.clone(),
        });
    }

    /// The first mask at which two diagrams have different leaves, open states aside.
    pub fn first_difference(&self, other: &Self) -> Option<Mask> {
        let mut marked = self.clone();
        marked.merge(other, false, |mine, theirs| if mine == theirs { Leaf::Open } else { Leaf::LeftOut });
        let mut known =
            other.mapped(|leaf| if *leaf == Leaf::Open { Leaf::Unjudged(String::new()) } else { Leaf::Open });
        known.fill(&marked);
        known.next(&vec![0; self.radices.len()], |leaf| *leaf == Leaf::LeftOut)
    }

    /// Replaces the leaves of states that are not open in `other`, and that here are open if
    /// `where_open`, or else are not.
    fn merge(&mut self, other: &Self, where_open: bool, leaf: impl Fn(&Leaf, &Leaf) -> Leaf) {
        assert_eq!(self.radices, other.radices, "verdicts belong to one segment");
        let mut done: FxHashMap<(NodeId, NodeId), NodeId> = FxHashMap::default();
        let mut stack = vec![(self.root, other.root)];
        while let Some(&(mine, theirs)) = stack.last() {
            let result = match (self.node(mine), other.node(theirs)) {
                _ if theirs == OPEN => mine,
                (Node::Leaf(_), _) if (mine == OPEN) != where_open => mine,
                (Node::Leaf(left), Node::Leaf(right)) => self.leaf(leaf(left, right)),
                _ => {
                    let digit = self.tested(mine).max(other.tested(theirs)).unwrap_or(0);
                    let pair = |value| (self.child(mine, digit, value), other.child(theirs, digit, value));
                    let pairs: Vec<_> = (0..self.radices[digit]).map(pair).collect();
                    let Some(children) = pairs.iter().map(|pair| done.get(pair).copied()).collect::<Option<Vec<_>>>()
                    else {
                        stack.extend(pairs.into_iter().filter(|pair| !done.contains_key(pair)));
                        continue;
                    };
                    self.branch(digit, &children)
                }
            };
            done.insert((mine, theirs), result);
            stack.pop();
        }
        self.root = done[&(self.root, other.root)];
    }

    /// The digits on which a mask's leaf rests: with those as they are, the others may be anything.
    pub fn deciding_digits(&self, mask: &[u32]) -> Vec<usize> {
        let mut node = self.root;
        let mut digits = Vec::new();
        while let Some(digit) = self.tested(node) {
            digits.push(digit);
            node = self.child(node, digit, mask[digit]);
        }
        digits
    }

    /// Its leaves, with any that filling left behind.
    pub fn leaves(&self) -> impl Iterator<Item = &Leaf> {
        self.nodes.iter().filter_map(|node| if let Node::Leaf(leaf) = node { Some(leaf) } else { None })
    }

    /// How many nodes it holds, those that filling left behind included.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    /// A copy with each leaf replaced, and without the nodes that filling left behind.
    pub fn mapped(&self, replace: impl Fn(&Leaf) -> Leaf) -> Self {
        let mut reachable = vec![false; self.nodes.len()];
        reachable[self.root.0 as usize] = true;
        for (at, node) in self.nodes.iter().enumerate().rev() {
            if let (true, Node::Branch { children, .. }) = (reachable[at], node) {
                children.iter().for_each(|child| reachable[child.0 as usize] = true);
            }
        }
        let mut copy = Self::new(&self.radices);
        let mut moved = vec![OPEN; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().filter(|(at, _)| reachable[*at]) {
            moved[at] = match node {
                Node::Leaf(leaf) => copy.leaf(replace(leaf)),
                Node::Branch { digit, children } => {
                    let children: Vec<_> = children.iter().map(|child| moved[child.0 as usize]).collect();
                    copy.branch(*digit, &children)
                }
            };
        }
        copy.root = moved[self.root.0 as usize];
        copy
    }

    /// How many masks end at each leaf that any does.
    pub fn counts(&self) -> Vec<(&Leaf, Count)> {
        let mut reaching = vec![Count::ZERO; self.nodes.len()];
        reaching[self.root.0 as usize] = self.radices.product();
        let mut counts = Vec::new();
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let count = std::mem::take(&mut reaching[at]);
            match node {
                _ if count == Count::ZERO => {}
                Node::Leaf(leaf) => counts.push((leaf, count)),
                Node::Branch { children, .. } => {
                    let each = count / children.len();
                    children.iter().for_each(|child| reaching[child.0 as usize] += &each);
                }
            }
        }
        counts
    }

    fn place(&mut self, mut node: NodeId, from_digit: usize, allows: impl Fn(usize, u32) -> bool) {
        for digit in from_digit..self.radices.len() {
            let child = |value| if allows(digit, value) { node } else { OPEN };
            node = self.branch(digit, &(0..self.radices[digit]).map(child).collect::<Vec<_>>());
        }
        self.root = node;
    }

    fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    fn tested(&self, id: NodeId) -> Option<usize> {
        match self.node(id) {
            Node::Leaf(_) => None,
            Node::Branch { digit, .. } => Some(*digit),
        }
    }

    fn child(&self, id: NodeId, of_digit: usize, value: u32) -> NodeId {
        match self.node(id) {
            Node::Branch { digit, children } if *digit == of_digit => children[value as usize],
            _ => id,
        }
    }

    fn branch(&mut self, digit: usize, children: &[NodeId]) -> NodeId {
        if children.iter().all(|child| *child == children[0]) {
            return children[0];
        }
        self.intern(Node::Branch { digit, children: children.into() })
    }

    fn intern(&mut self, node: Node) -> NodeId {
        if self.index.is_empty() {
            self.index.extend(self.nodes.iter().cloned().zip((0..).map(NodeId)));
        }
        *self.index.entry(node).or_insert_with_key(|node| {
            self.nodes.push(node.clone());
            NodeId(self.nodes.len() as u32 - 1)
        })
    }
}

/// Two diagrams are equal when every mask has the same leaf in both.
impl PartialEq for Diagram {
    fn eq(&self, other: &Self) -> bool {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut stack = vec![(self.root, other.root)];
        while let Some((mine, theirs)) = stack.pop() {
            match (self.node(mine), other.node(theirs)) {
                (Node::Leaf(a), Node::Leaf(b)) if a == b => {}
                (Node::Branch { digit: a, children: left }, Node::Branch { digit: b, children: right }) if a == b => {
                    let pairs = left.iter().copied().zip(right.iter().copied());
                    stack.extend(pairs.filter(|pair| seen.insert(*pair)));
                }
                _ => return false,
            }
        }
        self.radices == other.radices
    }
}
