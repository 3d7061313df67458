package rdmafake

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/rdmanl/rdmanl/inventory"
)

// ReadSnapshot returns the snapshot in a file that holds the standard output of
// `rdmanl show -json`, from any release. It fails the test if the file cannot be read,
// is not JSON in UTF-8, or is the output of another command. As in [New], tb can be nil, and
// a failure then panics.
func ReadSnapshot(tb TB, path string) *inventory.Snapshot {
	tb = cmp.Or[TB](tb, noTest{})
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatalf("rdmafake: %v", err)
	}
	snapshot, err := parseSnapshot(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if err != nil {
		tb.Fatalf("rdmafake: %s: %v", path, err)
	}
	return snapshot
}

func parseSnapshot(data []byte) (*inventory.Snapshot, error) {
	var snapshot inventory.Snapshot
	var syntax *json.SyntaxError
	switch err := json.Unmarshal(data, &snapshot); {
	case errors.As(err, &syntax):
		// Offset counts the byte at fault, which can be the end of its line.
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf("line %d: %w (the file must hold the whole JSON and nothing else, such as a prompt, and be UTF-8, not UTF-16)", line, err)
	case isOfAnotherCommand(data):
		return nil, errors.New("this is not the output of `rdmanl show -json`")
	case err != nil:
		return nil, err
	}
	return &snapshot, nil
}

// isOfAnotherCommand reports whether object lacks a snapshot's key "devices", or has a key
// of one of rdmanl's other commands. Their output would pass for a host whose devices have
// only names. Other unknown keys are allowed, since a later release may add some.
func isOfAnotherCommand(object json.RawMessage) bool {
	var top struct {
		Devices, Parts json.RawMessage
		Interval       json.RawMessage `json:"interval_seconds"`
	}
	var devices []struct {
		Owners json.RawMessage
		Ports  []struct{ GIDs json.RawMessage }
	}
	if json.Unmarshal(object, &top) != nil || top.Devices == nil || top.Interval != nil {
		return true
	}
	_ = json.Unmarshal(top.Devices, &devices) // Decoding the snapshot will name a value of the wrong type.
	for _, d := range devices {
		if d.Owners != nil || top.Parts == nil && len(d.Ports) > 0 && d.Ports[0].GIDs != nil {
			return true
		}
	}
	return false
}
