package health

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/rdmanl/rdmanl/inventory"
)

// A finder is what a rule is given: its subject, and the means to report on it.
type finder struct {
	subject
	kind     Kind
	severity Severity
	out      *Report
}

// report adds a problem of the rule's kind, and returns it so that the caller can add to it at once.
func (f finder) report(format string, args ...any) *Problem {
	f.out.Problems = append(f.out.Problems, Problem{Kind: f.kind, Severity: f.strictSeverity(), Place: f.place(), Message: fmt.Sprintf(format, args...)})
	return &f.out.Problems[len(f.out.Problems)-1]
}

// warnIf returns a finder for a milder case of the same kind, or else f.
func (f finder) warnIf(mild bool) finder {
	if mild {
		f.severity = Warning
	}
	return f
}

func (f finder) strictSeverity() Severity {
	if f.expect.Strict {
		return Critical
	}
	return f.severity
}

// about returns a finder for a device that is not the subject, such as one that has gone.
func (f finder) about(d *device) finder {
	f.subject = subject{host: f.host, device: d}
	return f
}

// cannotTell lists the rule as unchecked for the subject.
func (f finder) cannotTell(reason Reason, format string, args ...any) {
	f.out.Unchecked = append(f.out.Unchecked, Unchecked{f.kind, f.strictSeverity(), f.place(), reason, fmt.Sprintf(format, args...)})
}

// cannotTellAnywhere is for a cause that all subjects share, and lists it once.
func (f finder) cannotTellAnywhere(reason Reason, message string) {
	if key := (sharedCause{f.kind, message}); !f.listed[key] {
		f.listed[key] = true
		f.about(nil).cannotTell(reason, "%s", message)
	}
}

type sharedCause struct {
	kind    Kind
	message string
}

// require reports whether the subject's parts were read. If not, it lists the rule as unchecked.
func (f finder) require(parts inventory.Part) bool {
	if missing := parts &^ f.now.Parts; missing != 0 {
		f.cannotTellAnywhere(NotRead, fmt.Sprintf("the snapshot does not have %v", missing))
		return false
	}
	if u := f.unread(parts); u != nil {
		f.cannotTell(Hidden, "%v: %s", u.Part, errorText(u.Err))
		return false
	}
	return true
}

// unread returns the first of the subject's parts that was asked for and not got, or nil.
func (s subject) unread(parts inventory.Part) *inventory.Unread {
	switch {
	case s.device == nil:
		return inventory.Device{Unread: s.now.Unread}.UnreadOf(parts, 0)
	case s.port == nil:
		return s.device.UnreadOf(parts, math.MaxUint32) // No port has that number.
	}
	return s.device.UnreadOf(parts&^inventory.PartDeviceCounters, s.port.Number)
}

// errorText keeps an error on one line, even one that comes from a file.
func errorText(err error) string {
	text := fmt.Sprint(err)
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
