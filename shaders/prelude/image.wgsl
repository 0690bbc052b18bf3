// The file as one state shows it. The structures are in src/judge/shader/tables.rs.

@group(0) @binding(0) var<uniform> setting: Setting;

@group(1) @binding(0) var<storage> starts: array<u64>;
@group(1) @binding(1) var<storage> spans: array<Span>;
@group(1) @binding(2) var<storage> layers: array<Layer>;
@group(1) @binding(3) var<storage> links: array<Link>;
@group(1) @binding(4) var<storage> sizings: array<Sizing>;
@group(1) @binding(5) var<storage> contents: array<u32>;
@group(1) @binding(8) var<storage> signposts: array<u32>;

// The index of the inode that the path names in this state.
var<private> own_file: u32;
var<private> own_size: u64;
// The span last read, as offsets in the file, and where this state's bytes of it start.
var<private> near_start: u64;
var<private> near_end: u64;
var<private> near_data: u32;
// Whether anything was read that the tables watch.
var<private> observed: u32;

fn holds(condition: Condition) -> bool {
    let value = digit_value(condition.digit);
    return ((value >= condition.least) & (value <= condition.most)) | (value == condition.also);
}

fn find_file() {
    var depth = 0u;
    for (var at = 0u; at < setting.links; at++) {
        let link = links[at];
        if link.depth == depth && link.directory == own_file && holds(link.condition) {
            own_file = link.leads_to;
            depth++;
        }
    }
    if depth != setting.depth {
        own_file = NOWHERE;
    }
    for (var at = 0u; at < setting.sizings; at++) {
        let sizing = sizings[at];
        if sizing.file == own_file && holds(sizing.condition) {
            own_size = max(own_size, (u64(sizing.high) << 32u) | u64(sizing.low));
            if sizing.exact != 0u {
                break;
            }
        }
    }
}

// Makes the span that holds `at` the near one. `at` must be below the size.
fn seek(at: u64) {
    if at >= near_start && at < near_end {
        return;
    }
    let origin = u64(own_file) << FILE_SHIFT;
    let signpost = u32(min((origin + at) >> setting.signpost_shift, u64(setting.last_signpost)));
    var low = signposts[signpost];
    var high = signposts[signpost + 1u] + 1u;
    while low + 1u < high {
        let middle = (low + high) / 2u;
        let is_after = starts[middle] > origin + at;
        high = select(high, middle, is_after);
        low = select(middle, low, is_after);
    }
    near_start = starts[low] - origin;
    near_end = starts[low + 1u] - origin;
    observed |= spans[low].watched;
    var layer = spans[low].first_layer;
    while !holds(layers[layer].condition) {
        layer++;
    }
    near_data = layers[layer].data;
}

fn is_inside(at: u64, length: u64) -> bool {
    return at <= own_size && length <= own_size - at;
}

// From one to eight bytes, the first being the least significant.
fn read_bytes(at: u64, length: u32) -> u64 {
    if !is_inside(at, u64(length)) {
        fail(FAULT_READ);
        return 0lu;
    }
    var value = 0lu;
    var done = 0u;
    loop {
        let here = at + u64(done);
        seek(here);
        let taken = u32(min(u64(length - done), near_end - here));
        if near_data != ZEROS {
            let byte = near_data + u32(here - near_start);
            let skipped = byte % 4u * 8u;
            var eight = (u64(contents[byte / 4u + 1u]) << 32u) | u64(contents[byte / 4u]);
            if skipped != 0u {
                eight = (eight >> skipped) | (u64(contents[byte / 4u + 2u]) << (64u - skipped));
            }
            value |= (eight & (~0lu >> (64u - 8u * taken))) << (8u * done);
        }
        done += taken;
        continuing {
            break if done >= length;
        }
    }
    return value;
}

fn swapped(word: u32) -> u32 {
    return (word << 24u) | ((word & 0xff00u) << 8u) | ((word >> 8u) & 0xff00u) | (word >> 24u);
}
