//go:build linux

package vm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/internal/test"
)

func TestKVMProbe(t *testing.T) {
	const boots, fails = "echo VFS: Unable to mount root fs", "echo KVM is busy; exit 1"
	var log strings.Builder
	c := &cache.Cache{Dir: t.TempDir(), Progress: &log}
	for _, step := range []struct {
		name, qemu string
		age        time.Duration // given to the cache's entry first
		works      bool
		says       string
	}{
		{name: "a failure is reported", qemu: fails, says: "KVM is busy"},
		{name: "and not remembered; a timeout is reported", qemu: hang, says: "emulated for the next 10 minutes"},
		{name: "a timeout is remembered", qemu: boots},
		{name: "but not for long", qemu: boots, age: kvmRetryAfter + time.Minute, works: true},
		{name: "a success lasts", qemu: fails, age: 24 * time.Hour, works: true},
	} {
		fakeQEMU(t, step.qemu)
		for _, entry := range test.Must(filepath.Glob(c.Dir + "/kvm-*"))(t) {
			test.Check(t, os.Chtimes(entry, time.Time{}, time.Now().Add(-step.age)))
		}
		limit := test.WaitLimit
		if step.qemu == hang {
			limit = time.Millisecond
		}
		log.Reset()
		test.Equal(t, step.name, kvmWorks(c, "vmlinuz", limit), step.works)
		test.Equal(t, step.name+": silent", log.Len() == 0, step.says == "")
		test.Contains(t, log.String(), step.says)
	}
}
