package rdmatest

import (
	"errors"
	"fmt"
	"reflect"
	"time"
)

// TB is the part of [testing.TB] that this package uses. A program that is not a
// test can implement it: Fatalf and Skipf must not return, and the functions
// given to Cleanup must run at the end, last first. [Device.Start] calls Errorf on another
// goroutine.
type TB interface {
	Helper()
	Cleanup(func())
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

func sameTest(a, b TB) bool { return reflect.ValueOf(a).Comparable() && a == b }

// waitLimit bounds every wait. It is long because emulated machines are slow.
const waitLimit = 2 * time.Minute

// check ends the test if err is not nil.
func check(tb TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("rdmatest: %v", err)
	}
}

var errTimeout = errors.New("timed out")

// pollUntil calls done until it returns true or an error, or until limit has
// passed. It is for waiting on work that the kernel does in the background.
func pollUntil(what string, limit time.Duration, done func() (bool, error)) error {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waiting for %s: %w", what, errTimeout)
		}
		time.Sleep(pause)
	}
}
