package inventory

import (
	"encoding/json"
	"errors"
	"time"
)

// status is the JSON form of an entry's Duration and Err.
type status struct {
	Seconds float64 `json:"duration_seconds,omitzero"`
	Error   string  `json:"error,omitzero"`
	Gone    bool    `json:"gone,omitzero"`
}

func newStatus(took time.Duration, err error) status {
	s := status{Seconds: took.Seconds()}
	if err != nil {
		s.Error, s.Gone = err.Error(), errors.Is(err, errGone)
	}
	return s
}

// MarshalJSON writes the tagged fields, then Duration as "duration_seconds"
// and Err as "error", with "gone" if the device vanished.
func (d Device) MarshalJSON() ([]byte, error) {
	type fields Device
	return json.Marshal(struct {
		fields
		status
	}{fields(d), newStatus(d.Duration, d.Err)})
}

// MarshalJSON treats Duration and Err as [Device.MarshalJSON] does.
func (d DeviceOwners) MarshalJSON() ([]byte, error) {
	type fields DeviceOwners
	return json.Marshal(struct {
		fields
		status
	}{fields(d), newStatus(d.Duration, d.Err)})
}
