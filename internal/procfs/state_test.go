//go:build linux

package procfs

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

const headlessVariable = "PROCFS_TEST_HEADLESS"

// Only init is sure to run on the main thread. The runtime's other threads outlive it.
func init() {
	if os.Getenv(headlessVariable) != "" {
		_, _, _ = syscall.Syscall(syscall.SYS_EXIT, 0, 0, 0)
	}
}

func TestStateOutlastsTheMainThread(t *testing.T) {
	child := exec.CommandContext(t.Context(), test.Must(os.Executable())(t))
	child.Env = append(os.Environ(), headlessVariable+"=1")
	test.Check(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() }) // It only says that the process was killed.
	pid := child.Process.Pid
	test.Eventually(t, "the main thread has exited", func() bool {
		return stateOf(test.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))(t)) == Zombie
	})
	becomes := func(want State) {
		test.Eventually(t, "the process is "+string(want), func() bool {
			return test.Must(NewReader("/proc").Process(uint32(pid)))(t).State == want
		})
	}
	becomes(Sleeping)
	test.Check(t, child.Process.Signal(syscall.SIGSTOP))
	becomes(Stopped)
	test.Check(t, child.Process.Kill())
	becomes(Zombie)
}
