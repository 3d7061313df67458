//go:build linux

package main

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/vm"
)

var errWarned = errors.New("the kernel logged a warning, and -fail-on-warning is set")

// runAndReportWarnings runs the guest, and then prints its kernel's warnings.
// Printed as they come, they would split lines that go test parses.
func runAndReportWarnings(g *vm.Guest, fail bool) (syscall.WaitStatus, error) {
	var warnings headBuffer
	g.Warnings = &warnings
	status, err := g.Run()
	if text := warnings.String(); text != "" {
		fmt.Fprintf(g.Stderr, "rdmavm: the guest's kernel warned:\n%s", text)
		if fail && err == nil && status == 0 {
			err = errWarned
		}
	}
	return status, err
}

// A headBuffer keeps the first 64 KiB of the lines written to it, since the first
// warning is most often the cause of the others.
type headBuffer struct {
	mu      sync.Mutex
	text    []byte
	dropped int
}

func (b *headBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.text) < 64<<10 {
		b.text = append(b.text, line...)
	} else {
		b.dropped++
	}
	return len(line), nil
}

func (b *headBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dropped > 0 {
		return fmt.Sprintf("%s(and %d more lines, which -v shows)\n", b.text, b.dropped)
	}
	return string(b.text)
}
