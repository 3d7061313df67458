package inventory

import (
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/sysfs"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestRefusalsBackOff(t *testing.T) {
	const scrape = 15
	for _, c := range []struct {
		answered      bool
		asked         []int
		secondsFailed int
	}{
		{false, []int{0, 30, 60, 120, 240, 480, 960, 1560}, 0},
		{true, []int{0, 15, 30, 60, 120, 240, 480, 960, 1560}, 1800},
	} {
		var r refusals
		if c.answered {
			r.record(portKey{}, sysfs.StandardCounters{Values: map[string]uint64{"a": 1}}, time.Unix(-scrape, 0))
		}
		var asked []int
		failed := 0
		for second := 0; second < 1800; second += scrape {
			now := time.Unix(int64(second), 0)
			var read sysfs.StandardCounters
			if r.toSkip(portKey{}, now) == nil {
				asked, read.Refused = append(asked, second), []string{"a"}
			}
			if r.record(portKey{}, read, now) != "" {
				failed += scrape
			}
		}
		test.Equal(t, "seconds at which the file is read", asked, c.asked)
		test.Equal(t, "seconds for which it is an error", failed, c.secondsFailed)
	}
}

func TestRefusalsForgetOldDevices(t *testing.T) {
	var r refusals
	for minute := range uint32(10 * mostPorts) {
		r.record(portKey{port: minute}, sysfs.StandardCounters{Refused: []string{"a"}}, time.Unix(60*int64(minute), 0))
	}
	if len(r.ports) > mostPorts+1 {
		t.Errorf("%d ports are remembered", len(r.ports))
	}
}

func TestRefusalsRememberAPortThatIsSeldomRead(t *testing.T) {
	var r refusals
	for port := range uint32(2) {
		r.record(portKey{port: port}, sysfs.StandardCounters{Values: map[string]uint64{"a": 1}}, time.Unix(0, 0))
	}
	for port := range uint32(2) {
		test.Equal(t, "the lost counter", r.record(portKey{port: port}, sysfs.StandardCounters{Refused: []string{"a"}}, time.Unix(86400, 0)), "a")
	}
}
