package rdmatest

import (
	"os/exec"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// The moment between taking SIGKILL and starting to exit is short, so this takes many tries.
func TestAKilledProcessNeverSeemsAlive(t *testing.T) {
	for try := range 100 {
		cmd := exec.Command("/proc/self/exe", "sleep")
		test.Check(t, cmd.Start())
		test.Equal(t, "alive at first", isAlive(cmd.Process), true)
		test.Check(t, cmd.Process.Kill())
		for range 3 {
			if isAlive(cmd.Process) {
				t.Errorf("try %d: it seems alive after SIGKILL", try)
			}
		}
		_ = cmd.Wait() // It was killed.
	}
}
