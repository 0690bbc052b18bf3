// Both recoveries of one state, and every version that they or a rollback could reach.
// Each part comes from its memo where that is settled, and is worked out here where it is not.

// Moves the oracles from the first recovery's bits to the second's. Both lie in the first word.
fn without_journal(bits: BitSet) -> BitSet {
    let oracles = bits.x & ((1u << ORACLES) - 1u);
    return BitSet((bits.x ^ oracles) | (oracles << ORACLES), bits.yzw);
}

fn recover() -> Frame {
    var labels = memo.labels;
    if memo.labels_settled == 0u {
        labels = read_labels();
    }
    var frame: Frame;
    if labels.root == UNSOUND {
        let no_root = Outcome(OUTCOME_NO_ROOT, 0u, 0u, 0u);
        frame.row = Row(labels.bits, no_root, no_root);
        return frame;
    }
    let newest = roots[labels.root].subject;
    let replayed = replay(labels.root);
    let reach = subjects[replayed].generation;
    frame.mounted = 1u;
    frame.newest = subjects[newest].generation;
    var bits = labels.bits
        | when(STALE_ROOT, reach < max(labels.landed, segment.marked))
        | check_journal(labels.floor, frame.newest, reach);

    // Each valid root in turn, and then the replayed version if it is another.
    var waiting_roots = labels.valid_roots;
    var replay_waits = replayed != newest;
    var any_walkable = false;
    while waiting_roots != 0u || replay_waits {
        let has_root = waiting_roots != 0u;
        var subject = replayed;
        if has_root {
            let root = root_at(firstTrailingBit(waiting_roots));
            waiting_roots &= waiting_roots - 1u;
            subject = roots[root].subject;
            if anchors[root].settled != 0u {
                bits |= anchors[root].bits;
            } else {
                bits |= check_anchor(root);
            }
        } else {
            replay_waits = false;
        }
        let kept = subjects[subject].generation >= labels.floor;
        if kept || !has_root || subject == newest {
            var walk = walks[subject];
            if walk.settled == 0u {
                walk = walk_version(subjects[subject]);
            }
            let candidate = kept && has_root;
            let walked = walk.outcome.kind == OUTCOME_WALKED;
            let if_recovered = walk.if_recovered | when(UNIT_LOST, kept && walk.unit_missing != 0u);
            any_walkable |= candidate && walked;
            bits |= walk.bits | when(CANDIDATE_DAMAGED, candidate && !walked);
            if subject == replayed {
                bits |= if_recovered;
                frame.row.replayed = walk.outcome;
            }
            if subject == newest {
                bits |= without_journal(if_recovered);
                frame.row.bare = walk.outcome;
            }
        }
    }
    frame.row.bits = bits | when(NO_WALKABLE_ROOT, !any_walkable);
    return frame;
}

fn with_strays(recovered: Frame) -> Row {
    var frame = recovered;
    if frame.mounted != 0u {
        var strays = Strays(memo.stray_bits, memo.latest_birth);
        for (var at = 0u; at < segment.varying_slots; at++) {
            scan_slot(&strays, varying_slots[at]);
        }
        frame.row.bits |= strays.bits | when(STRAY_UNBORN, strays.latest_birth > frame.newest + 1u);
    }
    return frame.row;
}
