//go:build linux && integration

package main

import (
	"crypto/rand"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// With inCgroup in its environment, the test binary joins that cgroup and becomes the
	// exporter. With asContainer too, it first enters a cgroup namespace rooted at that cgroup.
	inCgroup    = "RDMANL_TEST_CGROUP"
	asContainer = "RDMANL_TEST_CONTAINER"
	// ballast names a file of touchedPages bytes to write after joining the cgroup. It stands for
	// the executable's pages that scrapes touch. A host would charge them to the cgroup, but a
	// guest has all its files in memory already.
	ballast      = "RDMANL_TEST_BALLAST"
	touchedPages = 5 << 20
)

func init() {
	if dir := os.Getenv(inCgroup); dir != "" {
		log.Fatal(execInCgroup(dir))
	}
}

func execInCgroup(dir string) error {
	path, err := exec.LookPath(programName)
	steps := []func() error{func() error { return os.WriteFile(dir+"/cgroup.procs", []byte("0"), 0) }}
	if file := os.Getenv(ballast); file != "" {
		steps = append(steps, func() error { return os.WriteFile(file, make([]byte, touchedPages), 0o600) })
	}
	if os.Getenv(asContainer) != "" {
		steps = append(steps,
			func() error { return syscall.Unshare(syscall.CLONE_NEWCGROUP | syscall.CLONE_NEWNS) },
			func() error { return syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "") },
			func() error { return syscall.Unmount(cgroupRoot, 0) },
			func() error { return syscall.Mount("cgroup2", cgroupRoot, "cgroup2", 0, "") })
	}
	for _, step := range steps {
		if err == nil {
			err = step()
		}
	}
	if err != nil {
		return err
	}
	return syscall.Exec(path, os.Args, os.Environ())
}

func startInCgroup(t *testing.T, dir string, env ...string) *server {
	return startServer(t, commandInCgroup(t, dir, env...))
}

func commandInCgroup(t *testing.T, dir string, env ...string) *exec.Cmd {
	cmd := exec.Command(test.Must(os.Executable())(t), "--device.timeout=2m")
	cmd.Env = append([]string{inCgroup + "=" + dir, "PATH=" + os.Getenv("PATH")}, env...)
	return cmd
}

// newCgroup makes a cgroup below parent, until the end of the test.
func newCgroup(t *testing.T, parent string) string {
	dir := filepath.Join(parent, rand.Text())
	test.Check(t, os.Mkdir(dir, 0o755))
	t.Cleanup(func() { test.Eventually(t, dir+" is empty", func() bool { return os.Remove(dir) == nil }) })
	return dir
}

// limitedCgroup makes a cgroup of version 2 that has a memory limit.
func limitedCgroup(t *testing.T, bytes int) string {
	guest.Require(t)
	writeFile(t, cgroupRoot, "cgroup.subtree_control", []byte("+memory"))
	dir := newCgroup(t, cgroupRoot)
	writeFile(t, dir, "memory.max", fmt.Append(nil, bytes))
	return dir
}

// In a cgroup of testLimit, the Go runtime gets three quarters.
const (
	testLimit   = 100 << 20
	testGoLimit = 75 << 20
)

func (s *server) wantMemorySettings(t *testing.T, limit, percent float64) {
	t.Helper()
	got := s.scrape(t)
	got.want(t, limit, "go_gc_gomemlimit_bytes")
	got.want(t, percent, "go_gc_gogc_percent")
	status := string(test.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid)))(t))
	test.Equal(t, "huge pages are off", strings.Contains(status, "THP_enabled:\t0"), true)
}

func TestMemoryLimitOfCgroupV2(t *testing.T) {
	dir := limitedCgroup(t, testLimit)
	startInCgroup(t, newCgroup(t, dir)).wantMemorySettings(t, testGoLimit, 100)
	startInCgroup(t, dir, asContainer+"=1", "GOGC=70").wantMemorySettings(t, testGoLimit, 70)
	startInCgroup(t, dir, "GOMEMLIMIT=90MiB").wantMemorySettings(t, 90<<20, 100)
	startExporter(t).wantMemorySettings(t, math.MaxInt64, 100)

	cmd := commandInCgroup(t, dir)
	cmd.Args = append(cmd.Args, "--netns.all")
	s := startServer(t, cmd)
	s.wantMemorySettings(t, testLimit/2-reserve, 100)
	test.Equal(t, "processes that keep to half", strings.Count(s.log(), fmt.Sprint("GOMEMLIMIT=", testLimit/2-reserve)), 2)
}

// A controller serves one version at a time, and Debian's later kernels have memory in version 2
// alone. So the Makefile runs this on the oldest kernels.
func TestMemoryLimitOfCgroupV1(t *testing.T) {
	guest.Require(t)
	root := t.TempDir()
	test.Check(t, syscall.Mount("cgroup", root, "cgroup", 0, "memory"))
	t.Cleanup(func() { test.Check(t, syscall.Unmount(root, 0)) })
	parent := newCgroup(t, root)
	writeFile(t, parent, "memory.use_hierarchy", []byte("1"))
	writeFile(t, parent, "memory.limit_in_bytes", fmt.Append(nil, testLimit))
	startInCgroup(t, newCgroup(t, parent)).wantMemorySettings(t, testGoLimit, 100)
}

func TestLivesInASmallCgroup(t *testing.T) {
	sizes := []struct {
		devices, limit int
		mode           string
	}{{64, 32e6, "--no-netns.all"}, {64, 64e6, "--netns.all"}, {256, 64e6, "--no-netns.all"}, {256, 128e6, "--netns.all"}}[:test.Scale(2, 4)]
	const clients = 4
	devices := 0
	for _, size := range sizes {
		if size.devices > devices {
			rdmatest.NewDevices(t, rdmatest.RXE, size.devices-devices)
			devices = size.devices
		}
		dir := limitedCgroup(t, size.limit)
		cmd := commandInCgroup(t, dir, ballast+"="+filepath.Join(t.TempDir(), "ballast"))
		cmd.Args = append(cmd.Args, size.mode)
		s := startServer(t, cmd)
		var wg sync.WaitGroup
		for client := range clients {
			wg.Go(func() {
				t.Run(fmt.Sprint(devices, " devices, ", size.mode, ", client ", client), func(t *testing.T) {
					for range 2 {
						test.Equal(t, "ports", strings.Count(s.text(t, fmt.Sprint(longestTimeout.Seconds())), "\nrdma_port_state{"), devices)
					}
				})
			})
		}
		wg.Wait()
		test.Contains(t, string(test.Must(os.ReadFile(filepath.Join(dir, "memory.events")))(t)), "\noom 0\n")
		t.Logf("%d devices: the cgroup peaked at %s", devices, test.Must(os.ReadFile(filepath.Join(dir, "memory.peak")))(t))
		s.stop(t)
	}
}
