// Where a walk keeps its sets of slots in a large pool: in `scratch`, interleaved with those of
// the other threads. Drivers take minutes to compile large arrays in a thread's own memory.

// How many threads share `scratch`.
alias SlotSets = u32;

fn set_words() -> u32 {
    return (segment.geometry.slots + 31u) / 32u;
}

fn start_sets(sets: ptr<function, SlotSets>) {
    *sets = arrayLength(&scratch) / (SETS * set_words());
    for (var at = 0u; at < SETS * set_words(); at++) {
        scratch[at * *sets + thread_number] = 0u;
    }
}

fn load_set(sets: ptr<function, SlotSets>, which: u32, at: u32) -> u32 {
    return scratch[(at * SETS + which) * *sets + thread_number];
}

fn store_set(sets: ptr<function, SlotSets>, which: u32, at: u32, word: u32) {
    scratch[(at * SETS + which) * *sets + thread_number] = word;
}
