//go:build linux && qemu

package vm

import (
	"debug/elf"
	"testing"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
)

// This is what a host of another architecture does.
func TestAgentBuildsFromEmbeddedSource(t *testing.T) {
	t.Setenv("GOARCH", "arm64")
	program, err := buildAgent(&cache.Cache{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	f, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if f.Machine != elf.EM_X86_64 || f.Section(".interp") != nil {
		t.Errorf("the agent is for %v, or is not static", f.Machine)
	}
}
