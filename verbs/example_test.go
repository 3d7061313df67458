package verbs_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"

	"github.com/rdmanl/rdmanl/verbs"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Send a message between two connected QPs.
func Example() {
	device, err := verbs.Open("rxe0")
	check(err)
	defer device.Close() // frees all that follows

	pd, err := device.AllocPD()
	check(err)
	inbox, err := pd.RegisterMR(make([]byte, 64), verbs.AccessLocalWrite)
	check(err)
	sender, receiver, err := pd.Pair(verbs.QPConfig{})
	check(err)

	check(receiver.PostRecv(1, inbox.SGE(0, 64)))
	check(sender.Start().Send(1).Inline([]byte("hello")).Complete())
	got, err := receiver.RecvCQ().Wait(context.Background(), 1)
	check(err)
	fmt.Printf("%s\n", inbox.Bytes()[:got.Length])
}

// Write a page and count it, with one doorbell and one completion.
func ExampleBatch() {
	var (
		qp            *verbs.QP    // connected
		mr            *verbs.MR    // a page and 8 bytes
		page, counter verbs.Remote // from the peer's MR.Remote
	)
	check(qp.Start().
		Write(1, page).SGE(mr.SGE(0, 4096)).Unsignaled().
		FetchAdd(2, counter, 1).SGE(mr.SGE(4096, 8)).
		Complete())
	_, err := qp.SendCQ().Wait(context.Background(), 2)
	check(err)
}

// Connect to another process, which does the same at its end of conn.
func ExampleQP_Connect() {
	var (
		pd   *verbs.PD
		conn net.Conn
	)
	qp, err := pd.CreateQP(verbs.QPConfig{})
	check(err)
	local, err := qp.Endpoint()
	check(err)

	var remote verbs.Endpoint
	check(json.NewEncoder(conn).Encode(local))
	check(json.NewDecoder(conn).Decode(&remote))
	check(qp.Connect(local, remote))
}

// Handle every completion, and sleep while there are none.
func ExampleCQ_WaitEvent() {
	var (
		cq   *verbs.CQ
		done [16]verbs.Completion
	)
	for {
		check(cq.Arm(false))
		n, err := cq.Poll(done[:])
		check(err)
		for _, c := range done[:n] {
			fmt.Println(c.ID, c.Op, c.Status)
		}
		if n == 0 {
			check(cq.WaitEvent(context.Background()))
		}
	}
}

// Send a datagram.
func ExampleBatch_To() {
	var (
		pd   *verbs.PD
		qp   *verbs.QP      // of type UD
		peer verbs.Endpoint // of another, activated with the same key
	)
	const qkey = 0x1111
	check(qp.Activate(qkey))
	ah, err := pd.CreateAH(verbs.Route{Dst: peer.Addr})
	check(err)
	check(qp.Start().Send(1).Inline([]byte("ping")).To(ah, peer.QPN, qkey).Complete())
}

// Report the port's changes.
func ExampleContext_NextEvent() {
	device, err := verbs.Open("rxe0")
	check(err)
	defer device.Close()
	for {
		event, err := device.NextEvent(context.Background())
		check(err)
		fmt.Println(event.Type)
	}
}
