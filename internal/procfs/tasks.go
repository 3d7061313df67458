package procfs

import (
	"os"
	"strconv"
	"strings"
)

// LastPID returns the ID that the kernel last gave to a process or thread, or 0 if that is not
// known. loadavg gives it for the reader's PID namespace, whichever one root shows.
func LastPID(root string) int {
	if foreign, err := IsForeign(root); foreign || err != nil {
		return 0
	}
	load, _ := os.ReadFile(root + "/loadavg")
	id, _ := strconv.Atoi(strings.TrimSpace(string(load[strings.LastIndexByte(string(load), ' ')+1:])))
	return id
}

// NamespacesOfTasks returns the network namespaces of the processes and threads with the IDs
// from first to last, other than that of PID 1. It skips those that it cannot read.
func NamespacesOfTasks(root string, first, last int) []NetNamespace {
	s := scan{position: make(map[uint64]int)}
	host, _ := namespaceOf(root + "/1")
	for id := first; id <= last; id++ {
		task := root + "/" + strconv.Itoa(id)
		inode, _ := namespaceOf(task)
		if inode == 0 || inode == host {
			continue
		}
		status, _ := os.ReadFile(task + "/status")
		switch ns, process := s.get(inode), statusField(status, "Tgid"); process {
		case strconv.Itoa(id):
			ns.Processes = append(ns.Processes, task)
		case "":
		default:
			ns.Paths = append(ns.Paths, threadLink(root+"/"+process, strconv.Itoa(id)))
		}
	}
	return s.found
}

func threadLink(process, thread string) string { return process + "/task/" + thread + "/ns/net" }
