//go:build linux && integration

package kube

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/profiles/seccomp"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"

	"github.com/rdmanl/rdmanl/internal/test"
)

// nodeIP stands for the node's address. A guest has only loopback.
const nodeIP = "127.0.0.2"

// runtimeSpec does the work of the kubelet and containerd: it turns a pod and its
// image into the configuration that runc runs. It follows their behaviour on a
// node with cgroup v2 and without AppArmor or SELinux, and ends the test at a
// setting that would change the container in a way that it does not imitate.
func runtimeSpec(t *testing.T, m *manifest, image v1.Config, rootfs, cgroup string) *specs.Spec {
	t.Helper()
	pod, c := m.pod(), m.container()
	security := c.SecurityContext
	if pod.SecurityContext != nil || pod.HostUsers != nil || len(pod.InitContainers)+len(c.Command)+len(c.EnvFrom) > 0 ||
		security.Privileged != nil || security.ProcMount != nil || security.SeccompProfile.Type != corev1.SeccompProfileTypeRuntimeDefault ||
		!slices.Equal(security.Capabilities.Drop, []corev1.Capability{"ALL"}) {
		t.Fatalf("the pod has a setting that this test does not imitate: %+v", pod)
	}

	// No capability is ambient, so only root keeps them through exec.
	var capabilities []string
	for _, name := range security.Capabilities.Add {
		capabilities = append(capabilities, "CAP_"+string(name))
	}
	args, env := argsAndEnv(t, c)
	spec := &specs.Spec{
		Version: specs.Version,
		Root:    &specs.Root{Path: rootfs, Readonly: *security.ReadOnlyRootFilesystem},
		Process: &specs.Process{
			Args: slices.Concat(image.Entrypoint, args), Env: slices.Concat(image.Env, env), Cwd: cmp.Or(image.WorkingDir, "/"),
			User:            user(t, security, image),
			Capabilities:    &specs.LinuxCapabilities{Bounding: capabilities, Permitted: capabilities, Effective: capabilities},
			NoNewPrivileges: !*security.AllowPrivilegeEscalation,
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "noexec", "nodev"}},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=64k"}},
			{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"nosuid", "noexec", "nodev", "ro"}},
			{Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup", Options: []string{"nosuid", "noexec", "nodev", "ro"}},
		},
		Linux: &specs.Linux{
			CgroupsPath: cgroup,
			Resources: &specs.LinuxResources{
				Memory:  &specs.LinuxMemory{Limit: test.Ptr(c.Resources.Limits.Memory().Value())},
				Devices: []specs.LinuxDeviceCgroup{{Allow: false, Access: "rwm"}},
			},
			// With a cgroup namespace, the exporter sees other pods' cgroups as /../../podUID.
			Namespaces: []specs.LinuxNamespace{{Type: specs.MountNamespace}, {Type: specs.CgroupNamespace}},
			MaskedPaths: []string{
				"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug",
				"/proc/scsi", "/proc/timer_list", "/proc/timer_stats", "/sys/devices/virtual/powercap", "/sys/firmware",
			},
			ReadonlyPaths: []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"},
		},
	}
	for _, mount := range c.VolumeMounts {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: mount.MountPath, Source: secretVolume(t, pod, mount.Name), Options: []string{"rbind", "ro"}})
	}
	for kind, isHosts := range map[specs.LinuxNamespaceType]bool{
		specs.NetworkNamespace: pod.HostNetwork, specs.UTSNamespace: pod.HostNetwork, specs.PIDNamespace: pod.HostPID, specs.IPCNamespace: pod.HostIPC,
	} {
		if !isHosts {
			spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: kind})
		}
	}
	// This is Docker's default profile, from which containerd's derives. What it
	// allows depends on the capabilities.
	spec.Linux.Seccomp = test.Must(seccomp.GetDefaultProfile(spec))(t)
	return spec
}

// webConfig lets in the user prometheus, with the password secret.
const webConfig = "basic_auth_users: {prometheus: $2a$04$VMvVPP05ORZUwYSWKQ9w3uenWZcfBYVT29UWXWWYT1M6ZgO/faiPm}"

// secretVolume returns a directory like the kubelet's for the Secret of docs/install.md.
func secretVolume(t *testing.T, pod *corev1.PodSpec, name string) string {
	t.Helper()
	test.Equal(t, "volumes", pod.Volumes, []corev1.Volume{
		{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "rdmanl-exporter-web"}}},
	})
	dir := t.TempDir()
	test.Check(t, os.Chmod(dir, 0o755), os.WriteFile(filepath.Join(dir, "web.yml"), []byte(webConfig), os.FileMode(corev1.SecretVolumeSourceDefaultMode)))
	return dir
}

// argsAndEnv returns the container's arguments, with each $(NAME) replaced, and its variables.
func argsAndEnv(t *testing.T, c *corev1.Container) (args, env []string) {
	t.Helper()
	args = slices.Clone(c.Args)
	for _, variable := range c.Env {
		value := variable.Value
		if from := variable.ValueFrom; from != nil {
			if from.FieldRef == nil || from.FieldRef.FieldPath != "status.hostIP" {
				t.Fatalf("this test does not imitate the source of $%s", variable.Name)
			}
			value = nodeIP
		}
		env = append(env, variable.Name+"="+value)
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "$("+variable.Name+")", value)
		}
	}
	return args, env
}

// user returns the manifest's user, or else the image's.
func user(t *testing.T, security *corev1.SecurityContext, image v1.Config) (u specs.User) {
	t.Helper()
	test.Check(t, test.ErrOf(fmt.Sscanf(image.User, "%d:%d", &u.UID, &u.GID)))
	if security.RunAsUser != nil {
		u.UID, u.GID = uint32(*security.RunAsUser), uint32(*security.RunAsGroup)
	}
	if u.UID == 0 && security.RunAsNonRoot != nil && *security.RunAsNonRoot {
		t.Fatal("the kubelet would refuse to run this container as root")
	}
	return u
}
