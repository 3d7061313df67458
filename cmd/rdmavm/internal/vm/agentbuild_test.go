//go:build linux && qemu

package vm

import (
	"debug/elf"
	"testing"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/internal/test"
)

// A host that is not amd64 cannot use its own binary as init, and builds one.
func TestAgentBuildsFromEmbeddedSource(t *testing.T) {
	t.Setenv("GOARCH", "arm64")
	program, err := buildAgent(&cache.Cache{Dir: t.TempDir()})
	test.Check(t, err)
	f, err := elf.Open(program)
	test.Check(t, err)
	defer f.Close()
	if f.Machine != elf.EM_X86_64 || f.Section(".interp") != nil {
		t.Errorf("the agent is for %v, or is not static", f.Machine)
	}
}
