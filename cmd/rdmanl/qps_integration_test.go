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

var podCgroup = guest.PodCgroup(podUID, strings.Repeat("0123abcd", 8))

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
	guest.Require(t)
	dev, other := rdmatest.New(t), rdmatest.New(t)
	job, pod := holder.Start(t, dev, "train\x1b", 3, 1), holder.Start(t, dev, "serve", 1, 1)
	pod.AddFailed(t, 1)
	pod.SetUID(t, namelessUID)
	guest.JoinCgroup(t, job.PID, "/system.slice/slurmstepd.scope/job_77/step_0/user/task_0")
	guest.JoinCgroup(t, pod.PID, podCgroup)
	me := strconv.Itoa(os.Getuid())
	if u, err := user.LookupId(me); err == nil {
		me = u.Username
	}

	matches(t, succeed(t, "qps", "-pid", strconv.Itoa(job.PID)),
		fmt.Sprintf(`^DEVICE .* USER +JOB\n(%s +\S+ +\d+  RC +RESET +%d  train\\x1b +- +- +0 +0  %s +77\n){3}$`, dev.Name, job.PID, me))
	matches(t, succeed(t, "qps", "-state", "error", dev.Netdev), fmt.Sprintf(`^DEVICE .* POD\n.* ERR +%d  serve .* %d .* %s\n$`, pod.PID, namelessUID, podUID))
	matches(t, succeed(t, "qps", other.Name), `^DEVICE .*\n`+other.Name+` +\S+ +1  GSI +RTS +-  \[ib_core] .*\n$`)
	matches(t, succeed(t, "qps", "-state", "sqd"), `^DEVICE .*\n$`)
	test.Equal(t, "QPs of the device", len(listQPs(t, dev.Name)), 6)
	test.Equal(t, "QPs that are ready to send", len(listQPs(t, "-state", "RTS", dev.Name, other.Name)), 2)
	test.Equal(t, "job", listQPs(t, "-pid", strconv.Itoa(job.PID))[0].Owner.JobID, "77")

	matches(t, succeed(t, "owners", dev.Name), `^DEVICE .* USER +JOB .*\n.* RESET:3 +`+me+` +77 .*\n.* ERR:1 +`+fmt.Sprint(namelessUID)+` +- .*`+podUID)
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
