package testenv

import (
	"errors"
	"testing"
	"time"
)

// Patience is long because it only bounds a failing test, even on a busy machine.
const Patience = 90 * time.Second

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Retry calls attempt until it returns nil. If Patience runs out first, it returns the last error.
func Retry(attempt func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if err := attempt(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// Await waits until attempt returns nil, and ends the test if it never does.
func Await(t testing.TB, attempt func() error) {
	t.Helper()
	if err := Retry(attempt); err != nil {
		t.Fatalf("after %s: %v", Patience, err)
	}
}

// Eventually waits until holds reports true, and ends the test if it never does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	never := errors.New("gave up waiting until " + what)
	Await(t, func() error {
		if holds() {
			return nil
		}
		return never
	})
}
