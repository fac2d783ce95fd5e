# The race detector needs a C compiler. The product itself never does.
RACE := $(shell command -v "$$(go env CC)" >/dev/null && echo -race)

.PHONY: build test hil lint bench histories soak deb

build:
	CGO_ENABLED=0 go build -trimpath -o bin/thingward ./cmd/thingward

# Needs only Go. `make lint` does the vetting. The random histories run again without the detector, which slows them tenfold.
test:
	go test -vet=off $(RACE) ./...
	$(if $(RACE),CGO_ENABLED=0 go test -vet=off -run RandomHistories ./safety)

# Runs the rigs against real peers. It installs nothing: a rig that lacks a peer is
# skipped, naming the script in .ci/install that provides it.
hil lint: export CGO_ENABLED := 0
hil: SHELL := bash
hil:
	set -o pipefail; go test -vet=off -tags hil -p 2 -timeout 15m -v $(RIGS) | grep -E -v '^ *(=== |--- PASS|PASS$$)'

# The packages that have tests under the hil tag.
RIGS = $(sort $(dir $(shell grep -rl --include='*_test.go' '^//go:build.*hil' ./hil)))

lint:
	go vet -tags hil ./...
	golangci-lint run ./...
	for script in .ci/lint/*.sh; do bash "$$script" || exit; done

# Installs the peers first. The benchmarks then run the packaged binary, with no network but loopback.
bench: SHELL := bash
bench:
	for script in .ci/install/{mqtt,node,ros2,rclpy,fleet,teams,bench-*}.sh; do bash "$$script" >&2 || exit; done
	source .ci/common.sh && THINGWARD_BINARY=$$cache/deb/root/usr/bin/thingward go run ./hil/bench $(ARGS)

histories:
	go test -timeout 1h -run RandomHistories ./safety -histories 1000000

# The daemon's log, the whole record and the evidence stay in dist/soak.
SOAK ?= 30m
soak:
	mkdir -p dist/soak
	go test -tags hil -count 1 -timeout 0 -parallel 8 -v -artifacts -outputdir $(CURDIR)/dist/soak ./hil/soak -soak $(SOAK)

deb:
	go run ./packaging
