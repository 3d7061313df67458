package verbs

// Waiters returns the number of IDs that sleeping Wait calls are waiting for.
func (cq *CQ) Waiters() int {
	cq.mu.Lock()
	defer cq.mu.Unlock()
	return len(cq.awaited)
}
