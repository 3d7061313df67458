//go:build linux

package inventory

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
)

var (
	containerID = strings.Repeat("0123abcd", 8)
	podUID      = "11111111-2222-3333-4444-555555555555"
)

type qpStates = map[rdmanl.QPState]int

// busy is a device used by processes 100 (with thread 101) and 200 (with 201).
func busy() *fakeDevice {
	id := pointerTo[uint32]
	rts, reset := uint8(rdmanl.QPStateRTS), uint8(0)
	d := roce(0, "dev0", "eth0")
	d.contexts = []rdmanl.Context{
		{ID: 0, PID: 100},
		{ID: 1}, // its thread has exited, but that of its CQ has not
		{ID: 2}, // no thread is left
	}
	d.pds = []rdmanl.PD{
		{ID: 0, CtxN: id(0)},
		{ID: 1, CtxN: id(1)},
		{ID: 2, CtxN: id(2)},
		{ID: 3, KernName: "ib_core"},
		{ID: 4, CtxN: id(0), PID: 200}, // made through a shared descriptor
	}
	d.cqs = []rdmanl.CQ{{ID: 0, CtxN: id(1), PID: 201}, {ID: 1, KernName: "ib_core"}}
	d.qps = []rdmanl.QP{
		{PDN: id(0), PID: 100, State: rts},
		{PDN: id(0), PID: 101, State: rts},
		{PDN: id(0), State: reset},
		{PDN: id(0), PID: 999, State: reset}, // exited after the list was made
		{PDN: id(1), State: rts},
		{PDN: id(4), State: rts},
		{PDN: id(2), State: rts},
		{KernName: "ib_core", State: rts},
	}
	d.mrs = []rdmanl.MR{
		{PDN: id(0), PID: 101, Length: 4096},
		{PDN: id(0), Length: 100},
		{PDN: id(1), Length: math.MaxUint64},
		{PDN: id(1), Length: 1},
	}
	return d
}

func TestHandBuiltOwners(t *testing.T) {
	proc := newTree(t)
	cgroup := "/kubepods/pod" + podUID + "/" + containerID
	for thread, pid := range map[int]int{100: 100, 101: 100, 200: 200, 201: 200} {
		proc.put(fmt.Sprint(thread), "status", fmt.Sprintf("Name:\tTgid:\\n7\nUmask:\t0022\nTgid:\t%d\nPid:\t%d", pid, thread), "comm", "worker")
	}
	proc.put("100", "comm", "train\x1b\xff", "cgroup", "0::"+cgroup)
	proc.put("200", "comm", "store", "cgroup", "3:rdma:/\n2:memory:/store\n0::/")
	h, k := fakeHost(t, Config{ProcRoot: proc.root}, busy())

	devices, err := h.Owners(t.Context())
	test.Check(t, err)
	test.Check(t, devices[0].Err)
	test.Equal(t, "owners", devices[0].Owners, []Owner{
		{
			Kind: OwnerProcess, PID: 100, Command: "train\x1b\xff", Cgroup: cgroup, ContainerID: containerID, PodUID: podUID,
			Contexts: 1, PDs: 1, QPs: 4, QPStates: qpStates{rdmanl.QPStateRTS: 2, 0: 2}, MRs: 2, RegisteredBytes: 4196,
		},
		{
			Kind: OwnerProcess, PID: 200, Command: "store", Cgroup: "/store",
			Contexts: 1, PDs: 2, CQs: 1, QPs: 2, QPStates: qpStates{rdmanl.QPStateRTS: 2}, MRs: 2, RegisteredBytes: math.MaxUint64,
		},
		{Kind: OwnerKernel, Module: "ib_core", PDs: 1, CQs: 1, QPs: 1, QPStates: qpStates{rdmanl.QPStateRTS: 1}},
		{Kind: OwnerUnknown, Contexts: 1, PDs: 1, QPs: 1, QPStates: qpStates{rdmanl.QPStateRTS: 1}},
	})

	devices[0].Owners, devices[0].Duration = devices[0].Owners[:1], 0
	encoded, err := json.Marshal(devices[0])
	test.Check(t, err)
	test.Equal(t, "JSON", string(encoded), `{"index":0,"name":"dev0","owners":[{"kind":"process","pid":100,"command":"train\u001b\ufffd",`+
		`"cgroup":"`+cgroup+`","container_id":"`+containerID+`","pod_uid":"`+podUID+`",`+
		`"contexts":1,"pds":1,"cqs":0,"qps":4,"qp_states":{"RESET":2,"RTS":2},"mrs":2,"registered_bytes":4196}]}`)

	k.hook = failing("MRs", 0)
	devices, err = h.Owners(t.Context())
	test.Check(t, err)
	fails(t, devices[0].Err, errDriver, "dev0")
	test.Equal(t, "QPs counted although MRs failed", devices[0].Owners[0].QPs, 4)
}

func TestHandBuiltOwnersWithoutProcfs(t *testing.T) {
	h, _ := fakeHost(t, Config{}, busy())
	devices, err := h.Owners(t.Context())
	test.Check(t, err)
	var got []string
	for _, o := range devices[0].Owners {
		got = append(got, fmt.Sprint(o.Kind, " ", o.PID, " ", o.QPs, o.Command))
	}
	test.Equal(t, "kind, PID and QPs", got, []string{"process 100 5", "process 201 1", "kernel 0 1", "unknown 0 1"})
}

func TestHandBuiltForeignProcfs(t *testing.T) {
	for self, want := range map[string]bool{"NSpid:\t7": false, "NSpid:\t4711\t7": true, "": true} {
		proc := newTree(t)
		proc.put(".", "self", "-> 7")
		if self != "" {
			proc.put("7", "status", "Name:\tx\n"+self)
		}
		test.Equal(t, fmt.Sprintf("%q is foreign", self), newProcfs(proc.root).root() != proc.root, want)
	}
}

func TestHandBuiltCgroups(t *testing.T) {
	static, outer := strings.Repeat("ab", 16), strings.Repeat("f", 64)
	slice := "kubepods-burstable-pod" + strings.ReplaceAll(podUID, "-", "_") + ".slice"
	for path, want := range map[string][2]string{
		"/":                          {},
		"/system.slice/sshd.service": {},
		"/user.slice/podman-7.scope": {},
		"/docker/" + containerID:     {containerID},
		"/docker/0" + containerID:    {},
		"/system.slice/docker-" + containerID + ".scope":                                             {containerID},
		"/machine.slice/libpod-" + containerID + ".scope/container":                                  {containerID},
		"/kubepods/besteffort/pod" + podUID + "/" + containerID:                                      {containerID, podUID},
		"/kubepods/pod" + static + "/" + containerID:                                                 {containerID, static},
		"/kubepods.slice/" + slice + "/cri-containerd-" + containerID + ".scope":                     {containerID, podUID},
		"/kubepods.slice/" + slice + "/crio-" + containerID + ".scope":                               {containerID, podUID},
		"/kubepods.slice/" + slice + "/crio-conmon-" + containerID + ".scope":                        {"", podUID},
		"/system.slice/containerd.service/" + slice + ":cri-containerd:" + containerID:               {containerID, podUID},
		"/../../" + slice + "/cri-containerd-" + containerID + ".scope":                              {containerID, podUID},
		"/docker/" + outer + "/kubelet.slice/" + slice + "/cri-containerd-" + containerID + ".scope": {containerID, podUID},
	} {
		container, pod := containerOf(chooseCgroup("4:rdma:/\n3:cpu,cpuacct:" + path + "\n0::/\n"))
		test.Equal(t, path, [2]string{container, pod}, want)
	}
}
