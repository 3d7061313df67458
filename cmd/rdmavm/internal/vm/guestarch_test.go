//go:build linux

package vm

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/internal/test"
)

// The programs are ELF headers built by hand.
func TestProgramArch(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "arm": elf.EM_ARM} {
		header := elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Machine: uint16(machine), Version: 1}
		test.Check(t, os.WriteFile(name, test.Must(binary.Append(nil, binary.LittleEndian, header))(t), 0o755))
	}
	for name, text := range map[string]string{"script": "#! ./arm64 -e\n", "nested": "#!./script\n", "loop": "#!./loop\n", "orphan": "#!./absent\n", "text": "hello"} {
		test.Check(t, os.WriteFile(name, []byte(text), 0o755))
	}
	for name, want := range map[string]arch.Arch{
		"amd64": arch.AMD64, "arm64": arch.ARM64, "script": arch.ARM64, "nested": arch.ARM64,
		"arm": "", "loop": "", "orphan": "", "text": "", "absent": "",
	} {
		for _, g := range []Guest{{Args: []string{"./" + name}}, {Args: []string{name}, With: []string{"./" + name}}} {
			if got, err := g.ProgramArch(); got != want || (err == nil) != (want != "") {
				t.Errorf("%q with %q: got %q, %v; want %q", g.Args, g.With, got, err, want)
			}
		}
	}
}
