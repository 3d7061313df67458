//go:build linux

package agent

import "testing"

// The records are written by hand, for the reports that a stock kernel cannot be
// made to give. The command's tests have a real WARNING and a real hung task.
func TestReportFilter(t *testing.T) {
	var filter reportFilter
	for _, c := range []struct {
		record string
		kept   bool
	}{
		{"4,1,0,-;Spectre V2 : WARNING: of the hardware\n", false},
		{"4,2,1000,-;WARNING: possible circular locking dependency detected\n", true},
		{"6,3,2000,-;its stack\n SUBSYSTEM=net\n", true},
		{"12,4,3000,-;BUG: from a program\n", false},
		{"6,5,5000000,-;after a pause\n", false},
		{"3,6,6000000,-;BUG: sleeping function called from invalid context\n", true},
		{"0,7,8000000,-;watchdog: BUG: soft lockup - CPU#0 stuck for 26s!\n", true},
		{"3,8,10000000,-;rcu: INFO: rcu_preempt self-detected stall on CPU\n", true},
		{"no record", false},
		{"", false},
	} {
		if line := filter.line(c.record); (line != "") != c.kept {
			t.Errorf("%q gave %q", c.record, line)
		}
	}
}
