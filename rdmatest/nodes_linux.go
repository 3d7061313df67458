package rdmatest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	nodeDir     = "/dev/infiniband"
	nodesSource = "rdmatest-nodes" // marks the mount of showOnlyNodes in mountinfo
)

// showOnlyNodes hides the other nodes of /dev/infiniband from the calling thread, which
// has entered a host. In shared mode the kernel lists every device in every namespace,
// but libibverbs leaves out those whose nodes are missing.
func showOnlyNodes(names []string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("mount %s: %w", nodeDir, err)
		}
	}()
	// Without this, the mounts would propagate to the mount namespace of the test.
	if err := unix.Mount("", "/dev", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return err
	}
	// A program that was started from another host has inherited that host's nodes.
	if onHostOfPair() {
		if err := unix.Unmount(nodeDir, unix.MNT_DETACH); err != nil {
			return err
		}
	}
	all, err := os.Open(nodeDir)
	if errors.Is(err, os.ErrNotExist) { // the test has deleted every device
		return nil
	} else if err != nil {
		return err
	}
	defer all.Close()
	if err := unix.Mount(nodesSource, nodeDir, "tmpfs", unix.MS_NOSUID|unix.MS_NOEXEC, "mode=755"); err != nil {
		return err
	}
	for _, name := range names {
		from, to := fmt.Sprintf("/proc/thread-self/fd/%d/%s", all.Fd(), name), filepath.Join(nodeDir, name)
		if _, err := os.Stat(from); errors.Is(err, os.ErrNotExist) { // a container may lack some
			continue
		}
		if err := errors.Join(os.WriteFile(to, nil, 0), unix.Mount(from, to, "", unix.MS_BIND, "")); err != nil {
			return err
		}
	}
	return nil
}

func onHostOfPair() bool {
	mounts, _ := os.ReadFile("/proc/thread-self/mountinfo") // Without procfs there are no pairs.
	return bytes.Contains(mounts, []byte(" - tmpfs "+nodesSource+" "))
}
