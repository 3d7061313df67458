//go:build linux

package inventory

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/released"
)

// The keys are promised to stay, so they are spelt out.
func TestHandBuiltSnapshotAsJSON(t *testing.T) {
	h, _ := mellanox(t, Config{})
	d := snapshot(t, h)[0]
	if d.Duration <= 0 {
		t.Errorf("Duration is %v", d.Duration)
	}
	d.Duration, d.Err = 1500*time.Millisecond, errGone
	encoded, err := json.Marshal(d)
	test.Check(t, err)
	var got, want any
	test.Check(t, json.Unmarshal(encoded, &got))
	test.Check(t, json.Unmarshal([]byte(`{
		"index": 0, "name": "mlx5_0", "node_type": "ca", "protocol": "roce", "firmware": "22.39.1002",
		"node_guid": "0000:0000:0000:1000",
		"pci": {"address": "0000:3b:00.0", "vendor_id": "15b3", "device_id": "101d", "driver": "mlx5_core", "numa_node": 0, "vf": false},
		"nodes": [
			{"kind": "uverbs", "path": "/dev/infiniband/uverbs0", "major": 231, "minor": 192},
			{"kind": "umad", "path": "/dev/infiniband/umad0", "major": 231, "minor": 0, "port": 1},
			{"kind": "rdma_cm", "path": "/dev/infiniband/rdma_cm", "major": 10, "minor": 122}],
		"resources": {"qp": {"used": 3, "limit": 131072}, "ctx": {"used": 0}},
		"ports": [{
			"number": 1, "state": "ACTIVE", "phys_state": "LINK_UP", "link_layer": "ethernet",
			"rate_bits_per_second": 100000000000, "netdev": "eth0",
			"traffic": {"tx_bytes": 1000, "rx_bytes": 0, "tx_packets": 5},
			"counters": {"out_of_buffer": 7, "rdma_tx_bytes": 1},
			"standard_counters": {"port_xmit_data": 250, "port_rcv_data": 0, "port_xmit_packets": 5},
			"qp_counters": [{"id": 4, "auto": true, "qp_type": "RC", "thread_id": 77, "qps": [8, 9], "counters": {"out_of_buffer": 2}}]}],
		"duration_seconds": 1.5, "error": "the device is gone", "gone": true}`), &want))
	test.Equal(t, "JSON", got, want)
}

func TestReleasedJSON(t *testing.T) {
	released.Check(t, "inventory", slices.Concat(
		released.JSONKeys[Snapshot](t, "Snapshot", errGone),
		released.JSONKeys[DeviceOwners](t, "DeviceOwners", errGone),
		released.JSONKeys[Event](t, "Event", errGone),
		released.JSONKeys[GID](t, "GID", nil),
	))
}
