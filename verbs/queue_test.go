package verbs

import (
	"errors"
	"os"
	"slices"
	"testing"
)

func TestMessageIsUnder2GiB(t *testing.T) {
	const parts, part = 32, 64 << 20
	pd := &PD{object{ctx: new(Context)}}
	mr := &MR{object: pd.object, pd: pd, buf: make([]byte, part)}
	sges := slices.Repeat([]SGE{mr.SGE(0, part)}, parts)
	q, slot := workQueue{maxSGE: parts}, make([]byte, parts*sizeofSGE)
	if _, err := q.putSGEs(slot, sges, pd, 0); !errors.Is(err, os.ErrInvalid) {
		t.Errorf("2 GiB: got %v, want ErrInvalid", err)
	}
	sges[0].Length--
	if dma, err := q.putSGEs(slot, sges, pd, 0); err != nil || dma.length != 1<<31-1 {
		t.Errorf("a byte less: got length %d, %v", dma.length, err)
	}
}
