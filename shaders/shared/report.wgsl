// What the host reads back, and the count by which it knows that every thread ran to its end.

struct Report {
    tally: Tally,
    log: array<u32, LOG_WORDS>,
}

var<workgroup> finished_here: atomic<u32>;

const NO_ROOM = 0u;

// An entry of the log is a level, an id and a group's words. Gives the place for those.
fn start_entry(level: u32, id: u32, width: u32) -> u32 {
    let start = atomicAdd(&report.tally.logged, width + 2u);
    if start + width + 2u > LOG_WORDS {
        atomicStore(&report.tally.overflowed, 1u);
        return NO_ROOM;
    }
    report.log[start] = level;
    report.log[start + 1u] = id;
    return start + 2u;
}

fn mixed(hash: u32, word: u32) -> u32 {
    let product = (hash ^ word) * 0x9e3779b1u;
    return product ^ (product >> 15u);
}

// lavapipe gives a thread 65,535 loop iterations in all, and silently cuts every later loop short.
// `canary` is CANARY, read from a buffer so that the compiler cannot remove this loop.
fn loops_are_whole(canary: u32) -> bool {
    var steps = 0u;
    for (var rest = canary; rest != 0u; rest &= rest - 1u) {
        steps = steps * 3u + 1u;
    }
    return steps == 13u;
}

// The workgroup's sum of `count`. Every thread must call this, last.
fn count_together(count: u32) -> u32 {
    atomicAdd(&finished_here, count);
    workgroupBarrier();
    return atomicLoad(&finished_here);
}

// The same, without the threads whose loops were cut short.
fn count_finished(count: u32, canary: u32) -> u32 {
    return count_together(select(0u, count, loops_are_whole(canary)));
}
