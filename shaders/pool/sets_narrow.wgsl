// Where a walk keeps its sets of slots in a small pool: in the thread's own memory.

alias SlotSets = array<u32, SETS * SET_WORDS>;

fn set_words() -> u32 {
    return SET_WORDS;
}

// A variable starts zeroed.
fn start_sets(sets: ptr<function, SlotSets>) {}

fn load_set(sets: ptr<function, SlotSets>, which: u32, at: u32) -> u32 {
    return (*sets)[at * SETS + which];
}

fn store_set(sets: ptr<function, SlotSets>, which: u32, at: u32, word: u32) {
    (*sets)[at * SETS + which] = word;
}
