//go:build linux

package debian

import (
	"errors"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
)

// The index targets are written by hand, in the form that apt-get prints.
func TestPickMirror(t *testing.T) {
	target := func(uri, release, rest string) string {
		return "Repo-URI: " + uri + "\nRelease: " + release + "\nComponent: main\n" + rest + "\n"
	}
	const main = "Origin: Debian\nLabel: Debian\n"
	security := target("http://s.example/debian-security/", "bookworm-security", "Origin: Debian\nLabel: Debian-Security\n")
	for name, c := range map[string]struct{ targets, want string }{
		"after an update": {security + target("http://m.example/d/", "bookworm", main), "http://m.example/d/"},
		"before an update": {
			target("http://vendor.example/apt/", "stable", "") + target("http://s.example/debian-security/", "trixie-security", "") +
				target("http://m.example/debian/", "trixie", ""), "http://m.example/debian/",
		},
		"installation disc": {target("cdrom://disc/", "bookworm", main), ""},
		"vendor":            {security + target("http://vendor.example/debian/", "bookworm", "Origin: Vendor\n"), ""},
		"Ubuntu":            {target("http://m.example/ubuntu/", "noble", ""), ""},
	} {
		if got := pickMirror(parseStanzas(c.targets)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestMirrorWithoutApt(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("RDMAVM_MIRROR", "")
	if _, err := mirror(); !errors.Is(err, ErrNoMirror) {
		t.Errorf("got %v", err)
	}
	t.Setenv("RDMAVM_MIRROR", "file:/mirror")
	if got, err := mirror(); got != "file:/mirror" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDependencies(t *testing.T) {
	got := dependencies("dracut | initramfs-tools (>= 0.120), linux-base-7.3+deb13 (= 1), python3:any")
	test.Equal(t, "dependencies", got, []string{"dracut", "linux-base-7.3+deb13", "python3"})
}
