//go:build linux

package vm

import (
	"bufio"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
)

// ProgramArch returns the architecture of the guest that can run g.Args. For a
// script it is that of the interpreter.
func (g *Guest) ProgramArch() (arch.Arch, error) {
	file, err := findProgram(g.program())
	if err != nil {
		return "", err
	}
	for range maxInterpreters + 1 {
		words, err := interpreter(file)
		if err != nil {
			return "", err
		}
		if len(words) > 0 {
			file = words[0]
			continue
		}
		if a := fileArch(file); a != "" {
			return a, nil
		}
		return "", fmt.Errorf("%s is not a program for linux/amd64 or linux/arm64: build it with GOOS=linux and one of those as GOARCH", file)
	}
	return "", fmt.Errorf("%s: too many levels of interpreters", g.program())
}

// program returns the name of the program to run. It may be one that With
// brings, as in: -with ./new/rdma rdma link.
func (g *Guest) program() string {
	program := g.Args[0]
	for _, name := range g.With {
		if filepath.Base(name) == g.Args[0] && namesProgram(name) {
			program = name
		}
	}
	return program
}

// interpreter returns the words of a script's #! line, or none for another file.
func interpreter(file string) ([]string, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	line, _ := bufio.NewReader(io.LimitReader(f, 256)).ReadString('\n')
	if rest, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(rest), nil
	}
	return nil, nil
}

// fileArch returns the guest that can run an ELF file, or none.
func fileArch(file string) arch.Arch {
	f, err := elf.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	return arch.OfELF(f.Machine)
}
