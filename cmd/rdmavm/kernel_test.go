//go:build linux && amd64

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/kbuild"
	"github.com/rdmanl/rdmanl/internal/test"
)

// fakeArchive puts scripts written by hand in place of apt and the compiler.
// They know only the kernel $RELEASE, and no source package.
func fakeArchive(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	for name, script := range map[string]string{
		"apt-get": `touch package.deb`,
		"apt-cache": `for name; do :; done
			case $name in linux-image-amd64 | *-$RELEASE | *-$RELEASE=1)
				printf 'Package: %s\nVersion: 1\nDepends: linux-image-%s\n' "${name%=1}" "$RELEASE"
			esac`,
		"dpkg-deb": `mkdir -p "$3/usr/bin" "$3/usr/lib/modules/$RELEASE"; touch "$3/usr/lib/modules/$RELEASE/vmlinuz"`,
		"unshare":  `for arg; do case $arg in */work) touch "$arg/hello.ko"; esac; done`,
	} {
		test.Check(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("RDMAVM_MIRROR", "file:"+dir)
}

func TestKernelMovesOnOnlyWhenABuildNeedsIt(t *testing.T) {
	fakeArchive(t)
	c := &cache.Cache{Dir: t.TempDir()}
	for _, step := range []struct {
		archive, flags, want string
		err                  error
	}{
		{"7.3.4", "", "7.3.4", nil},
		{"7.3.5", "", "7.3.4", nil},
		{"7.3.5", "-module testdata/hello", "7.3.5", nil}, // the headers are gone
		{"7.4.1", "-module testdata/hello", "7.3.5", nil},
		{"7.4.1", "-siw", "7.4.1", kbuild.ErrGone}, // no release has a source package
	} {
		t.Setenv("RELEASE", step.archive)
		k, _, err := stockKernel(c, parse(t, "-prepare "+step.flags), arch.AMD64, false)
		if !errors.Is(err, step.err) || k == nil || k.Origin.Release != step.want {
			t.Fatalf("%+v: got %+v, %v", step, k, err)
		}
	}
}

func TestCardsAreRefusedOnARM64(t *testing.T) {
	fakeArchive(t)
	_, _, err := prepareKernel(&cache.Cache{Dir: t.TempDir()}, parse(t, "-prepare -cards"), arch.ARM64)
	test.Contains(t, fmt.Sprint(err), "-cards", "amd64")
}
