# scripts/cargo installs what a build lacks, and scripts/with-kafka starts a Kafka for as long as a command runs.
CARGO := scripts/cargo

.PHONY: demo build test lint bench

demo: ## Build Tine, and show live totals on an in-process broker
	@echo "==> Building Tine. The first time takes a few minutes"
	@$(CARGO) run --locked -- demo

build: ## Leave the binary at target/release/tine
	$(CARGO) build --locked --release

test: ## Run every test, against a real Apache Kafka
	$(CARGO) test --locked --no-run
	scripts/with-kafka $(CARGO) test --locked --no-fail-fast

lint: ## rustfmt, clippy, rustdoc and shellcheck
	scripts/lint

bench: ## Compare Tine with a bare reader of the same topic
	$(CARGO) bench --locked --bench workloads --no-run
	scripts/with-kafka $(CARGO) bench --locked --bench workloads
