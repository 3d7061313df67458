package rdmatest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// An unavailableError says what this machine lacks. It makes the test skip instead
// of fail.
type unavailableError struct {
	reason string
	module string // the kernel module that is missing, if one is
	flag   string // the rdmavm flag with which the test can run, if no module is missing
	cause  error  // can be nil
}

func (u *unavailableError) Error() string {
	text := u.reason
	if u.module != "" {
		text += " (module " + u.module + ")"
	}
	if u.cause != nil {
		text += " (" + u.cause.Error() + ")"
	}
	return text
}

// asUnavailable wraps err in an unavailableError if it shows a lack of privilege
// or of kernel support. reason and module describe the latter.
func asUnavailable(err error, reason, module string) error {
	switch {
	case errors.Is(err, os.ErrPermission):
		return &unavailableError{reason: "making a device needs privilege (CAP_NET_ADMIN)", cause: err}
	case errors.Is(err, errors.ErrUnsupported):
		return &unavailableError{reason: reason, module: module, cause: err}
	}
	return err
}

// skipOrCheck ends the test if err is not nil. An unavailableError skips it, unless
// RDMATEST_REQUIRE is set. needed lists the modules that the failed call needs.
func skipOrCheck(tb TB, err error, needed ...string) {
	tb.Helper()
	var u *unavailableError
	if !errors.As(err, &u) {
		check(tb, err)
		return
	}
	message := fmt.Sprintf("rdmatest: %v%s", err, u.advice(needed))
	if v := os.Getenv("RDMATEST_REQUIRE"); v != "" && v != "0" {
		tb.Fatalf("%s; RDMATEST_REQUIRE forbids skipping", message)
	}
	tb.Skipf("%s", message)
}

// advice says how to run the test after all.
func (u *unavailableError) advice(needed []string) string {
	if inGuest() {
		if flags := u.guestFlags(needed); flags != "" {
			return "; this guest was started without " + flags
		}
		return ""
	}
	command := "go test -exec rdmavm"
	if slices.Contains(needed, modules[SIW]) {
		command = "go test -exec 'rdmavm -kernel latest -siw'"
	}
	return "; to run the test in a virtual machine, use: " + command +
		" (go install github.com/rdmanl/rdmanl/cmd/rdmavm@latest)"
}

// guestFlags returns the flags that an rdmavm guest lacks. It names every needed
// module that is not loaded, so that one more run is enough.
func (u *unavailableError) guestFlags(needed []string) string {
	if u.module == "" {
		return u.flag
	}
	missing := []string{u.module}
	for _, module := range needed {
		if _, err := os.Stat("/sys/module/" + module); err != nil && module != u.module {
			missing = append(missing, module)
		}
	}
	var flags []string
	if i := slices.Index(missing, modules[SIW]); i >= 0 { // Debian does not ship it, so rdmavm builds it
		flags, missing = append(flags, "-siw"), slices.Delete(missing, i, i+1)
	}
	if len(missing) > 0 {
		flags = append(flags, "-also-load "+strings.Join(missing, ","))
	}
	return strings.Join(flags, " ")
}

// inGuest reports whether rdmavm runs this program.
func inGuest() bool { return os.Getenv("RDMAVM") == "1" }
