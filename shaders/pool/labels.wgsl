// The choice of a configuration and of a root, and the invariants of both.

fn has_geometry(config: ConfigFacts) -> bool {
    let own = config.geometry;
    let pool = segment.geometry;
    return own.pool == pool.pool && own.devices == pool.devices && own.roots == pool.roots
        && own.journal == pool.journal && own.slots == pool.slots;
}

fn goes_back(older: ConfigFacts, newer: ConfigFacts) -> bool {
    return older.counter < newer.counter
        && (older.instance > newer.instance || older.floor > newer.floor || older.watermark > newer.watermark);
}

// The valid configuration with the highest counter, or UNSOUND. Of equals, the first wins.
fn choose_config(bits: ptr<function, BitSet>) -> u32 {
    var chosen = UNSOUND;
    // The valid items, by location: two to a device.
    var valid = vec4u(UNSOUND);
    for (var at = 0u; at < segment.geometry.devices * 2u; at++) {
        let item = item_at(at);
        if item == UNSOUND {
            continue;
        }
        let config = configs[item];
        *bits |= when(CONFIG_GEOMETRY, !has_geometry(config))
            | when(LABEL_PADDING, config.dirty_padding != 0u)
            | when(CONFIG_FIELDS, config.device != at / 2u || config.instance == 0u || config.floor > config.watermark);
        if !has_geometry(config) {
            continue;
        }
        for (var earlier = 0u; earlier < at; earlier++) {
            if valid[earlier] != UNSOUND {
                let other = configs[valid[earlier]];
                let twins = earlier / 2u == at / 2u && other.counter == config.counter;
                *bits |= when(CONFIG_ORDER, twins || goes_back(config, other) || goes_back(other, config));
            }
        }
        valid[at] = item;
        if chosen == UNSOUND || config.counter > configs[chosen].counter {
            chosen = item;
        }
    }
    let none = valid == vec4u(UNSOUND);
    *bits |= when(CONFIG_MISSING, all(none.xy) || (segment.geometry.devices > 1u && all(none.zw)));
    return chosen;
}

// Checks every sound root, and finds the newest valid one and the newest published generation.
fn choose_root(labels: ptr<function, Labels>) {
    let geometry = segment.geometry;
    for (var slot = 0u; slot < geometry.roots; slot++) {
        let item = root_at(slot);
        if item == UNSOUND {
            continue;
        }
        let root = roots[item];
        let version = root.version;
        let invalid = when(ROOT_MISPLACED, version.generation % geometry.roots != slot)
            | when(ROOT_FOREIGN, root.pool != geometry.pool);
        let bad_count = root.records == 0u || root.records > geometry.journal;
        (*labels).bits |= invalid
            | when(LABEL_PADDING, root.dirty_padding != 0u)
            | when(ROOT_FIELDS, version.floor > version.generation || version.instance == 0u || bad_count);
        if is_published(version) {
            (*labels).landed = max((*labels).landed, version.generation);
        }
        if !any_bit(invalid) {
            (*labels).valid_roots |= 1u << slot;
            if (*labels).root == UNSOUND || version.generation > roots[(*labels).root].version.generation {
                (*labels).root = item;
            }
        }
    }
}

fn check_root_order(valid_roots: u32, newest: RootFacts) -> BitSet {
    var bits = NO_BITS;
    var has_older = false;
    for (var rest = valid_roots; rest != 0u; rest &= rest - 1u) {
        let root = roots[root_at(firstTrailingBit(rest))];
        let version = root.version;
        has_older |= newest.version.generation > 0u && version.generation == newest.version.generation - 1u;
        bits |= when(
            ROOT_ORDER,
            version.floor > newest.version.floor || version.instance > newest.version.instance
                || version.next_serial > newest.version.next_serial || root.sequence > newest.sequence,
        );
    }
    return bits | when(NO_OLDER_ROOT, !has_older);
}

fn read_labels() -> Labels {
    var labels: Labels;
    var config_bits = NO_BITS;
    let chosen = choose_config(&config_bits);
    choose_root(&labels);
    labels.bits |= config_bits;
    if chosen == UNSOUND || labels.root == UNSOUND {
        labels.bits |= NO_ROOT | NO_ROOT_WITHOUT_JOURNAL;
        labels.root = UNSOUND;
        return labels;
    }
    let config = configs[chosen];
    let root = roots[labels.root];
    let newest = root.version;
    labels.floor = config.floor;
    labels.bits |= check_root_order(labels.valid_roots, root)
        | when(STALE_ROOT_WITHOUT_JOURNAL, newest.generation < labels.landed)
        | when(INSTANCE_ORDER, newest.instance > config.instance)
        | when(FLOOR_ORDER, config.floor > newest.floor)
        | when(CONFIG_AHEAD, config.watermark > newest.generation)
        | when(CONFIG_BEHIND_MARK, config.watermark < segment.marked);
    return labels;
}
