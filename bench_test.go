package rdmanl_test

import (
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test/wire"
)

// BenchmarkDecode decodes recorded entries natively, with no kernel. The
// benchmarks against the kernel and other libraries are in internal/test/bench.
func BenchmarkDecode(b *testing.B) {
	all := recordings(b)
	for _, method := range []string{"QP", "CMID", "CQ", "MR", "PD", "SRQ", "Device", "Port", "Counters"} {
		var largest []byte
		for _, r := range all {
			if r.Method == method && r.Failure == nil && len(r.Steps) == 2 {
				if reply := wire.SplitMessages(r.Steps[1].Received)[0].Payload; len(reply) > len(largest) {
					largest = reply
				}
			}
		}
		decode := rdmanl.Decoders["decode"+method]
		b.Run(method, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(largest)))
			for b.Loop() {
				if err := decode(largest); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
