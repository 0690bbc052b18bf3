// One level of the reduction: gives equal groups of words one id, and logs each distinct group once.
//
// At level 0 a group is a state's row. At each later level it is a run of the ids of the level
// before. Groups are compared word for word, so a hash collision costs only a probe. A pass reads
// only what earlier passes wrote, so threads need no order among themselves.

@group(0) @binding(0) var<uniform> level: Level;
@group(0) @binding(1) var<storage, read_write> words: array<u32>;
// For each id, one more than the number of the first group to take it. Zeroed before each pass.
@group(0) @binding(2) var<storage, read_write> owners: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read_write> report: Report;

fn word(group: u32, at: u32) -> u32 {
    return words[level.input + group * level.group_stride + at * level.word_stride];
}

fn equal(group: u32, other: u32) -> bool {
    var difference = 0u;
    for (var at = 0u; at < level.width; at++) {
        difference |= word(group, at) ^ word(other, at);
    }
    return difference == 0u;
}

fn log_group(group: u32, id: u32) {
    let start = start_entry(level.number, id, level.width);
    for (var at = 0u; start != NO_ROOM && at < level.width; at++) {
        report.log[start + at] = word(group, at);
    }
}

fn intern(group: u32) -> u32 {
    var hash = 0u;
    for (var at = 0u; at < level.width; at++) {
        hash = mixed(hash, word(group, at));
    }
    var id = hash % level.ids;
    for (var probe = 0u; probe < MAX_PROBES; probe++) {
        var owner = atomicLoad(&owners[id]);
        if owner == 0u {
            let exchange = atomicCompareExchangeWeak(&owners[id], 0u, group + 1u);
            if exchange.exchanged {
                log_group(group, id);
                return id;
            }
            owner = exchange.old_value;
        }
        // A weak exchange can fail with the id still free. Then the same id is tried again.
        if owner != 0u {
            if equal(group, owner - 1u) {
                return id;
            }
            id = (id + 1u) % level.ids;
        }
    }
    atomicStore(&report.tally.overflowed, 1u);
    return 0u;
}

@compute @workgroup_size(GROUP_THREADS)
fn reduce(@builtin(global_invocation_id) thread: vec3u, @builtin(local_invocation_index) local: u32) {
    if thread.x < level.groups {
        words[level.output + thread.x] = intern(thread.x);
    }
    let finished = count_finished(u32(thread.x < level.groups), level.canary);
    if local == 0u {
        atomicAdd(&report.tally.reduced, finished);
    }
}
