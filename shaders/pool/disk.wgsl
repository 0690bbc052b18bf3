// The tables, and the disk as one state shows it. The structures are in src/pool/gpu/structures.rs.

@group(0) @binding(0) var<storage> promises: array<PromiseFacts>;
@group(0) @binding(1) var<storage> promised_inodes: array<PromisedInode>;
@group(0) @binding(2) var<storage> promised_blocks: array<PromisedBlock>;
// Dispatches run one after another, so all of a stream's can share it.
@group(0) @binding(3) var<storage, read_write> scratch: array<u32>;

@group(1) @binding(0) var<uniform> segment: Segment;
@group(1) @binding(1) var<storage> places: array<Place>;
@group(1) @binding(2) var<storage> terms: array<Term>;
@group(1) @binding(3) var<storage> choices: array<u32>;
@group(1) @binding(4) var<storage> varying_slots: array<u32>;
@group(1) @binding(5) var<storage> configs: array<ConfigFacts>;
@group(1) @binding(6) var<storage> roots: array<RootFacts>;
@group(1) @binding(7) var<storage> records: array<RecordFacts>;
@group(1) @binding(8) var<storage> subjects: array<Version>;
@group(1) @binding(9) var<storage> units: array<UnitFacts>;
@group(1) @binding(10) var<storage> inodes: array<InodeEntry>;
@group(1) @binding(11) var<storage> links: array<LinkEntry>;
@group(1) @binding(12) var<storage> rows: array<RowEntry>;
// Zeroed by the host, and filled by the prepare kernels.
@group(1) @binding(13) var<storage, read_write> walks: array<Walk>;
@group(1) @binding(14) var<storage, read_write> anchors: array<Anchor>;
@group(1) @binding(15) var<storage, read_write> journal_slots: array<JournalSlot>;
@group(1) @binding(16) var<storage, read_write> gathered: Gathered;
@group(1) @binding(17) var<storage, read_write> memo: Memo;

const NO_BITS = BitSet();

var<private> thread_number: u32;
// Whether anything read so far can differ between states. Work that leaves it false holds in all.
var<private> read_varying: bool;
// Set if "all" means the states of the batch in hand, and not those of the segment.
var<private> is_for_batch: bool;
var<private> look_ups: u32;

fn when(bit: BitSet, condition: bool) -> BitSet {
    return select(NO_BITS, bit, condition);
}

fn any_bit(bits: BitSet) -> bool {
    return any(bits != NO_BITS);
}

fn same_key(one: Key, other: Key) -> bool {
    return one.major == other.major && one.minor == other.minor;
}

fn varying_value(digit: u32) -> u32 {
    read_varying |= !is_for_batch || digits[digit].mask != 0u;
    return digit_value(digit);
}

// What a location holds in this state, as an index into the table of its kind.
fn item_at(location: u32) -> u32 {
    look_ups++;
    let place = places[location];
    if place.terms == 0u {
        return place.first;
    }
    var choice = place.first + varying_value(place.digit);
    for (var at = 1u; at < place.terms; at++) {
        let term = terms[place.first_term + at];
        choice += term.stride * varying_value(term.digit);
    }
    return choices[choice];
}

fn root_at(slot: u32) -> u32 {
    return item_at(segment.first_root + slot);
}

// The items at one offset on each device. With one device, the second is UNSOUND.
fn mirrored(first: u32, device_stride: u32) -> vec2u {
    var items = vec2u(item_at(first), UNSOUND);
    if segment.geometry.devices > 1u {
        items.y = item_at(first + device_stride);
    }
    return items;
}

fn records_at(sequence: u32) -> vec2u {
    return mirrored(segment.first_record + sequence % segment.geometry.journal, segment.geometry.journal);
}

fn units_at(slot: u32) -> vec2u {
    return mirrored(segment.first_unit + slot, segment.geometry.slots);
}

fn is_published(version: Version) -> bool {
    return version.generation < segment.published
        && promises[version.generation].table_checksum == version.table.checksum;
}
