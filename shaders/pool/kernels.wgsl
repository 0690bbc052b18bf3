// The entry points. Three prepare a segment, in this order, and the others prepare and judge a batch of it.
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
    settle_frame();
    memo.is_final = memo.frame_settled;
}

// A batch fixes the highest digits, which are often those of the root and the journal.
@compute @workgroup_size(1)
fn prepare_batch() {
    if memo.is_final == 0u {
        is_for_batch = true;
        settle_frame();
    }
}

fn settle_frame() {
    memo.labels = read_labels();
    memo.labels_settled = is_settled();
    memo.frame = recover();
    memo.frame_settled = is_settled();
}

fn outcome_words(outcome: Outcome) -> vec4u {
    return vec4u(outcome.kind, outcome.root, outcome.files, outcome.contents);
}

// Four words of a row, from the word `first`. A test of the audit may spoil one.
fn reported(state: u32, first: u32, four: vec4u) -> vec4u {
    if state != segment.spoiled_state {
        return four;
    }
    return select(four, vec4u(segment.spoiled_value), vec4u(0u, 1u, 2u, 3u) + first == vec4u(segment.spoiled_word));
}

// Leaves the id of each state's row in `words`. A thread takes several states, whose rows are often equal.
fn judge_states(thread: u32, local: u32, frame_is_settled: bool) -> u32 {
    var judged = 0u;
    var last: array<vec4u, 3>;
    var id = 0u;
    thread_number = thread;
    for (var state = thread; state < batch.states; state += batch.threads) {
        decode_state(state);
        var frame = memo.frame;
        if !frame_is_settled {
            frame = recover();
        }
        let row = with_strays(frame);
        let a = reported(state, 0u, row.bits);
        let b = reported(state, 4u, outcome_words(row.replayed));
        let c = reported(state, 8u, outcome_words(row.bare));
        if judged == 0u || any(((a ^ last[0]) | (b ^ last[1]) | (c ^ last[2])) != vec4u()) {
            id = id_of_row(RowWords(a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, c.x, c.y, c.z, c.w));
            last = array(a, b, c);
        }
        words[state] = id;
        judged++;
    }
    // One thread of each workgroup is the sample, and a different one in the next.
    if local == thread / GROUP_THREADS % GROUP_THREADS {
        atomicAdd(&report.tally.sampled, judged);
        atomicAdd(&report.tally.look_ups, look_ups);
    }
    return judged;
}

fn judge_if(thread: u32, local: u32, frame_is_settled: bool) {
    var judged = 0u;
    if thread < batch.threads && memo.scanned == segment.geometry.slots && (memo.frame_settled != 0u) == frame_is_settled {
        judged = judge_states(thread, local, frame_is_settled);
    }
    let finished = count_finished(judged, segment.canary);
    if local == 0u && finished != 0u {
        atomicAdd(&report.tally.judged, finished);
    }
}

// Both run, and one has work. Without the code of a recovery, the card holds more threads at a time.
@compute @workgroup_size(GROUP_THREADS)
fn judge_settled(@builtin(global_invocation_id) thread: vec3u, @builtin(local_invocation_index) local: u32) {
    judge_if(thread.x, local, true);
}

@compute @workgroup_size(GROUP_THREADS)
fn judge_unsettled(@builtin(global_invocation_id) thread: vec3u, @builtin(local_invocation_index) local: u32) {
    judge_if(thread.x, local, false);
}
