package counters

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rdmanl/rdmanl/internal/lazy"
)

// guessClass returns the class that the words of an unknown name suggest. It
// leans towards Other, because a false fault raises an alert for ever. Only
// whole words count: there is no "err" in "ack_deferred".
func guessClass(name string) Class {
	text := strings.Join(words(name), " ")
	for _, rule := range guesses {
		if rule.pattern().MatchString(text) {
			return rule.class
		}
	}
	return Other
}

// The first of these rules that matches decides.
var guesses = []struct {
	class   Class
	pattern func() *regexp.Regexp
}{
	// Flushes, amounts of data, times, levels and settings are not fault events.
	{Other, anyWord(flushWords, `bytes?|octets?|words|[mun]?secs?|[mun]s|duration|time$`,
		`rate|ratio|percent|current|active|watermark|last|status|code|mask|threshold|config|enabled?`)},
	{NotReady, anyWord(`rnr|out ?of buf(fers?)?`)},
	{LinkFault, anyWord(`(i?crc|fcs|symbol|link) (`+errorWords+`)`, `drops?|dropped|discards?|discarded`)},
	{TransportFault, anyWord(errorWords, `retx|retrans|retransmit(s|ted)?|retransmissions?|time ?outs?`,
		`naks?|dup|duplicates?|oos|out ?of (seq|sequence|order)|retr(y|ies) exceeded`)},
	{Congestion, anyWord(`cnps?|ecns?|pause|congest(ed|ion)`)},
}

const (
	errorWords = `errs?|errors?`
	flushWords = `flush(es|ed)?`
)

func anyWord(patterns ...string) func() *regexp.Regexp {
	return lazy.Regexp(`\b(` + strings.Join(patterns, "|") + `)\b`)
}

// words splits a name at all but letters and at each new capital, and gives
// the words in lower case: "rxCRCErrors" has rx, crc and errors.
func words(name string) []string {
	name = capitalizedWord().ReplaceAllString(name, " $0")
	return wordPattern().FindAllString(strings.ToLower(capitalAfterLower().ReplaceAllString(name, "$1 $2")), -1)
}

var (
	capitalizedWord   = lazy.Regexp(`[A-Z][a-z]{2,}`)
	capitalAfterLower = lazy.Regexp(`([a-z])([A-Z])`)
	wordPattern       = lazy.Regexp(`[a-z]+`)
)

// flushes holds a reading's counters of flushes by their stems. A fault with
// the same stem is taken to include them, as mlx5's req_cqe_error includes
// req_cqe_flush_error. This holds for known faults too, since a vendor's own
// driver may add flushes to a counter that has none in the kernel's.
type flushes map[string][]string

func flushesByStem(names []string) flushes {
	f := make(flushes)
	for _, name := range names {
		if strings.Contains(strings.ToLower(name), "flush") {
			f[stem(name)] = append(f[stem(name)], name)
		}
	}
	return f
}

func (f flushes) within(fault string) []string {
	if len(f) == 0 {
		return nil
	}
	return f[stem(fault)]
}

// stem returns the words of name other than those for error and flush.
func stem(name string) string {
	return strings.Join(slices.DeleteFunc(words(name), errorOrFlush().MatchString), " ")
}

var errorOrFlush = anyWord(errorWords, flushWords)
