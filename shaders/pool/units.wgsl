// The checks that look at the copies of one unit.

fn has_header(unit: u32) -> bool {
    return unit > BAD_HEADER;
}

// What is wrong with one copy that a pointer leads to. It verifies if nothing is.
fn copy_faults(unit: u32, checksum: u32, birth: u32) -> BitSet {
    if !has_header(unit) {
        return select(COPY_MISSING, HEADER_CHECKSUM, unit == BAD_HEADER);
    }
    if units[unit].header.checksum != checksum {
        return POINTER_CHECKSUM | when(SPACE_REUSED, units[unit].header.birth > birth);
    }
    return when(PAYLOAD_CHECKSUM, units[unit].payload_verifies == 0u);
}

fn holds_other_birth(slot: u32, birth: u32) -> bool {
    let copies = units_at(slot);
    return (has_header(copies.x) && units[copies.x].header.birth != birth)
        || (has_header(copies.y) && units[copies.y].header.birth != birth);
}

fn is_lost(named: Named) -> bool {
    let copies = units_at(named.slot);
    return any_bit(copy_faults(copies.x, named.checksum, 0u)) && any_bit(copy_faults(copies.y, named.checksum, 0u));
}

struct Strays {
    bits: BitSet,
    latest_birth: u32,
}

fn scan_copy(strays: ptr<function, Strays>, unit: u32, slot: u32) {
    if has_header(unit) {
        (*strays).bits |= when(STRAY_FOREIGN, units[unit].header.pool != segment.geometry.pool)
            | when(STRAY_MISPLACED, units[unit].header.slot != slot);
        (*strays).latest_birth = max((*strays).latest_birth, units[unit].header.birth);
    }
}

// Checks a slot whether or not anything refers to it. Only headers count: contents may be torn.
fn scan_slot(strays: ptr<function, Strays>, slot: u32) {
    let copies = units_at(slot);
    scan_copy(strays, copies.x, slot);
    if copies.y != copies.x {
        scan_copy(strays, copies.y, slot);
        (*strays).bits |= when(
            STRAY_MIRRORS,
            has_header(copies.x) && has_header(copies.y)
                && units[copies.x].header.serial == units[copies.y].header.serial
                && units[copies.x].header.checksum != units[copies.y].header.checksum,
        );
    }
}
