// Package arch names the architectures that a guest can have.
package arch

import (
	"debug/elf"
	"runtime"
)

// An Arch is an architecture, by the name that Go and Debian share. Its zero
// value is none.
type Arch string

// The architectures of guests.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
)

// Host is the architecture of this program, which need not be one of a guest.
const Host = Arch(runtime.GOARCH)

// OfELF returns the guest that runs programs for a machine, or none. 32-bit ARM
// has none, because many arm64 CPUs cannot run it.
func OfELF(machine elf.Machine) Arch {
	return map[elf.Machine]Arch{elf.EM_X86_64: AMD64, elf.EM_386: AMD64, elf.EM_AARCH64: ARM64}[machine]
}

// OfGOARCH returns the guest that runs what Go builds for goarch, or none.
func OfGOARCH(goarch string) Arch {
	return map[string]Arch{"amd64": AMD64, "386": AMD64, "arm64": ARM64}[goarch]
}
