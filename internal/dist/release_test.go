//go:build linux && integration

// This test builds a release, and reads it with the tools that its users have.
// It runs on an amd64 host, and needs skopeo and umoci.

package main

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/json"
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/rdmanl/rdmanl/internal/test"
)

var unpackDir = flag.String("unpack", "", "leave the amd64 image's files and configuration, and the manifests, in this `directory`")

const (
	testVersion = "v0.0.0-test"
	testImage   = "registry.example/rdmanl-exporter"
	ociArchive  = "oci-archive:rdmanl-exporter_" + testVersion + "_linux.oci.tar"
)

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(output)
}

func TestRelease(t *testing.T) {
	root, dir := test.Must(filepath.Abs("../.."))(t), t.TempDir()
	r := test.Must(newRelease(root, testVersion, testImage, time.Unix(1_700_000_000, 0)))(t)
	test.Check(t, r.write(dir))
	t.Chdir(dir)
	written := test.Must(readTree(os.DirFS(dir)))(t)

	t.Run("checksums", func(t *testing.T) {
		checked := run(t, "sha256sum", "--strict", "-c", "SHA256SUMS")
		test.Equal(t, "files, and files checked", []int{len(written), strings.Count(checked, "\n")}, []int{8, 7})
	})
	t.Run("same bytes from another path", func(t *testing.T) {
		again := *r
		again.root = filepath.Join(t.TempDir(), "link")
		test.Check(t, os.Symlink(root, again.root))
		t.Setenv("GOAMD64", "v3")
		test.Equal(t, "checksums", string(test.Must(again.build())(t)["SHA256SUMS"]), string(written["SHA256SUMS"]))
	})
	for arch := range machines {
		t.Run(arch, func(t *testing.T) {
			checkArchive(t, root, "rdmanl", arch, "github.com/mdlayher/netlink/LICENSE.md")
			folder := checkArchive(t, root, "rdmanl-exporter", arch, "github.com/prometheus/common/NOTICE")
			for _, manifest := range []string{"daemonset.yaml", "daemonset-netns-all.yaml"} {
				test.Contains(t, string(test.Must(os.ReadFile(folder+"/deploy/"+manifest))(t)), "image: "+testImage+":"+testVersion+"\n")
			}
			unpacked := t.TempDir()
			if arch == "amd64" {
				unpacked = cmp.Or(*unpackDir, unpacked)
			}
			test.Check(t, os.CopyFS(unpacked+"/deploy", os.DirFS(folder+"/deploy")))
			checkImage(t, folder, arch, unpacked)
		})
	}
}

// checkArchive unpacks a program's archive, and returns its folder.
func checkArchive(t *testing.T, root, program, arch, otherLicense string) string {
	t.Helper()
	folder := program + "_" + testVersion + "_linux_" + arch
	run(t, "tar", "-xzf", folder+".tar.gz")
	test.Equal(t, "LICENSE", test.Must(os.ReadFile(folder+"/LICENSE"))(t), test.Must(os.ReadFile(root+"/LICENSE"))(t))
	test.Check(t, test.ErrOf(os.Stat(folder+"/licenses/"+otherLicense)))

	path := filepath.Join(folder, program)
	test.Equal(t, path+": mode", test.Must(os.Stat(path))(t).Mode()&0o100, fs.FileMode(0o100))
	binary := test.Must(elf.Open(path))(t)
	defer binary.Close()
	test.Equal(t, path+": machine", binary.Machine, machines[arch])
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Errorf("%s is not static", path)
	}
	if arch == "amd64" {
		test.Contains(t, run(t, path, "--version"), " "+testVersion+" ")
	}
	return folder
}

// checkImage compares both forms of the image with the exporter's archive, which
// is unpacked in folder. It leaves rootfs and image.json in the directory unpacked.
func checkImage(t *testing.T, folder, arch, unpacked string) {
	t.Helper()
	skopeo := func(args ...string) string {
		return run(t, "skopeo", append([]string{"--insecure-policy", "--override-arch", arch}, args...)...)
	}
	var fromOCI, fromDocker v1.ConfigFile
	config := []byte(skopeo("inspect", "--config", ociArchive))
	dockerArchive := "docker-archive:" + folder + ".docker.tar:" + testImage + ":" + testVersion
	test.Check(t, json.Unmarshal(config, &fromOCI), json.Unmarshal([]byte(skopeo("inspect", "--config", dockerArchive)), &fromDocker))
	test.Equal(t, "platform and user", []string{fromOCI.OS, fromOCI.Architecture, fromOCI.Config.User}, []string{"linux", arch, "65534:65534"})
	test.Equal(t, "the Docker archive's configuration", fromDocker, fromOCI)
	test.Check(t, os.WriteFile(unpacked+"/image.json", config, 0o644))

	binary := test.Must(os.ReadFile(folder + "/rdmanl-exporter"))(t)
	for source, rootfs := range map[string]string{ociArchive: unpacked + "/rootfs", dockerArchive: t.TempDir() + "/rootfs"} {
		// Both tools check every digest as they read.
		layout := t.TempDir() + ":image"
		skopeo("copy", source, "oci:"+layout)
		run(t, "umoci", "raw", "unpack", "--rootless", "--image", layout, rootfs)
		if !bytes.Equal(test.Must(os.ReadFile(rootfs+fromOCI.Config.Entrypoint[0]))(t), binary) {
			t.Errorf("the entry point of %s is not the archive's binary", source)
		}
	}
}
