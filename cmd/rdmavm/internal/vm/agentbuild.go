//go:build linux

package vm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/agent"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/tool"
)

// agentProgram returns a program that calls agent.Main when it is the guest's
// init. If the guest has the host's architecture, that is the running one.
func agentProgram(c *cache.Cache, guest arch.Arch) (string, error) {
	if guest == arch.Host {
		// This path stays valid even if rdmavm's file is replaced meanwhile.
		return fmt.Sprintf("/proc/%s/exe", selfPID()), nil
	}
	program, err := buildAgent(c, guest)
	if err != nil {
		return "", fmt.Errorf("compiling the guest's init for %s: %w", guest, err)
	}
	return program, nil
}

// selfPID returns this process's number as /proc has it, which in a container
// need not be os.Getpid.
func selfPID() string {
	pid, _ := os.Readlink("/proc/self")
	return pid
}

// buildAgent cross-compiles the agent from its embedded source.
func buildAgent(c *cache.Cache, guest arch.Arch) (string, error) {
	entries, err := agent.Source.ReadDir(".")
	if err != nil {
		return "", err
	}
	var sources []string
	for _, entry := range entries {
		text, err := agent.Source.ReadFile(entry.Name())
		if err != nil {
			return "", err
		}
		sources = append(sources, string(text))
	}
	dir, err := c.Get("agent-"+string(guest)+"-"+cache.Key(sources...), func(dir string) error {
		c.Logf("compiling the guest's init for %s", guest)
		const main = "package main\n\nimport \"guest/agent\"\n\nfunc main() { agent.Main() }\n"
		if err := errors.Join(
			os.CopyFS(filepath.Join(dir, "agent"), agent.Source),
			os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module guest\n\ngo 1.25.0\n"), 0o644),
			os.WriteFile(filepath.Join(dir, "main.go"), []byte(main), 0o644),
		); err != nil {
			return err
		}
		cmd := tool.Command("go", "build", "-buildvcs=false", "-o", "init", ".")
		cmd.Dir = dir
		cmd.Env = append(cmd.Env, "GOOS=linux", "GOARCH="+string(guest), "GOAMD64=v1", "GOARM64=v8.0", "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-mod=mod")
		_, err := tool.Output(cmd)
		return err
	})
	return filepath.Join(dir, "init"), err
}
