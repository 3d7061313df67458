//go:build linux

package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// This holds on any machine, with or without RDMA.
func TestCheckReadsInAChild(t *testing.T) {
	args := []string{"check", "-timeout", "1m", "no-such-device"}
	cmd := commandProcess(t, args...)
	output, _ := cmd.CombinedOutput()
	test.Equal(t, "status", cmd.ProcessState.ExitCode(), exitFailure)
	matches(t, string(output), `^critical: no-such-device: .*\[device_missing]\n$`)
}

func TestCheckStandardInput(t *testing.T) {
	cmd := commandProcess(t, "check", "-timeout", "1m", "-from", "-")
	cmd.Stdin = strings.NewReader(string(test.Must(json.Marshal(rdmafake.GPUNode(2)))(t)))
	matches(t, string(test.Must(cmd.Output())(t)), "^ok: checked 2 devices")
}

// A verdict that nobody got is not a pass, and a critical one stays critical.
func TestCheckWithBrokenOutput(t *testing.T) {
	exitsWithBrokenOutput(t, "check -timeout 1m no-such-device", exitFailure)
	onFake(t, rdmafake.GPUNode(1), func(t *testing.T, h fakeHost) {
		full := test.Must(os.OpenFile("/dev/full", os.O_WRONLY, 0))(t)
		defer full.Close()
		test.Equal(t, "status", run(t.Context(), *h.Config(), []string{"check"}, full, full), exitUnknown)
	})
}

// Other runs of the command stand in for children that fail.
func TestAChildWithoutAnAnswer(t *testing.T) {
	for _, arg := range []string{"-version", "shwo"} {
		c := test.Must(startChild(commandProcess(t, arg)))(t)
		_, err := c.ask(nil)
		test.ErrorIs(t, arg, err, errNoAnswer)
		c.stop()
	}
}
