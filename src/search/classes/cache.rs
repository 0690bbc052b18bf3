//! Earlier runs, as a tree of queries and answers. A state that answers as one of them did needs no run.
//!
//! Answers are hashes of values and not of digits, so a run in one segment also serves the others.

use super::NamedQuery;
use crate::model::{Attributes, Digest, Image, Query};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

/// Past this, runs are no longer remembered, which costs executions and nothing else.
const MAX_NODES: usize = 1 << 20;

type AnswerHash = Digest;

pub struct ExecutionCache<T>(RwLock<QueryTree<T>>);

struct QueryTree<T> {
    nodes: Vec<QueryNode<T>>,
    /// From a node, one of its queries and an answer, to the next node.
    edges: FxHashMap<(usize, usize, AnswerHash), usize>,
}

struct QueryNode<T> {
    /// More than one where a run's threads or processes may ask in either order.
    queries: Vec<NamedQuery>,
    result: Option<T>,
}

impl<T> Default for ExecutionCache<T> {
    fn default() -> Self {
        let nodes = vec![QueryNode { queries: Vec::new(), result: None }];
        Self(RwLock::new(QueryTree { nodes, edges: FxHashMap::default() }))
    }
}

impl<T: Clone> ExecutionCache<T> {
    /// The result and the queries of an earlier run, if this image and these many marks answer them all alike.
    pub fn recall(&self, image: &Image, marks: usize) -> Option<(T, Vec<NamedQuery>)> {
        let tree = self.0.read();
        let mut path = Vec::new();
        let mut waiting = vec![(0, 0, None)];
        while let Some((node, depth, via)) = waiting.pop() {
            path.truncate(depth);
            path.extend(via);
            let QueryNode { queries, result } = &tree.nodes[node];
            if let Some(result) = result {
                return Some((result.clone(), path.into_iter().cloned().collect()));
            }
            for (at, asked) in queries.iter().enumerate() {
                let next = answer(&asked.0, image, marks).and_then(|answer| tree.edges.get(&(node, at, answer)));
                waiting.extend(next.map(|next| (*next, path.len(), Some(asked))));
            }
        }
        None
    }

    pub fn remember(&self, image: &Image, marks: usize, queries: &[NamedQuery], result: T) {
        let answers = queries.iter().map(|(query, _)| answer(query, image, marks));
        let Some(answers) = answers.collect::<Option<Vec<_>>>() else { return };
        let QueryTree { nodes, edges } = &mut *self.0.write();
        if nodes.len() + queries.len() > MAX_NODES {
            return;
        }
        let mut node = 0;
        for (asked, answer) in queries.iter().zip(answers) {
            let known = &mut nodes[node].queries;
            let at = known.iter().position(|(query, _)| *query == asked.0).unwrap_or_else(|| {
                known.reserve_exact(1);
                known.push(asked.clone());
                known.len() - 1
            });
            node = *edges.entry((node, at, answer)).or_insert_with(|| {
                nodes.push(QueryNode { queries: Vec::new(), result: None });
                nodes.len() - 1
            });
        }
        nodes[node].result = Some(result);
    }
}

/// None for a query that has no short answer.
fn answer(query: &Query, image: &Image, marks: usize) -> Option<AnswerHash> {
    let number = match query {
        Query::Bytes { file, range } => return Some(image.contents(*file)?.digest(range.clone())),
        Query::Access(file) => {
            let Attributes { owner, group, extended, .. } = &image.inode(*file).attributes;
            return Some(Digest::of(&(image.inode(*file).permissions, owner, group, extended)));
        }
        Query::Time(file) => return Some(Digest::of(&image.inode(*file).attributes.modified)),
        Query::Size { file, within } => image.contents(*file)?.size().min(within.end).max(within.start),
        Query::Name { directory, name } => image.entries(*directory).get(name).map_or(u64::MAX, |file| file.0.into()),
        Query::Marks => marks as u64,
        Query::Listing(_) | Query::Links(_) | Query::Everything => return None,
    };
    Some(Digest::of(&number))
}
