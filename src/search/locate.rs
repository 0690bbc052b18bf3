//! Finds the states of a plan that are a given tree, such as one that a real kernel has left.

use super::classes::{NamedQuery, Resolver, VaryingRanges};
use super::frontier::Frontier;
use super::stop::Stop;
use crate::model::{
    Bits, Body, Bound, Contents, Count, Cube, Diagram, FileId, Image, Leaf, Name, Plan, PreparedSegment, Query, Verdict,
};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

/// A difference is narrowed to this many bytes, so that it rests on few digits.
const PIECE_BYTES: u64 = 512;

/// The states after this many marks that have the names, contents and access of `tree`: one of each class, up to `most`
/// in each segment. Times do not count.
pub fn locate(plan: &Arc<Plan>, tree: &Image, marks: usize, most: usize, stop: &Stop) -> Vec<Count> {
    let (varying, mut found) = (VaryingRanges::new(&plan.stream), Vec::new());
    let bound = Bound { from_mark: Some(marks), to_mark: Some(marks + 1), ..Bound::default() };
    for segment in plan.segments.iter().filter(|segment| bound.has(segment)) {
        let prepared = Arc::new(PreparedSegment::new(plan.clone(), segment.index));
        let (resolver, radices) = (Resolver::new(prepared.clone()), &prepared.radices);
        let (mut frontier, mut seen) = (Frontier::new(bound.states(plan, segment)), plan.blank_diagram(segment));
        let enough = found.len().saturating_add(most);
        while found.len() < enough
            && !stop.requested()
            && let Some((mask, region)) = frontier.next(&seen)
        {
            let compared = compare(&prepared.image(&mask), tree);
            found.extend(compared.is_ok().then(|| radices.offset(&mask) + &segment.first));
            let (Ok(queries) | Err(queries)) = compared;
            let queries: Vec<NamedQuery> = queries.into_iter().map(|query| (query, "")).collect();
            let observations: Vec<_> =
                varying.narrow(&queries).iter().flat_map(|(it, _)| resolver.observe(&mask, it)).collect();
            seen.fill(&Diagram::of_cube(radices, &Cube::of(&observations), Leaf::Judged(Verdict::of_bits(Bits::NONE))));
            frontier.split(region, &observations);
        }
    }
    found
}

/// The queries of a state that show it to be the tree, or else the few that show it not to be.
fn compare(state: &Image, tree: &Image) -> Result<Vec<Query>, Vec<Query>> {
    let mut all = Vec::new();
    let mut waiting = vec![(FileId::ROOT, FileId::ROOT, Vec::new())];
    while let Some((file, theirs, way)) = waiting.pop() {
        let differs = |query: Option<Query>| Err(way.iter().cloned().chain(query).collect());
        let named = |name: &Name| Query::Name { directory: file, name: name.clone() };
        match (&state.inode(file).body, &tree.inode(theirs).body) {
            (Body::Directory(ours), Body::Directory(wanted)) => {
                let mut names = ours.keys().chain(wanted.keys());
                if let Some(name) = names.find(|name| ours.contains_key(*name) != wanted.contains_key(*name)) {
                    return differs(Some(named(name)));
                }
                all.push(Query::Listing(file));
                waiting.extend(
                    ours.iter().map(|(name, child)| (*child, wanted[name], [&way[..], &[named(name)]].concat())),
                );
            }
            (Body::File(ours), Body::File(wanted)) => {
                let size = Query::Size { file, within: wanted.size().saturating_sub(1)..wanted.size() + 1 };
                if ours.size() != wanted.size() {
                    return differs(Some(size));
                } else if let Some(range) = first_difference(ours, wanted) {
                    return differs(Some(Query::Bytes { file, range }));
                }
                all.extend([size, Query::Bytes { file, range: 0..ours.size() }]);
            }
            (Body::Symlink(ours), Body::Symlink(wanted)) if ours == wanted => {}
            _ => return differs(None),
        }
        if !state.inode(file).access_changes(tree.inode(theirs)).is_empty() {
            return differs(Some(Query::Access(file)));
        }
        all.push(Query::Access(file));
    }
    Ok(all)
}

fn first_difference(one: &Contents, other: &Contents) -> Option<Range<u64>> {
    let extents = [one, other].into_iter().flat_map(|file| file.extents(0..file.size()));
    let pieces: BTreeSet<_> =
        extents.flat_map(|(at, data)| at / PIECE_BYTES..(at + data.len() as u64).div_ceil(PIECE_BYTES)).collect();
    let mut pieces = pieces.into_iter().map(|piece| piece * PIECE_BYTES..one.size().min((piece + 1) * PIECE_BYTES));
    pieces.find(|piece| one.read(piece.clone()) != other.read(piece.clone()))
}
