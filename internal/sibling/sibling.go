// Package sibling states the contract for streams between the nodes of one site.
package sibling

import (
	"context"
	"net"
)

// Service is one node's end of one named protocol among the nodes of its site.
//
// Both ends of a connection are authenticated nodes of the site, and its
// RemoteAddr().String() is the other node's ID. Deadlines work. After Close,
// Accept fails with net.ErrClosed.
type Service interface {
	net.Listener
	// Dial connects to the same service on node. It fails quickly if the node is
	// known to be down. ctx bounds the dialling only.
	Dial(ctx context.Context, node string) (net.Conn, error)
}

// Addr is a node's ID as a net.Addr.
type Addr string

// Network returns "sibling".
func (Addr) Network() string { return "sibling" }

func (a Addr) String() string { return string(a) }
