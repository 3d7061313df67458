// Package saved reads the saved output of `rdmanl show -json`, of any release.
package saved

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rdmanl/rdmanl/inventory"
)

// Limit is the size of the largest file that is read. A card in switchdev mode, which has 255
// ports, takes less than 1 MiB.
const Limit = 64 << 20

var errTooLarge = fmt.Errorf("it is larger than %d MiB, which is the limit for a snapshot", Limit>>20)

// Open returns the snapshot in the file at path, as [Read] does.
func Open(path string) (*inventory.Snapshot, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(file)
}

// Read returns the snapshot that is all the rest of a file, which can be a pipe. The error names
// the file. It is an [os.PathError] if the file could not be read, and not if its content is wrong.
func Read(file *os.File) (*inventory.Snapshot, error) {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > Limit {
		return nil, fmt.Errorf("%s: %w", file.Name(), errTooLarge)
	}
	data, err := io.ReadAll(io.LimitReader(file, Limit+1))
	if err != nil {
		return nil, err
	}
	snapshot, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return snapshot, nil
}

func parse(data []byte) (*inventory.Snapshot, error) {
	if len(data) > Limit {
		return nil, errTooLarge
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var snapshot inventory.Snapshot
	var syntax *json.SyntaxError
	switch err := json.Unmarshal(data, &snapshot); {
	case errors.As(err, &syntax):
		// Offset counts the byte at fault, which can be the end of its line.
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf("line %d: %w (the file must hold the whole JSON and nothing else, such as a prompt, and be UTF-8, not UTF-16)", line, err)
	case (err != nil || snapshot.Parts == 0 || snapshot.Devices == nil) && isOfAnotherCommand(data): // Only a snapshot has Parts.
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
		Devices, Parts, Verdict json.RawMessage
		Interval                json.RawMessage `json:"interval_seconds"`
	}
	var devices []struct {
		Owners json.RawMessage
		Ports  []struct{ GIDs json.RawMessage }
	}
	if json.Unmarshal(object, &top) != nil || top.Devices == nil || top.Interval != nil || top.Verdict != nil {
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
