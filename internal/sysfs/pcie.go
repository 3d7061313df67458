package sysfs

import (
	"cmp"
	"strconv"
	"strings"
	"syscall"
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
	return d.dir.pcieLink(path)
}

func (d *dir) pcieLink(path string) (_ PCIeLink, err error) {
	speed := func(file string) uint64 {
		text, failure := d.text(path + file)
		transfers, ok := parseGiga(text, " GT/s")
		if !ok && text != "" && !strings.HasPrefix(text, "Unknown") {
			failure = d.malformed(path+file, text)
		}
		err = cmp.Or(err, failure)
		return transfers
	}
	width := func(file string) int {
		lanes, _, failure := d.number(path+file, 32)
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

// Ancestry returns the host bridge above a function, and the addresses from there down to the
// function. They are nil if r does not show it.
//
// Only the nearest host bridge counts. Intel's VMD is a function with a host bridge below it,
// and Hyper-V puts each host bridge below a device of its own bus.
func (r Root) Ancestry(address string) (root string, addresses []string, _ error) {
	target, err := inRoot(r, functionsDir+"/"+address, (*dir).link)
	names := strings.Split(target, "/")
	top := len(names)
	for top > 0 && IsPCIAddress(names[top-1]) {
		top--
	}
	if top == 0 || top == len(names) {
		return "", nil, err
	}
	return names[top-1], names[top:], nil
}

// HasSingleNUMANode reports whether r shows that the host has one NUMA node.
func (r Root) HasSingleNUMANode() (bool, error) {
	nodes, err := r.text("devices/system/node/online", syscall.EACCES, syscall.EPERM)
	return nodes == "0", err
}

// IDs say what a function is.
type IDs struct {
	Vendor, Device string // vendor, device
	Subsystem      string // subsystem_vendor and subsystem_device, with a colon between them
}

// IDs reads only what the kernel has cached. With an error it returns what it could read.
func (r Root) IDs(address string) (_ IDs, err error) {
	read := func(file string) string {
		text, failure := r.text(functionsDir + "/" + address + "/" + file)
		err = cmp.Or(err, failure)
		return strings.TrimPrefix(text, "0x")
	}
	ids := IDs{Vendor: read("vendor"), Device: read("device")}
	if vendor, device := read("subsystem_vendor"), read("subsystem_device"); vendor != "" && vendor != "0000" && device != "" {
		ids.Subsystem = vendor + ":" + device
	}
	return ids, err
}

// A Hop is the state of a function on the way to a card.
type Hop struct {
	PCIeLink
	AER *AER // nil if the files are missing
}

// AER holds the totals of aer_dev_correctable, aer_dev_nonfatal and aer_dev_fatal.
type AER struct{ Correctable, NonFatal, Fatal uint64 }

// Hop reads configuration space, as [Device.PCIeLink] does. With an error it returns what it could read.
func (r Root) Hop(address string) (Hop, error) {
	return inRoot(r, functionsDir+"/"+address, func(d *dir, path string) (Hop, error) {
		function, err := d.open(path)
		if function == nil {
			return Hop{}, err
		}
		defer function.close()
		link, linkErr := function.pcieLink("")
		aer, err := function.aer()
		return Hop{link, aer}, cmp.Or(linkErr, err)
	})
}

func (d *dir) aer() (*AER, error) {
	var totals [3]uint64
	for i, file := range []string{"aer_dev_correctable", "aer_dev_nonfatal", "aer_dev_fatal"} {
		text, err := d.text(file)
		if text == "" {
			return nil, err
		}
		// The last line is like "TOTAL_ERR_COR 5".
		line := text[strings.LastIndexByte(text, '\n')+1:]
		name, total, _ := strings.Cut(line, " ")
		if totals[i], err = strconv.ParseUint(total, 10, 64); err != nil || !strings.HasPrefix(name, "TOTAL_") {
			return nil, d.malformed(file, line)
		}
	}
	return &AER{totals[0], totals[1], totals[2]}, nil
}
