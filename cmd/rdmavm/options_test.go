//go:build linux

package main

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/vm"
	"github.com/rdmanl/rdmanl/internal/test"
)

func parse(t *testing.T, line string) *options {
	t.Helper()
	o, err := parseOptions(strings.Fields(line))
	test.Check(t, err)
	return o
}

func TestOptions(t *testing.T) {
	t.Setenv("FROM_HOST", "h")
	got := parse(t, "-with a,b -with c -env A=1,2 -env FROM_HOST -env UNSET_ON_HOST -load none -parallel-cpus -out o prog -cpus 9")
	want := &options{
		kernel: "latest", load: []string{}, accel: vm.Auto, cpus: 2, parallelCPUs: true, memoryMB: 2048, timeout: defaultTimeout,
		with: []string{"a", "b", "c"}, env: []string{"A=1,2", "FROM_HOST=h"}, out: []string{"o"}, args: []string{"prog", "-cpus", "9"},
	}
	test.Equal(t, "options", got, want, cmp.AllowUnexported(options{}))
}

func TestQEMUArgumentsAreSplit(t *testing.T) {
	o := test.Must(parseOptions([]string{"-qemu", " -machine  q35", "-qemu", "-device edu,addr=5", "prog"}))(t)
	test.Equal(t, "arguments", o.qemuArgs, []string{"-machine", "q35", "-device", "edu,addr=5"})
}

func TestBadOptions(t *testing.T) {
	for line, want := range map[string]string{
		"": "no program", "-prepare p": "-prepare", "-cpus 0 p": "-cpus", "-memory 1 p": "-memory", "-timeout -1s p": "-timeout",
		"-modules d p": "-kernel FILE", "-kernel f -module d p": "latest", "-env =1 p": "KEY", "-with a,,b p": "empty", "-accel x p": "tcg",
		"-root absent p": "not a directory", "-cpus 256 p": "1 to 255", "-memory 99999999999999999999 p": "out of range",
		"-cards -kernel 6.1 p": "use -kernel 6.12 or latest", "-cards -kernel vmlinuz p": "-cards does not support",
	} {
		if _, err := parseOptions(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", line, err, want)
		}
	}
}

func TestTimeLimitOutlastsGoTest(t *testing.T) {
	for line, want := range map[string]time.Duration{
		"p -test.timeout=10m0s": defaultTimeout, "p -test.timeout=1h": 61 * time.Minute,
		"p -test.timeout=0s": 0, "-timeout 1s p -test.timeout=1h": time.Second,
		"p -test.timeout=-1s": 0, "p -test.timeout=2562047h47m": 0,
	} {
		if got := parse(t, line).timeout; got != want {
			t.Errorf("%q: got %v, want %v", line, got, want)
		}
	}
}

func TestGoTestFiles(t *testing.T) {
	g := &vm.Guest{Dir: "/pkg", Args: strings.Fields("p -test.outputdir=/o -test.cpuprofile=cpu -test.coverprofile=/b/c -test.gocoverdir=/b/d")}
	addGoTestFiles(g)
	test.Equal(t, "outputs", g.Outputs, []vm.Output{{Path: "/b/c"}, {Path: "/o/cpu"}, {Path: "/b/d", IsDir: true}})
}

func TestSudoCommand(t *testing.T) {
	got := sudoCommand(&cache.Cache{Dir: "/it's mine"}, parse(t, "-kernel 6.12 -siw -cards -module /src p"))
	if !strings.Contains(got, ` env 'RDMAVM_CACHE=/it'\''s mine' `) || !strings.HasSuffix(got, " -prepare -kernel 6.12 -siw -cards -module /src") {
		t.Error(got)
	}
}
