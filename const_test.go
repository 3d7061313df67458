//go:build uapi

package rdmanl_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

var headerDir = flag.String("headers", "/usr/include", "the `folder` of the kernel's uapi headers")

// TestConstants has the C compiler compare each constant that names its
// original with the kernel's own headers.
func TestConstants(t *testing.T) {
	source := "#include <rdma/rdma_netlink.h>\n#include <rdma/rdma_user_cm.h>\n"
	// Other names, such as IB_QPS_RTS, are private to the kernel. The guests
	// compare those with what rdma prints.
	inUAPI := regexp.MustCompile(`^RDMA_(NL_|NLDEV_|COUNTER_|DEVICE_TYPE_|NAME_ASSIGN_|PS_|\w+_EVENT$)`)
	constant := regexp.MustCompile(`(?m)^\t(\w+) [\w ]*= (.+?)(?: +// (\w+))?$`)
	paths, err := filepath.Glob("*.go")
	test.Check(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		test.Check(t, err)
		for _, m := range constant.FindAllStringSubmatch(string(text), -1) {
			if name, value, original := m[1], m[2], m[3]; inUAPI.MatchString(original) {
				source += fmt.Sprintf("_Static_assert(%s == (%s), %q);\n", original, value, name)
			} else if path == "const.go" {
				t.Errorf("%s does not name its original", name)
			}
		}
	}
	if !strings.Contains(source, "attrDevIndex") {
		t.Fatal("found no constants")
	}
	// Without this, the compiler would quietly fall back on the host's header.
	_, err = os.Stat(filepath.Join(*headerDir, "rdma", "rdma_netlink.h"))
	test.Check(t, err)
	cc := exec.Command("cc", "-fsyntax-only", "-I", *headerDir, "-x", "c", "-")
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
