//go:build linux && integration

package kube

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// The cgroups are named by hand, as the kubelet and slurmstepd name them.
const (
	podUID    = "3f2a9c1e-7b54-4d08-9e6f-0a1b2c3d4e5f"
	podID     = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	podCgroup = "/kubepods/burstable/pod" + podUID + "/" + podID
	jobCgroup = "/system.slice/slurmstepd.scope/job_77/step_0/user/task_0"
)

// A node is a host in exclusive mode with two devices, a pod and a Slurm job.
// Both devices start in the host's namespace. To move one, rxe needs Linux 7.3.
type node struct {
	conn         *rdmanl.Conn
	stays, moves *rdmatest.Device
	pod, job     *workload
}

func newNode(t *testing.T) *node {
	t.Helper()
	rdmatest.ExclusiveMode(t)
	n := &node{conn: guest.OpenConn(t)}
	n.stays, n.moves = rdmatest.New(t), rdmatest.New(t)
	n.pod = startWorkload(t, 1000, podCgroup, syscall.CLONE_NEWNET|syscall.CLONE_NEWPID)
	n.job = startWorkload(t, 2000, jobCgroup, 0)
	return n
}

// deletePod ends the pod, and waits for the kernel to give its device back to the
// host. That happens only if the exporter has not kept the namespace alive.
func (n *node) deletePod(t *testing.T) {
	t.Helper()
	n.pod.kill()
	test.Eventually(t, "the device to return", func() bool { return len(test.Must(n.conn.Devices())(t)) == 2 })
}

func device(d *rdmatest.Device) model.LabelSet {
	return model.LabelSet{"device": model.LabelValue(d.Name)}
}

// wantRead checks that a device's netlink and sysfs data are both there, each once.
func (s scrape) wantRead(t *testing.T, labels model.LabelSet) {
	t.Helper()
	s.want(t, "rdma_device_info", labels, 1)
	s.want(t, "rdma_device_scrape_success", labels.Merge(model.LabelSet{"collector": "devices"}), 1)
	s.want(t, "rdma_port_hw_stat", labels.Merge(model.LabelSet{"counter": "sent_pkts"}), 0)
	s.want(t, "rdma_device_card_info", labels.Merge(model.LabelSet{"node_description": "rxe"}), 1)
}

func TestContainerServesWithoutPrivilegeOrOwners(t *testing.T) {
	m := shipped(t, allManifest)
	dev := rdmatest.New(t)
	exporter := start(t, m)
	s := exporter.scrape(t)
	s.wantRead(t, device(dev))
	s.want(t, "rdma_owner_queue_pairs", nil)
	statuses := exporter.statuses(t)
	if len(statuses) != 2 {
		t.Fatalf("%d processes, want the server and the reader", len(statuses))
	}
	const none = "\t0000000000000000\n"
	test.Contains(t, statuses[0], "\nUid:\t60879\t60879\t60879\t", "\nCapInh:"+none, "\nCapPrm:"+none, "\nNoNewPrivs:\t1\n", "\nSeccomp:\t2\n")
	// Bits 6, 7, 19 and 21 are CAP_SETGID, CAP_SETUID, CAP_SYS_PTRACE and CAP_SYS_ADMIN.
	test.Contains(t, statuses[1], "\nUid:\t0\t", "\nCapEff:\t00000000002800c0\n", "\nNoNewPrivs:\t1\n", "\nSeccomp:\t2\n")
}

// The manifest's optional lines are turned on.
func TestContainerFollowsADeviceIntoAPodAndBack(t *testing.T) {
	shipped(t, allManifest)
	n := newNode(t)
	exporter := start(t, withOptions(t, filepath.Join(*unpacked, "deploy")))
	response, err := http.Get("http://" + exporter.address + "/metrics")
	test.Check(t, err)
	test.Check(t, response.Body.Close())
	test.Equal(t, "the status without a password", response.StatusCode, http.StatusUnauthorized)
	onHost := model.LabelSet{"netns": "", "pod_uid": ""}
	wantBothOnHost := func() {
		t.Helper()
		s := exporter.scrapeUntil(t, "rdma_device_owners_age_seconds", onHost, 2)
		s.want(t, "rdma_scrape_success", nil, 1, 1)
		s.want(t, "rdma_device_info", nil, 1, 1)
		s.wantRead(t, device(n.stays).Merge(onHost))
		s.wantRead(t, device(n.moves).Merge(onHost))
		s.want(t, "rdma_owner_queue_pairs", model.LabelSet{"pod_uid": podUID})
	}
	wantBothOnHost()

	guest.Move(t, n.moves.Index, n.pod.netns(), "")
	n.pod.hold(t, n.moves.Name, 5, 3)
	n.job.hold(t, n.stays.Name, 6, 2)
	inode := test.Must(os.Stat(n.pod.netns()))(t).Sys().(*syscall.Stat_t).Ino
	inPod := device(n.moves).Merge(model.LabelSet{"netns": model.LabelValue(fmt.Sprint(inode)), "pod_uid": podUID})
	const byState = "rdma_owner_queue_pairs_by_state"
	failed := model.LabelSet{"state": "ERR"}
	s := exporter.scrapeUntil(t, byState, failed.Merge(model.LabelSet{"job_id": "77"}), 1)
	s.want(t, "rdma_scrape_success", nil, 1, 1)
	s.want(t, "rdma_device_info", nil, 1, 1)
	s.want(t, "rdma_device_elsewhere", nil)
	s.wantRead(t, device(n.stays).Merge(onHost))
	s.wantRead(t, inPod)
	s.want(t, byState, failed.Merge(inPod).Merge(model.LabelSet{"container_id": podID, "job_id": ""}), 3)
	s.want(t, byState, failed.Merge(device(n.stays)).Merge(onHost).Merge(model.LabelSet{"job_id": "77"}), 2)

	// A runtime's bind mount keeps the namespace after the pod's last process has
	// gone. The exporter needs no volume to find it.
	mount := t.TempDir() + "/netns"
	test.Check(t, os.WriteFile(mount, nil, 0o600), syscall.Mount(n.pod.netns(), mount, "", syscall.MS_BIND, ""))
	n.pod.kill()
	exporter.scrape(t).wantRead(t, inPod.Merge(model.LabelSet{"pod_uid": ""}))
	test.Check(t, syscall.Unmount(mount, syscall.MNT_DETACH))

	n.deletePod(t)
	wantBothOnHost()
}

