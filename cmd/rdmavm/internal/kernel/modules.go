//go:build linux

package kernel

import (
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
)

var moduleFile = regexp.MustCompile(`^(.+)\.ko(\.xz|\.zst|\.gz)?$`)

// cryptoAlgorithms lists what modules ask the crypto API for at run time without
// declaring it in .modinfo. The guest has no modprobe to load these on demand.
var cryptoAlgorithms = map[string][]string{
	"rdma_rxe": {"crc32"},
	"siw":      {"crc32c"},
}

// A Module is an uncompressed module on the host.
type Module struct {
	Name, File string
}

// A LoadList collects modules, each after those that it needs. It reads the
// modules themselves, because running depmod on the directory would take longer
// than downloading it.
type LoadList struct {
	Modules []Module

	cache   *cache.Cache
	dir     string
	files   map[string]string
	builtin map[string]bool
	added   map[string]bool
}

// NewLoadList returns an empty list of the kernel's modules.
func (k *Kernel) NewLoadList(c *cache.Cache) (*LoadList, error) {
	l := &LoadList{cache: c, dir: k.ModuleDir, files: map[string]string{}, builtin: map[string]bool{}, added: map[string]bool{}}
	if l.dir == "" {
		return l, nil
	}
	builtin, _ := os.ReadFile(filepath.Join(l.dir, "modules.builtin")) // optional
	for file := range strings.FieldsSeq(string(builtin)) {
		l.builtin[moduleName(file)] = true
	}
	err := filepath.WalkDir(l.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && moduleFile.MatchString(entry.Name()) {
			l.files[moduleName(path)] = path
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(l.files)+len(l.builtin) == 0 {
		return nil, fmt.Errorf("%s holds no kernel modules", l.dir)
	}
	return l, nil
}

// Offer makes module files available, in place of any of the same name.
func (l *LoadList) Offer(files ...string) {
	for _, file := range files {
		l.files[moduleName(file)] = file
	}
}

// Has reports whether the named module is built in or can be added.
func (l *LoadList) Has(name string) bool {
	name = moduleName(name)
	return l.builtin[name] || l.files[name] != ""
}

// Loads reports whether the named module is built in or has been added.
func (l *LoadList) Loads(name string) bool {
	name = moduleName(name)
	return l.builtin[name] || l.added[name]
}

// Add appends a module, given by its name or its file's, after what it needs.
func (l *LoadList) Add(name string) error {
	name = moduleName(name)
	if !l.Has(name) {
		if l.dir == "" {
			return fmt.Errorf("no module %s: name the kernel's modules with -modules", name)
		}
		return fmt.Errorf("no module %s in %s", name, l.dir)
	}
	if l.Loads(name) {
		return nil
	}
	l.added[name] = true
	file, err := l.uncompressed(name)
	if err != nil {
		return err
	}
	needs, wants, err := readDependencies(file)
	if err != nil {
		return fmt.Errorf("reading module %s: %w", l.files[name], err)
	}
	for _, want := range append(wants, cryptoAlgorithms[name]...) {
		// An algorithm's plain implementation is a module named ALGORITHM_generic.
		for _, candidate := range []string{want, want + "_generic"} {
			if l.Has(candidate) {
				needs = append(needs, candidate)
			}
		}
	}
	for _, need := range needs {
		if err := l.Add(need); err != nil {
			return fmt.Errorf("%w, which %s needs", err, name)
		}
	}
	l.Modules = append(l.Modules, Module{Name: name, File: file})
	return nil
}

func (l *LoadList) uncompressed(name string) (string, error) {
	file := l.files[name]
	if strings.HasSuffix(file, ".ko") {
		return file, nil
	}
	key, err := cache.FileKey(file)
	if err != nil {
		return "", err
	}
	dir, err := l.cache.Get("ko-"+key, func(dir string) error {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if data, err = decompress(data); err != nil {
			return fmt.Errorf("reading module %s: %w", file, err)
		}
		return os.WriteFile(filepath.Join(dir, name+".ko"), data, 0o644)
	})
	return filepath.Join(dir, name+".ko"), err
}

// readDependencies returns the modules whose symbols a module needs (depends),
// and the optional ones that it wants loaded first (softdep pre).
func readDependencies(file string) (needs, wants []string, err error) {
	f, err := elf.Open(file)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	section := f.Section(".modinfo")
	if section == nil {
		return nil, nil, fmt.Errorf("no .modinfo section")
	}
	modinfo, err := section.Data()
	for field := range strings.SplitSeq(string(modinfo), "\x00") {
		switch key, value, _ := strings.Cut(field, "="); {
		case key == "depends" && value != "":
			needs = append(needs, strings.Split(value, ",")...)
		case key == "softdep":
			_, value, _ = strings.Cut(value, "pre:")
			value, _, _ = strings.Cut(value, "post:")
			wants = append(wants, strings.Fields(value)...)
		}
	}
	return needs, wants, err
}

// moduleName returns the name that the kernel knows a module or its file by.
func moduleName(file string) string {
	return strings.ReplaceAll(moduleFile.ReplaceAllString(filepath.Base(file), "$1"), "-", "_")
}
