// Gives equal rows one id while they are still in a judge's registers, so that a state costs one word of memory.
//
// An id's key is filled word by word, and each word only by a thread that agrees with all before it. So a thread that
// gets through a whole key has that key's row, in whatever order the threads run.

// Zeroed before each batch. No word of a key is 0.
@group(2) @binding(5) var<storage, read_write> keys: array<atomic<u32>>;
// The row of each id, for later passes.
@group(2) @binding(6) var<storage, read_write> distinct_rows: array<RowWords>;

alias RowWords = array<u32, ROW_WORDS>;
const KEY_WORDS = ROW_WORDS + 1u;

const OTHERS = 0u;
const SHARED = 1u;
const TAKEN = 2u;

fn claim_word(at: u32, word: u32) -> u32 {
    var held = atomicLoad(&keys[at]);
    // A weak exchange can fail with the word still free.
    for (var tries = 0u; held == 0u && tries < MAX_PROBES; tries++) {
        let exchange = atomicCompareExchangeWeak(&keys[at], 0u, word);
        if exchange.exchanged {
            return TAKEN;
        }
        held = exchange.old_value;
    }
    if held == 0u {
        atomicStore(&report.tally.overflowed, 1u);
    }
    return select(OTHERS, SHARED, held == word);
}

fn publish_row(id: u32, row: RowWords) {
    distinct_rows[id] = row;
    let start = start_entry(0u, id, ROW_WORDS);
    for (var at = 0u; start != NO_ROOM && at < ROW_WORDS; at++) {
        report.log[start + at] = row[at];
    }
}

fn id_of_row(row: RowWords) -> u32 {
    var hash = 0u;
    // A key has each word with its lowest bit set, and then those bits.
    var lowest_bits = 1u;
    for (var at = 0u; at < ROW_WORDS; at++) {
        hash = mixed(hash, row[at]);
        lowest_bits = (lowest_bits << 1u) | (row[at] & 1u);
    }
    for (var probe = 0u; probe < MAX_PROBES; probe++) {
        let id = (hash + probe) % batch.ids;
        var claim = SHARED;
        for (var at = 0u; at < ROW_WORDS; at++) {
            if claim != OTHERS {
                claim = claim_word(id * KEY_WORDS + at, row[at] | 1u);
            }
        }
        if claim != OTHERS {
            claim = claim_word(id * KEY_WORDS + ROW_WORDS, lowest_bits);
        }
        if claim == TAKEN {
            publish_row(id, row);
        }
        if claim != OTHERS {
            return id;
        }
    }
    atomicStore(&report.tally.overflowed, 1u);
    return 0u;
}
