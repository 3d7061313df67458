//go:build linux && integration

package main

// These tests need rping and cgroup v2.

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

const podUID = "11111111-2222-3333-4444-555555555555"

var podCgroup = "/kubepods/pod" + podUID + "/" + strings.Repeat("0123abcd", 8)

// joinCgroup moves a process into a new cgroup until the test ends.
func joinCgroup(t *testing.T, pid int, path string) {
	const root = "/sys/fs/cgroup"
	guest.Require(t)
	id := fmt.Append(nil, pid)
	test.Check(t, os.MkdirAll(root+path, 0o755), os.WriteFile(root+path+"/cgroup.procs", id, 0))
	t.Cleanup(func() {
		_ = os.WriteFile(root+"/cgroup.procs", id, 0) // The process may have ended.
		for ; path != "/"; path = filepath.Dir(path) {
			test.Eventually(t, path+" to be removed", func() bool { return os.Remove(root+path) == nil })
		}
	})
}

// listQPs runs `rdmanl qps -json`, which prints an object a line.
func listQPs(t *testing.T, args ...string) (qps []inventory.QP) {
	t.Helper()
	for line := range strings.Lines(succeed(t, append([]string{"qps", "-json"}, args...)...)) {
		var qp inventory.QP
		test.Check(t, json.Unmarshal([]byte(line), &qp))
		qps = append(qps, qp)
	}
	return qps
}

func TestQPsAndOwnersNameJobsAndPods(t *testing.T) {
	dev, other := rdmatest.New(t), rdmatest.New(t)
	// Linux 5.10 reports a QP under the thread that made its PD, which in a holder has
	// exited. An MR then tells whose the PD is.
	job, pod := holder.Start(t, dev, "train\x1b", 3, 1), holder.Start(t, dev, "serve", 2, 1)
	joinCgroup(t, job.PID, "/system.slice/slurmstepd.scope/job_77/step_0/user/task_0")
	joinCgroup(t, pod.PID, podCgroup)
	me := strconv.Itoa(os.Getuid())
	if u, err := user.LookupId(me); err == nil {
		me = u.Username
	}

	matches(t, succeed(t, "qps", "-pid", strconv.Itoa(job.PID)),
		fmt.Sprintf(`^DEVICE .* USER +JOB\n(%s +\S+ +\d+  RC +RESET +%d  train\\x1b +- +-  %s +77\n){3}$`, dev.Name, job.PID, me))
	matches(t, succeed(t, "qps", "-state", "reset", "-pid", strconv.Itoa(pod.PID), dev.Netdev), `^DEVICE .* POD\n(.* serve .* `+podUID+`\n){2}$`)
	matches(t, succeed(t, "qps", other.Name), `^DEVICE .*\n`+other.Name+` +\S+ +1  GSI +RTS +-  \[ib_core] .*\n$`)
	matches(t, succeed(t, "qps", "-state", "error"), `^DEVICE .*\n$`)
	test.Equal(t, "QPs of the device", len(listQPs(t, dev.Name)), 6)
	test.Equal(t, "QPs that are ready to send", len(listQPs(t, "-state", "RTS", dev.Name, other.Name)), 2)
	test.Equal(t, "job", listQPs(t, "-pid", strconv.Itoa(job.PID))[0].Owner.JobID, "77")

	matches(t, succeed(t, "owners", dev.Name), `^DEVICE .* USER +JOB .*\n.* RESET:3 +`+me+` +77 .*\n.* RESET:2 +`+me+` +- .*`+podUID)
	owner := decode[ownersReport](t, "owners", dev.Name).Devices[0].Owners[0]
	test.Equal(t, "job and user", fmt.Sprint(owner.JobID, " ", *owner.UID), fmt.Sprint("77 ", os.Getuid()))
}

func TestQPsShowThePeer(t *testing.T) {
	dev := rdmatest.New(t)
	server := netip.AddrPortFrom(dev.Addr, 7174)
	rping := func(role string) string {
		cmd := exec.CommandContext(t.Context(), "rping", role, "-a", dev.Addr.String(), "-p", fmt.Sprint(server.Port()))
		test.Check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // It only says that the process was killed.
		return strconv.Itoa(cmd.Process.Pid)
	}
	rping("-s")
	conn := guest.OpenConn(t)
	test.Eventually(t, "rping to listen", func() bool {
		ids := test.Must(conn.CMIDs(rdmanl.CMIDReq{DevIndex: dev.Index}))(t)
		return slices.ContainsFunc(ids, func(id rdmanl.CMID) bool { return rdmanl.CMState(id.State) == rdmanl.CMStateListen })
	})
	client := rping("-c")
	test.Eventually(t, "rping to connect", func() bool {
		qps := listQPs(t, "-state", "rts", "-pid", client)
		return len(qps) == 1 && qps[0].PeerAddr == server
	})
	matches(t, succeed(t, "qps", "-pid", client), ` RC +RTS +`+client+`  rping +`+server.String()+` +\d+ `)
}
