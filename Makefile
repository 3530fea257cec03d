export CGO_ENABLED = 0

.PHONY: build demo test lint bench clean

build:
	go build -o bin/weir ./cmd/weir

demo: build
	@bin/weir demo

test: build
	go test ./...

lint:
	go vet ./...
	golangci-lint run

bench: build
	go run ./bench

clean:
	rm -rf bin results
