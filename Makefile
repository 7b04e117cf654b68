PREFIX ?= /usr/local
PORT ?= 6379
# What test-matrix gets from conda-forge.
SERVERS ?= redis-server=7.0 redis-server=7.2 redis-server=7.4 redis-server=8.8 valkey-server=9.1

TOOLS := $(CURDIR)/target/tools
SETUP := tests/tools/setup.sh
SERVE := tests/tools/serve.sh
FILE := libdq.$(if $(filter Darwin,$(shell uname)),dylib,so)
STRIP := strip$(if $(filter %.dylib,$(FILE)), -x)
LIBRARY := $(CURDIR)/target/release/$(FILE)
PROGRAM := $(CURDIR)/target/release/dq
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
DIST := dq-$(VERSION)-$(shell uname -sm | tr 'A-Z ' 'a-z-')
NODE_PROJECTS := docs/examples/node tests/bench/peers/node tests/tools/web
# The benchmark's Rust peers are a workspace of their own, which only `bench` and `lint` compile.
RUST_PEERS := --manifest-path tests/bench/peers/rust/Cargo.toml --target-dir target/rust-peers
# Most tests wait rather than work, so more of them run at once than a small machine has cores.
TEST_THREADS := -- --test-threads 4

export PATH := $(PATH):$(TOOLS)/bin
export CARGO_TARGET_DIR := $(CURDIR)/target

.PHONY: build module demo dashboard run test test-tools test-matrix test-io-threads test-memory test-dist soak bench lint dist install

build: module
	cargo build --release --locked -p redis-dq-cli

module:
	@$(SETUP) libclang
	cargo build --release --locked -p redis-dq-module

demo: module
	@$(SETUP) server
	cargo build --locked -p redis-dq --example order_timeout
	@$(SERVE) $(LIBRARY) 20000 target/debug/examples/order_timeout

dashboard: build
	@$(SETUP) server
	cargo build --release --locked -p redis-dq-cli --example demo_traffic
	@$(SERVE) $(LIBRARY) 20000 tests/tools/dashboard.sh

run: module
	@$(SETUP) server
	@$(SERVE) $(LIBRARY) $(PORT)

test-tools: module
	@$(SETUP) server faketime python java promtool chromium nginx docs/examples/node

test: test-tools
	cargo test --locked --workspace $(TEST_THREADS)

# Here and in test-io-threads, TESTS selects tests by name, as `cargo test` does.
test-matrix: test-tools
	@$(SETUP) redis-server=6.2 $(SERVERS)
	@echo "== redis-server-6.2 is refused"
	@DQ_SERVER=$(TOOLS)/redis-server-6.2/bin/redis-server $(SERVE) $(LIBRARY) 20000 true 2>&1 \
		| grep 'DQ needs Redis 7.0 or later'
	@for server in $(subst =,-,$(SERVERS)); do echo "== $$server"; \
		DQ_SERVER=$(TOOLS)/$$server/bin/redis-server \
		DQ_OTHER_SERVER=$(TOOLS)/$(subst =,-,$(lastword $(SERVERS)))/bin/redis-server \
		cargo test --quiet --locked --workspace --test suite $(TEST_THREADS) $(TESTS) || exit; done

test-io-threads: test-tools
	@$(SETUP) $(SERVERS)
	@for server in $(subst =,-,$(SERVERS)); do echo "== $$server with io-threads"; \
		DQ_IO_THREADS=2 DQ_SERVER=$(TOOLS)/$$server/bin/redis-server \
		cargo test --quiet --locked --workspace --test suite $(TEST_THREADS) $(TESTS) || exit; done

# The skipped tests are too large for Valgrind, give the server another library, or time the client.
test-memory: test-tools
	@$(SETUP) valgrind
	DQ_VALGRIND=1 cargo test --locked --workspace --test suite -- --test-threads 2 \
		$(addprefix --skip ,client:: cli:: host::differential host::io_threads host::memory under_load \
		a_million a_mass_of a_short_soak a_panic_in does_not_spin)

test-dist: dist
	@$(SETUP) server
	tests/tools/test-dist.sh target/dist/$(DIST).tar.gz

soak: module
	@$(SETUP) server
	cargo run --release --locked -p dq-tests --bin soak -- $(ARGS)

bench: build
	@$(SETUP) redis-server=8.8 beanstalkd tests/bench/peers/node
	cargo build --release --locked $(RUST_PEERS)
	DQ_SERVER=$(TOOLS)/redis-server-8.8/bin/redis-server \
		cargo run --release --locked -p dq-tests --bin bench -- $(ARGS)

lint:
	@$(SETUP) libclang linters java $(NODE_PROJECTS)
	cargo fmt --check
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	@# That built the module with the portable timer, and this builds it with Linux's.
	cargo clippy --locked -p redis-dq-module --all-targets -- -D warnings
	cargo fmt --check --manifest-path tests/bench/peers/rust/Cargo.toml
	cargo clippy --locked $(RUST_PEERS) -- -D warnings
	cargo check --locked -p redis-dq -p redis-dq-module
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --workspace --no-deps --all-features
	shellcheck .ci/run module/*.sh tests/tools/*.sh docs/examples/shell/*.sh
	luacheck --quiet --std lua51 --read-globals redis struct KEYS ARGV -- tests/bench/peers/lua
	$(TOOLS)/python/bin/ruff check --no-cache docs/examples/python
	$(TOOLS)/python/bin/ruff format --no-cache --check docs/examples/python
	$(TOOLS)/python/bin/mypy --strict --cache-dir target/mypy docs/examples/python
	$(TOOLS)/python/bin/kubernetes-validate --strict --quiet $(addprefix docs/examples/kubernetes/,redis.yaml worker.yaml dashboard.yaml)
	javac -Xlint:all -Werror -d target/java docs/examples/java/*.java
	for project in $(NODE_PROJECTS); do npm run --silent --prefix $$project lint || exit; done

dist: build
	rm -rf target/dist && mkdir -p target/dist/$(DIST)
	cp LICENSE-APACHE LICENSE-MIT module/redis.conf cli/alerts.yml $(LIBRARY) $(PROGRAM) target/dist/$(DIST)
	cd target/dist && $(STRIP) $(DIST)/$(FILE) $(DIST)/dq && tar -czf $(DIST).tar.gz $(DIST) \
		&& shasum -a 256 $(DIST).tar.gz >$(DIST).tar.gz.sha256

# It builds only if it must, as root may have no cargo.
install: | $(if $(and $(wildcard $(LIBRARY)),$(wildcard $(PROGRAM))),,build)
	install -d $(DESTDIR)$(PREFIX)/bin $(DESTDIR)$(PREFIX)/lib/redis/modules
	install -m 755 $(LIBRARY) $(DESTDIR)$(PREFIX)/lib/redis/modules
	install -m 755 $(PROGRAM) $(DESTDIR)$(PREFIX)/bin
