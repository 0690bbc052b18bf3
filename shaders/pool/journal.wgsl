// The journal: its replay, its invariants, and the record checker.

// The subject that the journal reaches from a root. A commit applies whole or not at all.
fn replay(root: u32) -> u32 {
    var subject = roots[root].subject;
    var generation = roots[root].version.generation;
    var previous = roots[root].record;
    var ordinal = 0u;
    for (var ahead = 1u; ahead <= segment.geometry.journal; ahead++) {
        let sequence = roots[root].sequence + ahead;
        let copies = records_at(sequence);
        var record = UNSOUND;
        for (var device = 0; device < 2 && record == UNSOUND; device++) {
            let copy = copies[device];
            if copy != UNSOUND && records[copy].sequence == sequence && records[copy].pool == roots[root].pool
                && records[copy].previous == previous && records[copy].generation == generation + 1u
                && records[copy].ordinal == ordinal {
                record = copy;
            }
        }
        if record == UNSOUND {
            break;
        }
        previous = records[record].checksum;
        ordinal++;
        if records[record].commit == 1u {
            subject = records[record].subject;
            generation++;
            ordinal = 0u;
        }
    }
    return subject;
}

fn has_sequence(record: u32, sequence: u32) -> bool {
    return record != UNSOUND && records[record].sequence == sequence;
}

fn disagrees(last: u32, root: u32) -> bool {
    return has_sequence(last, roots[root].sequence)
        && (records[last].checksum != roots[root].record || records[last].subject != roots[root].subject
            || records[last].total != roots[root].records);
}

// Whether a record is the root's own, or shows that the ring has passed them.
fn accounts_for(record: u32, root: u32, sequence: u32) -> bool {
    let own = has_sequence(record, sequence) && records[record].generation == roots[root].version.generation;
    return own || (record != UNSOUND && records[record].sequence >= roots[root].sequence + segment.geometry.journal);
}

// Checks a valid root against its records.
fn check_anchor(root: u32) -> BitSet {
    let last = records_at(roots[root].sequence);
    var accounted = false;
    for (var back = 0u; back < min(roots[root].records, segment.geometry.journal) && !accounted; back++) {
        let sequence = roots[root].sequence - back;
        let copies = records_at(sequence);
        accounted = accounts_for(copies.x, root, sequence) || accounts_for(copies.y, root, sequence);
    }
    return when(JOURNAL_ANCHOR, disagrees(last.x, root) || disagrees(last.y, root))
        | when(ROOT_WITHOUT_RECORDS, !accounted);
}

// Checks a record against the first sound copy of its predecessor.
fn check_chain(record: u32) -> BitSet {
    let sequence = records[record].sequence - 1u;
    let copies = records_at(sequence);
    let before = select(copies.y, copies.x, has_sequence(copies.x, sequence));
    if !has_sequence(before, sequence) {
        return NO_BITS;
    }
    let ended = records[before].commit == 1u;
    return when(JOURNAL_CHAIN, records[record].previous != records[before].checksum)
        | when(JOURNAL_COUNTERS, records[record].generation != records[before].generation + u32(ended))
        | when(JOURNAL_ORDINAL, records[record].ordinal != select(records[before].ordinal + 1u, 0u, ended));
}

fn check_record(record: u32, slot: u32, recovered: bool) -> BitSet {
    let count = records[record].count;
    let ordinal = records[record].ordinal;
    let total = records[record].total;
    var bits = check_chain(record)
        | when(JOURNAL_MISPLACED, records[record].sequence % segment.geometry.journal != slot)
        | when(JOURNAL_FOREIGN, records[record].pool != segment.geometry.pool)
        | when(LABEL_PADDING, records[record].dirty_padding != 0u)
        | when(JOURNAL_FIELDS, count == 0u || count > RECORD_UNITS)
        | when(JOURNAL_ORDINAL, ordinal >= total)
        | when(JOURNAL_COMMIT_MARKER, records[record].commit != u32(ordinal + 1u == total));
    for (var at = 0u; at < min(count, RECORD_UNITS); at++) {
        let named = records[record].units[at];
        if named.slot >= segment.geometry.slots {
            bits |= JOURNAL_FIELDS;
        } else if recovered {
            bits |= when(UNIT_LOST, is_lost(named));
        }
    }
    return bits;
}

// Checks the sound records in one slot. Those of generations `low` to `high` must have their units.
fn check_journal_slot(slot: u32, low: u32, high: u32) -> JournalSlot {
    var checked = JournalSlot(NO_BITS, ~0u, 0u, 0u, 0u);
    let copies = records_at(slot);
    for (var device = 0; device < select(2, 1, copies.x == copies.y); device++) {
        let record = copies[device];
        if record != UNSOUND {
            let generation = records[record].generation;
            checked.bits |= check_record(record, slot, low <= generation && generation <= high);
            checked.oldest = min(checked.oldest, generation);
            checked.newest = max(checked.newest, generation);
        }
    }
    checked.bits |= when(
        JOURNAL_MIRRORS,
        copies.x != UNSOUND && has_sequence(copies.y, records[copies.x].sequence)
            && records[copies.x].checksum != records[copies.y].checksum,
    );
    return checked;
}

fn check_journal(floor: u32, newest: u32, replayed: u32) -> BitSet {
    let low = max(newest, floor);
    var bits = NO_BITS;
    for (var slot = 0u; slot < segment.geometry.journal; slot++) {
        var checked = journal_slots[slot];
        let needs_units = checked.newest >= low && checked.oldest <= replayed;
        if checked.settled == 0u || (needs_units && checked.units_settled == 0u) {
            checked = check_journal_slot(slot, low, replayed);
        }
        bits |= checked.bits | when(JOURNAL_AHEAD, checked.newest > newest + 1u);
    }
    return bits;
}
