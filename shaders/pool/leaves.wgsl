// What a version's leaves hold: its files against the promise, and its accounts.
// Each entry is judged as the walk meets it, so that a thread keeps sums and no lists.

struct Findings {
    bits: BitSet,
    generation: u32,
    // The last key of a leaf in this tree.
    any_key: bool,
    key: Key,

    published: bool,
    // The promise's files and blocks that are still to be met, and how the version differs so far.
    promise: PromiseFacts,
    differences: BitSet,

    files: u32,
    contents: u32,
    highest_inode: u32,
    unaccounted_bytes: u32,
    block_bytes: u32,

    instance: u32,
    instance_began: u32,
    live_row: u32,
    held_row: u32,
    free_row: u32,
    next_inode_row: u32,
}

fn start_findings(version: Version) -> Findings {
    var found: Findings;
    found.generation = version.generation;
    found.published = is_published(version);
    if found.published {
        found.promise = promises[version.generation];
    }
    return found;
}

fn see_key(found: ptr<function, Findings>, key: Key) {
    let before = (*found).key;
    let rises = before.major < key.major || (before.major == key.major && before.minor < key.minor);
    (*found).bits |= when(KEYS_UNSORTED, (*found).any_key && !rises);
    (*found).any_key = true;
    (*found).key = key;
}

fn see_inodes(found: ptr<function, Findings>, first: u32, end: u32) {
    for (var at = first; at < end; at++) {
        let inode = inodes[at];
        see_key(found, inode.key);
        let illegal_key = inode.key.major == 0u || inode.key.minor != 0u;
        let unborn = inode.birth > (*found).generation;
        (*found).bits |= when(INODE_FIELDS, inode.first_letter == 0u || illegal_key || unborn);
        (*found).files++;
        (*found).contents += inode.checksum;
        (*found).highest_inode = max((*found).highest_inode, inode.key.major);
        (*found).unaccounted_bytes += inode.size;
        compare_inode(found, inode);
    }
}

fn compare_inode(found: ptr<function, Findings>, inode: InodeEntry) {
    let end = (*found).promise.end_file;
    var next = (*found).promise.first_file;
    while next < end && promised_inodes[next].inode < inode.key.major {
        (*found).differences |= FILE_MISSING;
        next++;
    }
    if next < end && promised_inodes[next].inode == inode.key.major && promised_inodes[next].name == inode.name {
        (*found).differences |= when(WRONG_CONTENTS, promised_inodes[next].size != inode.size)
            | when(INODE_BIRTH, promised_inodes[next].birth != inode.birth);
        next++;
    } else {
        (*found).differences |= FILE_EXTRA;
    }
    (*found).promise.first_file = next;
}

fn see_block(found: ptr<function, Findings>, key: Key, unit: u32) {
    let before = (*found).key;
    if (*found).any_key && before.major == key.major {
        (*found).bits |= when(EXTENT_GAP, key.minor != before.minor + 1u || (*found).block_bytes != PAYLOAD_BYTES);
    } else {
        (*found).bits |= when(EXTENT_GAP, key.minor != 0u);
    }
    see_key(found, key);
    (*found).block_bytes = units[unit].header.count;
    (*found).unaccounted_bytes -= units[unit].header.count;
    (*found).contents += units[unit].header.payload_checksum;

    let next = (*found).promise.first_block;
    let as_promised = next < (*found).promise.end_block
        && same_key(promised_blocks[next].key, key)
        && promised_blocks[next].content == units[unit].content;
    (*found).differences |= when(WRONG_CONTENTS, !as_promised);
    (*found).promise.first_block++;
}

fn see_allocation(found: ptr<function, Findings>, first: u32, end: u32, sets: ptr<function, SlotSets>) {
    let generation = (*found).generation;
    for (var at = first; at < end; at++) {
        let row = rows[at];
        see_key(found, row.key);
        let slot = row.key.major;
        let birth = row.key.minor;
        let released = row.value;
        if slot >= segment.geometry.slots {
            (*found).bits |= RECORD_RANGE;
        } else if released == 0u {
            (*found).bits |= when(RELEASE_ORDER, birth > generation)
                | when(RECORDS_OVERLAP, insert(sets, LIVE, slot))
                | when(ALLOCATION_BIRTH, holds_other_birth(slot, birth));
        } else {
            (*found).bits |= when(RELEASE_ORDER, released <= birth || released > generation)
                | when(RECORDS_OVERLAP, insert(sets, HELD, slot));
        }
    }
}

fn see_accounting(found: ptr<function, Findings>, first: u32, end: u32) {
    for (var at = first; at < end; at++) {
        let row = rows[at];
        see_key(found, row.key);
        if row.key.major == ROW_INSTANCE {
            let misordered = row.value < (*found).instance_began || row.value > (*found).generation;
            (*found).bits |= when(INSTANCE_ROWS, row.key.minor != (*found).instance + 1u || misordered);
            (*found).instance = row.key.minor;
            (*found).instance_began = row.value;
        } else if same_key(row.key, Key(ROW_LIVE, 0u)) {
            (*found).live_row = row.value;
        } else if same_key(row.key, Key(ROW_HELD, 0u)) {
            (*found).held_row = row.value;
        } else if same_key(row.key, Key(ROW_FREE, 0u)) {
            (*found).free_row = row.value;
        } else if same_key(row.key, Key(ROW_NEXT_INODE, 0u)) {
            (*found).next_inode_row = row.value;
        } else {
            (*found).bits |= ACCOUNTING_ROW;
        }
    }
}

// The invariants that wait for the walk's end.
fn closing_bits(found: Findings, version: Version) -> BitSet {
    return when(INODE_WATERMARK, found.files > 0u && found.highest_inode >= found.next_inode_row)
        | when(SIZE_BLOCKS, found.unaccounted_bytes != 0u)
        | when(SPACE_TOTAL, found.live_row + found.held_row + found.free_row != segment.geometry.slots)
        | when(INSTANCE_CURRENT, found.instance != version.instance);
}

fn closing_differences(found: Findings) -> BitSet {
    return found.differences
        | when(FILE_MISSING, found.promise.first_file < found.promise.end_file)
        | when(WRONG_CONTENTS, found.promise.first_block < found.promise.end_block);
}

fn compare_slots(found: Findings, sets: ptr<function, SlotSets>) -> BitSet {
    var bits = NO_BITS;
    var live_count = 0u;
    var held_count = 0u;
    for (var at = 0u; at < set_words(); at++) {
        let reached = load_set(sets, REACHED, at);
        let live = load_set(sets, LIVE, at);
        let held = load_set(sets, HELD, at);
        bits |= when(LEAKED, (live & ~reached) != 0u)
            | when(UNALLOCATED, (reached & ~(live | held)) != 0u)
            | when(RELEASED_IN_USE, (held & reached) != 0u)
            | when(RECORDS_OVERLAP, (live & held) != 0u);
        live_count += countOneBits(live);
        held_count += countOneBits(held);
    }
    return bits | when(LIVE_COUNT, found.live_row != live_count) | when(HELD_COUNT, found.held_row != held_count);
}
