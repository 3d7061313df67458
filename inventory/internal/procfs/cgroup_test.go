package procfs

import (
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

func TestHandBuiltCgroups(t *testing.T) {
	const podUID = "11111111-2222-3333-4444-555555555555"
	containerID := strings.Repeat("0123abcd", 8)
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

func FuzzCgroup(f *testing.F) {
	f.Add("0::/\n1:x")
	f.Fuzz(func(t *testing.T, text string) {
		if container, _ := containerOf(chooseCgroup(text)); !strings.Contains(text, container) {
			t.Errorf("container %q from %q", container, text)
		}
	})
}
