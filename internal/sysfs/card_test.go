//go:build linux

package sysfs

import (
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
)

func TestHandBuiltCard(t *testing.T) {
	const description = " \xff\x1b two\nlines\n"
	d := openDevice(t, "board_id", filetree.FailsEINVAL, "hca_type", "MT4129", "node_desc", description)
	test.Equal(t, "card", test.Must(d.Card())(t), Card{AdapterType: "MT4129", NodeDescription: description})
	failsAt(t, test.ErrOf(openDevice(t, "board_id", filetree.FailsEIO).Card()), "board_id")
}

func TestHandBuiltSubFunction(t *testing.T) {
	for parent, want := range map[string]string{"ice.sf.1": "ice.sf.1", "virtio0": "", "mlx5_core.rdma.0": "", "0000:3b:00.0": ""} {
		test.Equal(t, parent, test.Must(openDevice(t, "device", "-> "+parent).SubFunction())(t), want)
	}
}

func TestHandBuiltPCIeLink(t *testing.T) {
	read := func(speed, width string) (PCIeLink, error) {
		const dir = "0000:3b:00.0/"
		return openDevice(t, "device", "-> "+dir[:len(dir)-1], dir+"current_link_speed", speed, dir+"current_link_width", width,
			dir+"max_link_speed", "16.0 GT/s PCIe", dir+"max_link_width", "16").PCIeLink()
	}
	test.Equal(t, "link", test.Must(read("8 GT/s", "4"))(t), PCIeLink{8e9, 16e9, 4, 16})
	for speed, width := range map[string]string{"Unknown": "63", "Unknown speed": "0", "-> nowhere": "255"} {
		test.Equal(t, speed, test.Must(read(speed, width))(t), PCIeLink{MaxSpeed: 16e9, MaxWidth: 16})
	}
	for _, speed := range []string{"fast", filetree.FailsEINVAL} {
		failsAt(t, test.ErrOf(read(speed, "4")), "current_link_speed")
	}
}
