# The programs that these targets need are installed on first use, and cached
# outside the checkout. test/provision lists the variables that choose them.

PROVISION := go run ./test/cmd/provision
# Packages whose tests run a control plane. They go two at a time, and without
# the race detector, which cannot see into the plugin's process; see e2e-race.
CLUSTER_PACKAGES := ./test/harness ./test/standin ./test/e2e/...
UNIT_PACKAGES = $(filter-out $(shell go list $(CLUSTER_PACKAGES)) %/test/bench,\
	$(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...))

RUN ?= .
BENCH ?= .

# The nearest release tag and the commit; before the first tag, v0.0.0 and the commit.
VERSION ?= $(shell git describe --tags --always --dirty --match 'v[0-9]*' 2>/dev/null | sed 's/^[^v]/v0.0.0-g&/')
STAMP = -ldflags '-X main.stampedVersion=$(VERSION)'
INSTALL_DIR = $(or $(GOBIN),$(shell go env GOBIN),$(firstword $(subst :, ,$(shell go env GOPATH)))/bin)
GORELEASER = goreleaser=$$($(PROVISION) goreleaser) && VERSION='$(VERSION)' "$$goreleaser"

.PHONY: test-machines faults soak help build install demo picture sandbox test lint vet unit e2e e2e-race bench programs docs snapshot release
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build the plugin into bin/
	go build $(STAMP) -o bin/ ./cmd/kubectl-ops

install: ## Install the plugin and its tab completion into GOBIN
	go install $(STAMP) ./cmd/kubectl-ops
	install -m 755 cmd/kubectl-ops/kubectl_complete-ops '$(INSTALL_DIR)/'
	@case ":$$PATH:" in *':$(INSTALL_DIR):'*) ;; *) echo 'Add $(INSTALL_DIR) to your PATH, so that kubectl finds the plugin.' ;; esac

demo: ## Show the plugin at work on a throw-away cluster
	@echo "Compiling the demo; the first time takes a few minutes..."
	@go run ./test/cmd/demo

picture: ## Redraw docs/roll.svg from a roll on the demo's cluster
	go run ./test/cmd/demo -picture docs/roll.svg

sandbox: ## Run a throw-away cluster to play in, until Ctrl-C
	@echo "Compiling the sandbox; the first time takes a few minutes..."
	@go build -o bin/ ./test/cmd/demo
	@exec bin/demo -play

test: vet lint unit e2e ## Run all the checks: vet, lint, unit and e2e

# golangci-lint caches findings with their paths, so checkouts must not share a cache.
lint: ## Run golangci-lint, goreleaser check and actionlint
	linter=$$($(PROVISION) golangci-lint) && GOLANGCI_LINT_CACHE='$(CURDIR)/bin/lint-cache' "$$linter" run ./...
	$(GORELEASER) check
	linter=$$($(PROVISION) actionlint) && "$$linter" .github/workflows/*.yml

vet: ## Run go vet
	go vet -tags machines ./...

unit: ## Run the unit tests under the race detector
	@echo "go test -race (the packages that need no cluster)"
	@go test -race -timeout 20m $(UNIT_PACKAGES)

e2e: programs ## Run the end-to-end tests; RUN=TestName picks some
	go test -count=1 -p 2 -timeout 30m -run '$(RUN)' $(CLUSTER_PACKAGES)

e2e-race: ## Run the end-to-end tests on a plugin that is built with the race detector
	KUBECTL_OPS_TEST_RACE=1 $(MAKE) e2e

bench: programs ## Run the benchmarks; BENCH=Name picks some, BENCH_RUNS=3 repeats, BENCH_SMALL=1 shrinks
	go test ./test/bench -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 0

faults: programs ## Run each job under faults; FAULT_SEEDS=7,20-29 picks seeds
	FAULT_SEEDS='$(or $(FAULT_SEEDS),0-199)' go test -count=1 -timeout 0 -v ./test/e2e/faults -parallel 12

soak: programs ## Roll 300 generated clusters under faults, kills and resumes; SOAK_SEEDS=7,20-29 picks seeds
	SOAK_SEEDS='$(or $(SOAK_SEEDS),1-300)' go test -count=1 -timeout 0 -v ./test/e2e/soak -parallel 12

test-machines: programs ## Run the tests on real nodes in QEMU, and with Karpenter, as root on Debian; RUN=Name picks some
	go test -tags machines -count=1 -timeout 0 -v ./test/machines -run 'Test/($(RUN))'

programs: ## Install the sandbox's programs
	@$(PROVISION) kube-apiserver etcd kwok >/dev/null

docs: ## Rewrite docs/commands.md from the commands' help
	UPDATE_DOCS=1 go test -count=1 -run TestCommandReference ./internal/cli

snapshot: ## Build the release archives into dist/, and publish nothing
	$(GORELEASER) release --snapshot --clean $(GORELEASER_FLAGS)

release: ## Publish the tag that is checked out; the release workflow runs this
	$(GORELEASER) release --clean
