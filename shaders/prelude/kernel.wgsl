// The entry point around a user's `judge`, and the guards that src/judge/shader/guards.rs puts into its code.

// The first reason for which this state has no verdict.
var<private> fault: u32 = NO_FAULT;
var<private> flagged: u32;
var<private> steps_taken: u32;
var<private> asked_exists: bool;
var<private> has_second: bool;
var<private> second_outcome: u32;

fn fail(why: u32) {
    if fault == NO_FAULT {
        fault = why;
    }
}

// After any fault, every loop of the user's ends at its next turn.
fn out_of_steps() -> bool {
    steps_taken++;
    if steps_taken > MOST_STEPS {
        fail(FAULT_STEPS);
    }
    return fault != NO_FAULT;
}

fn checked_index(index: u64, length: u32) -> u32 {
    if index >= u64(length) {
        fail(FAULT_INDEX);
        return 0u;
    }
    return u32(index);
}

@compute @workgroup_size(GROUP_THREADS)
fn main(@builtin(global_invocation_id) thread: vec3u, @builtin(local_invocation_index) local: u32) {
    let works = thread.x < batch.states;
    if works {
        decode_state(thread.x);
        find_file();
        let first = judge();
        let second = select(first, second_outcome, has_second);
        if max(first, second) > 255u {
            fail(FAULT_OUTCOME);
        }
        if own_file == NOWHERE && !asked_exists {
            fault = FAULT_MISSING;
        }
        if fault != FAULT_STEPS && !loops_are_whole(setting.canary) {
            fault = FAULT_CUT;
        }
        let is_judged = fault == NO_FAULT;
        words[thread.x] = select(0u, flagged, is_judged);
        words[batch.states + thread.x] = fault | select(0u, (first << 8u) | (second << 16u), is_judged) | (observed << 24u);
    }
    let finished = count_together(u32(works));
    if local == 0u {
        atomicAdd(&report.tally.judged, finished);
    }
}
