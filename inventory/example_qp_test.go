package inventory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// Name the jobs whose QPs have failed, and whom they were talking to.
func ExampleHost_QPs() {
	host, err := inventory.Open(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close()

	for qp, err := range host.QPs(context.Background()) {
		if err != nil {
			log.Print(err) // The other devices follow.
			continue
		}
		if qp.State != rdmanl.QPStateErr {
			continue
		}
		fmt.Printf("%q QP %d: %q in job %q", qp.DeviceName, qp.QPN, qp.Owner.Command, qp.Owner.JobID)
		if qp.PeerAddr.IsValid() {
			fmt.Print(", peer ", qp.PeerAddr)
		}
		fmt.Println()
	}
}
