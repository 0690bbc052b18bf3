// Reads every unit of one version, depth first and by entry, and checks each against its pointer.
// A walk ends at the first unit that it cannot use, and then reports on that unit alone.
//
// WGSL has no recursion and drivers inline every call, so one loop follows every pointer.

// A walk's sets of slots: those that it reached, and those recorded as in use and as released.
const REACHED = 0u;
const LIVE = 1u;
const HELD = 2u;

// Adds a slot to a set, and says whether it was there.
fn insert(sets: ptr<function, SlotSets>, which: u32, slot: u32) -> bool {
    let word = load_set(sets, which, slot / 32u);
    let bit = 1u << (slot % 32u);
    store_set(sets, which, slot / 32u, word | bit);
    return (word & bit) != 0u;
}

// A pointer, and what the way to it says of its unit.
struct Way {
    pointer: Pointer,
    kind: u32,
    tree: u32,
    // A tree's root may be at any level.
    any_level: bool,
    level: u32,
    keyed: bool,
    key: Key,
    parent_birth: u32,
}

struct Followed {
    // UNSOUND if the walk cannot go on. Then `bits` says why.
    unit: u32,
    missing: bool,
    bits: BitSet,
}

fn entry_width(way: Way) -> u32 {
    if way.kind == CLASS_DATA {
        return 1u;
    }
    if way.pointer.level > 0u || way.tree == TREE_TABLE || way.tree == TREE_EXTENTS {
        return LINK_ENTRY_BYTES;
    }
    return select(ROW_ENTRY_BYTES, INODE_ENTRY_BYTES, way.tree == TREE_INODES);
}

fn follow(way: Way, version: Version, sets: ptr<function, SlotSets>) -> Followed {
    let geometry = segment.geometry;
    let pointer = way.pointer;
    let locations = vec2u(pointer.locations[0], pointer.locations[1]);
    let misdirected = when(LOCATION_RANGE, max(locations.x, locations.y) >= geometry.devices * geometry.slots)
        | when(TREE_DEPTH, select(pointer.level != way.level, pointer.level >= MAX_LEVELS, way.any_level));
    if any_bit(misdirected) {
        return Followed(UNSOUND, false, misdirected);
    }
    let slot = locations.x % geometry.slots;
    if insert(sets, REACHED, slot) {
        return Followed(UNSOUND, false, UNIT_SHARED);
    }

    let copies = vec2u(item_at(segment.first_unit + locations.x), item_at(segment.first_unit + locations.y));
    let first = copy_faults(copies.x, pointer.checksum, pointer.birth);
    let second = copy_faults(copies.y, pointer.checksum, pointer.birth);
    if any_bit(first) && any_bit(second) {
        return Followed(UNSOUND, true, first | second);
    }
    let unit = select(copies.x, copies.y, any_bit(first));
    let facts = units[unit];
    let header = facts.header;
    let width = entry_width(way);
    let malformed = when(UNIT_CLASS, header.kind != way.kind)
        | when(HEADER_LEVEL, header.level != pointer.level)
        | when(ENTRY_WIDTH, header.entry_bytes != width)
        | when(NODE_EMPTY, header.count == 0u)
        | when(NODE_OVERFULL, min(header.count, PAYLOAD_BYTES + 1u) * width > PAYLOAD_BYTES);
    if any_bit(malformed) {
        return Followed(UNSOUND, false, malformed);
    }

    let bits = first | second
        | when(MIRRORS_DIFFER, any_bit(first | second))
        | when(HEADER_IDENTITY, header.serial != pointer.serial || header.slot != slot)
        | when(HEADER_KEY_RANGE, !same_key(header.first, facts.first_key) || !same_key(header.last, facts.last_key))
        | when(HEADER_BIRTH, header.birth != pointer.birth)
        | when(HEADER_TREE, header.tree != way.tree)
        | when(HEADER_POOL, header.pool != geometry.pool)
        | when(UNIT_PADDING, facts.dirty_padding != 0u)
        | when(LOCATION_ORDER, any(locations != vec2u(slot, (geometry.devices - 1u) * geometry.slots + slot)))
        | when(BORN_LATER, pointer.birth > version.generation)
        | when(CHILD_NEWER, pointer.birth > way.parent_birth)
        | when(SERIAL_WATERMARK, pointer.serial >= version.next_serial)
        | when(SEPARATOR, way.keyed && !same_key(way.key, facts.first_key));
    return Followed(unit, false, bits);
}

