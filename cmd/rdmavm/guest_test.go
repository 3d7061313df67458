//go:build linux && qemu

// These tests run on the host and boot real guests, several checks to a boot.

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/arch"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/cache"
	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/kernel"
	"github.com/rdmanl/rdmanl/internal/test"
)

// binary is rdmavm, linked dynamically as some distributions' Go would.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "rdmavm")
	if err != nil {
		log.Fatal(err)
	}
	binary = filepath.Join(dir, "rdmavm")
	out, err := exec.Command("go", "build", "-ldflags=-linkmode=external", "-o", binary, ".").CombinedOutput()
	if err = errors.Join(err, os.Chmod(dir, 0o755)); err != nil {
		log.Fatalf("%v\n%s", err, out)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

// minimalGuest returns a command for the guest that boots fastest.
func minimalGuest(args ...string) *exec.Cmd {
	return exec.Command(binary, append([]string{"-kernel", "6.1", "-load", "none"}, args...)...)
}

// expect runs cmd, checks its os.ProcessState as text, and returns its output.
func expect(t *testing.T, cmd *exec.Cmd, state string) (stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState.String() != state {
		t.Fatalf("got %v, want %s\n%.2000s\n%.8000s", err, state, &out, &errOut)
	}
	return out.String(), errOut.String()
}

func kernel61(t *testing.T) *kernel.Kernel {
	t.Helper()
	c, err := cache.Open(os.Stderr)
	test.Check(t, err)
	k, err := kernel.Stock(c, "6.1", arch.Host, false)
	test.Check(t, err)
	return k
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestStreamsAndFiles(t *testing.T) {
	t.Parallel()
	expect(t, minimalGuest("-prepare"), "exit status 0")
	dir, input := t.TempDir(), randomBytes(1<<20)
	test.Check(t, os.Mkdir(dir+"/testdata", 0o755), os.WriteFile(dir+"/testdata/kept", input, 0o600))
	args := []string{"a b", `"'`, "", "line\nbreak", "\xff$x", "-v"}
	cmd := minimalGuest(append([]string{"-with", "cat,mkdir,sleep", "-env", "K=v w", "-out", "testdata", "sh", "-ec", `
		cat
		printf '[%s]' "$K" "$RDMAVM" "$@" >&2
		mkdir testdata/new
		cat testdata/kept > testdata/new/copy
		echo > stray
		for d in /dev/pts/ptmx /sys/fs/cgroup/cgroup.procs /sys/class/net/lo; do test -e $d; done
		test "$(echo /sys/class/net/*)" = /sys/class/net/lo
		test ! -e /sys/module/ib_core
		sleep 1000 &
		exit 42`, "sh"}, args...)...)
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(input)
	cmd.Env = append(os.Environ(), "RDMAVM_MIRROR=file:"+t.TempDir()) // a warm start asks no mirror
	stdout, stderr := expect(t, cmd, "exit status 42")

	if stdout != string(input) {
		t.Errorf("stdout (%d bytes) differs from stdin", len(stdout))
	}
	if want := "[v w][1][" + strings.Join(args, "][") + "]"; !strings.HasSuffix(stderr, want) {
		t.Errorf("stderr is %q, want %q", stderr, want)
	}
	if got, err := os.ReadFile(dir + "/testdata/new/copy"); !bytes.Equal(got, input) {
		t.Errorf("the copy differs: %v", err)
	}
	if info, err := os.Stat(dir + "/testdata/kept"); err != nil || info.Mode() != 0o600 {
		t.Errorf("an unchanged file was copied back: %v", err)
	}
	if _, err := os.Stat(dir + "/stray"); err == nil {
		t.Error("a file outside -out was copied back")
	}
}

func TestGoTestInAnotherModule(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cmd := exec.Command("go", "test", "-exec", binary+" -kernel 6.12", "-race", "-json", "-o", dir+"/test",
		"-coverprofile", dir+"/cover", "-outputdir", dir, "-cpuprofile", "cpu")
	cmd.Dir = "testdata/outside"
	stdout, _ := expect(t, cmd, "exit status 0")
	test.Contains(t, stdout, `"Action":"pass","Package":"outside","Test":"TestGuest"`, "coverage: 100.0%")
	cover, _ := os.ReadFile(dir + "/cover")
	cpu, _ := os.ReadFile(dir + "/cpu")
	test.Contains(t, string(cover), "outside/outside.go")
	test.Contains(t, string(cpu), "\x1f\x8b")
}

func TestBuiltModulesAndProviders(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(binary, "-load", "rdma_rxe,ib_uverbs,dummy", "-siw", "-module", "testdata/hello", "-with", "ip,rdma,ibv_devinfo", "sh", "-ec", `
		test -d /sys/module/hello
		for driver in rxe siw; do
			ip link add n$driver up type dummy
			rdma link add ${driver}0 type $driver netdev n$driver
		done
		ibv_devinfo
		printf @
		read -r line || echo c > /proc/sysrq-trigger`)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	test.Check(t, inErr, outErr, cmd.Start())
	// A crash loses output that is still on its way, so the guest crashes only
	// once we close its input.
	devices, _ := bufio.NewReader(stdout).ReadString('@')
	stdin.Close()
	test.Contains(t, fmt.Sprint(cmd.Wait()), "exit status 125")
	test.Contains(t, devices, "hca_id:\trxe0", "hca_id:\tsiw0")
	test.Contains(t, stderr.String(), "the guest died while the program ran", "Kernel panic")
}

// The program opens a plug-in by its path, and the plug-in needs a library that
// nothing else does.
func TestAddedModulesAndPlugIn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, args := range [][]string{{"-shared", "-fPIC", "plugin.c", "-lm", "-o", dir + "/plugin.so"}, {"open.c", "-ldl", "-o", dir + "/open"}} {
		gcc := exec.Command("gcc", args...)
		gcc.Dir = "testdata/plugin"
		expect(t, gcc, "exit status 0")
	}
	test.Check(t, os.Chmod(dir+"/plugin.so", 0o644))
	cmd := exec.Command(binary, "-kernel", "6.1", "-also-load", "8021q", "-with", "./plugin.so,./open", "sh", "-ec", `
		for module in 8021q rdma_rxe veth sch_netem; do test -d /sys/module/$module; done
		open ./plugin.so`)
	cmd.Dir = dir
	stdout, stderr := expect(t, cmd, "exit status 0")
	test.Equal(t, "the cube root of 27", stdout, "3\n")
	if strings.Contains(stderr, "-also-load") {
		t.Errorf("a needless notice: %s", stderr)
	}
}

func TestNoticeOfDroppedDefaults(t *testing.T) {
	for load, want := range map[string]bool{"sch_netem": true, "sch_netem,rdma_rxe": false, "none": false} {
		_, stderr := expect(t, exec.Command(binary, "-kernel", "6.1", "-load", load, "-prepare"), "exit status 0")
		test.Equal(t, "a notice for -load "+load, strings.Contains(stderr, "-also-load"), want)
	}
}

// Where unshare fails, as in a container, root can still build. Another user is
// told which sudo command to run.
func TestBuildWithoutNamespaces(t *testing.T) {
	t.Parallel()
	c, err := cache.Open(nil)
	test.Check(t, err)
	dir := t.TempDir()
	test.Check(t, os.WriteFile(dir+"/unshare", []byte("#!/bin/sh\nexit 1\n"), 0o755), os.CopyFS(dir+"/source", os.DirFS("testdata/hello")))
	// The directory's name makes this a source that was never built.
	test.Check(t, os.WriteFile(dir+"/source/unique", []byte(dir), 0o644), os.Rename(dir+"/source/hello.c", dir+"/source/contained.c"),
		os.WriteFile(dir+"/source/Kbuild", []byte("obj-m += contained.o\n"), 0o644))
	cmd := exec.Command(binary, "-prepare", "-module", dir+"/source")
	cmd.Env = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"))
	if os.Geteuid() != 0 {
		_, stderr := expect(t, cmd, "exit status 125")
		test.Contains(t, stderr, "sudo ", " -prepare -kernel latest -module "+dir+"/source")
		return
	}
	expect(t, cmd, "exit status 0")
	built, _ := fs.Glob(os.DirFS(c.Dir), "module-*/contained.ko")
	if len(built) == 0 {
		t.Error("no module in the cache")
	}
	for _, file := range built {
		entry := filepath.Dir(file)
		test.Check(t, os.RemoveAll(filepath.Join(c.Dir, entry)), os.Remove(filepath.Join(c.Dir, "."+entry+".lock")))
	}
}

// With no modules there is no virtio either, so this uses the serial port.
func TestSuppliedKernelWithoutPrivilege(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp(filepath.Dir(binary), "") //nolint:usetesting // the user nobody cannot reach t.TempDir
	test.Check(t, err)
	image, err := os.ReadFile(kernel61(t).Image)
	test.Check(t, err, os.Chmod(dir, 0o777), os.WriteFile(dir+"/vmlinuz", image, 0o644))
	input := randomBytes(8 << 10)
	cmd := exec.Command(binary, "-kernel", "vmlinuz", "-accel", "tcg", "-with", "cat", "sh", "-c", "cat; kill -SEGV $$")
	cmd.Dir, cmd.Stdin = dir, bytes.NewReader(input)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + dir}
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	if stdout, stderr := expect(t, cmd, "signal: segmentation fault"); stdout != string(input) || stderr != "" {
		t.Errorf("stdout has %d bytes of %d; stderr is %q", len(stdout), len(input), stderr)
	}
}

