// The audit: recovers each state again from raw bytes, and disputes a verdict that says otherwise.
//
// It shares no function, table or memo with the judge. Fields are read at the places that
// docs/design/pool-format.md gives, counted in words. src/pool/gpu/audit.rs builds the input.

struct Pool { id: u32, devices: u32, roots: u32, journal: u32, slots: u32, contents: u32, three: u32 }
// `magic` is 0 unless every checksum in the bytes verifies. `sum` is a unit's share of a verdict's sum.
struct Seal { magic: u32, checksum: u32, sum: u32, entries: u32 }
// In state `n` of a batch, a digit is `least + n / weight % values`.
struct Dial { least: u32, weight: u32, values: u32 }
struct Batch { states: u32, threads: u32 }
struct Findings { audited: atomic<u32>, dispute: atomic<u32> }

@group(0) @binding(0) var<uniform> pool: Pool;
@group(0) @binding(1) var<storage> raw: array<vec4u>;
// One entry for each location, then the branches. See FORK in audit.rs.
@group(0) @binding(2) var<storage> forks: array<u32>;
@group(0) @binding(3) var<storage> seals: array<Seal>;
@group(0) @binding(4) var<storage> seal_count: u32;
// The same two buffers, as the `seal` kernel fills them.
@group(0) @binding(3) var<storage, read_write> new_seals: array<Seal>;
@group(0) @binding(4) var<storage, read_write> sealed: atomic<u32>;
@group(1) @binding(0) var<uniform> batch: Batch;
@group(1) @binding(1) var<storage> dials: array<Dial>;
// For each state, which of the claims is its verdict.
@group(1) @binding(2) var<storage> claim_of: array<u32>;
@group(1) @binding(3) var<storage> claims: array<array<vec4u, 3>>;
@group(1) @binding(4) var<storage, read_write> findings: Findings;

const CONFIG = 0x66634c54u;
const ROOT = 0x74724c54u;
const RECORD = 0x726a4c54u;
const UNIT = 0x6e754c54u;
const NOTHING = 0xffffffffu;

// Of a root and of a record.
const AT_POOL = 1u;
const AT_GENERATION = 2u;
const AT_TABLE = 6u;
const AT_SEQUENCE = 12u;
const AT_PREVIOUS = 13u;
const AT_ORDINAL = 14u;
const AT_COMMIT = 16u;
// Of a unit.
const AT_KIND = 5u;
const AT_LEVEL = 7u;
const AT_COUNT = 9u;
const AT_PAYLOAD_CHECKSUM = 14u;
const AT_PAYLOAD = 16u;
// Of a pointer, which follows the key in an entry.
const AT_CHECKSUM = 2u;
const AT_SERIAL = 4u;
const KEY_WORDS = 2u;
const LINK_WORDS = 8u;
const INODE_WORDS = 16u;
const NODE = 2u;
const INODES = 1u;
const EXTENTS = 2u;
// A table and sixteen levels.
const DEEPEST = 17u;

var<private> state: u32;
var<workgroup> audited_here: atomic<u32>;

fn field(content: u32, at: u32) -> u32 {
    return four_fields(content, at)[at % 4u];
}

// The aligned four that word `at` is among.
fn four_fields(content: u32, at: u32) -> vec4u {
    return raw[content * (CONTENT_WORDS / 4u) + at / 4u];
}

fn crc32c(content: u32, start: u32, end: u32) -> u32 {
    var crc = ~0u;
    for (var at = start; at < end; at++) {
        crc ^= field(content, at);
        for (var bit = 0; bit < 32; bit++) {
            crc = (crc >> 1u) ^ ((crc & 1u) * 0x82f63b78u);
        }
    }
    return ~crc;
}

// False once a driver has begun to cut this thread's loops short.
fn still_loops() -> bool {
    var power = 1u;
    for (var left = pool.three; left != 0u; left >>= 1u) {
        power *= 5u;
    }
    return power == 25u;
}

