// All that a user's shader can name. docs/reference/shaders.md describes each.

struct OracleBit {
    number: u32,
}

struct UnjudgedReason {
    number: u32,
}

fn flag(bit: OracleBit) {
    flagged |= 1u << min(bit.number, 31u);
}

fn give_up(reason: UnjudgedReason) {
    fail(FAULT_OWN + min(reason.number, 255u - FAULT_OWN));
}

fn without_recovery(outcome: u32) {
    has_second = true;
    second_outcome = outcome;
}

fn marks() -> u32 {
    return setting.marks;
}

fn exists() -> bool {
    asked_exists = true;
    observed |= setting.renamed;
    return own_file != NOWHERE;
}

fn file_size() -> u64 {
    observed |= setting.resized;
    return own_size;
}

fn byte_at(at: u64) -> u32 {
    return u32(read_bytes(at, 1u));
}

fn le16(at: u64) -> u32 {
    return u32(read_bytes(at, 2u));
}

fn le32(at: u64) -> u32 {
    return u32(read_bytes(at, 4u));
}

fn le64(at: u64) -> u64 {
    return read_bytes(at, 8u);
}

fn be16(at: u64) -> u32 {
    return swapped(le16(at)) >> 16u;
}

fn be32(at: u64) -> u32 {
    return swapped(le32(at));
}

fn be64(at: u64) -> u64 {
    let little = le64(at);
    return (u64(swapped(u32(little))) << 32u) | u64(swapped(u32(little >> 32u)));
}

fn skip_zeros(at: u64, end: u64) -> u64 {
    if at < end && end > own_size {
        fail(FAULT_READ);
        return end;
    }
    for (var here = at; here < end; here = near_end) {
        seek(here);
        if near_data != ZEROS {
            return here;
        }
    }
    return end;
}

fn crc32c(seed: u32, at: u64, length: u64) -> u32 {
    return sum_range(false, seed, at, length);
}

fn crc32(seed: u32, at: u64, length: u64) -> u32 {
    return sum_range(true, seed, at, length);
}
