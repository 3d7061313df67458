//go:build linux

// Package tool runs the host programs that rdmavm relies on, so that their
// failures all read alike and none of them outlives rdmavm.
package tool

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Command is like exec.Command, but the program runs in the C locale, so that
// its output can be parsed, and is killed if this process dies.
func Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Output runs cmd and returns its standard output. The error quotes the end of
// its standard error.
func Output(cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	name := filepath.Base(cmd.Args[0])
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("%s is needed and is not installed: %w", name, exec.ErrNotFound)
	case err != nil:
		return stdout.Bytes(), fmt.Errorf("%s: %w\n%s", name, err, LastLines(stderr.String(), 60))
	}
	return stdout.Bytes(), nil
}

// LastLines returns the last n lines of text, without a final newline.
func LastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(text, "\r", "")), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
