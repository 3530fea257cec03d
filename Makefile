export CGO_ENABLED = 0

.PHONY: build demo test lint bench clean

build:
	go build -o bin/weir ./cmd/weir

demo: build
	@bin/weir demo

# The end-to-end tests run bin/weir, which the test cache cannot see.
test: build
	go test -count=1 ./...

lint:
	go vet ./...
	golangci-lint run

bench: build
	go run ./bench

clean:
	rm -rf bin results
