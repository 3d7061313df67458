//go:build linux

package debian

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/cmd/rdmavm/internal/tool"
)

// ErrNoMirror means that the host's apt knows no Debian archive.
var ErrNoMirror = errors.New("this host's apt has no Debian source: set RDMAVM_MIRROR to the URL of a Debian mirror, " +
	"or supply a kernel with -kernel FILE -modules DIR")

var debianSuites = []string{"bullseye", "bookworm", "trixie", "forky", "duke", "sid", "oldstable", "stable", "testing", "unstable"}

// mirror returns $RDMAVM_MIRROR, or the Debian archive that the host uses.
func mirror() (string, error) {
	if uri := os.Getenv("RDMAVM_MIRROR"); uri != "" {
		return uri, nil
	}
	// Apt knows who publishes a source only after an update, which a fresh
	// container has not had. The second try goes by the names of the suites.
	for _, flags := range [][]string{nil, {"--no-release-info"}} {
		targets, err := tool.Output(tool.Command("apt-get", append([]string{"indextargets"}, flags...)...))
		if err != nil {
			return "", errors.Join(err, ErrNoMirror)
		}
		if uri := pickMirror(parseStanzas(string(targets))); uri != "" {
			return uri, nil
		}
	}
	return "", ErrNoMirror
}

// pickMirror chooses the main archive among apt's index targets, leaving out
// the security archive and vendors who borrow Debian's suite names.
func pickMirror(targets []stanza) string {
	guess := ""
	for _, target := range targets {
		uri := target["Repo-URI"]
		switch {
		case strings.HasPrefix(uri, "cdrom:"):
		case target["Origin"] == "Debian" && target["Label"] == "Debian":
			return uri
		case target["Origin"] != "" || target["Component"] != "main" || !slices.Contains(debianSuites, target["Release"]):
		case guess == "" || !strings.Contains(guess, "debian") && strings.Contains(uri, "debian"):
			guess = uri
		}
	}
	return guess
}
