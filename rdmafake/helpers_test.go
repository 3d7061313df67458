package rdmafake_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

const somePod = "0a1b2c3d-1111-2222-3333-444455556666"

var someContainer = strings.Repeat("5", 64)

// kindOf describes an error by all that it matches, without its text.
func kindOf(err error) string {
	if err == nil {
		return "nil"
	}
	var errno syscall.Errno
	errors.As(err, &errno)
	kind := fmt.Sprint("errno ", int(errno))
	for _, sentinel := range []error{
		os.ErrNotExist, os.ErrExist, os.ErrPermission, os.ErrInvalid, os.ErrClosed, os.ErrDeadlineExceeded, errors.ErrUnsupported,
		context.Canceled, context.DeadlineExceeded, rdmanl.ErrIncomplete, rdmanl.ErrMalformed, rdmanl.ErrEventsLost,
	} {
		if errors.Is(err, sentinel) {
			kind += ", " + sentinel.Error()
		}
	}
	return kind
}

// alike ignores times, and compares errors by kind.
var alike = cmp.Options{
	cmpopts.IgnoreFields(inventory.Snapshot{}, "Time", "CounterTimes"),
	cmpopts.EquateComparable(netip.Addr{}),
	cmpopts.IgnoreFields(inventory.Device{}, "Duration"),
	cmpopts.IgnoreFields(inventory.DeviceOwners{}, "Duration"),
	cmpopts.IgnoreFields(inventory.Owner{}, "State", "LockedMemoryLimit", "LockedMemoryUnlimited"), // A real process has its own.
	cmp.FilterPath(func(p cmp.Path) bool { return p.Last().String() == ".Err" }, cmp.Transformer("kind", kindOf)),
}

func openHost(t *testing.T, config *inventory.Config) *inventory.Host {
	t.Helper()
	host := test.Must(inventory.Open(config))(t)
	t.Cleanup(func() { test.Check(t, host.Close()) })
	return host
}

func snapshotOf(t *testing.T, config *inventory.Config) *inventory.Snapshot {
	t.Helper()
	return partsOf(t, config, 0)
}

// partsOf takes a snapshot of the parts, or with 0 of those that config has.
func partsOf(t *testing.T, config *inventory.Config, parts inventory.Part) *inventory.Snapshot {
	t.Helper()
	host := test.Must(inventory.Open(config))(t)
	defer func() { test.Check(t, host.Close()) }()
	if parts != 0 {
		host = host.WithParts(parts)
	}
	return test.Must(host.Snapshot(t.Context()))(t)
}

func throughJSON(t *testing.T, s *inventory.Snapshot) (decoded *inventory.Snapshot) {
	t.Helper()
	test.Check(t, json.Unmarshal(test.Must(json.Marshal(s))(t), &decoded))
	return decoded
}

// imitate returns a snapshot of the host that s describes. A hang takes no real time.
func imitate(t *testing.T, s *inventory.Snapshot) (again *inventory.Snapshot) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { again = partsOf(t, rdmafake.New(t, s).Config(), s.Parts) })
	return again
}

// A fatalRecorder is a TB that notes why a test would have failed.
type fatalRecorder struct {
	*testing.T
	message string
}

func (r *fatalRecorder) Fatalf(format string, args ...any) {
	r.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// failureOf returns the message with which f fails r's test, or "".
func (r *fatalRecorder) failureOf(f func()) string {
	r.message = ""
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
	return r.message
}
