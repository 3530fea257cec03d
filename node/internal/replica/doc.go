// Package replica decides which node of a site owns each unit, keeps a copy of
// each unit's shard on a second node, and fails over.
//
// The catalog is the arbiter. A unit's assignment names its owner, its backup,
// and a next backup that is being filled. It changes only by compare-and-set.
// These rules keep every commit that was done:
//
//   - A commit is done once it is on the disks of the owner and of every node
//     that is, or may by now be, the backup. So an owner waits for a next backup
//     from before it proposes it, until it sees that pairing gone from the catalog.
//   - Only the backup becomes the owner. It stops taking the old owner's commits
//     before it reads its copy, so the old owner can complete nothing unseen.
//   - Each mirrored commit stamps the shard with its epoch and number, under the
//     key "\x00", which readers never see. An owner hands out its Shard only when
//     the backup bears the same stamp. It yields to a backup that is ahead, and
//     demotes one that is behind.
//   - A backup is never repaired in place: only a next backup is.
//   - A node that starts acts on nothing until it has registered in the catalog.
//     A store that is empty, or from before the node's last start, then gives up
//     all its claims.
//
// None of this rests on clocks, which only decide when to propose a change.
//
// A Keeper takes every shard in its Store to be a unit's, and drops those that
// the catalog does not assign to its node. All its methods are safe for
// concurrent use, and callbacks run on one goroutine, with no lock held.
package replica
