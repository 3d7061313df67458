//go:build linux

package sysfs

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
)

func TestHandBuiltNodeFailureCostsOneNode(t *testing.T) {
	tree := filetree.New(t)
	tree.Put("class/infiniband_verbs", "abi_version", "6", "uverbs0/ibdev", filetree.FailsEIO, "uverbs1/ibdev", "a", "uverbs1/dev", "garbage")
	tree.Put("class/infiniband_mad/issm0", "ibdev", "a", "port", "2", "dev", "231:64")
	dirs, err := At(tree.Root).NodeDirs()
	failsAt(t, err, "uverbs0/ibdev")
	failsAt(t, test.ErrOf(dirs["a"][0].Read()), "uverbs1/dev")
	test.Equal(t, "issm", test.Must(dirs["a"][1].Read())(t), &Node{Name: "issm0", Major: 231, Minor: 64, Port: 2})
	test.Equal(t, "rdma_cm without its module", test.Must(At(tree.Root).RDMACM().Read())(t), nil)
}
