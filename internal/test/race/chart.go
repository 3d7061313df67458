package race

import (
	"fmt"
	"html"
)

// A Heat is the results of one race.
type Heat struct {
	Title   string
	Results []Result
}

// Chart draws each heat's ratios as bars, in SVG, on a scale of its own. The
// contestants that are ours stand out.
func Chart(caption string, heats []Heat, ours func(name string) bool) []byte {
	const width, left, longest, row = 720, 150, 430, 20
	var body []byte
	text := func(x, y int, attrs, s string) {
		body = fmt.Appendf(body, "<text x=\"%d\" y=\"%d\"%s>%s</text>\n", x, y, attrs, html.EscapeString(s))
	}
	y := 26
	text(12, y, ` fill="#57606a"`, caption)
	for _, heat := range heats {
		y += row + 12
		text(12, y, ` font-weight="bold"`, heat.Title)
		var slowest float64
		for _, r := range heat.Results {
			slowest = max(slowest, r.Ratio)
		}
		for _, r := range heat.Results {
			y += row
			colour := "#afb8c1"
			if ours(r.Name) {
				colour = "#0969da"
			}
			length := int(r.Ratio / slowest * longest)
			text(left-8, y, ` text-anchor="end"`, r.Name)
			body = fmt.Appendf(body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"14\" fill=%q/>\n", left, y-12, length, colour)
			text(left+length+6, y, "", fmt.Sprintf("%.2f×", r.Ratio))
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, width, y+16, body)
}
