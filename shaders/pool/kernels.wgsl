// The entry points. Three prepare a segment, in this order, and the last judges a block of it.
//
// A prepare kernel works under any one mask. What it finds without reading a varying location
// holds under all, and only that is marked settled. A memo that is never written is not settled.

fn is_settled() -> u32 {
    return u32(!read_varying && loops_are_whole(segment.canary));
}

@compute @workgroup_size(GROUP_THREADS)
fn prepare_walks(@builtin(global_invocation_id) thread: vec3u) {
    if thread.x < segment.subjects {
        thread_number = thread.x;
        var walk = walk_version(subjects[thread.x]);
        walk.settled = is_settled();
        walks[thread.x] = walk;
    }
}

fn prepare_journal_slot(slot: u32) {
    // Once with no generation needing its units, and once with every generation.
    for (var with_units = 0u; with_units < 2u; with_units++) {
        read_varying = false;
        var checked = check_journal_slot(slot, 1u - with_units, with_units * ~0u);
        if with_units == 0u {
            checked.settled = is_settled();
            journal_slots[slot] = checked;
        } else if !any_bit(checked.bits & UNIT_LOST) {
            journal_slots[slot].units_settled = is_settled();
        }
    }
}

fn prepare_unit_slot(slot: u32) {
    read_varying = false;
    var strays: Strays;
    scan_slot(&strays, slot);
    if !read_varying {
        for (var word = 0; word < 4; word++) {
            atomicOr(&gathered.stray_bits[word], strays.bits[word]);
        }
        atomicMax(&gathered.latest_birth, strays.latest_birth);
    }
    atomicAdd(&gathered.scanned, u32(loops_are_whole(segment.canary)));
}

@compute @workgroup_size(GROUP_THREADS)
fn prepare_scan(@builtin(global_invocation_id) thread: vec3u) {
    if thread.x != UNSOUND && thread.x < arrayLength(&anchors) {
        anchors[thread.x].bits = check_anchor(thread.x);
        anchors[thread.x].settled = is_settled();
    }
    if thread.x < segment.geometry.journal {
        prepare_journal_slot(thread.x);
    }
    if thread.x < segment.geometry.slots {
        prepare_unit_slot(thread.x);
    }
}

@compute @workgroup_size(1)
fn prepare_frame() {
    for (var word = 0; word < 4; word++) {
        memo.stray_bits[word] = atomicLoad(&gathered.stray_bits[word]);
    }
    memo.latest_birth = atomicLoad(&gathered.latest_birth);
    memo.scanned = atomicLoad(&gathered.scanned);
    memo.labels = read_labels();
    memo.labels_settled = is_settled();
    memo.frame = recover();
    memo.frame_settled = is_settled();
}

// Rows are stored a word at a time, so that neighbouring threads write neighbouring words.
fn store_words(state: u32, first: u32, four: vec4u) {
    words[first * batch.states + state] = four.x;
    words[(first + 1u) * batch.states + state] = four.y;
    words[(first + 2u) * batch.states + state] = four.z;
    words[(first + 3u) * batch.states + state] = four.w;
}

fn outcome_words(outcome: Outcome) -> vec4u {
    return vec4u(outcome.kind, outcome.root, outcome.files, outcome.contents);
}

@compute @workgroup_size(GROUP_THREADS)
fn judge(@builtin(global_invocation_id) thread: vec3u, @builtin(local_invocation_index) local: u32) {
    let works = thread.x < batch.states && memo.scanned == segment.geometry.slots;
    if works {
        thread_number = thread.x;
        decode_state(thread.x);
        let row = judge_state();
        store_words(thread.x, 0u, row.bits);
        store_words(thread.x, 4u, outcome_words(row.replayed));
        store_words(thread.x, 8u, outcome_words(row.bare));
        // One thread of each workgroup is the sample, and a different one in the next.
        if local == thread.x / GROUP_THREADS % GROUP_THREADS {
            atomicAdd(&report.tally.sampled, 1u);
            atomicAdd(&report.tally.look_ups, look_ups);
        }
    }
    let finished = count_finished(works, segment.canary);
    if local == 0u {
        atomicAdd(&report.tally.judged, finished);
    }
}
