package replica

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weir-stream/weir/storage"
)

// maxMoves is how many units of a site move at a time to even out the load.
const maxMoves = 4

// Unit is a table or a query, to be placed.
type Unit struct {
	// Name is short, and never used again.
	Name string
	// Prefer is the node that is to own the unit whenever it can, or "".
	Prefer string
	// Hot makes the whole site quicker to take a silent node for dead.
	Hot bool
}

// Place returns the changes that create units, spread evenly over the nodes that
// are up. They fail with storage.ErrConflict if one of the units exists.
func (k *Keeper) Place(units ...Unit) []storage.Change {
	k.follow() // to count the units that were placed a moment ago
	k.mu.Lock()
	defer k.mu.Unlock()
	load := k.load()
	changes := make([]storage.Change, 0, 2*len(units))
	for _, u := range units {
		a := k.place(u, load)
		load.count(a)
		absent := Remove(u.Name)
		absent.Check = true
		changes = append(changes, absent, storage.Change{Entry: a.entry(u.Name)})
	}
	return changes
}

func (k *Keeper) place(u Unit, load *load) assignment {
	owner := u.Prefer
	if !k.up(owner) || k.draining[owner] || !slices.Contains(load.nodes, owner) {
		owner = load.least(load.owned, k.welcomes)
	}
	if owner == "" && k.transient {
		owner = load.least(load.owned, func(string) bool { return true })
	}
	owner = cmp.Or(owner, k.node)
	a := assignment{prefer: u.Prefer, hot: u.Hot}.ownedBy(owner)
	// Both copies start empty, so the backup is complete from the start.
	a.backup = a.seat(load.second(owner, k.welcomes))
	a.serial++
	return a
}

// Remove returns the change that ends a unit. Every node then drops its copy.
func Remove(name string) storage.Change {
	return storage.Change{Entry: storage.Entry{Kind: kindUnit, Name: name}, Delete: true}
}

// welcomes reports whether node may be given more.
func (k *Keeper) welcomes(node string) bool {
	if node == k.node {
		return !k.transient && !k.draining[node] && k.room == nil
	}
	return k.up(node) && !k.draining[node] && k.peers[node].room == nil
}

func (k *Keeper) steady(node string) bool {
	return node == k.node || k.up(node) && k.now-k.peers[node].since >= steadyAfter
}

// load counts units by where they are bound for.
type load struct {
	nodes         []string
	owned, copies map[string]int
	// pairs counts by owner and backup.
	pairs map[[2]string]int
}

func (k *Keeper) load() *load {
	l := &load{slices.Collect(maps.Keys(k.peers)), map[string]int{}, map[string]int{}, map[[2]string]int{}}
	if !k.transient || len(l.nodes) == 0 {
		l.nodes = append(l.nodes, k.node)
	}
	slices.Sort(l.nodes)
	if len(k.peers) > 0 {
		for _, u := range k.units {
			l.count(u.assignment)
		}
	}
	return l
}

func (l *load) count(a assignment) {
	owner, backup := cmp.Or(a.heir, a.owner), cmp.Or(a.next.node, a.backup.node)
	if slices.Contains(l.nodes, a.prefer) {
		owner = a.prefer
	}
	l.owned[owner]++
	l.copies[backup]++
	l.pairs[[2]string{owner, backup}]++
}

// least returns the fit node with the lowest count, or "".
func (l *load) least(counts map[string]int, fit func(string) bool) (best string) {
	for _, node := range l.nodes {
		if fit(node) && (best == "" || counts[node] < counts[best]) {
			best = node
		}
	}
	return best
}

// second returns a backup for a unit of owner, or "". It spreads each owner's
// backups, so that all the others share its load when it dies.
func (l *load) second(owner string, fit func(string) bool) (best string) {
	at := slices.Index(l.nodes, owner)
	for _, node := range slices.Concat(l.nodes[at+1:], l.nodes[:at]) {
		if fit(node) && (best == "" || l.pairs[[2]string{owner, node}] < l.pairs[[2]string{owner, best}]) {
			best = node
		}
	}
	return best
}

// spread returns the heirs to set or clear. Only the catalog's leader calls it,
// and each move narrows a gap of two or more, so that units never go to and fro.
func (k *Keeper) spread(load *load) map[*unit]string {
	heirs := map[*unit]string{}
	moving := 0
	for _, u := range k.units {
		if u.heir != "" {
			moving++
			if !k.welcomes(u.heir) {
				heirs[u] = ""
			}
		}
	}
	if len(k.peers) == 0 || slices.ContainsFunc(load.nodes, func(node string) bool { return !k.down(node) && !k.steady(node) }) {
		return heirs
	}
	for ; moving < maxMoves; moving++ {
		to := load.least(load.owned, k.welcomes)
		u := k.spare(load, to, heirs)
		if to == "" || u == nil {
			break
		}
		heirs[u] = to
		load.owned[u.owner]--
		load.owned[to]++
	}
	return heirs
}

// spare returns a unit of the busiest node to move to another, best one that has its copy there.
func (k *Keeper) spare(load *load, to string, taken map[*unit]string) (best *unit) {
	bestScore := 0
	for _, u := range k.units {
		gap := load.owned[u.owner] - load.owned[to]
		if gap < 2 || u.heir != "" || taken[u] != "" || u.condition != sound || !k.up(u.owner) || slices.Contains(load.nodes, u.prefer) {
			continue
		}
		score := 2 * gap
		if u.backup.node == to {
			score++
		}
		if score > bestScore {
			best, bestScore = u, score
		}
	}
	return best
}
