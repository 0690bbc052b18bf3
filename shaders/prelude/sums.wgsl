// CRCs of ranges, from the tables of src/judge/shader/sums.rs. No byte is summed for a state but at a range's edges.

@group(1) @binding(6) var<storage> castagnoli_table: array<u32>;
@group(1) @binding(7) var<storage> ieee_table: array<u32>;

fn sum_word(ieee: bool, at: u32) -> u32 {
    if ieee {
        return ieee_table[at];
    }
    return castagnoli_table[at];
}

// What `length` zero bytes make of a running CRC.
fn through_zeros(ieee: bool, start: u32, length: u64) -> u32 {
    var crc = start;
    for (var rest = length; rest != 0lu; rest &= rest - 1lu) {
        let power = select(32u + countTrailingZeros(u32(rest >> 32u)), countTrailingZeros(u32(rest)), u32(rest) != 0u);
        var next = 0u;
        for (var place = 0u; place < 8u; place++) {
            next ^= sum_word(ieee, (power * 8u + place) * 16u + ((crc >> (4u * place)) & 15u));
        }
        crc = next;
    }
    return crc;
}

// The running CRC of the uploaded bytes before this one.
fn sum_before(ieee: bool, byte: u32) -> u32 {
    let odd = contents[byte / 4u] & ((1u << (byte % 4u * 8u)) - 1u);
    return through_zeros(ieee, sum_word(ieee, SHIFT_WORDS + byte / 4u) ^ odd, u64(byte % 4u));
}

fn sum_range(ieee: bool, seed: u32, at: u64, length: u64) -> u32 {
    if !is_inside(at, length) {
        fail(FAULT_READ);
        return 0u;
    }
    var crc = ~seed;
    for (var here = at; here < at + length; here = near_end) {
        seek(here);
        let taken = min(at + length, near_end) - here;
        var edges = vec2u();
        if near_data != ZEROS {
            let byte = near_data + u32(here - near_start);
            edges = vec2u(sum_before(ieee, byte), sum_before(ieee, byte + u32(taken)));
        }
        crc = through_zeros(ieee, crc ^ edges.x, taken) ^ edges.y;
    }
    return ~crc;
}
