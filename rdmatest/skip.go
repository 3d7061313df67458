package rdmatest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// An unavailableError says what this machine lacks. skipOrCheck decides whether that
// skips the test or fails it.
type unavailableError struct {
	reason string
	module string // the kernel module that is missing, if one is
	flag   string // the rdmavm flag that supplies what is missing, if no module is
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
// RDMATEST_REQUIRE forbids that or a flag of rdmavm would have cured it. needed lists
// the modules that the failed call needs.
func skipOrCheck(tb TB, err error, needed ...string) {
	tb.Helper()
	var u *unavailableError
	if !errors.As(err, &u) {
		check(tb, err)
		return
	}
	message, require := fmt.Sprintf("rdmatest: %v", err), os.Getenv("RDMATEST_REQUIRE")
	if !inGuest() {
		message += u.hostAdvice(needed)
	} else if flags := u.guestFlags(needed); flags != "" {
		// Whoever boots a guest wants the test to run, and go test prints ok for a skip.
		message += "; this guest was started without " + flags
		if require != "0" {
			tb.Fatalf("%s", message)
		}
	}
	if require != "" && require != "0" {
		tb.Fatalf("%s; RDMATEST_REQUIRE forbids skipping", message)
	}
	tb.Skipf("%s", message)
}

// hostAdvice says how to run the test in a guest.
func (u *unavailableError) hostAdvice(needed []string) string {
	command := "rdmavm"
	if slices.Contains(needed, modules[SIW]) {
		command = "'rdmavm -kernel latest -siw'"
	} else if u.flag != "" {
		command = "'rdmavm " + u.flag + "'"
	}
	return "; to run the test in a virtual machine, use: go test -exec " + command +
		" (go install github.com/rdmanl/rdmanl/cmd/rdmavm@latest)"
}

// guestFlags returns the flags that an rdmavm guest lacks. It names every needed
// module that is not loaded, so that one more run is enough.
func (u *unavailableError) guestFlags(needed []string) string {
	if u.module == "" {
		return u.flag
	}
	if isLoaded(u.module) { // so something else is in the way, such as a container
		return ""
	}
	missing := []string{u.module}
	for _, module := range needed {
		if module != u.module && !isLoaded(module) {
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

func isLoaded(module string) bool {
	_, err := os.Stat("/sys/module/" + module)
	return err == nil
}

// inGuest reports whether rdmavm runs this program.
func inGuest() bool { return os.Getenv("RDMAVM") == "1" }
