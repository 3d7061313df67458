//go:build linux

package vm

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/agent"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cpio"
)

const (
	binDir    = "/.rdmavm/bin"
	moduleDir = "/.rdmavm/modules"
)

// initramfs returns the guest's file system as a file in memory, which leaves
// nothing behind however this process ends.
func (g *Guest) initramfs(virtio bool) (*os.File, error) {
	fd, err := unix.MemfdCreate("initramfs", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	f := os.NewFile(uintptr(fd), "initramfs")
	err = g.writeInitramfs(f, virtio)
	// While it unpacks, the kernel holds both the archive and the files, and
	// tmpfs takes at most half of the free memory. So the guest needs three
	// times the archive's size, and room for the kernel itself.
	if size, _ := f.Seek(0, io.SeekCurrent); err == nil {
		if need := int(size>>20)*3 + 160; need > g.MemoryMB {
			err = fmt.Errorf("the guest's files take %d MB: give it -memory %d or more", size>>20, need)
		}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (g *Guest) writeInitramfs(w io.Writer, virtio bool) error {
	root := rootFS{cpio.NewWriter(w), g.Arch, g.Root}
	root.Dir("/tmp", 0o1777)
	root.Dir("/var/tmp", 0o1777)
	root.Dir("/root", 0o755)
	root.Dir("/run", 0o755)
	root.Symlink("/var/run", "/run")
	root.File("/etc/passwd", 0o644, "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
	root.File("/etc/group", 0o644, "root:x:0:\nnogroup:x:65534:\n")
	root.File("/etc/hosts", 0o644, "127.0.0.1 localhost\n::1 localhost\n")

	initFile, err := agentProgram(g.Cache, g.Arch)
	if err != nil {
		return err
	}
	root.Copy(agent.InitPath, initFile)
	if err := root.addDependencies(initFile, 0); err != nil {
		return err
	}

	job := agent.Job{Virtio: virtio, Args: g.Args, Env: g.environment(), Dir: g.Dir}
	for _, module := range g.Modules.Modules {
		name := filepath.Join(moduleDir, module.Name+".ko")
		root.Copy(name, module.File)
		job.Modules = append(job.Modules, name)
	}
	for _, name := range g.With {
		if !namesProgram(name) {
			if err := root.addFiles(name); err != nil {
				return err
			}
			continue
		}
		_, err := root.addProgram(name, 0)
		if errors.Is(err, exec.ErrNotFound) && !strings.Contains(name, "/") {
			return fmt.Errorf("%w; to bring a file that is not a program, give its path, such as ./%s", err, name)
		} else if err != nil {
			return err
		}
	}
	if job.Path, err = root.addProgram(g.program(), 0); err != nil {
		return err
	}

	dirs := []string{g.Dir}
	for _, output := range g.Outputs {
		dirs = append(dirs, output.dir())
		job.Outputs = append(job.Outputs, output.Path)
	}
	for _, dir := range dirs {
		if err := checkVisible(dir); err != nil {
			return err
		}
		root.Dir(dir, 0o755)
	}
	for _, input := range g.Inputs {
		if err := root.addTree(input); err != nil {
			return err
		}
	}

	if g.Root != "" {
		if err := root.addRoot(); err != nil {
			return err
		}
	}

	var encoded strings.Builder
	if err := gob.NewEncoder(&encoded).Encode(job); err != nil {
		return err
	}
	root.File(agent.JobPath, 0o600, encoded.String())
	return root.Close()
}

// environment returns the program's variables. Those of g.Env replace the
// defaults, and a later setting replaces an earlier one.
func (g *Guest) environment() []string {
	env := []string{"RDMAVM=1", "HOME=/root", "PWD=" + g.Dir, "PATH=" + binDir + ":/usr/sbin:/usr/bin:/sbin:/bin"}
	// Libraries keep their host paths, so the guest needs the same search path.
	if path := os.Getenv("LD_LIBRARY_PATH"); path != "" {
		env = append(env, "LD_LIBRARY_PATH="+path)
	}
	for _, setting := range g.Env {
		key, _, _ := strings.Cut(setting, "=")
		env = slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, key+"=") })
		env = append(env, setting)
	}
	return env
}

// checkVisible refuses a path that the guest's own mounts would hide.
func checkVisible(path string) error {
	for _, mount := range []string{"/dev", "/proc", "/sys"} {
		if strings.HasPrefix(path+"/", mount+"/") {
			return fmt.Errorf("%s cannot be used: the guest has its own %s", path, mount)
		}
	}
	return nil
}

// A rootFS is the guest's file system, being written.
type rootFS struct {
	*cpio.Writer
	arch arch.Arch
	root string // see Guest.Root
}
