package rdmatest

// Listens is one look of WaitListening.
func (d *Device) Listens(port uint16) (bool, error) {
	found, _, err := d.listens(port)
	return found, err
}
