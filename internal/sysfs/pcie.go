package sysfs

import (
	"cmp"
	"strings"
)

// A PCIeLink is the state of a function's link. Speeds are in transfers per second,
// and widths in lanes. Zero means that the function does not say.
type PCIeLink struct {
	Speed, MaxSpeed uint64 // current_link_speed, max_link_speed
	Width, MaxWidth int    // current_link_width, max_link_width
}

// PCIeLink reads the function's configuration space, which wakes a suspended card.
// The kernel gives EINVAL if that fails. With an error it returns what it could read.
func (d *Device) PCIeLink() (PCIeLink, error) {
	address, path, err := d.findFunction()
	if address == "" {
		return PCIeLink{}, err
	}
	speed := func(file string) uint64 {
		text, failure := d.dir.text(path + file)
		transfers, ok := parseGiga(text, " GT/s")
		if !ok && text != "" && !strings.HasPrefix(text, "Unknown") {
			failure = d.dir.malformed(path+file, text)
		}
		err = cmp.Or(err, failure)
		return transfers
	}
	width := func(file string) int {
		lanes, _, failure := d.dir.number(path+file, 32)
		err = cmp.Or(err, failure)
		// An unknown width reads as 255, and that of a card that has left the bus as 63.
		if lanes > 32 {
			return 0
		}
		return int(lanes)
	}
	link := PCIeLink{speed("current_link_speed"), speed("max_link_speed"), width("current_link_width"), width("max_link_width")}
	return link, err
}
