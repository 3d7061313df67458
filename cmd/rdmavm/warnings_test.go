//go:build linux && qemu

package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func warningGuest(flag, script string) *exec.Cmd {
	return exec.Command(binary, flag, "-load", "none", "-module", "testdata/warn", "-with", "grep", "sh", "-ec", script)
}

// The warning is the last thing that the program does, and the console is off.
func TestWarningIsPrinted(t *testing.T) {
	t.Parallel()
	_, stderr := expect(t, warningGuest("-fail-on-warning=false", `
		echo 1 > /proc/sys/kernel/printk
		echo 'WARNING: from a program' > /dev/kmsg
		echo 1 > /sys/module/warn/parameters/warn`), "exit status 0")
	test.Contains(t, stderr, "warned on request", "WARNING: ", "param_attr_store", "end trace")
	if strings.Contains(stderr, "from a program") || strings.Contains(stderr, "an ordinary message") {
		t.Errorf("more than the warning was printed:\n%s", stderr)
	}
}

func TestHungTaskFailsTheRun(t *testing.T) {
	t.Parallel()
	_, stderr := expect(t, warningGuest("-fail-on-warning", `
		echo 1 > /proc/sys/kernel/hung_task_timeout_secs
		(exec > /dev/null 2>&1; echo 1 > /sys/module/warn/parameters/hang) &
		grep -q param_attr_store /dev/kmsg`), "exit status 125")
	test.Contains(t, stderr, "blocked for more than", "param_attr_store", errWarned.Error())
}
