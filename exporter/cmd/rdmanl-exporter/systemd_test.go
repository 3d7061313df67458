//go:build linux && integration && adapter

package main

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// With bootInto in its environment, the test binary becomes systemd, and starts that unit.
const bootInto = "RDMANL_TEST_UNIT"

func init() {
	if unit := os.Getenv(bootInto); unit != "" {
		log.Fatal(cmp.Or(
			syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""),
			syscall.Mount("proc", "/proc", "proc", 0, ""),
			syscall.Unmount(cgroupRoot, 0),
			syscall.Exec("/lib/systemd/systemd", []string{"systemd", "--unit=" + unit, "--log-target=console"}, os.Environ())))
	}
}

// bootSystemd runs systemd as the first process of a container that shares the guest's network.
// units holds the content of each file, by its path in the folder of units. It returns the
// cgroup of the services.
func bootSystemd(t *testing.T, units map[string]string) string {
	dir, root := t.TempDir(), filepath.Join(cgroupRoot, rand.Text())
	for name, content := range units {
		test.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		writeFile(t, dir, name, []byte(content))
	}
	test.Check(t, os.Mkdir(root, 0o755), os.MkdirAll("/var/tmp", 0o755), os.MkdirAll("/run", 0o755))
	cgroup := test.Must(os.Open(root))(t)
	defer cgroup.Close()
	cmd := exec.Command(test.Must(os.Executable())(t))
	cmd.Env = []string{bootInto + "=test.target", "container=test", "SYSTEMD_UNIT_PATH=" + dir}
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWCGROUP | syscall.CLONE_NEWUTS,
		UseCgroupFD: true, CgroupFD: int(cgroup.Fd()),
	}
	test.Check(t, cmd.Start())
	t.Cleanup(func() {
		test.Check(t, cmd.Process.Kill())
		_ = cmd.Wait() // It only says that the process was killed.
	})
	return root + "/system.slice/"
}

// mainProcess waits for the first process of a cgroup.
func mainProcess(t *testing.T, cgroup string) (pid int) {
	t.Helper()
	test.Eventually(t, cgroup, func() bool {
		pids, _ := os.ReadFile(cgroup + "/cgroup.procs") // It may not exist yet.
		for _, text := range strings.Fields(string(pids)) {
			if other := test.Must(strconv.Atoi(text))(t); pid == 0 || other < pid {
				pid = other
			}
		}
		return pid != 0
	})
	return pid
}

func TestUnderSystemd(t *testing.T) {
	shipped := func(name string) string { return string(test.Must(os.ReadFile("testdata/" + name))(t)) }
	const service = programName + ".service"
	binary := test.Must(exec.LookPath(programName))(t)
	test.Check(t, os.MkdirAll("/usr/local/bin", 0o755), os.MkdirAll("/etc/default", 0o755))
	test.Check(t, os.WriteFile("/usr/local/bin/"+programName, test.Must(os.ReadFile(binary))(t), 0o755))
	rdmatest.ExclusiveMode(t)

	for first, args := range map[string]string{service: "", programName + ".socket": "--web.systemd-socket"} {
		t.Run(first, func(t *testing.T) {
			card := rdmatest.NewCard(t, rdmatest.MLX5InfiniBand)
			writeFile(t, "/etc/default", programName, fmt.Appendf(nil, "ARGS=%q", "--netns.all "+args))
			log := filepath.Join(t.TempDir(), "log")
			services := bootSystemd(t, map[string]string{
				service:                       shipped(service),
				service + ".d/netns-all.conf": shipped("netns-all.conf"),
				service + ".d/log.conf":       "[Service]\nStandardOutput=append:" + log,
				programName + ".socket":       "[Socket]\nListenStream=" + defaultAddress,
				"pod.service":                 "[Service]\nPrivateNetwork=yes\nStandardOutput=null\nExecStart=" + test.Must(exec.LookPath("ip"))(t) + " monitor",
				"sysinit.target":              "[Unit]",
				"test.target":                 "[Unit]\nWants=pod.service " + first,
			})
			defer func() { t.Logf("the exporter said:\n%s", test.Must(os.ReadFile(log))(t)) }()
			pod := mainProcess(t, services+"pod.service")
			test.Eventually(t, "the pod's namespace", func() bool { return procFile(t, pod, "comm") == "ip\n" })
			guest.Move(t, card.Index, fmt.Sprintf("/proc/%d/ns/net", pod), "")
			test.Eventually(t, "the socket", func() bool {
				conn, err := net.Dial("tcp", defaultAddress)
				return err == nil && conn.Close() == nil
			})

			s := &server{url: "http://" + defaultAddress}
			got := s.scrape(t)
			// rdma_scrape_success is 0, because this systemd does not have the host's PID namespace.
			got.want(t, 1, "rdma_device_scrape_success", label("device", card.Name))
			got.want(t, 1, "rdma_device_netns_info", label("device", card.Name))
			got.want(t, 1, "rdma_device_pci_info", label("pci_address", card.PCIAddress))
			pid := mainProcess(t, services+service)
			wantSplit(t, pid, int(test.Must(os.Stat(fmt.Sprint("/proc/", pid)))(t).Sys().(*syscall.Stat_t).Uid))
			if slices.Contains(holdersOf(t, s.url), readerOf(t, pid)) {
				t.Error("the reader holds the socket")
			}
		})
	}
}
