//go:build linux

package inventory

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory/internal/procfs"
)

func TestHandBuiltForeignProcfs(t *testing.T) {
	for self, want := range map[string]bool{"NSpid:\t7": false, "NSpid:\t4711\t7": true, "": true} {
		proc := newTree(t)
		proc.put(".", "self", "-> 7")
		if self != "" {
			proc.put("7", "status", "Name:\tx\n"+self)
		}
		test.Equal(t, fmt.Sprintf("%q is foreign", self), procfs.New(proc.root).Root() != proc.root, want)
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
		container, pod := procfs.ContainerOf(procfs.ChooseCgroup("4:rdma:/\n3:cpu,cpuacct:" + path + "\n0::/\n"))
		test.Equal(t, path, [2]string{container, pod}, want)
	}
}
