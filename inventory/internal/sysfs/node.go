package sysfs

import (
	"path"
	"strconv"
	"strings"
)

func NodeOwner(node string) string { return Anywhere.Text(node + "/ibdev") }

func ReadNode(sysPath string) (Node, bool) {
	majorText, minorText, _ := strings.Cut(Anywhere.Text(sysPath+"/dev"), ":")
	major, majorErr := strconv.ParseUint(majorText, 10, 32)
	minor, minorErr := strconv.ParseUint(minorText, 10, 32)
	name := path.Base(sysPath)
	node := Node{
		Kind:  strings.TrimRight(name, "0123456789"),
		Path:  "/dev/infiniband/" + name,
		Major: uint32(major),
		Minor: uint32(minor),
	}
	if node.Kind == "umad" || node.Kind == "issm" {
		port, _ := Anywhere.Number(sysPath + "/port")
		node.Port = uint32(port)
	}
	return node, majorErr == nil && minorErr == nil
}

type Node struct {
	Kind, Path         string
	Major, Minor, Port uint32
}
