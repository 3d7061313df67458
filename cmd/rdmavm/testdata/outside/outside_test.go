package outside

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestGuest(t *testing.T) {
	if text, err := greeting(); string(text) != "greetings\n" {
		t.Errorf("testdata: %q, %v", text, err)
	}
	if _, err := os.Stat("/sys/module/rdma_rxe"); err != nil {
		t.Error(err)
	}
	if os.Getuid() == 0 {
		nobody := exec.Command(os.Args[0])
		nobody.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		if out, err := nobody.CombinedOutput(); err != nil {
			t.Errorf("as nobody: %v\n%s", err, out)
		}
	}
}
