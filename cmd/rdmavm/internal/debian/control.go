//go:build linux

package debian

import "strings"

// A stanza is a paragraph of "Field: value" lines, as apt prints them. Only
// the first line of a field is kept.
type stanza map[string]string

func parseStanzas(text string) []stanza {
	var stanzas []stanza
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		fields := stanza{}
		for line := range strings.Lines(paragraph) {
			if name, value, ok := strings.Cut(line, ":"); ok && line[0] != ' ' {
				fields[name] = strings.TrimSpace(value)
			}
		}
		if len(fields) > 0 {
			stanzas = append(stanzas, fields)
		}
	}
	return stanzas
}

// dependencies returns the names in a Depends field, taking the first of
// alternatives.
func dependencies(field string) []string {
	var names []string
	for clause := range strings.SplitSeq(field, ",") {
		if words := strings.FieldsFunc(clause, func(r rune) bool { return strings.ContainsRune(" (|:", r) }); len(words) > 0 {
			names = append(names, words[0])
		}
	}
	return names
}
