package inventory_test

import (
	"os"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/holder"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// The example needs a device, so go test cannot run it by itself.
func TestQPsExample(t *testing.T) {
	holder.Start(t, rdmatest.New(t), "train", 0, 1).AddFailed(t, 1)
	out := test.Must(os.Create(t.TempDir() + "/out"))(t)
	stdout := os.Stdout
	os.Stdout = out
	ExampleHost_QPs()
	os.Stdout = stdout
	test.Check(t, out.Close())
	test.Contains(t, string(test.Must(os.ReadFile(out.Name()))(t)), `: "train" in job `)
}
