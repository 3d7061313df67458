package machine

import (
	"fmt"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// driverIDs has the kernel's RDMA_DRIVER_* numbers, by the type of a software device or the
// driver of a card's PCI function.
var driverIDs = map[string]uint32{
	"mlx5_core": 1, "mlx4_core": 2, "cxgb4": 4, "bnxt_en": 6, "i40e": 9, "ice": 9, "idpf": 9, "qede": 11,
	"rxe": 14, "hfi1": 15, "efa": 17, "siw": 18, "erdma": 19, "mana": 20, "ionic": 21,
}

// DriverID returns the number of the device's driver, or 0 if the snapshot does not show it.
func (d *Device) DriverID() uint32 {
	if d.Info.PCI != nil {
		return driverIDs[d.Info.PCI.Driver]
	}
	return driverIDs[d.linkType()]
}

// AdvanceQPs advances the sequence numbers of a process's QPs that are ready to send.
func (d *Device) AdvanceQPs(pid int, packets uint32) error {
	const psnMask = 1<<24 - 1
	found := false
	for i, run := range d.Objects[QPs] {
		if run.Holding != nil && run.Holding.isOf(pid) && run.State == rdmanl.QPStateRTS {
			d.Objects[QPs][i].PSN, found = (run.PSN+packets)&psnMask, true
		}
	}
	if !found {
		return fmt.Errorf("process %d has no QP in state RTS on %q", pid, d.Info.Name)
	}
	return nil
}

// SetProcessState changes the state of a process on every device.
func (m *Machine) SetProcessState(pid int, state inventory.ProcessState) error {
	if StatusOfState[state] == "" {
		return fmt.Errorf("%q is not a state of a process", state)
	}
	if !m.HasProcess(pid) {
		return fmt.Errorf("there is no process %d", pid)
	}
	for _, h := range m.processes[pid] {
		h.Owner.State = state
	}
	m.stale.Processes[pid] = true
	return nil
}

func (h *Holding) isOf(pid int) bool {
	return h.Owner.Kind == inventory.OwnerProcess && h.Owner.PID == pid
}
