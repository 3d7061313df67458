package main

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// A column of a table whose rows are Rs. An empty cell is shown as a dash.
type column[R any] struct {
	title string
	style style
	cell  func(R) string
}

type style uint8

const (
	left     style = 0
	right    style = 1 << iota
	optional       // dropped if every cell is empty
)

// table returns aligned lines, titles first.
func table[R any](columns []column[R], rows []R) []string {
	lines := make([]string, 1+len(rows))
	for _, c := range columns {
		cells := []string{c.title}
		for _, row := range rows {
			cells = append(cells, escape(c.cell(row)))
		}
		if c.style&optional != 0 && !slices.ContainsFunc(cells[1:], func(cell string) bool { return cell != "" }) {
			continue
		}
		widest := len("-")
		for _, cell := range cells {
			widest = max(widest, width(cell))
		}
		for i, cell := range cells {
			cell = cmp.Or(cell, "-")
			padding := strings.Repeat(" ", widest-width(cell))
			if c.style&right != 0 {
				lines[i] += padding + cell + "  "
			} else {
				lines[i] += cell + padding + "  "
			}
		}
	}
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return lines
}

// width estimates how many cells of a terminal printable text fills.
func width(text string) int {
	cells := 0
	for _, r := range text {
		switch {
		case r < 0x300:
			cells++
		case unicode.In(r, unicode.Mn, unicode.Me):
		case unicode.In(r, unicode.Han, unicode.Hangul, unicode.Hiragana, unicode.Katakana), r >= 0x1f300 && r <= 0x1faff:
			cells += 2
		default:
			cells++
		}
	}
	return cells
}
