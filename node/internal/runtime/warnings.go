package runtime

import "sync"

// warnings holds what a reader wants the user to know, until cursors pass it on.
type warnings struct {
	mu      sync.Mutex
	pending []string
}

func (w *warnings) add(message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.pending) < maxNotes {
		w.pending = append(w.pending, message)
	}
}

func (w *warnings) take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	pending := w.pending
	w.pending = nil
	return pending
}
