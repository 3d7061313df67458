//go:build linux && qemu

package vm

import (
	"debug/elf"
	"testing"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/internal/test"
)

// This is what an arm64 host does for an amd64 guest, whatever its GOARCH.
func TestAgentBuildsFromEmbeddedSource(t *testing.T) {
	t.Setenv("GOARCH", "arm64")
	program, err := buildAgent(&cache.Cache{Dir: t.TempDir()}, arch.AMD64)
	test.Check(t, err)
	f, err := elf.Open(program)
	test.Check(t, err)
	defer f.Close()
	if f.Machine != elf.EM_X86_64 || f.Section(".interp") != nil {
		t.Errorf("the agent is for %v, or is not static", f.Machine)
	}
}
