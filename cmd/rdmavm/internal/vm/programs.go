//go:build linux

package vm

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/tool"
)

// maxInterpreters is how deep Linux lets scripts interpret scripts.
const maxInterpreters = 4

// standardLoaders has the dynamic loader for each kind of ELF file that a
// guest can run.
var standardLoaders = map[elf.Machine]string{
	elf.EM_X86_64:  "/lib64/ld-linux-x86-64.so.2",
	elf.EM_386:     "/lib/ld-linux.so.2",
	elf.EM_AARCH64: "/lib/ld-linux-aarch64.so.1",
}

// findProgram returns the absolute path of a program. It also looks in the
// sbin directories, which an ordinary user's PATH lacks.
func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	for _, dir := range []string{"/usr/sbin/", "/sbin/"} {
		if errors.Is(err, exec.ErrNotFound) {
			if found, sbinErr := exec.LookPath(dir + name); sbinErr == nil {
				path, err = found, nil
			}
		}
	}
	if err != nil {
		return "", fmt.Errorf("no program %s: %w", name, errors.Unwrap(err))
	}
	return filepath.Abs(path)
}

// addProgram copies a program with all it needs, puts it on the guest's PATH,
// and returns its path. Depth counts the scripts that led to it.
func (r rootFS) addProgram(name string, depth int) (string, error) {
	path, err := findProgram(name)
	if err != nil {
		return "", err
	}
	// The loader resolves $ORIGIN from the real file, not from a link to it.
	file, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	if err := cmp.Or(checkVisible(path), checkVisible(file)); err != nil {
		return "", err
	}
	r.Copy(file, file)
	r.Symlink(path, file)
	r.Symlink(filepath.Join(binDir, filepath.Base(path)), file)
	return path, r.addDependencies(file, depth)
}

// addDependencies copies what the kernel and the dynamic loader open to start a file.
func (r rootFS) addDependencies(file string, depth int) error {
	words, err := interpreter(file)
	if err != nil {
		return err
	}
	if len(words) > 0 {
		if depth == maxInterpreters {
			return fmt.Errorf("%s: too many levels of interpreters", file)
		}
		if filepath.Base(words[0]) == "env" && len(words) == 2 {
			if _, err := r.addProgram(words[1], depth+1); err != nil {
				return err
			}
		}
		r.Copy(words[0], words[0])
		return r.addDependencies(words[0], depth+1)
	}

	if fileArch(file) != r.arch {
		return fmt.Errorf("%s is not a program for linux/%s, which this guest is: bring a build for GOOS=linux GOARCH=%[2]s, with -with if it is static, or else with -root", file, r.arch)
	}
	program, err := elf.Open(file)
	if err != nil {
		return err
	}
	defer program.Close()
	i := slices.IndexFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if i < 0 {
		// This is a static program, or a shared library, which names no loader.
		if needed, err := program.ImportedLibraries(); err != nil || len(needed) == 0 {
			return err
		}
		return r.addLibraries(standardLoaders[program.Machine], file)
	}
	loader, err := io.ReadAll(program.Progs[i].Open())
	if err != nil {
		return fmt.Errorf("reading %s: %w", file, err)
	}
	return r.addLibraries(strings.TrimRight(string(loader), "\x00"), file)
}

// addLibraries copies the shared libraries that the file's own loader lists.
func (r rootFS) addLibraries(loader, file string) error {
	if r.arch != arch.Host {
		return r.checkForeignLoader(loader, file)
	}
	listing, err := tool.Output(tool.Command(loader, "--list", file))
	if err != nil {
		return fmt.Errorf("finding the shared libraries of %s (CGO_ENABLED=0 builds a Go program that needs none): %w", file, err)
	}
	libraries, err := parseLibraries(string(listing))
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	r.Copy(loader, loader)
	// The loader's cache names libraries outside the default directories.
	if err := r.addTree("/etc/ld.so.cache"); err != nil {
		return err
	}
	for _, library := range libraries {
		r.Copy(library, library)
		// Glibc opens this by name when a thread exits or is cancelled.
		if filepath.Base(library) == "libc.so.6" {
			if err := r.addTree(filepath.Join(filepath.Dir(library), "libgcc_s.so.1")); err != nil {
				return err
			}
		}
		if strings.HasPrefix(filepath.Base(library), "libibverbs.so") && !strings.Contains(file, "-rdmav") {
			if err := r.addProviders(loader, filepath.Dir(library)); err != nil {
				return err
			}
		}
	}
	return nil
}

// addProviders copies the drivers for soft devices, which libibverbs opens by
// name at run time.
func (r rootFS) addProviders(loader, libraryDir string) error {
	for _, driver := range []string{"rxe", "siw"} {
		for _, dir := range []string{filepath.Join(libraryDir, "libibverbs"), libraryDir} {
			providers, _ := filepath.Glob(filepath.Join(dir, "lib"+driver+"-rdmav*.so"))
			for _, provider := range providers {
				r.File("/etc/libibverbs.d/"+driver+".driver", 0o644, "driver "+driver+"\n")
				// libibverbs has this directory compiled in, and its name may or
				// may not start with /usr.
				r.Copy(provider, provider)
				r.Copy(filepath.Join("/usr", strings.TrimPrefix(provider, "/usr")), provider)
				if err := r.addLibraries(loader, provider); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// parseLibraries reads lines such as "libc.so.6 => /lib/libc.so.6 (0x7f00)".
func parseLibraries(listing string) ([]string, error) {
	var libraries []string
	for line := range strings.Lines(listing) {
		name, path, ok := strings.Cut(strings.TrimSpace(line), " => ")
		if !ok {
			path = name
		}
		if path == "not found" {
			return nil, fmt.Errorf("its library %s is not installed", name)
		}
		if end := strings.LastIndex(path, " (0x"); end >= 0 && strings.Contains(path, "/") {
			library, err := filepath.Abs(path[:end])
			if err != nil {
				return nil, err
			}
			libraries = append(libraries, library)
		}
	}
	return libraries, nil
}