fn lists_the_trees(first: u32, end: u32) -> bool {
    var right = end - first == TREE_ACCOUNTING - TREE_INODES + 1u;
    for (var at = first; right && at < end; at++) {
        right = same_key(links[at].key, Key(TREE_INODES + at - first, 0u));
    }
    return right;
}

// The links of a node that are still to be followed.
struct Cursor {
    next: u32,
    end: u32,
    birth: u32,
}

fn walk_version(version: Version) -> Walk {
    var sets: SlotSets;
    start_sets(&sets);
    // `here` is the node at `level`, and `above` holds its `depth` ancestors below the table.
    var above: array<Cursor, MAX_LEVELS>;
    var table: Cursor;
    var here: Cursor;
    var depth = 0u;
    var level = 0u;

    var found = start_findings(version);
    var way = Way(version.table, CLASS_NODE, TREE_TABLE, false, 0u, false, Key(), version.generation);
    var followed: Followed;
    var finished = false;
    while !finished {
        followed = follow(way, version, &sets);
        if followed.unit == UNSOUND {
            break;
        }
        found.bits |= followed.bits;
        let first = units[followed.unit].entries;
        let end = first + units[followed.unit].header.count;
        if way.kind == CLASS_DATA {
            see_block(&found, way.key, followed.unit);
        } else if way.tree == TREE_TABLE {
            if !lists_the_trees(first, end) {
                followed.bits = TABLE_ENTRIES;
                break;
            }
            table = Cursor(first, end, way.pointer.birth);
        } else if entry_width(way) == LINK_ENTRY_BYTES {
            if !way.any_level {
                above[depth] = here;
                depth++;
            }
            here = Cursor(first, end, way.pointer.birth);
            level = way.pointer.level;
        } else if way.tree == TREE_INODES {
            see_inodes(&found, first, end);
        } else if way.tree == TREE_ALLOCATION {
            see_allocation(&found, first, end, &sets);
        } else {
            see_accounting(&found, first, end);
        }

        while here.next == here.end && depth > 0u {
            depth--;
            level++;
            here = above[depth];
        }
        if here.next != here.end {
            let link = links[here.next];
            let kind = select(CLASS_NODE, CLASS_DATA, level == 0u);
            way = Way(link.pointer, kind, way.tree, false, max(level, 1u) - 1u, true, link.key, here.birth);
            here.next++;
        } else {
            while table.next != table.end && links[table.next].pointer.serial == 0u {
                table.next++;
            }
            finished = table.next == table.end;
            if !finished {
                let link = links[table.next];
                way = Way(link.pointer, CLASS_NODE, link.key.major, true, 0u, false, Key(), table.birth);
                table.next++;
                found.any_key = false;
            }
        }
    }

    var walk: Walk;
    walk.if_recovered = when(UNPUBLISHED_ROOT, !found.published);
    if finished {
        walk.bits = found.bits | closing_bits(found, version) | compare_slots(found, &sets);
        walk.if_recovered |= when(closing_differences(found), found.published);
        walk.outcome = Outcome(OUTCOME_WALKED, version.generation, found.files, found.contents);
    } else {
        walk.bits = followed.bits;
        walk.if_recovered |= WALK_FAILED;
        walk.outcome = Outcome(OUTCOME_FAILED, version.generation, 0u, 0u);
        walk.unit_missing = u32(followed.missing);
    }
    return walk;
}