func TestContainerWithoutPrivilege(t *testing.T) {
	m := shipped(t, defaultManifest)
	n := newNode(t)
	exporter := start(t, m)
	test.Contains(t, exporter.statuses(t)[0], "\nUid:\t65534\t", "\nCapBnd:\t0000000000000000\n", "\nNoNewPrivs:\t1\n", "\nSeccomp:\t2\n")
	guest.Move(t, n.moves.Index, n.pod.netns(), "")
	n.job.hold(t, n.stays.Name, 6, 2)

	s := exporter.scrape(t)
	s.want(t, "rdma_scrape_success", nil, 1)
	s.want(t, "rdma_device_info", nil, 1)
	s.wantRead(t, device(n.stays))
	s.want(t, "rdma_port_info", model.LabelSet{"netdev": model.LabelValue(n.stays.Netdev)}, 1)
	// The kernel counts the QPs of other PID namespaces too, and one of its own.
	s.want(t, "rdma_resource_used", model.LabelSet{"resource": "qp"}, 7)
	s.want(t, "rdma_netns_exclusive", nil, 1)
	s.want(t, "rdma_device_elsewhere", device(n.moves), 1)

	n.deletePod(t)
	exporter.scrape(t).wantRead(t, device(n.moves))
}

// docs/install.md gives this change to the default manifest.
func TestContainerNamesOwnersWithoutRoot(t *testing.T) {
	m := shipped(t, defaultManifest)
	m.pod().HostPID = true
	m.container().SecurityContext.RunAsUser = test.Ptr[int64](60879)
	m.container().Args = append(m.container().Args, "--collector.qp-states")
	dev := rdmatest.New(t)
	startWorkload(t, 1000, podCgroup, syscall.CLONE_NEWPID).hold(t, dev.Name, 5, 3)
	start(t, m).scrape(t).want(t, "rdma_owner_queue_pairs_by_state", model.LabelSet{"state": "ERR", "pod_uid": podUID}, 3)
}

// The manifest grants no capability that the exporter can do without, and they
// have no effect unless it runs as root.
func TestContainerNeedsEachCapability(t *testing.T) {
	refuses := func(name, inError string, reduce func(*manifest)) {
		t.Run(name, func(t *testing.T) {
			m := shipped(t, allManifest)
			reduce(m)
			exporter := start(t, m)
			if !exporter.hasExited() {
				t.Fatal("the exporter runs")
			}
			test.Equal(t, "the exit status", exporter.runc.ProcessState.ExitCode(), 1)
			test.Contains(t, exporter.log(t), inError)
		})
	}
	for _, capability := range shipped(t, allManifest).container().SecurityContext.Capabilities.Add {
		refuses(string(capability), "CAP_"+string(capability), func(m *manifest) {
			capabilities := m.container().SecurityContext.Capabilities
			capabilities.Add = slices.DeleteFunc(capabilities.Add, func(c corev1.Capability) bool { return c == capability })
		})
	}
	refuses("root", "CAP_SYS_ADMIN", func(m *manifest) { m.container().SecurityContext.RunAsUser = nil })
}

// Without hostPID the exporter finds no pod's namespace, and says that it has missed a device.
func TestContainerNeedsHostPID(t *testing.T) {
	m := shipped(t, allManifest)
	m.pod().HostPID = false
	n := newNode(t)
	guest.Move(t, n.moves.Index, n.pod.netns(), "")
	s := start(t, m).scrape(t)
	s.want(t, "rdma_device_info", device(n.moves))
	s.want(t, "rdma_device_elsewhere", device(n.moves), 1)
	s.want(t, "rdma_scrape_success", nil, 0)
	n.deletePod(t)
}