func TestSuppliedModulesSignalsAndNoQEMULeft(t *testing.T) {
	t.Parallel()
	k := kernel61(t)
	cmd := exec.Command(binary, "-kernel", k.Image, "-modules", k.ModuleDir, "-load", "ib_core", "-with", "sleep", "sh", "-c",
		`trap 'echo TERM' TERM; echo /sys/module/ib_cor? /sys/module/rdma_rx?; sleep 1000 & wait; wait`)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	test.Check(t, err, cmd.Start())
	defer cmd.Process.Kill() //nolint:errcheck // it should be dead already
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	test.Contains(t, lines.Text(), "/sys/module/ib_core /sys/module/rdma_rx?")
	test.Check(t, cmd.Process.Signal(syscall.SIGTERM))
	lines.Scan()
	test.Contains(t, lines.Text(), "TERM")

	qemu, err := unix.PidfdOpen(childOf(t, cmd.Process.Pid), 0)
	test.Check(t, err, cmd.Process.Kill())
	defer unix.Close(qemu)
	_ = cmd.Wait()
	ended := 0
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		ended, err = unix.Poll([]unix.PollFd{{Fd: int32(qemu), Events: unix.POLLIN}}, 60_000)
	}
	if ended != 1 {
		_ = unix.PidfdSendSignal(qemu, unix.SIGKILL, nil, 0)
		t.Errorf("QEMU outlived rdmavm: %v", err)
	}
}

