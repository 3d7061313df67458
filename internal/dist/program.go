package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const modulePath = "github.com/rdmanl/rdmanl"

// A program is the package cmd/NAME of one of the checkout's modules.
type program struct {
	name            string
	module          string // its folder in the checkout
	versionVariable string
}

var (
	command  = program{"rdmanl", ".", modulePath + "/cmd/internal/version.stamped"}
	exporter = program{"rdmanl-exporter", "exporter", "github.com/prometheus/common/version.Version"}
)

// compile returns a program's static binary, and the licences of the code in it.
func (r *release) compile(p program, arch string) (tree, error) {
	dir, err := os.MkdirTemp("", "dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, p.name)
	if _, err := r.runGo(p, arch, "build", "-ldflags=-s -w -X "+p.versionVariable+"="+r.version, "-o", binary); err != nil {
		return nil, err
	}
	files, err := r.licenses(p, arch)
	if err != nil {
		return nil, err
	}
	files[p.name], err = os.ReadFile(binary)
	return files, err
}

// runGo runs the go command on a program's package, with settings that keep the
// host's paths, CPU and git state out of the result.
func (r *release) runGo(p program, arch string, args ...string) (string, error) {
	cmd := exec.Command("go", append(args, "./cmd/"+p.name)...)
	cmd.Dir, cmd.Stderr = filepath.Join(r.root, p.module), os.Stderr
	workspace := "off"
	if p == exporter {
		workspace = "auto" // Its go.work names the library of this checkout.
	}
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0",
		"GOWORK="+workspace, "GOFLAGS=-trimpath -buildvcs=false")
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s of %s for %s: %w", args[0], p.name, arch, err)
	}
	return string(output), nil
}

var licenseName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)(\.md|\.txt)?$`)

// licenses returns the project's LICENSE, and under licenses/MODULE those of the
// other modules that a program links. Their terms ask that they go with a binary.
func (r *release) licenses(p program, arch string) (tree, error) {
	listing, err := r.runGo(p, arch, "list", "-deps", "-f", "{{with .Module}}{{.Path}} {{.Dir}}{{end}}")
	if err != nil {
		return nil, err
	}
	files := tree{}
	for line := range strings.Lines(listing) {
		module, dir, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if module == "" || strings.HasPrefix(module, modulePath) {
			continue
		}
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		found := false
		for _, entry := range entries {
			if licenseName.MatchString(entry.Name()) {
				if files["licenses/"+module+"/"+entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name())); err != nil {
					return nil, err
				}
				found = true
			}
		}
		if !found {
			return nil, fmt.Errorf("%s links %s, which has no licence file in %s", p.name, module, dir)
		}
	}
	files["LICENSE"], err = os.ReadFile(filepath.Join(r.root, "LICENSE"))
	return files, err
}

// imagePlaceholder is the image that the checkout's manifests name.
const imagePlaceholder = "localhost/rdmanl-exporter:VERSION"

// deployFiles returns what the exporter's archive has in its folder deploy. The
// manifests name this release's image. The rules' tests and the program that
// generates the dashboard are left out.
func (r *release) deployFiles() (tree, error) {
	files, err := readTree(os.DirFS(filepath.Join(r.root, "exporter", "deploy")))
	if err != nil {
		return nil, fmt.Errorf("reading exporter/deploy: %w", err)
	}
	maps.DeleteFunc(files, func(name string, _ []byte) bool {
		return strings.HasSuffix(name, "_test.yml") || strings.HasPrefix(name, "dashboard/")
	})
	for name, text := range files {
		files[name] = bytes.ReplaceAll(text, []byte(imagePlaceholder), []byte(r.image.String()))
	}
	return files.under("deploy"), nil
}
