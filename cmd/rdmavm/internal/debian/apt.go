//go:build linux

// Package debian downloads and unpacks packages of any Debian suite,
// without privilege and without changing the host. Apt does the work, so the
// host's proxies apply and every package is checked against Debian's keys.
package debian

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/tool"
)

const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// aptConfig is read after the host's configuration, and turns off the host's
// hooks and extra indexes. Its argument is the architecture.
const aptConfig = `#clear APT::Update;
#clear APT::Architectures;
#clear APT::Default-Release;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::CNF;
#clear Acquire::IndexTargets::deb::Contents-deb;
APT::Architecture "%[1]s";
APT::Architectures { "%[1]s"; };
APT::Install-Recommends "false";
APT::Sandbox::User "root";
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Acquire::Retries "3";
Debug::NoLocking "true";
`

// validName matches the names of suites and packages.
var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]*$`)

// An Apt is a private apt that sees some suites and has nothing installed.
type Apt struct {
	cache  *cache.Cache
	dir    string
	suites []string
}

// A Package describes the version that apt would choose.
type Package struct {
	Name, Version string
	Depends       []string
}

// NewApt is NewAptFor amd64, the architecture that modules are built on.
func NewApt(c *cache.Cache, parent string, suites ...string) (*Apt, error) {
	return NewAptFor(arch.AMD64, c, parent, suites...)
}

// NewAptFor downloads the package lists of suites for an architecture. It keeps
// its state in a new directory under parent until Close.
func NewAptFor(target arch.Arch, c *cache.Cache, parent string, suites ...string) (*Apt, error) {
	uri, err := mirror()
	if err != nil {
		return nil, err
	}
	options := ""
	if _, err := os.Stat(keyring); err == nil {
		options = "[signed-by=" + keyring + "]"
	}
	var sources strings.Builder
	for _, suite := range suites {
		if !validName.MatchString(suite) {
			return nil, fmt.Errorf("%q is not the name of a Debian suite", suite)
		}
		fmt.Fprintf(&sources, "deb %s %s %s main\n", options, uri, suite)
	}

	a := &Apt{cache: c, dir: filepath.Join(parent, ".apt"), suites: suites}
	err = errors.Join(
		os.MkdirAll(filepath.Join(a.dir, "lists/partial"), 0o755),
		os.MkdirAll(filepath.Join(a.dir, "archives/partial"), 0o755),
		os.Mkdir(filepath.Join(a.dir, "empty"), 0o755),
		os.WriteFile(filepath.Join(a.dir, "apt.conf"), fmt.Appendf(nil, aptConfig, target), 0o644),
		os.WriteFile(filepath.Join(a.dir, "sources.list"), []byte(sources.String()), 0o600),
		os.WriteFile(filepath.Join(a.dir, "status"), nil, 0o644),
	)
	if err == nil {
		c.Logf("reading the package list of Debian %s for %s", strings.Join(suites, " and "), target)
		_, err = tool.Output(a.command("apt-get", "update"))
	}
	if err != nil {
		a.Close()
		if options == "" {
			err = fmt.Errorf("%w\nDebian's keys are missing: install debian-archive-keyring", err)
		}
		return nil, err
	}
	return a, nil
}

// Close removes the lists and downloads.
func (a *Apt) Close() { _ = os.RemoveAll(a.dir) }

func (a *Apt) command(program string, args ...string) *exec.Cmd {
	options := []string{"-q", "-c", filepath.Join(a.dir, "apt.conf")}
	for option, name := range map[string]string{
		"Dir::Etc::SourceList": "sources.list", "Dir::Etc::SourceParts": "empty",
		"Dir::Etc::Preferences": "preferences", "Dir::Etc::PreferencesParts": "empty",
		"Dir::State": ".", "Dir::State::Lists": "lists", "Dir::State::Status": "status",
		"Dir::Cache": ".", "Dir::Cache::Archives": "archives",
		"Dir::Cache::pkgcache": "pkgcache.bin", "Dir::Cache::srcpkgcache": "srcpkgcache.bin",
	} {
		options = append(options, "-o", option+"="+filepath.Join(a.dir, name))
	}
	cmd := tool.Command(program, append(options, args...)...)
	cmd.Dir = filepath.Join(a.dir, "archives")
	return cmd
}

// Show describes a package, given as NAME or NAME=VERSION.
func (a *Apt) Show(name string) (Package, error) {
	out, err := tool.Output(a.command("apt-cache", "show", "--no-all-versions", name))
	bare, _, _ := strings.Cut(name, "=")
	for _, s := range parseStanzas(string(out)) {
		// Apt treats an unknown name as a pattern, and may show other packages.
		if s["Package"] == bare {
			return Package{Name: bare, Version: s["Version"], Depends: dependencies(s["Depends"])}, nil
		}
	}
	return Package{}, errors.Join(fmt.Errorf("no package %s in Debian %s", name, strings.Join(a.suites, " or ")), err)
}

// Unpack puts the files of packages under dir. No package script is run.
func (a *Apt) Unpack(dir string, packages ...string) error {
	a.cache.Logf("downloading %s", strings.Join(packages, ", "))
	return a.unpack(dir, append([]string{"download"}, packages...))
}

// UnpackWithDependencies is like Unpack, and adds what the packages depend on.
func (a *Apt) UnpackWithDependencies(dir string, packages ...string) error {
	a.cache.Logf("downloading %s and their dependencies", strings.Join(packages, ", "))
	return a.unpack(dir, append([]string{"install", "--download-only", "--yes"}, packages...))
}

func (a *Apt) unpack(dir string, download []string) error {
	if _, err := tool.Output(a.command("apt-get", download...)); err != nil {
		return err
	}
	archives := filepath.Join(a.dir, "archives")
	entries, err := os.ReadDir(archives)
	if err != nil {
		return err
	}
	a.cache.Logf("unpacking")
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".deb") {
			continue
		}
		deb := filepath.Join(archives, entry.Name())
		if _, err := tool.Output(tool.Command("dpkg-deb", "--extract", deb, dir)); err != nil {
			return err
		}
		if err := os.Remove(deb); err != nil {
			return err
		}
	}
	return nil
}

// Fetch returns a directory in the cache that holds the files of one package.
// It asks the archive only the first time, or if refresh is set.
func Fetch(c *cache.Cache, suite, name string, refresh bool) (string, error) {
	if !validName.MatchString(name) {
		return "", fmt.Errorf("%q is not the name of a Debian package", name)
	}
	return c.Store("deb-"+suite+"-"+name, refresh, func(dir string) error {
		apt, err := NewApt(c, dir, suite)
		if err != nil {
			return err
		}
		defer apt.Close()
		if _, err := apt.Show(name); err != nil {
			return err
		}
		return apt.Unpack(dir, name)
	})
}

// FetchRoot is like Fetch, for packages of an architecture together with all
// that they depend on. It leaves out manuals, translations and character sets.
func FetchRoot(c *cache.Cache, target arch.Arch, suite string, names []string, refresh bool) (string, error) {
	return c.Store("root-"+suite+"-"+string(target)+"-"+cache.Key(names...), refresh, func(dir string) error {
		apt, err := NewAptFor(target, c, dir, suite)
		if err != nil {
			return err
		}
		defer apt.Close()
		for _, name := range names {
			if _, err := apt.Show(name); err != nil {
				return err
			}
		}
		// Base-files has the links from /bin and /lib into /usr.
		if err := apt.UnpackWithDependencies(dir, append([]string{"base-files"}, names...)...); err != nil {
			return err
		}
		for _, unused := range []string{"usr/share/doc", "usr/share/locale", "usr/share/man", "usr/lib/*/gconv"} {
			names, _ := fs.Glob(os.DirFS(dir), unused)
			for _, name := range names {
				if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