func childOf(t *testing.T, parent int) (child int) {
	t.Helper()
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		if status, _ := os.ReadFile(file); bytes.Contains(status, fmt.Appendf(nil, "\nPPid:\t%d\n", parent)) {
			_, err := fmt.Sscanf(file, "/proc/%d/status", &child)
			test.Check(t, err)
			return child
		}
	}
	t.Fatal("rdmavm has no child")
	return 0
}

func TestTimeLimit(t *testing.T) {
	t.Parallel()
	stdout, stderr := expect(t, minimalGuest("-timeout", "10s", "-with", "sleep", "sh", "-c", "trap 'echo QUIT' QUIT; sleep 1000 & wait; wait"), "exit status 124")
	test.Contains(t, stdout, "QUIT")
	test.Contains(t, stderr, "time limit reached")
}

// Each write to sched_schedstats flips a static key, so the kernel patches its
// scheduler while two pipelines keep both CPUs in that code. Under QEMU 7.2,
// adding -parallel-cpus kills this guest with "Oops: int3".
func TestGuestSurvivesPatchingItsOwnCode(t *testing.T) {
	t.Parallel()
	stdout, _ := expect(t, exec.Command(binary, "-accel", "tcg", "-load", "none", "sh", "-ec", `
		for cpu in 0 1; do
			while echo; do :; done | while read -r line; do :; done &
		done
		round=0
		while [ $round -lt 400 ]; do
			echo 1 > /proc/sys/kernel/sched_schedstats
			echo 0 > /proc/sys/kernel/sched_schedstats
			round=$((round + 1))
		done
		echo $round /sys/devices/system/cpu/cpu[0-9]`), "exit status 0")
	test.Equal(t, "rounds and CPUs", stdout, "400 /sys/devices/system/cpu/cpu0 /sys/devices/system/cpu/cpu1\n")
}

func TestOwnOutput(t *testing.T) {
	fullDisk := test.Must(os.OpenFile("/dev/full", os.O_WRONLY, 0))(t)
	defer fullDisk.Close()
	for flag, want := range map[string]string{"-h": "-parallel-cpus", "-version": " linux/", "-prepare": "/vmlinuz -modules "} {
		stdout, _ := expect(t, minimalGuest(flag), "exit status 0")
		test.Contains(t, stdout, want)
		cmd := minimalGuest(flag)
		cmd.Stdout = fullDisk
		test.Equal(t, flag+" to a full disk", fmt.Sprint(cmd.Run()), "exit status 125")
	}
}

func TestFailuresBeforeBoot(t *testing.T) {
	big := filepath.Join(t.TempDir(), "big")
	test.Check(t, os.WriteFile(big, append([]byte("#!/bin/sh\n"), make([]byte, 40<<20)...), 0o755))
	for want, args := range map[string][]string{
		"give it -memory":               {"-memory", "256", big},
		"no program absent":             {"absent"},
		"no program missing":            {"-with", "missing", "true"},
		"such as ./libx.so.0":           {"-with", "libx.so.0", "true"},
		"no module lacking":             {"-also-load", "lacking", "true"},
		"lost.so: no such file":         {"-with", "./lost.so", "true"},
		"no module absent":              {"-load", "absent", "true"},
		"5.10, 6.1, 6.12, latest, late": {"-kernel", "5.4", "true"},
		"is not a directory":            {"-out", "main.go", "true"},
		"has no Kbuild file":            {"-module", t.TempDir(), "true"},
		"the guest has its own /sy":     {"-out", "/sys/x", "true"},
	} {
		_, stderr := expect(t, exec.Command(binary, args...), "exit status 125")
		test.Contains(t, stderr, want)
	}
}
