package rdmatest_test

import (
	"os"

	"github.com/rdmanl/rdmanl/rdmatest"
)

// Give a VF to a pod. Run the test with go test -exec 'rdmavm -cards'.
func ExampleNewCard() {
	rdmatest.ExclusiveMode(t)
	vf := rdmatest.NewCard(t, rdmatest.MLX5RoCE).AddVF(t)
	pod := rdmatest.NewPod(t)
	vf.MoveTo(t, pod) // or give vf.PCIAddress and pod.NetNS to the plugin under test

	err := pod.Do(func() error {
		_, err := os.Stat("/sys/class/infiniband/" + vf.Name)
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