@compute @workgroup_size(THREADS)
fn seal(@builtin(global_invocation_id) thread: vec3u) {
    let content = thread.x;
    if content >= pool.contents {
        return;
    }
    let magic = field(content, 0u);
    let last = select(select(127u, 255u, magic == CONFIG), AT_PAYLOAD - 1u, magic == UNIT);
    var found = Seal(magic, crc32c(content, 0u, last), 0u, field(content, AT_COUNT));
    var verifies = found.checksum == field(content, last);
    if magic == UNIT {
        found.sum = crc32c(content, AT_PAYLOAD, CONTENT_WORDS);
        verifies &= found.sum == field(content, AT_PAYLOAD_CHECKSUM);
        let is_node = field(content, AT_KIND) == NODE;
        if is_node {
            found.sum = 0u;
            for (var entry = 0u; entry < min(found.entries, 15u); entry++) {
                let start = AT_PAYLOAD + entry * INODE_WORDS;
                found.sum += crc32c(content, start, start + INODE_WORDS);
            }
        }
    }
    found.magic *= u32(verifies);
    new_seals[content] = found;
    atomicAdd(&sealed, u32(still_loops()));
}

fn shown(location: u32) -> u32 {
    var next = forks[location];
    while next >= FORK {
        let dial = dials[forks[next - FORK]];
        next = forks[next - FORK + 1u + dial.least + state / dial.weight % dial.values];
    }
    return next;
}

fn has_config() -> bool {
    for (var location = 0u; location < pool.devices * 2u; location++) {
        let it = shown(location);
        let shape = vec4u(field(it, 2u), field(it, 3u), field(it, 4u), field(it, 5u));
        if seals[it].magic == CONFIG && field(it, AT_POOL) == pool.id
            && all(shape == vec4u(pool.devices, pool.roots, pool.journal, pool.slots)) {
            return true;
        }
    }
    return false;
}

fn newest_root() -> u32 {
    var newest = NOTHING;
    var latest = 0u;
    for (var slot = 0u; slot < pool.roots; slot++) {
        let it = shown(pool.devices * 2u + slot);
        let generation = field(it, AT_GENERATION);
        if seals[it].magic == ROOT && field(it, AT_POOL) == pool.id && generation >= latest
            && generation % pool.roots == slot {
            newest = it;
            latest = generation;
        }
    }
    return newest;
}

// The last commit record that the journal leads to, or else the root.
fn end_of_journal(root: u32) -> u32 {
    var end = root;
    var previous = field(root, AT_PREVIOUS);
    var ordinal = 0u;
    for (var step = 1u; step <= pool.journal; step++) {
        let sequence = field(root, AT_SEQUENCE) + step;
        let due = vec4u(sequence, previous, field(end, AT_GENERATION) + 1u, ordinal);
        var taken = NOTHING;
        for (var device = 0u; device < pool.devices && taken == NOTHING; device++) {
            let it = shown(pool.devices * 2u + pool.roots + device * pool.journal + sequence % pool.journal);
            let has = vec4u(
                field(it, AT_SEQUENCE), field(it, AT_PREVIOUS), field(it, AT_GENERATION), field(it, AT_ORDINAL),
            );
            if seals[it].magic == RECORD && field(it, AT_POOL) == pool.id && all(has == due) {
                taken = it;
            }
        }
        if taken == NOTHING {
            break;
        }
        previous = seals[taken].checksum;
        ordinal++;
        if field(taken, AT_COMMIT) == 1u {
            end = taken;
            ordinal = 0u;
        }
    }
    return end;
}

struct Reading { whole: bool, bad_copy: bool, files: u32, sum: u32 }

fn is_unit(content: u32, checksum: u32) -> bool {
    let found = seals[content];
    return (found.magic == UNIT) & (found.checksum == checksum);
}

// The content that the pointer at word `at` of `holder` leads to, or NOTHING. A pointer starts amid four words.
fn follow(holder: u32, at: u32, reading: ptr<function, Reading>) -> u32 {
    let targets = four_fields(holder, at).zw;
    if max(targets.x, targets.y) >= pool.devices * pool.slots {
        return NOTHING;
    }
    let units = pool.devices * (2u + pool.journal) + pool.roots;
    let copies = vec2u(shown(units + targets.x), shown(units + targets.y));
    let checksum = four_fields(holder, at + AT_CHECKSUM).x;
    var good = vec2<bool>(is_unit(copies.x, checksum));
    if copies.y != copies.x {
        good.y = is_unit(copies.y, checksum);
    }
    (*reading).bad_copy |= !all(good);
    return select(select(NOTHING, copies.y, good.y), copies.x, good.x);
}

