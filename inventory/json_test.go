//go:build linux

package inventory_test

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/released"
	"github.com/rdmanl/rdmanl/inventory"
)

// The keys are promised to stay, so they are spelt out.
func TestHandBuiltSnapshotAsJSON(t *testing.T) {
	h, _ := mellanox(t, inventory.Config{})
	d := snapshot(t, h)[0]
	if d.Duration <= 0 {
		t.Errorf("Duration is %v", d.Duration)
	}
	d.Duration, d.Err = 1500*time.Millisecond, inventory.ErrGone
	d.Unread = []inventory.Unread{{inventory.PartStandardCounters, test.Ptr[uint32](1), inventory.UnreadFailed, syscall.EIO}}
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
			"rate_bits_per_second": 100000000000, "width": 2, "speed": "HDR", "netdev": "eth0", "netdev_index": 2,
			"traffic": {"tx_bytes": 1000, "rx_bytes": 0, "tx_packets": 5},
			"counters": {"out_of_buffer": 7, "rdma_tx_bytes": 1},
			"standard_counters": {"port_xmit_data": 250, "port_rcv_data": 0, "port_xmit_packets": 5},
			"qp_counters": [{"id": 4, "auto": true, "qp_type": "RC", "thread_id": 77, "qps": [8, 9], "counters": {"out_of_buffer": 2}}]}],
		"unread": [{"part": "standard_counters", "port": 1, "kind": "failed", "error": "input/output error", "errno": 5}],
		"duration_seconds": 1.5, "error": "the device is gone", "gone": true}`), &want))
	test.Equal(t, "JSON", got, want)
}

func TestReleasedJSON(t *testing.T) {
	failure := errors.Join(inventory.ErrGone, os.ErrDeadlineExceeded, syscall.EIO) // sets every key of an error
	released.Check(t, "inventory", slices.Concat(
		released.JSONKeys[inventory.Snapshot](t, "Snapshot", failure),
		released.JSONKeys[inventory.DeviceOwners](t, "DeviceOwners", failure),
		released.JSONKeys[inventory.Event](t, "Event", failure),
		released.JSONKeys[inventory.QP](t, "QP", nil),
		released.JSONKeys[inventory.GID](t, "GID", nil),
	))
}

// readBack encodes and decodes a value, and insists that the copy encodes the same.
func readBack[T any](t *testing.T, value T) (decoded T) {
	t.Helper()
	encoded := test.Must(json.Marshal(value))(t)
	test.Check(t, json.Unmarshal(encoded, &decoded))
	test.Equal(t, "JSON of the copy", string(test.Must(json.Marshal(decoded))(t)), string(encoded))
	return decoded
}

// sameError compares errors by their text and by what they match.
var sameError = cmp.Comparer(func(a, b error) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.Error() == b.Error() && !slices.ContainsFunc([]error{
		os.ErrNotExist, os.ErrDeadlineExceeded, os.ErrPermission, context.DeadlineExceeded, rdmanl.ErrIncomplete,
		errors.ErrUnsupported, syscall.EMFILE, syscall.ENOENT, syscall.EMSGSIZE,
	}, func(kind error) bool { return errors.Is(a, kind) != errors.Is(b, kind) })
})

func TestHandBuiltJSONReadsBack(t *testing.T) {
	h, k := mellanox(t, inventory.Config{})
	k.Device("mlx5_0").AddOwner(inventory.Owner{PID: 100, Command: "train", JobID: "77", UID: rootUID, QPStates: qpStates{rdmanl.QPStateRTS: 2, 0: 1}})
	k.Device("mlx5_0").AddOwner(inventory.Owner{Module: "ib_core", QPs: 1})
	s, owners := test.Must(h.Snapshot(t.Context()))(t), test.Must(h.Owners(t.Context()))(t)
	for _, cause := range []error{
		nil, inventory.ErrGone, errors.New("without an errno"), os.ErrDeadlineExceeded, context.DeadlineExceeded, syscall.EMFILE, syscall.EACCES,
		errs.AsFailure(syscall.ENOENT), errors.Join(rdmanl.ErrIncomplete, syscall.EMSGSIZE), errors.ErrUnsupported,
	} {
		err := inventory.DeviceError("mlx5_0", cause)
		s.Devices[0].Err, owners[0].Err = err, err
		if cause != nil {
			s.Devices[0].Unread = []inventory.Unread{inventory.NewUnread(inventory.PartRate, cause)}
		}
		event := inventory.Event{Type: inventory.EventFailing, Time: s.Time, Device: s.Devices[0], Port: s.Devices[0].Ports[0]}
		test.Equal(t, fmt.Sprint("Snapshot with ", err), readBack(t, s), s, sameError)
		test.Equal(t, fmt.Sprint("owners with ", err), readBack(t, owners), owners, sameError)
		test.Equal(t, fmt.Sprint("Event with ", err), readBack(t, event), event, sameError)
	}
	for _, took := range []time.Duration{0, 1, 5*time.Second + 4599103, 24*time.Hour - 1} {
		test.Equal(t, "Duration", readBack(t, inventory.Device{Duration: took}).Duration, took)
	}
}

func TestUnmarshalJSON(t *testing.T) {
	d := inventory.Device{Name: "old", Duration: 1, Err: errDriver}
	test.Check(t, json.Unmarshal([]byte(`null`), &d))
	test.ErrorIs(t, "after null", d.Err, errDriver)
	test.Check(t, json.Unmarshal([]byte(`{"name":"new"}`), &d))
	test.Equal(t, "a Device that is used again", d, inventory.Device{Name: "new"})

	const later = `{"index":0,"name":"a","error":"odd","error_kind":"of a later release"}`
	test.Check(t, json.Unmarshal([]byte(later), &d))
	test.Equal(t, "an unknown kind", string(test.Must(json.Marshal(d))(t)), later)

	var s inventory.Snapshot
	test.Check(t, json.Unmarshal([]byte(`{"parts":["later","link"],"devices":[{"unread":[{"part":"later","kind":"later","error":"odd"}]}]}`), &s))
	test.Equal(t, "an unknown part", fmt.Sprint(s.Parts, s.Devices[0].Unread), "link [{ <nil> later odd}]")

	test.ErrorIs(t, "a huge duration", json.Unmarshal([]byte(`{"duration_seconds":1e10}`), &d), os.ErrInvalid)
}

// The samples are embedded because a guest has no checkout. testdata/README.md says how they
// were recorded.
//
//go:embed testdata/*/*.json
var samples embed.FS

// openSample decodes what a release wrote, and insists that it encodes to the same bytes.
func openSample[T any](t *testing.T, name string) (decoded T) {
	t.Helper()
	sample := test.Must(samples.ReadFile("testdata/" + name))(t)
	test.Check(t, json.Unmarshal(sample, &decoded))
	test.Equal(t, name+", encoded again", string(test.Must(json.MarshalIndent(decoded, "", "  "))(t))+"\n", string(sample))
	return decoded
}

type savedOwners struct {
	Time    time.Time                `json:"time"`
	Devices []inventory.DeviceOwners `json:"devices"`
}

func TestFormat1OpensWhole(t *testing.T) {
	devices := openSample[inventory.Snapshot](t, "e97acda/show.json").Devices
	test.Equal(t, "devices", names(devices), []string{"rxe0", "whole0", "failing0", "hung0"})
	test.Check(t, devices[0].Err, devices[1].Err)
	test.Equal(t, "bytes sent", *devices[1].Ports[0].Traffic.TxBytes, 4*10_000_000_001)
	test.Contains(t, devices[2].Err.Error(), "remote I/O error")
	test.Contains(t, devices[3].Err.Error(), "no answer in 5s")
	test.Equal(t, "its Duration", devices[3].Duration, 5_004_599_103)

	owners := openSample[savedOwners](t, "e97acda/owners.json").Devices
	test.Contains(t, owners[2].Err.Error(), "remote I/O error")
	test.Equal(t, "Duration", owners[2].Duration, 7_318_492)
}

func TestFormat2OpensWhole(t *testing.T) {
	s := openSample[inventory.Snapshot](t, "86abc5a/show.json")
	test.Equal(t, "devices", names(s.Devices), []string{"rxe0", "whole0", "failing0", "hung0", "mlx5_0", "mlx5_1", "efa_0", "mlx5_2", "mlx5_3"})
	test.Equal(t, "mode and parts", fmt.Sprint(s.Exclusive, s.Parts == 0), "true true")
	test.ErrorIs(t, "the failing device", s.Devices[2].Err, syscall.Errno(121)) // EREMOTEIO on the guest
	test.ErrorIs(t, "the hung device", s.Devices[3].Err, os.ErrDeadlineExceeded)
	test.Contains(t, s.Devices[4].NetNS.Path, "netns/blue")
	test.Equal(t, "symbol errors", s.Devices[5].Ports[0].StandardCounters["symbol_error"], 2000)
	test.ErrorIs(t, "owners", openSample[savedOwners](t, "86abc5a/owners.json").Devices[2].Err, rdmanl.ErrIncomplete)
}

func TestFormat3OpensWhole(t *testing.T) {
	s := openSample[inventory.Snapshot](t, "2d14337/show.json")
	test.Equal(t, "functions and hops", fmt.Sprint(len(s.Functions), len(s.Devices[5].PCI.Path.Hops)), "3 2")
	test.Equal(t, "the hung device", s.Devices[3].UnreadOf(inventory.PartCounters, 1).Kind, inventory.UnreadHung)
	test.ErrorIs(t, "owners", openSample[savedOwners](t, "2d14337/owners.json").Devices[2].Err, rdmanl.ErrIncomplete)
}
