package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A process can put terminal escape sequences in its own name. So every name
// from the system is printed through escape or writeJSON.

// escape spells out what a terminal would act on or hide: control characters,
// changes of direction, and bytes that are not UTF-8.
func escape(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		piece := text[:size]
		if !unicode.IsPrint(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.Quote(piece)
			piece = quoted[1 : len(quoted)-1]
		}
		b.WriteString(piece)
		text = text[size:]
	}
	return b.String()
}

// writeJSON writes a value in one piece: indented, or as a line of a stream.
func writeJSON(w io.Writer, value any, indent string) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("rdmanl: %w", err)
	}
	// encoding/json leaves DEL and the C1 controls unescaped, and JSON is shown
	// on terminals too.
	var safe []byte
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsPrint(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return write(w, string(safe))
}

func writeLines(w io.Writer, lines ...string) error {
	var b strings.Builder
	for _, line := range lines {
		b.WriteString(escape(line) + "\n")
	}
	return write(w, b.String())
}

// write sends text that is already safe for a terminal, in one piece.
func write(w io.Writer, text string) error {
	if _, err := io.WriteString(w, text); err != nil {
		return fmt.Errorf("rdmanl: %w", err)
	}
	return nil
}

// warn writes one of the command's own messages to standard error.
func (in *invocation) warn(message string) {
	_ = writeLines(in.stderr, "rdmanl: "+message) // there is nowhere else to report a failure
}

// printError writes an error to standard error. It adds no prefix, because each
// error already starts with the name of the package that made it.
func (in *invocation) printError(err error) {
	_ = writeLines(in.stderr, err.Error())
}
