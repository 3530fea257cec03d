export CGO_ENABLED = 0
# Builds in any folder then share what Go has compiled.
export GOFLAGS += -trimpath

.PHONY: build demo test integration faults lint bench soak dist clean

build:
	go build -o bin/weir ./cmd/weir

demo: build
	@bin/weir demo

# These have just built bin/weir, so their tests need not.
test integration faults soak: export WEIR_TEST_BUILT = 1

# The end-to-end tests run bin/weir, which the test cache cannot see.
test: build
	go test -count=1 $$(go list ./... | grep -v /integration)

integration: build
	go test -count=1 -timeout 15m ./integration/...

# 200 faults in each mode, which takes about six minutes.
SEED ?= 1
faults: build
	go test -count=1 -v -timeout 30m ./e2e/faults -run Seeded -long -faults 200 -seed $(SEED)

lint:
	go vet ./...
	golangci-lint run

# BENCH holds flags, as in: make bench BENCH="-engines weir,node"
bench: build
	go run ./bench $(BENCH)

soak: build
	go test -count=1 -v -timeout 40m ./e2e/nodes -run TestDiskUseStaysBounded -soak 30m

# PLATFORMS narrows it, as in: make dist PLATFORMS=linux/arm64
dist:
	packaging/dist.sh

clean:
	rm -rf bin dist results
