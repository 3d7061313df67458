package sysfs

import (
	"cmp"
	"path"
	"strconv"
	"strings"
	"syscall"
)

// A NodeDir is the sysfs directory of a character device, such as
// /sys/class/infiniband_verbs/uverbs0.
//
// Its files give ENODEV while it is being removed: see ibdev_show and
// kernfs_fop_open. That counts as absence.
type NodeDir string

// A Node describes a character device.
type Node struct {
	Name         string // such as "uverbs0"
	Major, Minor uint32 // from the file dev
	Port         uint32 // from the file port, which only umad and issm have
}

// NodeDirs returns the directories of the uverbs, umad and issm nodes, by the
// name of their device. With an error it returns those that it could read.
//
// The error of a node whose device cannot be read applies to every device, since
// any of them may lack that node.
func (r Root) NodeDirs() (map[string][]NodeDir, error) {
	byDevice := make(map[string][]NodeDir)
	var firstErr error
	for _, class := range []string{r.classDir("infiniband_verbs"), r.classDir("infiniband_mad")} {
		names, err := cwd.list(class)
		firstErr = cmp.Or(firstErr, err)
		for _, name := range names {
			dir := NodeDir(class + "/" + name)
			device, err := dir.DeviceName()
			if firstErr = cmp.Or(firstErr, err); device != "" {
				byDevice[device] = append(byDevice[device], dir)
			}
		}
	}
	return byDevice, firstErr
}

// RDMACM returns where the connection manager's node is, if it exists.
func (r Root) RDMACM() NodeDir { return NodeDir(r.classDir("misc/rdma_cm")) }

// DeviceName returns the name that the node's device has now, or "".
func (n NodeDir) DeviceName() (string, error) { return cwd.text(string(n)+"/ibdev", syscall.ENODEV) }

// Read returns the node, or nil if it does not exist.
func (n NodeDir) Read() (*Node, error) {
	node := &Node{Name: path.Base(string(n))}
	// Read port before dev. A node that goes away in between then lacks dev and
	// counts as absent, instead of being returned without its port.
	if strings.HasPrefix(node.Name, "umad") || strings.HasPrefix(node.Name, "issm") {
		port, _, err := cwd.number(string(n)+"/port", 32, syscall.ENODEV)
		if err != nil {
			return nil, err
		}
		node.Port = uint32(port)
	}
	text, err := cwd.text(string(n)+"/dev", syscall.ENODEV)
	if text == "" {
		return nil, err
	}
	majorText, minorText, _ := strings.Cut(text, ":")
	major, majorErr := strconv.ParseUint(majorText, 10, 32)
	minor, minorErr := strconv.ParseUint(minorText, 10, 32)
	if majorErr != nil || minorErr != nil {
		return nil, cwd.malformed(string(n)+"/dev", text)
	}
	node.Major, node.Minor = uint32(major), uint32(minor)
	return node, nil
}
