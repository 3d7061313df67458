// Dist builds the files of a release: archives of the command and the exporter,
// the exporter's container image, and their checksums. It needs only the go
// command. make dist runs it, and docs/install.md shows how to use the files.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
)

var architectures = []string{"amd64", "arm64"}

// A release says what to build. Equal releases of one source, built by one
// version of Go, have equal files.
type release struct {
	root    string // the checkout
	version string
	image   name.Tag
	time    time.Time // of every file
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("dist: ")
	root := flag.String("root", "../..", "the `directory` of the checkout")
	out := flag.String("out", "", "the `directory` to write to")
	version := flag.String("version", "", "the `version` that the programs print, and the image's tag")
	image := flag.String("image", "", "the image's `name`, with a registry and without a tag")
	seconds := flag.Int64("time", 0, "the time of every file, in `seconds` since 1970")
	flag.Parse()
	if *out == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	r, err := newRelease(*root, *version, *image, time.Unix(*seconds, 0))
	if err == nil {
		err = r.write(*out)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// tagPattern is the OCI distribution specification's rule for a tag. Such a
// version is also safe in a file's name and in the linker's flags.
var tagPattern = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

func newRelease(root, version, image string, when time.Time) (*release, error) {
	if !tagPattern.MatchString(version) {
		return nil, fmt.Errorf("the version %q cannot be an image's tag: set VERSION to letters, digits, dots and dashes", version)
	}
	tag, err := name.NewTag(image + ":" + version)
	if err != nil {
		return nil, fmt.Errorf("IMAGE must be a name without a tag, such as registry.example/rdmanl-exporter: %w", err)
	}
	return &release{root: root, version: version, image: tag, time: when.UTC()}, nil
}

// write builds every file, and only then writes them to dir.
func (r *release) write(dir string) error {
	files, err := r.build()
	if err != nil {
		return err
	}
	err = os.MkdirAll(dir, 0o755)
	for path, data := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, path), data, 0o644))
	}
	return err
}

func (r *release) build() (tree, error) {
	deploy, err := r.deployFiles()
	if err != nil {
		return nil, err
	}
	files := tree{}
	var images []image
	for _, arch := range architectures {
		for _, p := range []program{command, exporter} {
			content, err := r.compile(p, arch)
			if err != nil {
				return nil, err
			}
			if p == exporter {
				img, err := r.newImage(arch, content)
				if err != nil {
					return nil, err
				}
				images = append(images, img)
				if files[r.fileName(p, "linux_"+arch+".docker.tar")], err = r.dockerArchive(img); err != nil {
					return nil, err
				}
				maps.Copy(content, deploy)
			}
			folder := r.fileName(p, "linux_"+arch)
			if files[folder+".tar.gz"], err = content.under(folder).tarGzip(r.time); err != nil {
				return nil, err
			}
		}
	}
	if files[r.fileName(exporter, "linux.oci.tar")], err = r.ociArchive(images); err != nil {
		return nil, err
	}
	files["SHA256SUMS"] = checksums(files)
	return files, nil
}

func (r *release) fileName(p program, suffix string) string {
	return p.name + "_" + r.version + "_" + suffix
}

// checksums returns what sha256sum would print for the files.
func checksums(files tree) []byte {
	var text []byte
	for _, path := range slices.Sorted(maps.Keys(files)) {
		text = fmt.Appendf(text, "%x  %s\n", sha256.Sum256(files[path]), path)
	}
	return text
}
