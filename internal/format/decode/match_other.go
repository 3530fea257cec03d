package decode

// matchRun leaves every row to match.
func (t *template) matchRun([]span, int, string, []span) int { return 0 }
