//go:build linux

package kernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/internal/test"
)

// fakeModule builds by hand an ELF file with nothing but a .modinfo section.
func fakeModule(modinfo string) []byte {
	const names, start = "\x00.modinfo\x00", 4 * 64
	var b bytes.Buffer
	_ = binary.Write(&b, binary.LittleEndian, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1, Shoff: 64, Shentsize: 64, Shnum: 3, Shstrndx: 1,
	})
	_ = binary.Write(&b, binary.LittleEndian, []elf.Section64{
		{},
		{Type: uint32(elf.SHT_STRTAB), Off: start, Size: uint64(len(names))},
		{Name: 1, Type: uint32(elf.SHT_PROGBITS), Off: uint64(start + len(names)), Size: uint64(len(modinfo))},
	})
	return append(b.Bytes(), names+modinfo...)
}

func TestLoadOrder(t *testing.T) {
	k := &Kernel{ModuleDir: t.TempDir()}
	for name, data := range map[string][]byte{
		"modules.builtin":   []byte("kernel/net/ipv6.ko\n"),
		"rdma_rxe.ko":       fakeModule("depends=ib_core,udp-tunnel,ipv6\x00"),
		"ib_core.ko":        fakeModule("depends=\x00softdep=pre: crc32c absent post: later\x00"),
		"udp-tunnel.ko":     fakeModule("depends=ib_core\x00"),
		"crc32_generic.ko":  fakeModule(""),
		"crc32c_generic.ko": fakeModule(""),
		"later.ko":          fakeModule("depends=lost\x00"),
		"junk.ko.xz":        []byte("junk"),
	} {
		test.Check(t, os.WriteFile(filepath.Join(k.ModuleDir, name), data, 0o644))
	}
	l, err := k.NewLoadList(&cache.Cache{Dir: t.TempDir()})
	test.Check(t, err)
	for name, want := range map[string]string{"rdma-rxe": "", "ipv6": "", "later": "which later needs", "junk": "compression", "x": "no module x"} {
		if err := l.Add(name); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("Add(%s) = %v, want %q", name, err, want)
		}
	}
	var got []string
	for _, m := range l.Modules {
		got = append(got, m.Name)
	}
	test.Equal(t, "load order", got, []string{"crc32c_generic", "ib_core", "udp_tunnel", "crc32_generic", "rdma_rxe"})
}

func TestUnknownImageBootsAsItIs(t *testing.T) {
	image := bytes.Repeat([]byte{0xff}, 0x300) // a payload far past the end
	copy(image[0x202:], "HdrS")
	k := &Kernel{Image: filepath.Join(t.TempDir(), "vmlinuz")}
	test.Check(t, os.WriteFile(k.Image, image, 0o644))
	if got, err := k.BootImage(&cache.Cache{Dir: t.TempDir()}); got != k.Image || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

// The image and the ELF file are built by hand, and a script plays zstd.
func TestDecompressorInstalledLaterIsUsed(t *testing.T) {
	const note, zstd = "\x12\x00\x00\x00Xen\x00", "\x28\xb5\x2f\xfd"
	var vmlinux bytes.Buffer
	_ = binary.Write(&vmlinux, binary.LittleEndian, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1,
	})
	_ = binary.Write(&vmlinux, binary.LittleEndian, elf.Prog64{Type: uint32(elf.PT_NOTE), Off: 64 + 56, Filesz: uint64(len(note))})
	compressed := zstd + vmlinux.String() + note + "size"
	image := make([]byte, 1024)
	image[0x1f1] = 1
	copy(image[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(image[0x24c:], uint32(len(compressed)))

	dir := t.TempDir()
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	k, c := &Kernel{Image: filepath.Join(dir, "vmlinuz")}, &cache.Cache{Dir: t.TempDir()}
	test.Check(t, os.WriteFile(k.Image, append(image, compressed...), 0o644))
	for _, step := range []struct{ script, want string }{{"exit 127", "vmlinuz"}, {"tail -c +5", "vmlinux"}} {
		test.Check(t, os.WriteFile(filepath.Join(dir, "zstd"), []byte("#!/bin/sh\n"+step.script+"\n"), 0o755))
		if got, err := k.BootImage(c); filepath.Base(got) != step.want || err != nil {
			t.Errorf("%+v: got %q, %v", step, got, err)
		}
	}
}
