package rdmafake

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"unicode/utf16"

	"github.com/rdmanl/rdmanl/inventory"
)

// ReadSnapshot returns the snapshot in a file that holds the output of `rdmanl show -json`,
// from any release. The file can be as a person sent it: in UTF-8 or UTF-16, with a byte order
// mark, and with lines such as a prompt or the command's messages before and after the JSON.
//
// It fails the test if the JSON is broken or cut short, or if it has the keys of another
// command's output. As in [New], tb can be nil.
func ReadSnapshot(tb TB, path string) *inventory.Snapshot {
	tb = cmp.Or[TB](tb, noTest{})
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatalf("rdmafake: %v", err)
	}
	snapshot, err := parseReport(toUTF8(data))
	if err != nil {
		tb.Fatalf("rdmafake: %s: %v", path, err)
	}
	return snapshot
}

// toUTF8 decodes text by its byte order mark. Windows PowerShell redirects output as UTF-16.
func toUTF8(data []byte) []byte {
	const mark = '\uFEFF'
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) >= 2 && order.Uint16(data) == mark {
			var units []uint16
			for rest := data[2:]; len(rest) >= 2; rest = rest[2:] {
				units = append(units, order.Uint16(rest))
			}
			return []byte(string(utf16.Decode(units)))
		}
	}
	return bytes.TrimPrefix(data, []byte(string(mark)))
}

var (
	objectStart = regexp.MustCompile(`(?m)^[ \t]*\{`)
	// moreJSON leaves out [, with which many prompts begin.
	moreJSON = regexp.MustCompile(`(?m)^[ \t]*[{}\]",]`)
)

// parseReport reads the JSON object that begins a line of text.
func parseReport(text []byte) (*inventory.Snapshot, error) {
	lineAt := func(offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
	found := objectStart.FindIndex(text)
	if found == nil {
		return nil, errors.New("no line begins with {, as the output of `rdmanl show -json` does")
	}
	start := found[0]
	var object json.RawMessage
	decoder := json.NewDecoder(bytes.NewReader(text[start:]))
	var syntax *json.SyntaxError
	switch err := decoder.Decode(&object); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the JSON is cut short")
	case errors.As(err, &syntax):
		// Offset counts the byte at fault, which can be the end of its line.
		return nil, fmt.Errorf("line %d: %w", lineAt(start+int(syntax.Offset)-1), err)
	case err != nil:
		return nil, err
	}
	if isOfAnotherCommand(object) {
		return nil, errors.New("this is not the output of `rdmanl show -json`, or its beginning is missing")
	}
	end := start + int(decoder.InputOffset())
	if more := moreJSON.FindIndex(text[end:]); more != nil {
		return nil, fmt.Errorf("line %d: there is more JSON after the snapshot", lineAt(end+more[0]))
	}
	var snapshot inventory.Snapshot
	if err := json.Unmarshal(object, &snapshot); err != nil {
		return nil, err
	}
	return &snapshot, nil
}

// isOfAnotherCommand reports whether object lacks a snapshot's key "devices", or has a key
// of one of rdmanl's other commands. Their output would pass for a host whose devices have
// only names. Any other unknown key may be that of a later release.
func isOfAnotherCommand(object json.RawMessage) bool {
	var top struct {
		Devices  json.RawMessage
		Interval json.RawMessage `json:"interval_seconds"`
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
		if d.Owners != nil || len(d.Ports) > 0 && d.Ports[0].GIDs != nil {
			return true
		}
	}
	return false
}
