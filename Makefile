# Each target first installs what it lacks. `make run ARGS='pool tiny'` passes arguments.

# Debian keeps e2fsck in /usr/sbin, which is not on an ordinary user's PATH.
export PATH := $(PATH):/usr/sbin:/sbin

PLAIN = --config 'target."cfg(all())".runner="scripts/plain-env.sh"'

.PHONY: build run test test-quick test-vm survey calibrate bench lint install fuzz

build:
	scripts/setup.sh build cargo build --release --locked

run:
	scripts/setup.sh build cargo run --release --locked -- $(ARGS)

test:
	scripts/setup.sh test cargo test --release --locked $(PLAIN) -- $(ARGS)

QUICK = blocklog cli command explain frozen input library model observe run search store suite views

test-quick:
	scripts/setup.sh test cargo test --release --locked $(PLAIN) --test all -- $(QUICK:=::)

test-vm:
	scripts/setup.sh test cargo test --release --locked $(PLAIN) --test vm -- $(ARGS)

calibrate:
	TEARLINE_WORKLOADS=100 $(MAKE) test-vm ARGS='--nocapture calibration'

survey: build
	examples/survey/install.sh examples/survey/run.sh $(ARGS)

bench:
	scripts/setup.sh test cargo bench --locked $(PLAIN) --bench commands -- $(ARGS)

PREFIX = $(HOME)/.local

install:
	scripts/setup.sh build scripts/install.sh '$(PREFIX)' --path . $(ARGS)

fuzz:
	scripts/setup.sh test scripts/fuzz.sh $(ARGS)

lint:
	cargo fmt --check
	scripts/setup.sh lint shellcheck scripts/*.sh assets/*.sh assets/vm/*.sh fuzz/*.sh examples/*/*.sh tests/data/*.sh tests/vm/*/*.sh .ci/run
	scripts/setup.sh lint flake8 --max-line-length 120 --extend-ignore E203 examples/*/*.py fuzz/*.py
	scripts/setup.sh lint mypy --strict --cache-dir /dev/null examples/*/*.py fuzz/*.py
	scripts/setup.sh lint cargo clippy --release --locked --all-targets -- -D warnings
	cargo clippy --release --locked --no-default-features --all-targets -- -D warnings
