//go:build linux && integration

package slurm

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmatest"
)

var plugins = flag.String("plugins", "", "the `directory` of Slurm's unpacked plugins")

const (
	node        = "node1"
	mungeSocket = "/run/munge/munge.socket.2"
	rdmanlPath  = "/usr/local/bin/rdmanl"
	statePath   = "/var/lib/rdmanl.json"
	slice       = "/sys/fs/cgroup/system.slice"
	recipePath  = "/etc/slurm/rdma-check"
)

// The guest's CPUs and clock are emulated, so Slurm is told to trust this file and to be patient.
// Job IDs start at a number that no PID or step has.
const slurmConf = `ClusterName=test
SlurmctldHost=` + node + `
NodeName=` + node + ` CPUs=2
PartitionName=all Nodes=ALL Default=YES
SlurmdParameters=config_overrides
MessageTimeout=100
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
FirstJobId=4200017
`

// Without systemd to ask, slurmd makes the same cgroups itself.
const cgroupConf = "CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\n"

// startCluster runs a new cluster until the test ends, and returns the RDMA device of its node.
// Settings are further lines of slurm.conf.
func startCluster(t *testing.T, settings ...string) *rdmatest.Device {
	// RDMANL_ALTER_HOST is not enough, since this would replace a host's own Slurm.
	if os.Getenv("RDMAVM") != "1" {
		t.Skip("installs Slurm, so it runs only in a guest: use make test-slurm")
	}
	// The device comes first, because Slurm resolves no name while lo has the only IPv4 address.
	device := rdmatest.New(t)
	install(t)
	log := filepath.Join(t.TempDir(), "log")
	test.Check(t, os.WriteFile(log, nil, 0o644))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the daemons' log:\n%s", test.Must(os.ReadFile(log))(t))
		}
	})
	settings = append(settings, "SlurmdLogFile="+log, "SlurmdSpoolDir="+t.TempDir(), "StateSaveLocation="+t.TempDir())
	test.Check(t,
		syscall.Sethostname([]byte(node)),
		os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost "+node+"\n"), 0o644),
		os.WriteFile("/etc/slurm/slurm.conf", []byte(slurmConf+strings.Join(settings, "\n")+"\n"), 0o644),
		os.WriteFile("/etc/slurm/cgroup.conf", []byte(cgroupConf), 0o644),
		os.WriteFile(recipePath, []byte(recipe(t)), 0o755),
		os.RemoveAll(statePath),
		os.RemoveAll(mungeSocket),
		os.Mkdir(slice, 0o755))
	t.Cleanup(func() { killCluster(t) })

	run(t, "mungekey", "--force")
	daemon(t, log, "munged", "--foreground")
	await(t, "munged's socket", func() bool { return test.ErrOf(os.Stat(mungeSocket)) == nil })
	daemon(t, log, "slurmctld", "-D")
	daemon(t, log, "slurmd", "-D")
	await(t, "the node to register", func() bool {
		state, _ := nodeState(t)
		return !strings.HasPrefix(state, "unknown")
	})
	return device
}

// install gives programs their usual paths until the test ends. Slurm's daemons act by the name
// that they are called by, have paths compiled in, and give their scripts no PATH.
func install(t *testing.T) {
	for _, dir := range []string{"/etc/slurm", "/etc/munge", "/run/munge", "/var/lib/munge"} {
		test.Check(t, os.MkdirAll(dir, 0o755))
	}
	link := func(target, path string) {
		test.Check(t, os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(target, path))
		t.Cleanup(func() { test.Check(t, os.RemoveAll(path)) })
	}
	program := func(name string) string { return test.Must(exec.LookPath(name))(t) }
	link(*plugins, "/usr/lib/x86_64-linux-gnu/slurm-wlm")
	for _, name := range []string{"slurmctld", "slurmd", "slurmstepd"} {
		link(program(name+"-wlm"), "/usr/sbin/"+name)
	}
	link(program("scontrol"), "/usr/bin/scontrol")
	link(program("rdmanl"), rdmanlPath)
}

// daemon starts a program in a cgroup of its own, as systemd would, and appends its output to the file log.
func daemon(t *testing.T, log, name string, args ...string) {
	path := filepath.Join(slice, name+".service")
	test.Check(t, os.Mkdir(path, 0o755))
	cgroup := test.Must(os.Open(path))(t)
	output := test.Must(os.OpenFile(log, os.O_WRONLY|os.O_APPEND, 0))(t)
	cmd := exec.Command(name, args...)
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	test.Check(t, cmd.Start(), output.Close(), cgroup.Close())
	go func() { _ = cmd.Wait() }()
}

// killCluster ends the daemons with all their jobs and scripts. A health check that lived on
// would drain the next test's node.
func killCluster(t *testing.T) {
	test.Check(t, os.WriteFile(slice+"/cgroup.kill", []byte("1"), 0))
	test.Eventually(t, "the cluster's processes to end", func() bool { return os.RemoveAll(slice) == nil })
}

// run returns what a program prints, and ends the test if it fails.
func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// await is test.Eventually with longer pauses, which leave the emulated CPU to the daemons.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	test.Eventually(t, what, func() bool {
		time.Sleep(200 * time.Millisecond)
		return done()
	})
}

// nodeState returns the node's state, such as idle or drained, and the reason for it.
func nodeState(t *testing.T) (state, reason string) {
	t.Helper()
	state, reason, _ = strings.Cut(run(t, "sinfo", "--noheader", "--format=%T %E"), " ")
	return state, reason
}

// recipe returns the script that the manual gives for Slurm.
func recipe(t *testing.T) string {
	page := string(test.Must(os.ReadFile("../../../docs/checking.md"))(t))
	_, section, _ := strings.Cut(page, "**Slurm.**")
	_, block, _ := strings.Cut(section, "```sh\n")
	script, _, _ := strings.Cut(block, "```")
	if !strings.HasPrefix(script, "#!") {
		t.Fatal("docs/checking.md has no script under Slurm")
	}
	return script
}
