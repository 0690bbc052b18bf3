// What the host reads back, and the count by which it knows that every thread ran to its end.

struct Report {
    tally: Tally,
    log: array<u32, LOG_WORDS>,
}

var<workgroup> finished_here: atomic<u32>;

// lavapipe gives a thread 65,535 loop iterations in all, and silently cuts every later loop short.
// `canary` is CANARY, read from a buffer so that the compiler cannot remove this loop.
fn loops_are_whole(canary: u32) -> bool {
    var steps = 0u;
    for (var rest = canary; rest != 0u; rest &= rest - 1u) {
        steps = steps * 3u + 1u;
    }
    return steps == 13u;
}

// How many of the workgroup's threads count. Every thread must call this, last.
fn count_threads(counts: bool) -> u32 {
    if counts {
        atomicAdd(&finished_here, 1u);
    }
    workgroupBarrier();
    return atomicLoad(&finished_here);
}

// The same for threads that had work and finished it.
fn count_finished(worked: bool, canary: u32) -> u32 {
    return count_threads(worked && loops_are_whole(canary));
}
