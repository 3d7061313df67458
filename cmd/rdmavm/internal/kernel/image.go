//go:build linux

package kernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/tool"
)

// BootImage returns the file for QEMU to boot. An emulated kernel takes seconds
// to decompress itself, so the host extracts the ELF file from the image. If
// that fails, or QEMU could not start the result, it returns the image itself.
func (k *Kernel) BootImage(c *cache.Cache) (string, error) {
	// Some distributions let only root read their kernels.
	if err := unix.Access(k.Image, unix.R_OK); err != nil {
		return "", fmt.Errorf("reading %s: %w", k.Image, err)
	}
	if imageArch(k.Image) == arch.ARM64 {
		return k.Image, nil // It is not compressed.
	}
	key, err := cache.FileKey(k.Image)
	if err != nil {
		return "", err
	}
	dir, err := c.Get("vmlinux-"+key, func(dir string) error {
		image, err := os.ReadFile(k.Image)
		if err != nil {
			return err
		}
		// A failure is not remembered: the decompressor may have been
		// interrupted, or be installed later.
		vmlinux, err := decompress(payload(image))
		if err != nil || !hasPVHEntry(vmlinux) {
			return err
		}
		return os.WriteFile(filepath.Join(dir, "vmlinux"), vmlinux, 0o644)
	})
	vmlinux := filepath.Join(dir, "vmlinux")
	if err == nil && unix.Access(vmlinux, unix.R_OK) == nil {
		return vmlinux, nil
	}
	return k.Image, nil
}

// imageArch returns the architecture of a kernel's image, or none if its format
// does not tell.
func imageArch(file string) arch.Arch {
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	header := make([]byte, 0x206)
	_, _ = io.ReadFull(f, header) // a file that is too short matches neither
	switch {
	case string(header[0x202:]) == "HdrS":
		return arch.AMD64
	case string(header[0x38:0x3c]) == "ARM\x64":
		return arch.ARM64
	}
	return ""
}

// payload returns the compressed kernel in a bzImage, or nil. The offsets are
// those of the x86 boot protocol.
func payload(image []byte) []byte {
	if len(image) < 0x250 || string(image[0x202:0x206]) != "HdrS" {
		return nil
	}
	start := (int64(image[0x1f1])+1)*512 + int64(binary.LittleEndian.Uint32(image[0x248:]))
	end := start + int64(binary.LittleEndian.Uint32(image[0x24c:])) - 4 // the last 4 bytes are the uncompressed size
	if end < start || end > int64(len(image)) {
		return nil
	}
	return image[start:end]
}

// hasPVHEntry looks for XEN_ELFNOTE_PHYS32_ENTRY, which QEMU needs to start an
// ELF kernel.
func hasPVHEntry(vmlinux []byte) bool {
	f, err := elf.NewFile(bytes.NewReader(vmlinux))
	if err != nil {
		return false
	}
	for _, segment := range f.Progs {
		if segment.Type != elf.PT_NOTE {
			continue
		}
		if notes, _ := io.ReadAll(segment.Open()); bytes.Contains(notes, []byte("\x12\x00\x00\x00Xen\x00")) {
			return true
		}
	}
	return false
}

func decompress(data []byte) ([]byte, error) {
	for magic, program := range map[string]string{"\xfd7zXZ\x00": "xz", "\x28\xb5\x2f\xfd": "zstd", "\x1f\x8b": "gzip"} {
		if bytes.HasPrefix(data, []byte(magic)) {
			cmd := tool.Command(program, "-dc")
			cmd.Stdin = bytes.NewReader(data)
			return tool.Output(cmd)
		}
	}
	return nil, fmt.Errorf("%q is no known compression format", data[:min(len(data), 6)])
}