// Follows every pointer from a root or a record. A malformed tree may read either way, but it ends.
fn read_version(label: u32) -> Reading {
    var reading: Reading;
    var node = follow(label, AT_TABLE, &reading);
    if node == NOTHING {
        return reading;
    }
    // Each holds a node above this one, times 32, and its next entry.
    var above: array<u32, DEEPEST>;
    var depth = 0u;
    var entry = 0u;
    var tree = 0u;
    var followed = 1u;
    loop {
        if entry >= min(seals[node].entries, 30u) {
            if depth == 0u {
                reading.whole = true;
                break;
            }
            depth--;
            node = above[depth] / 32u;
            entry = above[depth] % 32u;
            continue;
        }
        let pointer = AT_PAYLOAD + entry * LINK_WORDS + KEY_WORDS;
        entry++;
        if depth == 0u {
            tree = four_fields(node, pointer).x;
            if four_fields(node, pointer + AT_SERIAL).z == 0u {
                continue;
            }
        }
        let child = follow(node, pointer, &reading);
        followed++;
        if child == NOTHING || followed > pool.slots {
            break;
        }
        if depth > 0u && field(node, AT_LEVEL) == 0u {
            reading.sum += seals[child].sum;
        } else if tree == EXTENTS || field(child, AT_LEVEL) > 0u {
            if depth == DEEPEST {
                break;
            }
            above[depth] = node * 32u + entry;
            depth++;
            node = child;
            entry = 0u;
        } else if tree == INODES {
            reading.files += seals[child].entries;
            reading.sum += seals[child].sum;
        }
    }
    return reading;
}

// Four words of this state's verdict: its bits, its recovery with the journal, or the one without.
fn claimed(part: u32) -> vec4u {
    return claims[claim_of[state]][part];
}

fn names(bits: vec4u, wanted: vec4u) -> bool {
    return any((bits & wanted) != vec4u());
}

// The number of the first objection to this state's verdict, or 0.
fn objection() -> u32 {
    let bits = claimed(0u);
    var label = newest_root();
    let mounts = label != NOTHING && has_config();
    var reading: Reading;
    for (var part = 2u; part > 0u; part--) {
        let claim = claimed(part);
        let bare = part == 2u;
        if mounts == (claim.x == CLAIMS_NO_ROOT) || mounts == names(bits, select(NO_ROOT, BARE_NO_ROOT, bare)) {
            return WRONG_MOUNT;
        }
        if !mounts {
            continue;
        }
        let root = label;
        if !bare {
            label = end_of_journal(root);
        }
        if claim.y != field(label, AT_GENERATION) {
            return WRONG_ROOT;
        }
        if bare || label != root {
            reading = read_version(label);
        }
        let walked = claim.x == CLAIMS_WALKED;
        if walked && !reading.whole {
            return WRONG_WALK;
        }
        let groundless = !walked && reading.whole && !names(bits, MALFORMED);
        if groundless || walked == names(bits, select(FAILED, BARE_FAILED, bare)) {
            return WRONG_FAILURE;
        }
        if walked && reading.bad_copy && !names(bits, ONE_BAD_COPY) {
            return WRONG_COPIES;
        }
        if walked && (claim.z != reading.files || claim.w != reading.sum) {
            return WRONG_SUM;
        }
    }
    return 0u;
}

@compute @workgroup_size(THREADS)
fn audit(@builtin(global_invocation_id) thread: vec3u, @builtin(local_invocation_index) local: u32) {
    if thread.x < batch.threads && seal_count == pool.contents {
        var audited = 0u;
        // Inverted, so that the lowest state wins and 0 is no dispute.
        var dispute = 0u;
        for (state = thread.x; state < batch.states; state += batch.threads) {
            let found = objection();
            dispute = max(dispute, select(0u, ~(state * OBJECTIONS + found), found != 0u));
            audited++;
        }
        if still_loops() {
            atomicAdd(&audited_here, audited);
            if dispute != 0u {
                atomicMax(&findings.dispute, dispute);
            }
        }
    }
    workgroupBarrier();
    if local == 0u {
        atomicAdd(&findings.audited, atomicLoad(&audited_here));
    }
}
