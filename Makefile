# scripts/cargo installs what a build lacks, and scripts/with-kafka starts a Kafka for as long as a command runs.
CARGO := scripts/cargo
# Many tests mostly wait for a broker or a timeout, so one more runs than there are cores.
TEST_THREADS ?= $(shell echo $$(($$(nproc) + 1)))

.PHONY: demo build package test lint docs compat old-kafkas sim sql chaos soak fuzz bench

demo: ## Build Tine, and show live totals on an in-process broker
	@echo "==> Building Tine. The first time takes a few minutes"
	@$(CARGO) run --locked -- demo

build: ## Leave the binary at target/release/tine
	$(CARGO) build --locked --release

package: ## Leave a tarball for a plain Debian 12 in target/package
	scripts/package

test: ## Run every test, against a real Apache Kafka
	scripts/test-tools >/dev/null
	$(CARGO) test --locked --no-run
	RUST_TEST_THREADS=$(TEST_THREADS) scripts/with-kafka $(CARGO) test --locked --no-fail-fast
	WORKLOAD=keyed_totals SYSTEM=tine,bare-reader PERCENT=1 RUNS=1 scripts/with-kafka $(CARGO) test --locked --bench workloads
	WORKLOAD=nexmark SYSTEM=tine EVENTS=0 scripts/with-kafka $(CARGO) test --locked --bench workloads

lint: ## rustfmt, clippy, rustdoc and shellcheck
	scripts/lint

docs: ## Write docs/reference.md, docs/functions.md and the snapshots of messages anew
	UPDATE=1 $(CARGO) test --locked --lib --test integration is_up_to_date

compat: ## Show that the jobs, examples and tests of each released commit go on under this one
	scripts/compat

old-kafkas: ## Run the main job, with its kills and takeovers, on Kafka 3.9 and 2.7
	$(CARGO) test --locked --test integration --no-run
	for version in 3.9.1 2.7.2; do \
	  KAFKA_VERSION=$$version TEST_BROKERS= scripts/with-kafka \
	    $(CARGO) test --locked --test integration -- crashes:: kafka_io:: owners:: || exit; \
	done

sim: ## Simulate faults from seeds: a quick set, SEEDS=n of them, or the one SEED=n step by step
	$(CARGO) test --locked --release --lib $(if $(SEED),no_seed_loses,::sim::) -- --nocapture --test-threads 1

sql: build ## Compare random expressions and views with a real Postgres: a quick set, SEEDS=n, or SEED=n. OF=views, closings or ranges picks a kind
	TEST_BINARY=$(CURDIR)/target/release/tine $(CARGO) test --locked --release --lib -- --nocapture --test-threads 1 \
	  $(if $(SEED)$(SEEDS)$(OF),$(OF)_agree_with_postgres,expr::tests::postgres:: testkit::views::)

chaos: ## Move money through the release binary and three brokers, under FAULTS=n faults in each spout mode
	$(CARGO) bench --locked --bench chaos --no-run
	scripts/chaos $(CARGO) bench --locked --bench chaos

soak: ## Run windows, views, ttl and queries for MINUTES=n, and check that memory, files and disk level off
	$(CARGO) bench --locked --bench soak --no-run
	scripts/with-kafka $(CARGO) bench --locked --bench soak

fuzz: ## Run each decoder and each reader of stored bytes under libFuzzer, for SECONDS=n each. OF=fuzz_avro picks some
	FUZZ_SECONDS=$(SECONDS) scripts/fuzz $(OF)

bench: ## Compare Tine with its peers and a bare reader. WORKLOAD= and SYSTEM= pick a part
	scripts/peers
	scripts/test-tools >/dev/null
	$(CARGO) bench --locked --bench workloads --no-run
	scripts/with-kafka $(CARGO) bench --locked --bench workloads
