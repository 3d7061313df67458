package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/health"
)

// A checkReport is the JSON of check.
type checkReport struct {
	Verdict health.Verdict `json:"verdict"`
	health.Report
}

// An outcome is what check prints, safe for a terminal, and the status that it exits with.
type outcome struct {
	Status         int
	Stdout, Stderr string
}

var statuses = map[health.Verdict]int{health.Fit: exitOK, health.Unfit: exitFailure, health.Unknown: exitUnknown}

// present returns the outcome of a report, with notes of errs.
func (o *options) present(report health.Report, errs ...error) outcome {
	var stdout strings.Builder
	var err error
	if o.json {
		err = writeJSON(&stdout, checkReport{report.Verdict(), report}, "  ")
	} else {
		err = writeLines(&stdout, checkLines(report)...)
	}
	return outcome{statuses[report.Verdict()], stdout.String(), notes(append(errs, err)...)}
}

// notes returns a line for each error that is not nil.
func notes(errs ...error) (text string) {
	for _, err := range errs {
		if err != nil {
			text += "rdmanl: " + escape(err.Error()) + "\n"
		}
	}
	return text
}

// checkLines begins with the reason for the exit status, because node-problem-detector
// keeps only the first 80 characters.
func checkLines(report health.Report) (lines []string) {
	if report.Verdict() == health.Unknown {
		lines = hiddenLines(report.Unchecked)
	}
	for _, p := range report.Problems {
		lines = append(lines, p.String())
	}
	if lines != nil {
		return lines
	}
	line := fmt.Sprintf("ok: checked %s with %s", countOf(report.Devices, "device"), countOf(report.ActivePorts, "active port"))
	if kinds := kindsOf(report.Unchecked); kinds != nil {
		line += "; unchecked: " + strings.Join(kinds, ", ")
	}
	return []string{line}
}

// hiddenLines explains the verdict Unknown, with one line for each cause.
func hiddenLines(unchecked []health.Unchecked) (lines []string) {
	var causes []string
	byCause := make(map[string][]health.Unchecked)
	for _, u := range unchecked {
		if u.Severity == health.Critical && u.Reason == health.Hidden {
			causes = appendNew(causes, u.Message)
			byCause[u.Message] = append(byCause[u.Message], u)
		}
	}
	for _, cause := range causes {
		var places []string
		for _, u := range byCause[cause] {
			places = appendNew(places, u.Place.String())
		}
		where := places[0] + unlessZero(" and %d more", len(places)-1)
		lines = append(lines, fmt.Sprintf("unchecked: %s: %s [%s]", where, cause, strings.Join(kindsOf(byCause[cause]), ", ")))
	}
	if lines == nil {
		return []string{"unchecked: host: no device is left to judge"}
	}
	return lines
}

func kindsOf(unchecked []health.Unchecked) (kinds []string) {
	for _, u := range unchecked {
		kinds = appendNew(kinds, string(u.Kind))
	}
	return kinds
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
