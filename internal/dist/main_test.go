package main

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestNames(t *testing.T) {
	for _, c := range []struct {
		version, image string
		valid          bool
	}{
		{"v0.2.0", "localhost/rdmanl-exporter", true},
		{"v0.2.0-3-gaf3ac36-dirty", "registry.example:5000/team/exporter", true},
		{"", "localhost/x1", false},
		{"v1+build", "localhost/x1", false},
		{"v1 -X main.x=y", "localhost/x1", false},
		{"../v1", "localhost/x1", false},
		{"v1", "", false},
		{"v1", "localhost/Capitals", false},
		{"v1", "localhost/x1:tagged", false},
	} {
		r, err := newRelease(".", c.version, c.image, time.Time{})
		if (err == nil) != c.valid || c.valid && r.image.String() != c.image+":"+c.version {
			t.Errorf("%+v: got %+v, %v", c, r, err)
		}
	}
}

func TestDeployFiles(t *testing.T) {
	r := test.Must(newRelease("../..", "v1", "localhost/x1", time.Time{}))(t)
	test.Equal(t, "files", slices.Sorted(maps.Keys(test.Must(r.deployFiles())(t))), []string{
		"deploy/alerts.yml", "deploy/daemonset-netns-all.yaml", "deploy/daemonset.yaml", "deploy/dashboard.json",
		"deploy/netns-all.conf", "deploy/rdmanl-exporter.service",
	})
}

func TestFailedBuildWritesNothing(t *testing.T) {
	r := test.Must(newRelease(t.TempDir(), "v1", "localhost/x1", time.Time{}))(t)
	out := t.TempDir() + "/out"
	test.ErrorIs(t, "a build outside a checkout", r.write(out), fs.ErrNotExist)
	test.ErrorIs(t, "the output folder", test.ErrOf(os.Stat(out)), fs.ErrNotExist)
}
