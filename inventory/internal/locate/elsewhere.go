package locate

import (
	"cmp"
	"iter"
	"slices"
	"sync"

	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// This file finds the devices of namespaces that were not read, for Snapshot.Elsewhere.
// sysfs hides their directories, but not their uverbs nodes.

// UverbsNodes yields the uverbs nodes of all namespaces that can be read, each with the name of its device.
func (l *Locator) UverbsNodes() iter.Seq2[string, sysfs.NodeDir] {
	return func(yield func(string, sysfs.NodeDir) bool) {
		all, _ := l.AnySysfs().NodeDirs()
		for name, dirs := range all {
			for _, dir := range onlyUverbs(dirs) {
				if !yield(name, dir) {
					return
				}
			}
		}
	}
}

func onlyUverbs(dirs []sysfs.NodeDir) []sysfs.NodeDir {
	return slices.DeleteFunc(slices.Clone(dirs), func(dir sysfs.NodeDir) bool { return !dir.IsUverbs() })
}

// hostNodes returns the device nodes that can be read, or nil without sysfs. Only its first call reads them.
func (l *lister) hostNodes() *hostNodes {
	if l.nodes == nil {
		if found, _ := l.locator.AnySysfs().HasRDMA(); !found {
			return nil
		}
		l.nodes = sync.OnceValues(func() (*hostNodes, error) { return l.locator.readNodes(l.locator.AnySysfs(), l.seqnum) })
	}
	nodes, _ := l.nodes()
	return nodes
}

// unlisted returns the sorted names of the devices that have a uverbs node, but were
// not listed. A name appears once for each such device. A node counts only if it shows
// the same device name before and after the list was made, which leaves out a device
// that came, went or was renamed meanwhile.
func (l *lister) unlisted() (names []string) {
	listed := make(map[string]int)
	for _, d := range l.devices {
		listed[d.Name]++
	}
	for name, dirs := range cmp.Or(l.hostNodes(), new(hostNodes)).dirs {
		uverbs := onlyUverbs(dirs)
		if len(uverbs) <= listed[name] {
			continue
		}
		uverbs = slices.DeleteFunc(uverbs, func(dir sysfs.NodeDir) bool { return !allBelongTo([]sysfs.NodeDir{dir}, name) })
		for range len(uverbs) - listed[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// accountedFor reports whether the uverbs nodes show that every device has been listed.
func (l *lister) accountedFor() bool {
	if found, _ := l.locator.AnySysfs().HasUverbs(); !found || l.unlisted() != nil || l.nodes == nil {
		return false
	}
	_, err := l.nodes()
	return err == nil
}
